"""Indices that are on the GPU are checked there."""

import numpy as np
import pytest

import jittensor as jt
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.backends import backend_for
from jittensor_kernels.cuda.backend import IndexOutOfRange
from tests.api.support import arange, same
from tests.cuda.moves import ANY_GPU, download, only

pytestmark = ANY_GPU

BACKEND = backend_for("cuda:0")
DTYPES = pytest.mark.parametrize("dtype", [kind + size for kind in "iu" for size in "1248"])


def checked(base, bound, view=lambda x: x, stream=0, scatters=False):
    """Check a view of `base`, which is put at an odd address."""
    indices = view(base)
    memory = BACKEND.upload(np.append(np.uint8(0), base.ravel().view(np.uint8)))
    address = memory.address + 1 + indices.ctypes.data - base.ctypes.data
    result = BACKEND.checked_indices(
        address, indices.dtype, indices.shape, indices.strides, bound, stream, scatters
    )
    return download(result.address, 8 * indices.size).view(np.int64).reshape(indices.shape)


@DTYPES
def test_any_strides_give_dense_indices_from_0(dtype):
    base = np.random.default_rng(0).integers(-100 * ("i" in dtype), 100, (9, 8, 5)).astype(dtype)
    base[0, 0, 0], base[8, 0, 0] = -100 * ("i" in dtype), 99
    for view in (
        lambda x: x,
        lambda x: x[::-2, :, ::3].transpose(2, 0, 1),
        lambda x: x[1, 2, 3, ...],
    ):
        np.testing.assert_array_equal(checked(base, 100, view), view(base).astype(np.int64) % 100)


@DTYPES
def test_the_bad_index_is_named(dtype):
    limits = np.iinfo(dtype)
    for bad in {100, limits.max, *((-101, limits.min) if limits.min else ())}:
        base = np.arange(140, dtype=dtype) % 100
        base[133] = bad
        with pytest.raises(IndexOutOfRange, match=f"index {bad} .* size 100") as error:
            checked(base, 100)
        assert error.value.index == bad


def test_an_empty_axis_takes_only_no_indices():
    assert checked(np.zeros((0, 3), "i4"), 0).shape == (0, 3)
    with pytest.raises(IndexOutOfRange, match="index 0"):
        checked(np.zeros(2, "i4"), 0)


@pytest.mark.parametrize("dtype", ["f4", "?", ">i4"])
def test_other_types_are_refused(dtype):
    with pytest.raises(TypeError, match="integers in native byte order"):
        checked(np.zeros(2, dtype), 1)


@only("fake")
def test_one_value_comes_back_after_the_work_on_the_stream(fake_driver):
    stream, memory = fake_driver.new_stream(), BACKEND.upload(np.full(500, 9))
    fake_driver.peek(stream).put(lambda: fake_driver.memory.view(memory.address, 4000).fill(0))
    fake_driver.copies.clear()
    BACKEND.checked_indices(memory.address, np.dtype(int), (500,), (8,), 1, stream)
    assert fake_driver.copies == [8]


@only("fake")
def test_a_graph_cannot_record_the_check(fake_driver):
    memory = BACKEND.allocate(8)
    refused = pytest.raises(DeviceError, match="indices, which a CUDA graph")
    with fake_driver.capture() as stream, refused:
        BACKEND.checked_indices(memory.address, np.dtype(int), (1,), (8,), 1, stream)


@pytest.mark.parametrize(("count", "bound", "step"), [(300, 7, 1), (300, 200, 1), (255, 999, 4096)])
def test_a_scatter_keeps_only_the_last_of_equal_indices(count, bound, step):
    base = np.random.default_rng(0).integers(-bound, bound, count) * step
    wanted = (base % (bound * step)).tolist()
    wanted = [-1 if index in wanted[at + 1 :] else index for at, index in enumerate(wanted)]
    assert checked(base, bound * step, scatters=True).tolist() == wanted


def on_gpu(array):
    return jt.Tensor(np.array(array)).to("cuda")


