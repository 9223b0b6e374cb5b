"""What a call leaves behind, and what it needs meanwhile."""

import contextlib
import gc
import sys
import tracemalloc

import numpy as np
import pytest

import jittensor as jt
from jittensor._tensor.einops_backend import register_with_einops as register
from tests.api.support import arange, same


def traced(use):
    """Return the bytes that stay after `use`, and the most that it had at once."""
    tracemalloc.start()
    try:
        use()
        gc.collect()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def test_scales_do_not_outlive_their_call():
    x, out, scale = np.ones((3, 500_000), "f4")

    def copies(count):
        for i in range(count):
            jt.copy(x[i:], out=out[i:], scale=scale[i:], scale_dim=0)

    copies(1)
    assert traced(lambda: copies(40))[0] < x.nbytes / 10


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4"])
def test_indices_are_read_in_their_own_type(dtype):
    table, image = np.arange(256, dtype="u1")[::-1], arange(1000, 1000, dtype=dtype) & 255
    out = jt.index_select(table, 0, image)
    same(out, table[image])
    assert traced(lambda: jt.index_select(table, 0, image, out=out))[1] < image.size / 10


def steps_of_python(use):
    events = []
    sys.setprofile(lambda *_: events.append(None))
    try:
        use()
    finally:
        sys.setprofile(None)
    return len(events)


@pytest.mark.parametrize("dim", [0, -1])
def test_joins_do_no_work_in_python_for_each_input(dim):
    rows = list(arange(5000, 8, dtype="f4"))
    same(jt.stack(rows, dim), np.stack(rows, dim))
    same(jt.concat(rows), np.concatenate(rows))
    assert steps_of_python(lambda: (jt.stack(rows, dim), jt.concat(rows))) < 100


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_calls_and_refusals_keep_no_references(library):
    convert = pytest.importorskip(library).asarray
    x, out, picks = map(convert, (arange(2, 3, dtype="u1"), arange(2, 3), np.array([1, 5])))
    f4, scale = np.dtype("f4"), [1.5, 2.5]
    uses = [
        lambda: jt.copy(x, dtype=f4, scale=scale, scale_dim=0),
        lambda: jt.concat([x, x], dtype=f4),
        lambda: jt.pad(x, 1, mode="reflect", dtype=f4, scale=scale, scale_dim=0),
        lambda: jt.flip(out, 0, out=out),
        lambda: jt.Tensor(x).numpy(),
        lambda: jt.concat([x, out]),
        lambda: jt.stack([x, x[:1]]),
        lambda: jt.index_select(x, 0, picks),
        lambda: jt.pad(x, 1, value=256),
        lambda: jt.pad(x, 2**62),
        lambda: jt.permute(x, (1, 0), out=out),
        lambda: jt.copy(x, dtype="S3"),
        lambda: jt.copy(x, scale=[1, None]),
    ]

    def counts_after(rounds):
        for use in uses * rounds:
            with contextlib.suppress(TypeError, ValueError, IndexError):
                use()
        gc.collect()
        return [sys.getrefcount(each) for each in (x, out, picks, f4, x.dtype, scale, scale[0])]

    assert counts_after(2) == counts_after(50)
    blocks = sys.getallocatedblocks()
    counts_after(500)
    assert sys.getallocatedblocks() - blocks < 400  # A leak would keep one a round, at least.


def test_a_tensor_needs_no_einops(monkeypatch):
    monkeypatch.setitem(sys.modules, "einops._backends", None)
    monkeypatch.setattr("jittensor._tensor.tensor.register_with_einops", register.__wrapped__)
    assert jt.Tensor([1, 2]).tolist() == [1, 2]
