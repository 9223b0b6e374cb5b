"""Arrays whose indexing decodes what they store."""

import numpy as np
import pytest

import jittensor as jt


def fits_table(path, **columns):
    fits, table = map(pytest.importorskip, ("astropy.io.fits", "astropy.table"))
    table.Table(columns).write(path / "table.fits")
    return fits.getdata(path / "table.fits", memmap=False)


@pytest.mark.parametrize("column", [np.uint16([40000, 1]), [False, True]])
def test_a_fits_table_never_gives_its_stored_numbers(tmp_path, column):
    table = fits_table(tmp_path, plain=[1.5, 2], coded=column)
    for use in (
        lambda: jt.index_select(table, 0, [1, 0]),
        lambda: jt.Tensor(table),
        lambda: jt.copy(np.zeros(2, np.asarray(table).dtype), out=table),
    ):
        with pytest.raises(TypeError, match="decodes"):
            use()
    assert jt.flip(table["coded"], 0).tolist() == list(column[::-1])


def test_a_fits_table_that_stores_its_values_is_moved(tmp_path):
    table = fits_table(tmp_path, flux=[1.5, np.nan], name=["a", "bc"])
    assert jt.index_select(table, 0, [0]).tolist() == [(1.5, b"a")]


class Halves(np.ndarray):
    def __getitem__(self, key):
        return np.asarray(self)[key] / 2


class Offset:
    def __init__(self, stored, offset):
        self.stored, self.offset = stored, offset
        self.__array_interface__ = stored.__array_interface__

    def __getitem__(self, key):
        return self.stored[key] + self.offset


def test_any_array_that_decodes_is_refused():
    stored = np.arange(6).reshape(2, 3)
    for x in stored.view(Halves), [stored.view(Halves)], Offset(stored, 1):
        with pytest.raises(TypeError, match="decodes"):
            jt.copy(x)
    assert jt.copy(Offset(stored, 0)).tolist() == stored.tolist()
