"""`jt.copy`."""

import math

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import arange, same


def test_a_copy_of_no_axes_keeps_its_shape(device):
    same(device.fetch(jt.copy(device.put(np.array(7.5)))), np.array(7.5))


def test_dim_order_keeps_the_shape_and_orders_memory(device):
    array = arange(2, 3, 4, 5)
    result = jt.copy(device.put(array), dim_order=(0, 2, 3, 1))
    assert result.strides == (240, 4, 60, 12)
    same(device.fetch(result), array)
    tagged = jt.copy(device.tensor(array, layout="NCHW"), dim_order="NHWC")
    assert (tagged.strides, tagged.layout) == ((240, 4, 60, 12), "NCHW")


@pytest.mark.parametrize("shape", [(3,), (64, 65), (300, 301)])
def test_results_are_new_writable_memory(shape):
    array = arange(*shape)
    array.flags.writeable = False
    first, second = jt.copy(array), jt.copy(array)
    assert type(first) is np.ndarray
    assert first.flags.writeable
    assert not np.shares_memory(first, array)
    assert not np.shares_memory(first, second)
    assert math.prod(shape) < 4096 or first.ctypes.data % 64 == 0
    assert jt.copy(jt.Tensor(array)).data_ptr % 64 == 0
