"""`jt.index_select`."""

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
    noise,
    shapes,
)


@given(data=st.data())
def test_index_select_matches_take(device, data):
    array = data.draw(arrays(data.draw(shapes(min_rank=1, min_side=1, budget=200))))
    dim = data.draw(st.integers(-array.ndim, array.ndim - 1))
    extent = array.shape[dim]
    indices = noise(data.draw(shapes(max_rank=3, budget=20)), "u2") % (2 * extent) - np.int32(
        extent
    )
    indices = np.asarray(indices.T, data.draw(st.sampled_from(["i1", ">i4", "i8"])))
    expected = np.take(array[..., None], indices, dim % array.ndim)[..., 0]
    check_call(device, data, partial(jt.index_select, device.put(array), dim, indices), expected)


def test_an_empty_selection_runs_no_kernel(device):
    for shape, indices, result in ((3, 0), [0], (1, 0)), ((3, 3, 3), [], (0, 3, 3)):
        x = device.put(arange(*shape))
        assert jt.index_select(x, 0, indices).shape == result
        assert "no kernel" in jt.plan(jt.index_select, x, 0, indices).explain()
    with pytest.raises(IndexError, match="index 0"):
        jt.index_select(device.put(arange(0, 0)), 0, [0])


def test_indices_are_read_afresh_and_left_alone(device):
    x, indices = device.put(arange(5)), np.array([-1, 0])
    assert device.fetch(jt.index_select(x, 0, indices)).tolist() == [4, 0]
    assert indices.tolist() == [-1, 0]
    assert device.fetch(jt.index_select(x, 0, device.put([2, 3]))).tolist() == [2, 3]


def test_indices_may_be_the_destination():
    indices = np.array([2, 0, 1])
    assert jt.index_select(np.array([7, 8, 9]), 0, indices, out=indices).tolist() == [9, 7, 8]
