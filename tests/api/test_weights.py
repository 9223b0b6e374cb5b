"""Low precision, bit for bit against ml_dtypes, NumPy, ONNX's reference and GGUF."""

import itertools
import pickle

import ml_dtypes
import numpy as np
import pytest

import jittensor as jt
from jittensor_kernels.cpu import runtime
from jittensor_kernels.cpu.records import Traffic
from tests.api import low_precision as naive
from tests.api.low_precision import FLOATS, INTEGERS, every_code, random_case, same_bits


def floats_near_ties():
    """Every float16, which include all ties, and the float32 on either side of each."""
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        singles = halves.astype(np.float32)
        return np.concatenate([singles, *(np.nextafter(singles, end) for end in (-np.inf, np.inf))])


def rounded_to_odd(doubles):
    """Return float32s that round as these should. ml_dtypes 0.5 rounds a float64 twice."""
    singles = doubles.astype(np.float32)
    above, below = abs(singles) > abs(doubles), abs(singles) < abs(doubles)
    return (singles.view(np.uint32) - above | (above | below)).view(np.float32)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("source", ["float16", "bfloat16", "float32", "float64"])
def test_floats_round_as_in_ml_dtypes(source, dtype):
    with np.errstate(all="ignore"):
        x = floats_near_ties().astype(source)
        if source == "float64":
            x = np.concatenate([x, x * (1 + 2.0**-40), x * (1 - 2.0**-40), [1e300, -1e-300]])
        expected = naive.cast(rounded_to_odd(x) if source == "float64" else x.astype("f4"), dtype)
        assert jt.copy(x, dtype=dtype).tobytes() == expected.tobytes()


@pytest.mark.parametrize("source", FLOATS + INTEGERS)
def test_every_code_converts_back(source):
    x = every_code(source)
    for dtype in ["bool", "int8", "uint16", "int64", "float16", "bfloat16", "float32", ">f8"]:
        same_bits(jt.copy(x, dtype=dtype), naive.converted(x, dtype))
    for dtype in FLOATS + INTEGERS:
        same_bits(jt.copy(x, dtype=dtype), naive.converted(x, dtype))


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_integers_convert_as_in_ml_dtypes(dtype):
    for source in "bool", "int8", "uint16", "int32", "int64":
        x = np.arange(-600, 600).astype(source)
        same_bits(jt.copy(x, dtype=dtype), naive.converted(x, dtype))


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_a_scaled_result_saturates(dtype):
    x = floats_near_ties()
    with np.errstate(all="ignore"):
        same_bits(jt.copy(x, dtype=dtype, scale=2), naive.saturated(x * 2, dtype))


def test_complex_types_convert():
    x = (np.arange(600).reshape(20, 30) * (1 / 3 + 0.7j)).T
    for source, dtype in itertools.permutations(["c8", "c16", ">c8", ">c16"], 2):
        given = x.astype(source)
        assert jt.copy(given, dtype=dtype).tobytes() == given.astype(dtype).tobytes()
        assert jt.reshape(given, (24, 25), dtype=dtype).tobytes() == given.astype(dtype).tobytes()
    with pytest.raises(TypeError, match="cannot convert complex128 to float32"):
        jt.copy(x, dtype="float32")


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


@pytest.mark.parametrize("zero_point", [7.9, [0, -0.5], np.array([1, 2.5], ml_dtypes.bfloat16)])
def test_a_fractional_zero_point_is_refused_for_integers(zero_point):
    with pytest.raises(ValueError, match="whole zero_point"):
        jt.quantize(np.ones(2), "int8", scale=1, zero_point=zero_point)


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2"])
def test_a_pad_value_keeps_to_the_range_of_a_small_integer(name):
    x, limits = np.ones(1, name), ml_dtypes.iinfo(name)
    for value, expected in (-np.inf, limits.min), (99.0, limits.max), (1.5, 1):
        assert jt.pad(x, (1, 0), value=value).tolist() == [expected, 1]
    for value in limits.min - 1, limits.max + 1:
        with pytest.raises(ValueError, match="does not fit"):
            jt.pad(x, 1, value=value)


