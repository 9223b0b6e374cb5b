"""`jt.flip`."""

from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import arrays, check_call


@given(data=st.data(), array=arrays())
def test_flip_matches_numpy(device, data, array):
    dims = [axis - array.ndim for axis in range(array.ndim) if data.draw(st.booleans())]
    expected = np.flip(array[..., None], [dim - 1 for dim in dims])[..., 0]
    check_call(device, data, partial(jt.flip, device.put(array), dims), expected)
