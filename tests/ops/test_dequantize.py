"""`jt.dequantize`."""

import ml_dtypes
import numpy as np
import pytest

import jittensor as jt
from jittensor_kernels.cpu import runtime
from jittensor_kernels.cpu.records import Traffic
from tests.api.low_precision import same_bits


def test_gguf_blocks_are_read_in_place():
    gguf = pytest.importorskip("gguf")
    weights = np.random.default_rng(0).standard_normal((96, 1024), np.float32)

    stored = gguf.quantize(weights, kind := gguf.GGMLQuantizationType.Q8_0)
    blocks = stored.reshape(-1, 34)
    ours = jt.dequantize(blocks[:, 2:].view(np.int8), scale=blocks[:, :2].view(np.float16))
    same_bits(ours.reshape(weights.shape), gguf.dequantize(stored, kind))

    stored = gguf.quantize(weights, kind := gguf.GGMLQuantizationType.Q4_0)
    blocks = stored.reshape(-1, 1, 18)
    scale = blocks[..., :2].view(np.float16)
    ours = jt.dequantize(blocks[..., 2:], scale=scale, zero_point=8, packed="uint4", pack_dim=1)
    same_bits(ours.reshape(weights.shape), gguf.dequantize(stored, kind))


@pytest.mark.parametrize("start", [1, 4, 15])
def test_long_columns_are_streamed_to_an_out_that_starts_inside_a_line(start):
    rng = np.random.default_rng(start)
    codes, scale = rng.integers(-128, 128, (700, 300), np.int8), rng.random((300, 1), np.float32)
    memory = np.zeros(codes.size + 32, np.float32)
    first = -memory.ctypes.data % 64 // 4 + start
    out = memory[first : first + codes.size].reshape(300, 700)
    with runtime.overridden(forced_traffic=Traffic.STREAMED, forced_threads=2):
        jt.dequantize(codes.T, scale=scale, out=out)
    same_bits(out, codes.T * scale)
    out[...] = 0
    assert not memory.any()


def test_a_scale_may_be_a_stored_exponent(device):
    scale = np.array([[126], [130]], np.uint8).view(ml_dtypes.float8_e8m0fnu)
    x = np.array([[1, -3], [8, 48]], np.float32)
    codes = jt.quantize(device.put(x), "float4_e2m1fn", scale=device.put(scale))
    assert device.fetch(codes).astype(float).tolist() == [[2, -6], [1, 6]]
    same_bits(device.fetch(jt.dequantize(codes, scale=scale)), x)
