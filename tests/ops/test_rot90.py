"""`jt.rot90`."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import arange, arrays, check_call, same, shapes


@settings(max_examples=30)
@given(data=st.data(), shape=shapes(min_rank=2), k=st.integers(-5, 5))
def test_rot90_matches_numpy(device, data, shape, k):
    array = data.draw(arrays(shape))
    first, second, *_ = data.draw(st.permutations(range(array.ndim)))
    dims = first, second - array.ndim
    check_call(
        device, data, partial(jt.rot90, device.put(array), k, dims), np.rot90(array, k, dims)
    )


def test_an_image_keeps_its_layout():
    image = arange(2, 5, 3)
    turned = jt.rot90(jt.Tensor(image, layout="HWC"), 1, "HW")
    assert turned.sizes == {"H": 5, "W": 2, "C": 3}
    same(turned, np.rot90(image))


def test_a_square_turns_in_place():
    x = arange(40, 40)
    same(jt.rot90(x, -1, out=x), np.rot90(arange(40, 40), -1))


@pytest.mark.parametrize(
    ("k", "dims", "message"),
    [
        (1, (0, -3), "repeats an axis"),
        (0, (0, 1, 2), "two axes"),
        (1, (0, 3), "out of bounds"),
        (0.5, (0, 1), "k must be an integer"),
    ],
)
def test_mistakes(k, dims, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jt.rot90(arange(2, 3, 4), k, dims)