def test_scales_that_are_zero_infinite_or_nan():
    x, scale = np.float32([[3, -3, 0]] * 3), np.float32([[0], [np.inf], [np.nan]])
    codes = jt.quantize(x, "int8", scale=scale, zero_point=5)
    assert codes.tolist() == [[127, -128, 5], [5, 5, 5], [0, 0, 0]]
    floats = np.array([[448, -448, 0], [0, -0.0, 0], [np.nan] * 3])
    same_bits(jt.quantize(x, FLOATS[0], scale=scale), floats.astype(FLOATS[0]))
    back = np.float32([[0, -0.0, 0], [np.inf, -np.inf, np.nan], [np.nan] * 3])
    same_bits(jt.dequantize(x.astype(np.int8), scale=scale), back)


def test_out_may_overlap_the_input_or_the_scale():
    x = np.arange(4096, dtype=np.float32)
    codes = x.view(np.int8)[:4096]
    expected = codes * x
    same_bits(jt.dequantize(codes, scale=x, out=x), expected)


def test_empty_arrays_and_lone_values():
    assert jt.pack(np.zeros((3, 0), bool), 1).shape == (3, 0)
    assert jt.dequantize(np.zeros((0, 2), "u1"), scale=np.ones((0, 1)), packed="int2").shape == (
        0,
        8,
    )
    assert jt.quantize(np.float32(5), "int8", scale=2) == 2


_X, _BYTES = np.ones((6, 70), np.float32), np.ones((6, 35), np.uint8)


@pytest.mark.parametrize(
    ("message", "function", "x", "arguments"),
    [
        (r"need \(6, 3\)", jt.quantize, _X, {"dtype": "i1", "scale": _X[:, :2], "block": (1, 32)}),
        (r"need \(6, 70\).*block=", jt.quantize, _X, {"dtype": "i1", "scale": _X[0]}),
        (r"zero_point has.*\(6, 70\)", jt.dequantize, _X, {"scale": 1, "zero_point": _BYTES}),
        (r"need \(6, 70\)", jt.dequantize, _BYTES, {"scale": _BYTES, "packed": "int4"}),
        ("each axis", jt.dequantize, _BYTES, {"scale": 1, "block": 32}),
        ("1 or more", jt.dequantize, _BYTES, {"scale": 1, "block": (0, 1)}),
        ("real number", jt.dequantize, _BYTES, {"scale": None}),
        ("real number", jt.dequantize, _BYTES, {"scale": 1j}),
        ("needs packed", jt.dequantize, _BYTES, {"scale": 1, "size": 3}),
        ("must be one of", jt.dequantize, _BYTES, {"scale": 1, "packed": "int8"}),
        ("cannot convert", jt.dequantize, _BYTES, {"scale": 1, "dtype": "complex64"}),
        ("choose a float", jt.dequantize, _BYTES, {"scale": 1, "dtype": "int8"}),
        ("cannot quantize to", jt.quantize, _X, {"dtype": "float16", "scale": 1}),
        ("view the resulting", jt.quantize, _X, {"dtype": "float4_e2m1fn_x2", "scale": 1}),
        ("with pack_dim", jt.quantize, _X, {"dtype": "int8", "scale": 1, "pack_dim": 0}),
        ("1, 2 or 4", jt.pack, _BYTES, {"bits": 3}),
        ("takes bools", jt.pack, _X, {"bits": 4}),
        ("out of bounds", jt.pack, _BYTES, {"bits": 4, "dim": 2}),
        ("must agree", jt.pack, _BYTES, {"bits": 4, "out": _X}),
        ("69 to 70", jt.unpack, _BYTES, {"dtype": "int4", "size": 71}),
        ("come in uint8", jt.unpack, _X, {"dtype": bool}),
        ("from_gptq", jt.dequantize, _X.view("i4"), {"scale": 1, "packed": "uint4", "pack_dim": 0}),
        ("'little' or 'big'", jt.pack, _BYTES, {"bits": 4, "bitorder": "<"}),
        (r"bias has.*\(6, 70\)", jt.dequantize, _X, {"scale": 1, "bias": _BYTES}),
        (r"\(16,\)", jt.dequantize, _BYTES, {"scale": 1, "packed": "uint4", "codebook": [1, 2]}),
        ("not int8", jt.dequantize, _BYTES.view("i1"), {"scale": 1, "codebook": [1, 2]}),
        ("past the end", jt.dequantize, _BYTES, {"scale": 1, "codebook": [5]}),
        ("real numbers", jt.dequantize, _BYTES, {"scale": 1, "codebook": [1j, 2]}),
    ],
)
def test_a_mistake_is_named(message, function, x, arguments):
    with pytest.raises((TypeError, ValueError), match=message):
        function(x, **arguments)


