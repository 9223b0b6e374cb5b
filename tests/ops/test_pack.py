"""`jt.pack`."""

import numpy as np
import pytest

import jittensor as jt
from tests.api import low_precision as naive
from tests.api.low_precision import INTEGERS, every_code, same_bits


@pytest.mark.parametrize("shape", [(1,), (13,), (70_001,), (37, 259), (256, 512), (3, 9, 130)])
def test_bits_pack_as_in_numpy(shape):
    x = np.random.default_rng(0).integers(0, 3, shape, np.uint8).view(bool)
    for axis in range(x.ndim):
        packed = jt.pack(x, 1, axis)
        same_bits(packed, np.packbits(x, axis, bitorder="little"))
        same_bits(jt.unpack(packed, bool, axis, size=shape[axis]), x.view(np.uint8) != 0)
        same_bits(packed := jt.pack(x, 1, axis, bitorder="big"), np.packbits(x, axis))
        back = jt.unpack(packed, bool, axis, size=shape[axis], bitorder="big")
        same_bits(back, x.view(np.uint8) != 0)


@pytest.mark.parametrize("dtype", [*INTEGERS, "float4_e2m1fn"])
def test_small_types_pack_as_in_onnx(dtype):
    helper = pytest.importorskip("onnx.numpy_helper")
    x = np.random.default_rng(0).choice(every_code(dtype), 1001)
    packed = jt.pack(x, naive.bits_of(dtype))
    assert packed.tobytes() == helper.from_array(x).raw_data
    same_bits(jt.unpack(packed, dtype, size=1001), x)


@pytest.mark.parametrize("dtype", ["int8", ">i2", "uint32", "int64"])
@pytest.mark.parametrize("bits", [1, 2, 4])
def test_pack_keeps_the_low_bits(dtype, bits):
    x = np.random.default_rng(0).integers(-999, 999, (67, 301)).astype(dtype)[::-1]
    for axis in 0, 1:
        same_bits(jt.pack(x, bits, axis), naive.packed(x, bits, axis))
