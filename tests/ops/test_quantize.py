"""`jt.quantize`."""

import ml_dtypes
import numpy as np
import pytest

import jittensor as jt
from jittensor_kernels.cpu import runtime
from jittensor_kernels.cpu.records import Traffic
from tests.api import low_precision as naive
from tests.api.low_precision import FLOATS, INTEGERS, random_case, same_bits


def onnx_reference(name, inputs, **attributes):
    onnx, reference = pytest.importorskip("onnx", "1.19"), pytest.importorskip("onnx.reference")
    names = ["x", "scale", "zero_point"][: len(inputs)]
    node = onnx.helper.make_node(name, names, ["y"], **attributes)
    return reference.ReferenceEvaluator(node).run(None, dict(zip(names, inputs, strict=True)))[0]


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, "int8", "uint8", "int16", "uint16"])
@pytest.mark.parametrize("wide", ["float32", "float16", "bfloat16"])
def test_quantizing_equals_onnx(dtype, wide):
    rng, shape = np.random.default_rng(0), (70, 203)
    x = (rng.integers(-400, 400, shape) / rng.choice([8, 7, 100], shape)).astype(wide)
    for axis, size in (None, 0), (0, 0), (1, 0), (0, 32), (1, 32), (1, 7), (1, 128):
        block = [size if size and n == axis else 1 for n in range(2)]
        counts = [-(-n // b) for n, b in zip(shape, block, strict=True)]
        counts = counts if size else [n if a == axis else 1 for a, n in enumerate(shape)]
        scale = rng.choice([0.25, 0.1, -3, 1 / 128], counts).astype(wide)
        zero_point = rng.integers(0, 1 if dtype in FLOATS else 2, counts).astype(dtype)
        ours = {"scale": scale, "zero_point": zero_point, "block": block}
        theirs = [each if size else each.squeeze() for each in (scale, zero_point)]
        options = {"axis": axis or 0, "block_size": size}

        codes = onnx_reference("QuantizeLinear", [x, *theirs], **options)
        same_bits(jt.quantize(x, dtype, **ours), codes)
        back = onnx_reference("DequantizeLinear", [codes, *theirs], **options)
        same_bits(jt.dequantize(codes, **ours, dtype=wide), back)
        for dim in range(2 if (bits := naive.bits_of(dtype)) < 8 else 0):
            packed = jt.quantize(x, dtype, **ours, pack_dim=dim)
            same_bits(packed, naive.packed(codes, bits, dim))
            packing = {"packed": dtype, "pack_dim": dim, "size": shape[dim]}
            same_bits(jt.dequantize(packed, **ours, **packing, dtype=wide), back)


@pytest.mark.parametrize("traffic", Traffic)
def test_any_strides_blocks_and_types(traffic):
    rng = np.random.default_rng(traffic)
    with runtime.overridden(forced_traffic=traffic, forced_threads=2, chunk_bytes=1):
        for _ in range(150):
            function, x, arguments, expected = random_case(rng, 60_000)
            same_bits(function(x, **arguments), expected)
            out = naive.scattered(rng, np.zeros_like(expected))
            assert function(x, **arguments, out=out) is out
            same_bits(out, expected)
            out[...] = np.zeros((), out.dtype)
            assert not out.base.view(np.uint8).any()


@pytest.mark.parametrize("zero_point", [7.9, [0, -0.5], np.array([1, 2.5], ml_dtypes.bfloat16)])
def test_a_fractional_zero_point_is_refused_for_integers(zero_point):
    with pytest.raises(ValueError, match="whole zero_point"):
        jt.quantize(np.ones(2), "int8", scale=1, zero_point=zero_point)


def test_scales_that_are_zero_infinite_or_nan():
    x, scale = np.float32([[3, -3, 0]] * 3), np.float32([[0], [np.inf], [np.nan]])
    codes = jt.quantize(x, "int8", scale=scale, zero_point=5)
    assert codes.tolist() == [[127, -128, 5], [5, 5, 5], [0, 0, 0]]
    floats = np.array([[448, -448, 0], [0, -0.0, 0], [np.nan] * 3])
    same_bits(jt.quantize(x, FLOATS[0], scale=scale), floats.astype(FLOATS[0]))
    back = np.float32([[0, -0.0, 0], [np.inf, -np.inf, np.nan], [np.nan] * 3])
    same_bits(jt.dequantize(x.astype(np.int8), scale=scale), back)
