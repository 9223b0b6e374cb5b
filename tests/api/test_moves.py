"""Chains of views, and arrays whose offsets pass 32 bits."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import arrays, check_call, noise, reshapes, same, shapes


def view_step(data, array):
    """Draw a view, and return it as functions of a Tensor and of a NumPy array."""
    rank = array.ndim
    steps = ["permute", "index", "reshape"] + ["unsqueeze", "expand"] * (rank < 8)
    step = data.draw(
        st.sampled_from(steps + ["flip", "select", "narrow"] * bool(array.size and rank))
    )
    if step == "permute":
        order = data.draw(st.permutations(range(rank)))
        return lambda t: t.permute(order), array.transpose(order)
    if step == "index":
        key = (*(data.draw(st.slices(n + 1)) for n in array.shape[:2]), ...)
        return lambda t: t[key], array[key]
    if step == "reshape":
        shape = data.draw(reshapes(array.size))
        return lambda t: t.reshape(shape), array.reshape(shape)
    if step == "expand":
        return lambda t: t.expand(2, *[-1] * rank), np.broadcast_to(array, (2, *array.shape))
    if step == "unsqueeze":
        dim = data.draw(st.integers(-rank - 1, rank))
        return lambda t: t.unsqueeze(dim), np.expand_dims(array, dim)
    dim = data.draw(st.integers(-rank, rank - 1))
    if step == "flip":
        return lambda t: t.flip(dim), np.flip(array, dim)
    start = data.draw(st.integers(0, array.shape[dim] - 1))
    before = (slice(None),) * (dim % rank)
    if step == "select":
        return lambda t: t.select(dim, start), array[(*before, start, ...)]
    length = data.draw(st.integers(0, array.shape[dim] - start))
    return lambda t: t.narrow(dim, start, length), array[(*before, slice(start, start + length))]


@given(data=st.data())
def test_chains_of_views_match_numpy(device, data):
    array = data.draw(arrays(data.draw(shapes(max_rank=8, budget=3000))))
    tensor = device.tensor(array)
    for _ in range(data.draw(st.integers(1, 5))):
        step, array = view_step(data, array)
        tensor = step(tensor)
        assert tensor.is_contiguous == array.flags.c_contiguous
    x = tensor if device.as_tensor else tensor.numpy()
    check_call(device, data, partial(jt.copy, x), array)


@pytest.mark.slow
def test_offsets_past_two_gibibytes(device):
    if not device.full_size:
        pytest.skip("too large for this device")
    array = np.zeros((262144, 8960), np.uint8)  # untouched pages take no memory
    array[239674] = row = noise((8960,), "u1")
    x = jt.Tensor(device.put(array))
    same(device.fetch(jt.select(x, 0, 239674)), row)
    same(device.fetch(jt.select(x.permute(1, 0), 1, 239674)), row)
    same(device.fetch(jt.index_select(x, 0, [239674]))[0], row)
    same(device.fetch(jt.permute(x[::3, :40], (1, 0))), array[::3, :40].T)
    if device.as_tensor:
        transposed = jt.permute(x, (1, 0))
        same(device.fetch(jt.select(transposed, 1, 239674)), row)
        same(device.fetch(jt.select(transposed, 0, 8959)), array[:, 8959])
