"""`jt.concat`."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import (
    arange,
    arrays,
    check_call,
    put_all,
    same,
    shapes,
)


@given(data=st.data())
def test_concat_matches_numpy(device, data):
    first = data.draw(arrays(data.draw(shapes(min_rank=1, budget=100))))
    dim = data.draw(st.integers(-first.ndim, first.ndim - 1))
    parts = [first]
    for length in data.draw(st.lists(st.integers(0, 4), max_size=3)):
        shape = list(first.shape)
        shape[dim] = length
        parts.append(data.draw(arrays(tuple(shape), first.dtype)))
    dim = data.draw(st.sampled_from([dim, dim, None]))
    call = partial(jt.concat, put_all(device, parts), dim)
    check_call(device, data, call, np.concatenate(parts, dim))


def test_joining_keeps_a_shared_dtype_and_converts_mixed_ones(device):
    swapped = put_all(device, [arange(2, dtype=">i4")] * 2)
    assert jt.concat(swapped).dtype == ">i4"
    mixed = put_all(device, [arange(2, dtype="u1"), arange(2, dtype="f8"), arange(2, dtype="f4")])
    same(device.fetch(jt.stack(mixed, dtype="f4")), np.float32([[0, 1]] * 3))
    out = jt.concat(mixed, out=device.put(np.zeros(6, "i2")), scale=3, bias=1)
    assert device.fetch(out).tolist() == [1, 4] * 3
    with pytest.raises(TypeError, match="uint8 and float64"):
        jt.concat(mixed)


def test_any_iterable_of_arrays_can_be_joined():
    array = arange(300, 2)
    same(jt.stack(row for row in array), array)
    same(jt.concat(array), array.ravel())
    same(jt.concat(([1, 2], np.array([3]), jt.Tensor([4]))), np.array([1, 2, 3, 4]))
