"""Low precision, bit for bit against ml_dtypes, NumPy, ONNX's reference and GGUF."""

import itertools
import pickle

import ml_dtypes
import numpy as np
import pytest

import jittensor as jt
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


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2"])
def test_a_pad_value_keeps_to_the_range_of_a_small_integer(name):
    x, limits = np.ones(1, name), ml_dtypes.iinfo(name)
    for value, expected in (-np.inf, limits.min), (99.0, limits.max), (1.5, 1):
        assert jt.pad(x, (1, 0), value=value).tolist() == [expected, 1]
    for value in limits.min - 1, limits.max + 1:
        with pytest.raises(ValueError, match="does not fit"):
            jt.pad(x, 1, value=value)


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
        ("choose a float", jt.dequantize, _BYTES, {"scale": 1, "dtype": "complex64"}),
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
