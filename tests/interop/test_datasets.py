"""Sources that are read on demand."""

import tracemalloc

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import arange, same


class Counted:
    """Has a shape, a dtype and slicing, and nothing more."""

    def __init__(self, values, **attributes):
        self._values, self.reads = values, []
        vars(self).update({"shape": values.shape, "dtype": values.dtype} | attributes)

    def __getitem__(self, key):
        assert all(type(entry) is slice for entry in key)
        self.reads.append(self._values[key].size)
        return self._values[key].copy()


@pytest.fixture(params=["h5py", "zarr", "xarray"])
def store(request, tmp_path):
    library = pytest.importorskip(request.param)
    if request.param == "h5py":
        with library.File(tmp_path / "data.h5", "w") as file:
            yield lambda values: file.create_dataset("x", data=values)
    elif request.param == "zarr":
        yield lambda x: library.create_array(tmp_path / "x", data=x, chunks=(2, *x.shape[1:]))
    else:
        pytest.importorskip("zarr")

        def opened(x):
            options = {"consolidated": False, "store": tmp_path / "x"}
            encoding = {"x": {"chunks": (2, *x.shape[1:])}}
            library.DataArray(x, name="x").to_zarr(encoding=encoding, **options)
            return library.open_zarr(chunks=None, **options)["x"]

        yield opened


CALLS = [
    lambda x: jt.select(x, 0, -2),
    lambda x: jt.select(x, -1, np.int8(3), dtype="f4", scale=range(5), scale_dim=2),
    lambda x: jt.select(x, 1, 0, out=np.zeros((9, 5)), bias=range(9), scale_dim=0),
    lambda x: jt.index_select(x, 0, [[7, -9], [7, 1]], dtype="f4", scale=range(9), scale_dim=-3),
    lambda x: jt.index_select(x, 1, np.uint8([3, 2] * 4)),
    lambda x: jt.index_select(x, 2, 4),
    lambda x: jt.index_select(x, 2, []),
    lambda x: jt.plan(jt.select, jt.Spec((9, 4, 5), "i4", layout="CHW"), "H", 2)(x),
    lambda x: jt.plan(jt.index_select, x, 0, [5, 0])(x),
    lambda x: jt.permute(x, (2, 0, 1)),
    lambda x: jt.concat([arange(1, 4, 5), x, x]),
    lambda x: jt.Tensor(x).numpy(),
]


def test_a_dataset_gives_what_its_values_do(store):
    values = arange(9, 4, 5)
    for x in store(values), Counted(values):
        for use in CALLS:
            same(np.asarray(use(x)), use(values))


def test_a_plane_takes_the_memory_of_a_few(store):
    values = np.zeros((64, 256, 256), "f4")
    x = store(values)

    def use():
        jt.select(x, 0, 5), jt.index_select(x, 0, [60, 3]), jt.plan(jt.copy, x)

    use()
    tracemalloc.start()
    try:
        use()
        assert tracemalloc.get_traced_memory()[1] < values.nbytes / 4
    finally:
        tracemalloc.stop()


def test_only_what_is_needed_is_read():
    x = Counted(arange(100, 10))
    plan = jt.plan(jt.index_select, x, 0, [90, 3, 4, 90])
    plan.explain()
    for bad in lambda: jt.select(x, 0, 100), lambda: jt.index_select(x, 0, [0, 100]):
        with pytest.raises(IndexError):
            bad()
    assert x.reads == []
    plan(x), jt.select(x, 1, 0)
    assert x.reads == [20, 10, 100]


def test_a_stored_chunk_is_read_once_and_scattered_items_share_reads():
    x = Counted(arange(100, 10), chunks=(50, 10))
    jt.index_select(x, 0, [1, 7, 60])
    assert x.reads == [70, 10]
    x, indices = Counted(arange(10**6)), np.arange(0, 10**6, 7)[::-1]
    same(jt.index_select(x, 0, indices), indices.astype("i4"))
    assert len(x.reads) < 100


def test_a_source_that_rescales_as_it_reads_is_planned_by_what_it_gives():
    x = Counted(arange(4, 2) / 2, dtype=np.dtype("i2"), scale_factor=0.5)
    same(jt.plan(jt.select, x, 0, 1)(x), np.array([1, 1.5]))


def test_a_dataset_that_cannot_be_assigned_to_is_no_destination():
    with pytest.raises(TypeError, match="writable"):
        jt.copy(arange(2, 2), out=Counted(arange(2, 2)))
