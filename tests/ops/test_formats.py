"""`jittensor.weights`, against gguf, bitsandbytes, and the definitions of GPTQ, AWQ and NVFP4."""

import doctest

import ml_dtypes
import numpy as np
import pytest

import jittensor as jt
from jittensor import weights
from jittensor.weights import _gguf, _gguf_writer
from tests.api.low_precision import same_bits

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

WRITTEN = ["Q4_0", "Q4_1", "Q8_0", "MXFP4"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def gguf(monkeypatch):
    """The package, with our bands made short enough that there are several."""
    for module in _gguf, _gguf_writer:
        monkeypatch.setattr(module, "BAND_VALUES", 1 << 16)
    return pytest.importorskip("gguf")


def words(rng, *shape):
    return rng.integers(-(2**31), 2**31, shape, np.int32)


@pytest.mark.parametrize("name", _gguf.KINDS)
def test_random_bytes_read_as_in_gguf(device, gguf, rng, name):
    kind = gguf.GGMLQuantizationType[name]
    shape = (3, 100, 3) if device.full_size else (1, 2, 1)
    data = rng.integers(0, 256, (*shape[:2], shape[2] * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    data[0, 0] = np.resize(np.uint8([0, 0x7C]), data.shape[2])  # Its scales are infinite.
    same_bits(device.fetch(weights.from_gguf(device.put(data), kind)), gguf.dequantize(data, kind))


def test_a_file_is_read_as_its_reader_gives_it(gguf, rng, tmp_path):
    x, writer = rng.standard_normal((4, 64), np.float32), gguf.GGUFWriter(tmp_path / "a", "llama")
    for name in "F32", "F16", "BF16", "Q5_1":
        kind = gguf.GGMLQuantizationType[name]
        writer.add_tensor(name, gguf.quantize(x, kind), raw_dtype=kind)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    for tensor in gguf.GGUFReader(tmp_path / "a").tensors:
        expected = np.asarray(gguf.dequantize(tensor.data, tensor.tensor_type))
        same_bits(weights.from_gguf(tensor.data, tensor.tensor_type), expected)


def awkward_rows(rng, rows):
    """Blocks with ties of every sort, zeros of both signs, and magnitudes at float32's ends."""
    x = rng.standard_normal((rows, 8, 32)).astype("bfloat16").astype(np.float32)
    x[:, 1] = rng.integers(-16, 17, (rows, 32)) / 4
    x[:, 2] = rng.integers(-254, 255, (rows, 32)) / 2
    x[:, 2, 0] = 127
    x[:, 3] = rng.choice([0.0, -0.0], (rows, 32))
    x[:, 4] = rng.choice([0.0, -0.0, 1], (rows, 32))
    x[:, 5] *= np.ldexp(np.float32(1), rng.integers(-140, 125, (rows, 1)))
    x[:, 6] = rng.standard_normal((rows, 1))
    x[:, 7] = np.nextafter(x[:, 1], rng.choice(np.float32([-9, 9]), (rows, 32)))
    return x.reshape(rows, -1)


@pytest.mark.parametrize("name", WRITTEN)
def test_bytes_are_written_as_in_gguf(device, gguf, rng, name):
    x = awkward_rows(rng, 600 if device.full_size else 1)
    for given in (x, x.astype("bfloat16"), x.astype(float).T.copy().T)[
        : 3 if device.full_size else 1
    ]:
        expected = gguf.quantize(given.astype("f4", order="C"), gguf.GGMLQuantizationType[name])
        same_bits(device.fetch(weights.to_gguf(device.put(given), name)), expected)


def gptq(qweight, qzeros, scales, g_idx, bits, offset):
    shifts, mask = np.arange(0, 32, bits), 2**bits - 1
    codes = (qweight[:, None] >> shifts[:, None] & mask).reshape(-1, qweight.shape[1])
    zeros = (qzeros[..., None] >> shifts & mask).reshape(scales.shape) + offset
    return (codes - zeros[g_idx]).astype(np.float32) * scales[g_idx]


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("inputs", [48, 80])
def test_gptq(device, rng, bits, inputs):
    scales = rng.standard_normal((3, 16)).astype(np.float16)
    stored = words(rng, inputs * bits // 32, 16), words(rng, 3, 16 * bits // 32), scales
    in_order = np.arange(inputs) // (16 if inputs == 48 else 32)
    for g_idx, offset in (None, 1), (in_order, 0), (rng.permutation(in_order), 1):
        expected = gptq(*stored, in_order if g_idx is None else g_idx, bits, offset)
        result = weights.from_gptq(*map(device.put, stored), g_idx, bits=bits, zero_offset=offset)
        same_bits(device.fetch(result), expected)


def test_gptq_never_guesses_between_two_sizes_of_group(rng):
    stored = words(rng, 120, 8), words(rng, 8, 1), rng.standard_normal((8, 8)).astype(np.float16)
    with pytest.raises(ValueError, match=r"120 each, or 128.*pass g_idx"):
        weights.from_gptq(*stored)
    for g_idx in np.arange(960) // 120, np.arange(960) // 128:
        same_bits(weights.from_gptq(*stored, g_idx), gptq(*stored, g_idx, 4, 1))
    whole = stored[0], stored[1][:1], stored[2][:1]
    same_bits(weights.from_gptq(*whole), gptq(*whole, np.zeros(960, int), 4, 1))


def test_awq(device, rng):
    stored = words(rng, 12, 3), words(rng, 2, 3), rng.standard_normal((2, 24)).astype(np.float16)
    shifts = 4 * np.array([0, 4, 1, 5, 2, 6, 3, 7])
    codes, zeros = ((x[..., None] >> shifts & 15).reshape(len(x), -1) for x in stored[:2])
    expected = (codes - zeros.repeat(6, 0)).astype(np.float16) * stored[2].repeat(6, 0)
    same_bits(device.fetch(weights.from_awq(*map(device.put, stored), dtype="float16")), expected)
    odd = [x.astype(x.dtype.newbyteorder(), order="F") for x in stored]
    same_bits(device.fetch(weights.from_awq(*map(device.put, odd), dtype="float16")), expected)


# For a ragged last block, bitsandbytes first runs `torch.compile`.
@pytest.mark.parametrize("shape", [(24, 128), pytest.param((7, 33), marks=pytest.mark.slow)])
def test_nf4_equals_bitsandbytes(shape):
    torch, bnb = map(pytest.importorskip, ("torch", "bitsandbytes.functional"))
    for dtype in torch.float32, torch.bfloat16:
        x = torch.randn(shape, generator=torch.manual_seed(0)).to(dtype)
        data, state = bnb.quantize_4bit(x, blocksize=64, quant_type="nf4")
        result = weights.from_nf4(data, state.absmax, state.shape, dtype=dtype)
        assert torch.equal(result, bnb.dequantize_4bit(data, state))


def test_nvfp4(device, rng):
    data, factor = rng.integers(0, 256, (2, 3, 16), np.uint8), np.float32(0.0137)
    scale = rng.integers(0, 256, (2, 3, 2), np.uint8).view(ml_dtypes.float8_e4m3fn)
    codes = np.stack([data & 15, data >> 4], -1).reshape(2, 3, 32).view(ml_dtypes.float4_e2m1fn)
    expected = codes.astype(np.float32) * (scale.astype(np.float32) * factor).repeat(16, -1)
    for given in scale, scale.view(np.uint8):
        result = weights.from_nvfp4(device.put(data), device.put(given), factor)
        same_bits(device.fetch(result), expected)


_RNG = np.random.default_rng(1)
_BYTES, _SCALES = _RNG.integers(0, 100, (6, 288), np.uint8), _RNG.random((2, 32), np.float32)
_WORDS = words(_RNG, 8, 32)
CALLS = {
    "from_gguf": (_BYTES, "Q4_K"),
    "to_gguf": (_SCALES, "Q4_1"),
    "from_gptq": (_WORDS, _WORDS[:2, :4], _SCALES, np.arange(64) % 2),
    "from_awq": (_WORDS[:, :4], _WORDS[:2, :4], _SCALES),
    "from_nf4": (_BYTES, _SCALES.ravel()[:54], (9, 384)),
    "from_nvfp4": (_BYTES, _BYTES[:, :36], 0.5),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_result_is_of_the_input_s_kind(name):
    torch, jax, da = map(pytest.importorskip, ("torch", "jax", "dask.array"))
    function, (x, *rest) = getattr(weights, name), CALLS[name]
    expected = function(x, *rest)
    for given in torch.from_numpy(x), jax.numpy.asarray(x), jt.Tensor(x), da.from_array(x, (1, 20)):
        result = function(given, *rest)
        assert type(result) is type(given)
        same_bits(np.asarray(result), expected)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "to_gguf"])
def test_any_out_is_filled(name):
    function, (x, *rest) = getattr(weights, name), CALLS[name]
    expected = function(x, *rest)
    for out in np.zeros(expected.shape, "bfloat16"), np.zeros(expected.shape, "f4", order="F"):
        assert function(x, *rest, out=out) is out
        same_bits(out, expected.astype(out.dtype))
    out = np.zeros_like(expected)
    inside = out.reshape(-1).view(x.dtype)[: x.size].reshape(x.shape)
    inside[...] = x
    same_bits(function(inside, *rest, out=out), expected)
    with pytest.raises(ValueError, match="out has shape"):
        function(x, *rest, out=out[1:])
    with pytest.raises(TypeError, match="choose a float"):
        function(x, *rest, dtype="int8")


def test_xarray_stays_lazy_and_a_dataset_is_written():
    xr, da, zarr = map(pytest.importorskip, ("xarray", "dask.array", "zarr"))
    expected = weights.from_gguf(_BYTES, "Q4_0")
    lazy = weights.from_gguf(xr.DataArray(_BYTES).chunk(4), "Q4_0")
    assert isinstance(lazy, da.Array)
    same_bits(lazy.compute(), expected)
    out = zarr.create_array({}, shape=expected.shape, dtype="f4")
    assert weights.from_gguf(_BYTES, "Q4_0", out=out) is out
    same_bits(out[...], expected)


def test_empty_tensors():
    assert weights.from_gguf(np.zeros((0, 34), np.uint8), "q8_0").shape == (0, 32)
    assert weights.to_gguf(np.zeros((3, 0)), "Q4_0").shape == (3, 0)


@pytest.mark.parametrize(
    ("message", "name", "arguments"),
    [
        ("Q6_K has blocks of 210 bytes", "from_gguf", (_BYTES, "Q6_K")),
        ("Q4_0 is stored as uint8", "from_gguf", (_WORDS, "Q4_0")),
        ("one of Q4_0.*not 'IQ2_XS'", "from_gguf", (_BYTES, "IQ2_XS")),
        ("one of Q4_0, Q4_1, Q8_0, MXFP4", "to_gguf", (_SCALES, "Q4_K")),
        ("Q8_0 needs a multiple of 32", "to_gguf", (_SCALES[:, 1:], "Q8_0")),
        ("Q8_0 cannot hold a NaN", "to_gguf", (_SCALES * np.inf, "Q8_0")),
        ("GPTQ stores qweight as int32", "from_gptq", (_BYTES, _WORDS, _SCALES)),
        (r"GPTQ of 4 bits.*\(groups, 4\)", "from_gptq", (_WORDS, _WORDS[:2, :8], _SCALES)),
        ("GPTQ needs g_idx", "from_gptq", (_WORDS, _WORDS[:2, :4], _SCALES, [2] * 64)),
        (r"AWQ with.*\(groups, 256\)", "from_awq", (_WORDS, _WORDS[:2, :4], _SCALES)),
        ("AWQ cannot divide", "from_awq", (_WORDS[:1, :4], _WORDS[:2, :4], _SCALES)),
        ("NF4 of shape.*has 32 bytes", "from_nf4", (_BYTES, _SCALES, (8, 8))),
        ("NF4 stores.*nested", "from_nf4", (_BYTES, _BYTES, (8, 8))),
        ("NVFP4 has a scale for each 16", "from_nvfp4", (_BYTES, _BYTES, 1)),
        ("NVFP4 stores", "from_nvfp4", (_BYTES, _SCALES, 1)),
        ("NVFP4 has one real number", "from_nvfp4", (_BYTES, _BYTES[:, :36], [1, 2])),
    ],
)
def test_a_mistake_names_the_format(message, name, arguments):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(weights, name)(*arguments)


@pytest.mark.parametrize("name", weights.__all__)
def test_docstring_examples(name):
    text = getattr(weights, name).__doc__
    test = doctest.DocTestParser().get_doctest(text, {"jt": jt, "np": np}, name, None, 0)
    assert doctest.DocTestRunner().run(test) == (0, len(test.examples))
