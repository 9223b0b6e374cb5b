"""`jt.reshape`."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import arange, arrays, check_call, reshapes, same


@given(data=st.data(), array=arrays())
def test_reshape_matches_numpy(device, data, array):
    shape = data.draw(reshapes(array.size))
    check_call(device, data, partial(jt.reshape, device.put(array), shape), array.reshape(shape))


@given(data=st.data(), array=arrays())
def test_tensor_reshape_is_a_view_exactly_when_numpys_is(data, array):
    shape = data.draw(reshapes(array.size))
    is_view = array.size == 0 or np.shares_memory(array.reshape(shape), array)
    assert jt.Tensor(array).reshape(shape).is_external == is_view


@pytest.mark.parametrize(
    ("before", "asked", "options", "after"),
    [
        ((2, 3, 4, 5), (-1, 3, 2, 2, 5), {}, (2, 3, 2, 2, 5)),
        ((2, 3, 2, 2, 5), (0, -1, 5, 2), {}, (2, 6, 5, 2)),
        ((2, 6, 5, 2), (2, 3, 0, 0, 2), {}, (2, 3, 5, 2, 2)),
        ((2, 2, 3, 2), (-1, 0, 0), {}, (4, 2, 3)),
        ((0, 4), (4, 0), {}, (4, 0)),
        ((0, 4), (-1, 2), {}, (0, 2)),
        ((0, 4), (0, 0), {"allowzero": False}, (0, 4)),
        ((0, 4), (0, 0), {"allowzero": 1}, (0, 0)),
        ((1, 1), (), {}, ()),
        ((2, 3), 6, {}, (6,)),
    ],
)
def test_reshape_reads_zero_and_minus_one(device, before, asked, options, after):
    array = arange(*before)
    same(device.fetch(jt.reshape(device.put(array), asked, **options)), array.reshape(after))
    assert device.tensor(array).reshape(asked, **options).shape == after
