"""`jt.permute`."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import arange, arrays, check_call, same, shapes


@given(data=st.data())
def test_permute_matches_numpy(device, data):
    array = data.draw(arrays(data.draw(shapes(max_rank=8, budget=3000))))
    order = data.draw(st.permutations(range(array.ndim)))
    check_call(device, data, partial(jt.permute, device.put(array), order), array.transpose(order))


def test_a_permutation_is_not_its_inverse(device):
    result = device.fetch(jt.permute(device.put(arange(2, 3, 4)), (1, 2, 0)))
    assert result.shape == (3, 4, 2)
    same(result, arange(2, 3, 4).transpose(1, 2, 0))


@pytest.mark.parametrize("rank", [22, 64])
def test_high_ranks(device, rank):
    twos = 22 if device.full_size else 7
    array = arange(*(2,) * twos, *(1,) * (rank - twos))
    same(device.fetch(jt.permute(device.put(array), range(rank - 1, -1, -1))), array.T)


@pytest.mark.parametrize(
    "dims", [[1, 0], np.array([1, 0]), (np.int8(1), np.int64(0)), range(1, -1, -1), (-1, -2)]
)
def test_dims_may_be_spelled_in_any_way(dims):
    same(jt.permute(arange(2, 3), dims), arange(2, 3).T)