X, PICKS = arange(6, 5), np.array([[4, -2, 0, 4, 1]] * 2 + [[1, 3, 3, -6, 2]], "int16")


def scattered(target, picks, source):
    for index, row in zip(picks.ravel(), source.reshape(picks.size, -1), strict=True):
        target[index] = row
    return target


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[::-2], lambda x: x[1:2]])
def test_calls_leave_their_indices_on_the_gpu(view, monkeypatch):
    x, picks, source = on_gpu(X), view(on_gpu(PICKS)), arange(*view(PICKS).shape, 5) + 100
    monkeypatch.delattr("jittensor._call.indices.on_host")
    same(jt.index_select(x, 0, picks).numpy(), X[view(PICKS)])
    same(jt.index_select(x, 0, picks[0, 1]).numpy(), X[view(PICKS)[0, 1]])
    same(jt.take_along_dim(x, picks, 0).numpy(), np.take_along_axis(X, view(PICKS), 0))
    halved = jt.index_select(x, 0, picks, dtype="float32", scale=[0.5] * 6, scale_dim=0)
    same(halved.numpy(), X[view(PICKS)].astype("float32") / 2)
    jt.index_copy(x, 0, picks, on_gpu(source))
    same(x.numpy(), scattered(X.copy(), view(PICKS), source))


def test_a_scatter_through_one_repeated_index_keeps_the_last_row():
    picks = jt.from_buffer(on_gpu([2]), (6,), "int64", strides=(0,))
    same(jt.index_copy(on_gpu(0 * X), 0, picks, on_gpu(X)).numpy()[2], X[-1])


def test_the_indices_may_lie_in_what_is_written():
    order = np.array([2, 0, 3, 1])
    x = on_gpu(order)
    same(jt.index_select(on_gpu(10 * order), 0, x, out=x).numpy(), 10 * order[order])
    x = on_gpu(order)
    same(jt.index_copy(x, 0, x, on_gpu([5, 6, 7, 8])).numpy(), np.array([6, 8, 5, 7]))


def test_a_bad_index_on_the_gpu_writes_nothing():
    x, out, picks = on_gpu(X), on_gpu(0 * X[:2]), on_gpu([0, 6])
    for refused in (
        lambda: jt.index_select(x, 0, picks, out=out),
        lambda: jt.take_along_dim(x, picks[:, None], 0, out=out),
        lambda: jt.index_copy(x, 0, picks, out),
        lambda: jt.index_select(x[:, :0], 0, picks),
        lambda: jt.index_copy(x[:0], 0, picks[1:], 1),
    ):
        with pytest.raises(IndexError, match="index 6 is out of range"):
            refused()
    with pytest.raises(TypeError, match="must be integers"):
        jt.index_select(x, 0, on_gpu([0.0, 1.0]), out=out)
    same(x.numpy(), X)
    assert not out.numpy().any()


def test_indices_come_to_the_host_for_an_input_that_is_not_on_their_gpu():
    picks = on_gpu(PICKS)
    same(jt.index_select(X, 0, picks), X[PICKS])
    same(jt.plan(jt.index_select, on_gpu(X), 0, picks)(on_gpu(X)).numpy(), X[PICKS])
    same(jt.index_select(on_gpu(X), 0, on_gpu(PICKS.astype(">i2"))).numpy(), X[PICKS])
    if "cuda:1" in jt.devices():
        same(jt.index_select(on_gpu(X).to("cuda:1"), 0, picks).numpy(), X[PICKS])
    lazy = pytest.importorskip("dask.array").from_array(X, 3)
    same(jt.index_select(lazy, 0, picks).compute(), X[PICKS])


@only("fake")
def test_a_gather_or_a_scatter_copies_only_the_flag(fake_driver):
    x, picks = on_gpu(X), on_gpu(PICKS)
    fake_driver.copies.clear()
    jt.index_copy(x, 0, picks, jt.index_select(x, 0, picks))
    assert fake_driver.copies == [8, 8]
