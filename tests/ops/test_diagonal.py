"""`jt.diagonal`."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import arange, arrays, check_call, same, shapes


@settings(max_examples=30)
@given(data=st.data(), shape=shapes(min_rank=2), offset=st.integers(-5, 5))
def test_diagonal_matches_numpy(device, data, shape, offset):
    array = data.draw(arrays(shape))
    first, second, *_ = data.draw(st.permutations(range(array.ndim)))
    args = offset, first, second - array.ndim
    check_call(device, data, partial(jt.diagonal, device.put(array), *args), array.diagonal(*args))


def test_letters_and_a_scale_for_each_column():
    x, scale = arange(2, 3, 4, dtype="float32"), np.float32([1, 2, 3, 4])
    found = jt.diagonal(jt.Tensor(x, layout="NHW"), 1, "H", "W", scale=scale, scale_dim="W")
    same(found, (x * scale).diagonal(1, 1, 2))


@pytest.mark.parametrize("offset", [2**31, -(2**70)])
def test_a_far_diagonal_is_empty(offset):
    assert jt.diagonal(arange(2, 3, 4), offset).shape == (4, 0)


@pytest.mark.parametrize(
    ("shape", "args", "message"),
    [
        ((3, 3), (0, 1, -1), "repeats an axis"),
        ((3,), (), "out of bounds"),
        ((3, 3), (0.5,), "offset"),
    ],
)
def test_mistakes(shape, args, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jt.diagonal(arange(*shape), *args)
