"""Quantizing and packing on a GPU."""

import numpy as np
import pytest

import jittensor as jt
from jittensor_kernels.cuda.arguments import Launch
from jittensor_kernels.cuda.variants import GpuFamily
from tests.api.low_precision import FLOATS, cast, every_code, random_case, same_bits
from tests.cuda.moves import ANY_GPU, COMPILED

pytestmark = ANY_GPU


def on_gpu(x):
    """Return the array with the same strides on a GPU."""
    whole = np.ascontiguousarray(x if x.base is None else x.base)
    offset = x.ctypes.data - whole.ctypes.data
    there = jt.Tensor(whole.reshape(-1).view(np.uint8)).to("cuda")
    return jt.from_buffer(there, x.shape, x.dtype, offset=offset, strides=x.strides)


@pytest.mark.parametrize("seed", range(40))
def test_any_strides_blocks_and_types(seed):
    rng = np.random.default_rng(seed)
    function, x, arguments, expected = random_case(rng, 300)
    for name in "scale", "zero_point", "bias", "codebook":
        if isinstance(arguments.get(name), np.ndarray) and rng.random() < 0.6:
            arguments[name] = on_gpu(arguments[name])
    result = function(on_gpu(x), **arguments)
    assert result.device == "cuda:0"
    same_bits(np.asarray(result), expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_short_floats_divide_as_on_the_cpu(dtype):
    x, scale = np.linspace(-9, 9, 400).astype(dtype), np.array([0.011], dtype)
    expected = jt.quantize(x, "int16", scale=scale)
    same_bits(np.asarray(jt.quantize(on_gpu(x), "int16", scale=on_gpu(scale))), expected)


def test_bits_and_values_that_are_not_aligned():
    x = np.arange(41) % 3 == 0
    packed = jt.pack(on_gpu(x), 1)
    same_bits(np.asarray(packed), np.packbits(x, bitorder="little"))
    same_bits(np.asarray(jt.unpack(packed, bool, size=41)), x)
    out = on_gpu(np.zeros(165, np.uint8)[1:].view(np.float32))
    jt.dequantize(on_gpu(x), scale=3, out=out)
    same_bits(np.asarray(jt.quantize(out, "int8", scale=3)), x.astype(np.int8))


@pytest.fixture
def families(monkeypatch):
    """The families of the kernels that are launched."""
    launched, calls = [], Launch.calls
    monkeypatch.setattr(
        Launch,
        "calls",
        lambda self, *rest: launched.append(self.variant.family) or calls(self, *rest),
    )
    return launched


@pytest.mark.parametrize("block", [(1, 16), (2, 1)])
@pytest.mark.parametrize(
    ("wide", "dtype", "bitorder"),
    [
        ("float32", "uint2", "big"),
        ("bfloat16", "int4", "little"),
        ("float16", "uint4", "big"),
        ("float32", "float8_e4m3fn", "little"),
    ],
)
def test_dense_rows_go_a_word_at_a_time(families, wide, dtype, bitorder, block):
    rng, packs = np.random.default_rng(0), "int" in dtype
    x, scale = (
        rng.standard_normal((2, 32)).astype(wide),
        rng.random((2 // block[0], 32 // block[1])),
    )
    common = {"scale": scale, "block": block, "bitorder": bitorder}
    there = {"dtype": dtype, "pack_dim": 1 if packs else None, **common}
    back = {"dtype": wide, "packed": dtype if packs else None, "bias": scale, **common}
    back |= {"codebook": rng.random(16)} if dtype == "uint4" else {}
    codes = jt.quantize(x, **there)
    same_bits(np.asarray(jt.quantize(on_gpu(x), **there)), codes)
    same_bits(np.asarray(jt.dequantize(on_gpu(codes), **back)), jt.dequantize(codes, **back))
    assert families == [GpuFamily.QUANTIZED_WORDS] * 2


def test_bits_go_a_word_at_a_time(families):
    x = np.arange(64) % 3 == 0
    packed = jt.pack(on_gpu(x), 1, bitorder="big")
    same_bits(np.asarray(packed), np.packbits(x))
    same_bits(np.asarray(jt.unpack(packed, bool, bitorder="big")), x)
    assert families == [GpuFamily.QUANTIZED_WORDS] * 2


@pytest.mark.usefixtures("small_moves_in_boxes")
def test_a_transposition_passes_through_shared_memory(families, monkeypatch):
    monkeypatch.setattr("jittensor._call.packing.COALESCED_ITEMS", 0)
    x = np.arange(32 * 40).astype(np.int8).reshape(32, 40).T
    same_bits(np.asarray(jt.dequantize(on_gpu(x), scale=3)), x * np.float32(3))
    assert families == [GpuFamily.SHARED, GpuFamily.QUANTIZED_WORDS]


@pytest.mark.parametrize("method", ["absmax", "minmax"])
@pytest.mark.parametrize("block", [None, (1, 32), (-1, 1)])
def test_scales_are_chosen_as_on_the_cpu(method, block):
    x = np.random.default_rng(0).standard_normal((3, 70)).astype("bfloat16")
    x[0, :32], options = 0, {"block": block, "method": method, "scale_dtype": "float16"}
    results = jt.dynamic_quantize(on_gpu(x), "int4", **options, pack_dim=1)
    expected = jt.dynamic_quantize(x, "int4", **options, pack_dim=1)
    for result, right in zip(results, expected, strict=True):
        same_bits(np.asarray(result), np.asarray(right))


def test_wide_integers_are_scaled_exactly():
    x = np.array([2**63 - 1, -(2**63), 2**62 + 1, -3, 0])
    for dtype, scale, bias in (
        ("int64", -3, 2**64 - 1),
        ("uint64", 2**64 - 1, 7),
        ("f8", 1, -(2**62)),
    ):
        options = {"dtype": dtype, "scale": scale, "bias": bias}
        same_bits(np.asarray(jt.copy(on_gpu(x), **options)), jt.copy(x, **options))


@COMPILED
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_float16_and_every_code(dtype):
    x, codes = np.arange(2**16, dtype=np.uint16).view(np.float16), every_code(dtype)
    with np.errstate(all="ignore"):
        x = x[x == x].astype(np.float32)
        same_bits(np.asarray(jt.copy(on_gpu(x), dtype=dtype)), cast(x, dtype))
        same_bits(np.asarray(jt.copy(on_gpu(codes), dtype="float32")), codes.astype(np.float32))
