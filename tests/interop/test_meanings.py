"""Masks, units and palettes, which a copy of the bare numbers would lose."""

from collections import UserList, deque

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import arange, same

pytestmark = pytest.mark.filterwarnings("ignore:The unit of the quantity is stripped")

MASKED = np.ma.masked_equal([1, 2, 3], 2)


class GivesMasked:
    def __array__(self, dtype=None, copy=None):
        return MASKED


def lazy_masked():
    return pytest.importorskip("dask.array").from_array(MASKED, 2, asarray=False)


@pytest.mark.parametrize(
    "use",
    [
        lambda: jt.permute([MASKED, MASKED], (1, 0)),
        lambda: jt.copy(([[1, 2, 3]], [MASKED])),
        lambda: jt.concat([[MASKED], [MASKED]]),
        lambda: jt.Tensor([MASKED]),
        lambda: jt.copy(deque([MASKED, MASKED])),
        lambda: jt.copy([UserList([MASKED])]),
        lambda: jt.copy(pytest.importorskip("astropy.table").Table({"a": MASKED})),
        lambda: jt.Tensor(lazy_masked()),
        lambda: jt.copy(lazy_masked()),
        lambda: jt.copy(GivesMasked()),
        lambda: jt.copy(pytest.importorskip("astropy.utils.masked").Masked(MASKED)),
        lambda: jt.copy(pytest.importorskip("astropy.nddata").CCDData(MASKED, unit="adu")),
        lambda: jt.copy(pytest.importorskip("pint").Quantity(MASKED, "m")),
        lambda: jt.index_select(arange(4), 0, [MASKED]),
        lambda: jt.index_select(arange(4), 0, lazy_masked()),
        lambda: jt.pad(arange(1, 3), {0: 1}, value=[MASKED]),
        lambda: jt.zeros((1, 3), "i8").__setitem__(..., [MASKED]),
        lambda: jt.VectorView(MASKED),
    ],
)
def test_hidden_values_never_come_out(use):
    with pytest.raises(TypeError, match="mask"):
        use()


def test_a_mask_that_hides_nothing_and_a_field_of_that_name_are_harmless():
    same(jt.copy([np.ma.array([1, 2], mask=False)]), np.array([[1, 2]]))
    table = np.rec.fromarrays([[True], [1]], names="mask,unit")
    same(jt.concat([table, table]), np.concatenate([table, table]))


@pytest.fixture(params=["pint", "astropy.units", "unyt", "xarray"])
def quantity(request):
    library = pytest.importorskip(request.param)
    if request.param == "xarray":
        pint = pytest.importorskip("pint")
        return lambda values, unit: library.DataArray(pint.Quantity(np.array(values, "f8"), unit))
    make = library.unyt_array if request.param == "unyt" else library.Quantity
    return lambda values, unit: make(np.array(values, "f8"), unit)


@pytest.mark.parametrize(
    "use",
    [
        lambda a, b: jt.concat([a, b]),
        lambda a, b: jt.stack([np.zeros(2), a, b]),
        lambda a, b: jt.rearrange([a, b], "a b -> b a"),
        lambda a, b: jt.copy([a, b]),
        lambda a, b: jt.copy(deque([a, b])),
        lambda a, b: jt.copy([a[0], b[0]]),
        lambda a, b: jt.concat([[a], [b]]),
        lambda a, b: jt.plan(jt.concat, [a, a])([a, b]),
        lambda a, b: jt.flip(a, 0, out=b),
        lambda a, b: jt.pad(a, 1, value=b[:1]),
        lambda a, b: jt.pad_stack([a, a[:1]], value=b[:1]),
        lambda a, b: jt.index_copy(a, 0, [1, 0], b),
        lambda a, b: jt.copy(a, bias=b, scale_dim=0),
        lambda a, b: jt.normalize(a, "C", source="C", value_range=b),
        lambda a, b: jt.normalize(a, "C", source="C", value_range=(0, 1), mean=b),
    ],
)
def test_one_call_has_one_unit(quantity, use):
    with pytest.raises(TypeError, match="units"):
        use(quantity([1, 2], "km"), quantity([3, 4], "m"))


def test_calls_that_give_right_numbers_go_through(quantity):
    km = quantity([1, 2], "km")
    assert jt.concat([km, quantity([3], "kilometer"), np.zeros(1)]).tolist() == [1, 2, 3, 0]
    assert jt.pad(km, (0, 1), value=km[:1]).tolist() == [1, 2, 1]
    metres = jt.copy(km, scale=1000, bias=quantity([1, 1], "m"), scale_dim=0)
    assert np.asarray(metres).tolist() == [1001, 2001]


def test_a_scale_may_change_the_unit():
    units = pytest.importorskip("astropy.units")
    assert jt.copy([1.0] * units.km, scale=1000, out=[0.0] * units.m) == [1.0] * units.km


def test_labels_are_not_units():
    xarray, pandas = map(pytest.importorskip, ("xarray", "pandas"))
    lengths = [xarray.DataArray([1], attrs={"units": name}) for name in ("m", "metres")]
    assert jt.concat(lengths).tolist() == [1, 1]
    tables = [pandas.DataFrame({"unit": [n], "mask": [1]}) for n in (1, 2)]
    assert jt.concat(tables).tolist() == [[1, 1], [2, 1]]
    rows = [pandas.Series({"unit": n}) for n in (1, 2)]
    assert jt.concat(rows).tolist() == [1, 2]


@pytest.mark.parametrize("mode", ["P", "PA"])
def test_palette_numbers_are_not_pixels(mode):
    image = pytest.importorskip("PIL.Image").new("RGB", (4, 2), "red").convert("P").convert(mode)
    source = "HW" if mode == "P" else "HWC"
    for use in (
        lambda: jt.normalize(image, "NCHW", source=source),
        lambda: jt.normalize([image, image], "NCHW", source="N" + source),
        lambda: jt.stack([image, image], dtype="f4", scale=1 / 255),
    ):
        with pytest.raises(TypeError, match="convert"):
            use()
    # A map of labels is often stored so.
    same(jt.flip(image, 1), np.asarray(image)[:, ::-1])
    assert jt.normalize(image.convert("RGB"), "CHW", source="HWC")[0].min() == 1


def test_a_bilevel_image_converts_to_ones():
    image = pytest.importorskip("PIL.Image").new("1", (70, 2), 255)
    same(jt.copy(image, dtype="f4"), np.ones((2, 70), "f4"))
