"""The one route of a call: what it keeps, what it checks as it loads, and threads that meddle."""

import functools
import gc
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import jittensor as jt
from jittensor._call.operation import JOIN
from jittensor_kernels import entry
from tests.api.support import arange, same


def changing_calls(start, stop, fills=256):
    values = arange(4000, dtype="u1")
    for n in range(start, stop):
        x = values[: (1 + n % 37) * (1 + n // 37 % 31) * 3].reshape(-1, 1 + n % 37, 3)
        jt.permute(x, (2, 0, 1), dtype="f4", scale=n)
        jt.normalize(x, "CHW", source="HWC", mean=(n, 1, 2))
        jt.to_layout(x, "HCW4w", source="HWC")
        jt.to_layout(x, "HCW4w16h4w", source="HWC")
        jt.rearrange(x, "h (w p) c -> p c h w", p=x.shape[1])
        jt.concat([x] * (1 + n % 5), 1)
        jt.index_select(x, 2, [n % 3] * (n % 7))
        jt.pad(x, n % 5, value=n % fills)
        with pytest.raises(IndexError):
            jt.index_select(x, 2, [3 + n])


def test_no_cache_is_keyed_by_a_shape_a_scale_or_an_index():
    """A bounded cache soon stops growing, so its memory would not show it. Its misses do."""

    def misses():
        modules = [module for name, module in sys.modules.items() if name.startswith("jittensor")]
        things = [thing for module in modules for thing in vars(module).values()]
        caches = [thing for thing in things if isinstance(thing, type(functools.cache(len)))]
        ours = [cache for cache in caches if cache.__module__.startswith("jittensor.")]
        return {cache.__qualname__: cache.cache_info().misses for cache in ours}

    changing_calls(0, 5, fills=1)
    before = misses()
    changing_calls(5, 300, fills=1)
    assert before["_change"]
    assert misses() == before


def test_changing_shapes_and_values_leave_no_memory_behind():
    changing_calls(0, 300)
    tracemalloc.start()
    try:
        changing_calls(300, 400)
        gc.collect()
        before = tracemalloc.get_traced_memory()[0]
        changing_calls(400, 1400)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] - before < 16_000  # 16 bytes a round
    finally:
        tracemalloc.stop()


def test_a_call_leaves_reference_counts_as_they_were():
    x, out, picks = arange(4, 3, dtype=">i2"), np.zeros((4, 3), ">f4"), np.array([3, 2, 1, 0])
    scale = np.ones(3)
    watched = x, out, picks, scale, x.dtype, out.dtype

    def calls():
        jt.copy(x)
        jt.index_select(x, 0, picks, out=out, scale=scale, scale_dim=1)
        jt.pad(x, 200, dtype=out.dtype)
        jt.concat([x[:2], x[2:]], out=out)
        jt.flip(out, 0, out=out)
        for refused in lambda: jt.stack([x, x], out=out), lambda: jt.pad(x, 1, value="red"):
            with pytest.raises((TypeError, ValueError)):
                refused()
        gc.collect()

    calls()
    before = list(map(sys.getrefcount, watched))
    for _ in range(5):
        calls()
    assert list(map(sys.getrefcount, watched)) == before


@pytest.mark.parametrize("join", [jt.concat, jt.stack])
def test_another_thread_may_change_the_list(join):
    arrays, done = [np.full(70_000, 7, "u1") for _ in range(8)], threading.Event()

    def meddle():
        while not done.is_set():
            arrays[:] = [np.full(70_000, 7, "u1") for _ in range(len(arrays) % 9 + 1)]

    thread = threading.Thread(target=meddle)
    thread.start()
    try:
        for _ in range(200):
            result = join(arrays)
            assert result.size % 70_000 == 0
            assert (result == 7).all()
    finally:
        done.set()
        thread.join()


def test_an_input_that_changes_shape_in_mid_call_is_refused():
    first, second = np.arange(4), np.arange(6)

    def allocate(shape, dtype):
        second.resize(60, refcheck=False)
        return np.zeros(shape, dtype)

    with pytest.raises(entry.Refusal):
        entry.run((JOIN, (first, second), 0), None, None, None, None, allocate, None, None)


@pytest.mark.parametrize("count", [10, 100_000])
@pytest.mark.parametrize("dim", [0, 1])
def test_many_ragged_inputs(count, dim):
    values = arange(3, 40)
    arrays = [values[:, : n % 40] for n in range(count)]
    arrays = [x.T for x in arrays] if dim == 0 else arrays
    same(jt.concat(arrays, dim), np.concatenate(arrays, dim))


def test_structs_that_have_moved_are_found_out(monkeypatch):
    entry._check_structs()
    monkeypatch.setattr(entry, "TUPLE_HEADER", entry.TUPLE_HEADER - 8)
    with pytest.raises(RuntimeError, match=f"NumPy {np.__version__}"):
        entry._check_structs()


def test_pytorch_s_tensors_are_read_natively_and_from_python_alike(monkeypatch):
    torch = pytest.importorskip("torch")
    from jittensor._arrays.kinds import kind_of

    x = torch.arange(24.0).reshape(2, 3, 4)[:, 1:]
    kind = kind_of(x)
    if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        same(entry.views(x, kind.exchange, False), x.numpy())
    expected = jt.concat([x, x], 2)
    monkeypatch.setattr(kind, "exchange", 0)
    monkeypatch.setattr(kind, "on_host", kind.allocator(jt.Tensor()._operand.device, None))
    assert torch.equal(jt.concat([x, x], 2), expected)
    assert torch.equal(expected, torch.cat([x, x], 2))
    expected.resize_(1000)  # PyTorch owns the result's memory.
