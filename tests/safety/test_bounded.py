"""Calls whose tables could outgrow their arrays take little memory and time, or are refused."""

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import arange, noise, peak_memory, same


def test_a_roll_of_many_short_axes_needs_few_pieces():
    x = noise((2,) * 20 + (3, 1), "u1")
    dims, out = range(x.ndim), np.empty_like(x)
    jt.roll(x, 1, dims, out=out)
    same(out.reshape(-1, 3), np.roll(x.reshape(-1, 3)[::-1], 1, 1))
    assert peak_memory(lambda: jt.roll(x, 1, dims, out=out)) < x.nbytes / 10


def test_a_roll_of_too_many_pieces_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="at most 16 axes"):
        jt.roll(np.broadcast_to(np.uint8(0), (3,) * 17), 1, range(17))
    monkeypatch.setattr("jittensor._ops.roll._MAX_PIECES", 64)
    x = arange(*(3,) * 8)
    with pytest.raises(ValueError, match="C-contiguous out"):
        jt.roll(x, x.size // 2, out=(out := np.zeros_like(x).T))
    assert not out.any()


@pytest.mark.parametrize("dtype", ["i8", ">i4"])
def test_broadcast_indices_are_written_once(device, dtype):
    target = device.put(np.zeros((4, 2), "f4"))
    indices = np.broadcast_to(np.array([3, 1], dtype)[:, None], (2**17, 2, 2**18))
    source = device.put(arange(2**18, 1, dtype="f4"))
    jt.index_copy(target, 0, indices, source, bias=np.arange(2.0**18), scale_dim=0)
    same(device.fetch(target), np.float32([[0, 0], [2**19 - 2] * 2] * 2))


def test_overlapping_windows_of_indices_are_refused():
    indices = np.lib.stride_tricks.sliding_window_view(np.zeros(2**19, "u1"), 2**18)
    with pytest.raises(ValueError, match="overlapping windows"):
        jt.index_copy(np.zeros(3), 0, indices, 1.0)


@pytest.mark.parametrize(("entries", "most"), [(2_000_000, 16), (40_000, 800), (9000, 4000)])
def test_counts_for_each_entry_take_little_besides_the_result(entries, most):
    x, counts = noise((entries,), "u1"), np.random.default_rng(0).integers(0, most, entries)
    counts[5] = 1_000_000
    out = jt.repeat_interleave(x, counts, None)
    same(out, x.repeat(counts))
    assert peak_memory(lambda: jt.repeat_interleave(x, counts, 0, out=out)) < 4 << 20


@pytest.mark.parametrize("scale_dim", ["H", "W"])
def test_batches_of_counts_keep_their_scales_and_layout(scale_dim):
    x, counts = arange(2, 70_000, dtype="f4"), arange(70_000, dtype="u1") % 3
    scale = arange(*((2, 1) if scale_dim == "H" else (70_000,)), dtype="f4") % 7
    tensor = jt.Tensor(x, layout="HW")
    result = jt.repeat_interleave(tensor, counts, "W", scale=scale.ravel(), scale_dim=scale_dim)
    same(result, (x * scale).repeat(counts, 1))
    assert result.layout == tensor.layout


def test_batches_of_counts_may_overwrite_their_input():
    x, counts = arange(100_000), np.repeat([2, 0], 50_000)
    same(jt.repeat_interleave(x, counts, 0, out=x), arange(100_000).repeat(counts))
