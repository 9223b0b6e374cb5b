"""`jt.select`."""

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import EVERY_DTYPE, arange, noise, same

SELECTS = [
    *(((3, 4, 5), *pick) for pick in [(0, 0), (0, 1), (1, 2), (2, 3), (-1, 2), (-2, 1), (-3, 0)]),
    ((3, 4), 0, 1),
    ((2, 3, 4, 5), 1, 1),
    ((4,), 0, -1),
]


@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=str)
def test_select_is_bit_exact_for_every_dtype(device, dtype):
    for shape, dim, index in SELECTS:
        array = noise(shape, dtype)
        expected = np.moveaxis(array, dim, 0)[index, ...]
        same(device.fetch(jt.select(device.put(array), dim, index)), expected)
        same(device.fetch(device.tensor(array).select(dim, index)), expected)


def test_select_matches_pytorch():
    torch = pytest.importorskip("torch")
    for shape, dim, index in SELECTS:
        x = torch.from_numpy(arange(*shape))
        assert torch.equal(jt.select(x, dim, index), torch.select(x, dim, index))