def test_a_scale_may_be_a_stored_exponent(device):
    scale = np.array([[126], [130]], np.uint8).view(ml_dtypes.float8_e8m0fnu)
    x = np.array([[1, -3], [8, 48]], np.float32)
    codes = jt.quantize(device.put(x), "float4_e2m1fn", scale=device.put(scale))
    assert device.fetch(codes).astype(float).tolist() == [[2, -6], [1, 6]]
    same_bits(device.fetch(jt.dequantize(codes, scale=scale)), x)


def test_plans():
    rng = np.random.default_rng(0)
    for _ in range(25):
        function, x, arguments, expected = random_case(rng, 3000)
        plan = pickle.loads(pickle.dumps(jt.plan(function, x, **arguments)))
        assert (plan.output.shape, plan.output.dtype) == (expected.shape, expected.dtype)
        assert "quantized kernel" in plan.explain()
        same_bits(plan(x), expected)


def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    x, scale = torch.randn(64, 96).bfloat16(), torch.rand(2, 3) + 0.1
    each = scale.repeat_interleave(32, 0).repeat_interleave(32, 1)
    codes = jt.quantize(x, torch.float8_e4m3fn, scale=scale, block=(32, 32))
    assert torch.equal(codes.view(torch.uint8), (x / each).to(codes.dtype).view(torch.uint8))
    back = jt.dequantize(codes.T, scale=scale.T, block=(32, 32), dtype=torch.bfloat16)
    assert torch.equal(back, (codes.float() * each).bfloat16().T)
    pairs = jt.quantize(x, "float4_e2m1fn", scale=1, pack_dim=-1).view(torch.float4_e2m1fn_x2)
    expected = x.float().numpy().astype(ml_dtypes.float4_e2m1fn).astype(np.float32)
    same_bits(jt.dequantize(pairs, scale=1).numpy(), expected)


def test_jax_arrays_and_tensors():
    jax = pytest.importorskip("jax")
    x = np.arange(-8, 8, dtype=np.float32).reshape(2, 8)
    codes = jt.quantize(jax.numpy.asarray(x), "int4", scale=jax.numpy.ones((2, 1)))
    assert isinstance(codes, jax.Array)
    same_bits(np.asarray(jt.dequantize(codes, scale=1)), x)
    packed = jt.quantize(jt.Tensor(x, layout="OI"), "int4", scale=1, pack_dim="I")
    assert (str(packed.layout), packed.shape) == ("OI", (2, 4))


def test_dask_arrays():
    da = pytest.importorskip("dask.array")
    rng = np.random.default_rng(0)
    for _ in range(60):
        function, x, arguments, expected = random_case(rng, 3000)
        chunks = [int(rng.integers(n // 3, n)) + 1 for n in x.shape]
        if rng.random() < 0.5 and np.ndim(arguments.get("scale")):
            arguments["scale"] = da.from_array(arguments["scale"], 50)
        result = function(da.from_array(x, chunks), **arguments)
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        same_bits(result.compute(scheduler="sync").astype(expected.dtype), expected)


def test_a_dask_scale_stays_lazy():
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    x = da.arange(1, 13, dtype=np.float32, chunks=4).reshape(3, 4)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was computed")):
        codes = jt.quantize(x, "uint8", scale=x.max(1, keepdims=True) / 100)
    assert codes.compute()[:, -1].tolist() == [100] * 3
