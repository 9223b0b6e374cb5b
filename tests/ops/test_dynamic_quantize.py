"""Scales that are chosen while quantizing, against NumPy and ONNX's reference."""

import ml_dtypes
import numpy as np
import pytest

import jittensor as jt
from jittensor_kernels.cpu import runtime
from jittensor_kernels.cpu.records import Traffic
from tests.api import low_precision as naive
from tests.api.low_precision import FLOATS, INTEGERS, same_bits

E8M0 = "float8_e8m0fnu"


def reduced(function, x, block):
    for axis, size in enumerate(block):
        x = function.reduceat(x, range(0, x.shape[axis], x.shape[axis] if size < 0 else size), axis)
    return x


def expected_pair(x, dtype, block, method, scale_dtype):
    x = x.astype(np.float32)
    low, high = (reduced(f, x, block or [-1] * x.ndim) for f in (np.minimum, np.maximum))
    low, high, is_finite = np.minimum(low, 0), np.maximum(high, 0), np.isfinite([low, high]).all(0)
    limits = (ml_dtypes.iinfo if naive.is_integer(dtype) else ml_dtypes.finfo)(dtype)
    least, most = float(limits.min), float(limits.max)
    if method == "minmax":
        scale = (high - low) / np.float32(most - least)
    elif scale_dtype == E8M0:
        size = np.maximum(high, -low)
        exponent = np.frexp(size)[1] - np.frexp(most)[1]
        scale = np.ldexp(np.float32(size > 0), np.maximum(exponent, -127))
    else:
        scale = np.maximum(high, -low) / np.float32(most)
    stored = np.minimum(scale, float(ml_dtypes.finfo(scale_dtype).max)).astype(scale_dtype)
    scale = np.where(is_finite, np.where(scale * (stored != 0) > 0, stored.astype("f4"), 1), np.nan)
    zero_point = np.where(is_finite, np.rint(np.clip(least - low / scale, least, most)), 0)
    return scale.astype(scale_dtype), zero_point * (method == "minmax")


def random_call(rng, most_values):
    shape = [most_values + 1]
    while np.prod(shape) > most_values:
        lengths = [1, 2, 3, 16, 33, 64, 130, 256, 1001, 2048, 70_000]
        shape = rng.choice(lengths, rng.integers(1, 4)).tolist()
    dtype = str(rng.choice([*FLOATS, *INTEGERS, "int8", "uint8", "int16", "int32"]))
    wide = rng.choice(["float32", "bfloat16", "float16"] * 2 + ["float64", ">f4", "int16"])
    x = rng.standard_normal(shape) * 10.0 ** rng.integers(-7, 4, shape[:1] + [1] * (len(shape) - 1))
    x = (x * rng.choice([1, 1, 1, 0], shape[-1])).astype(wide)
    if wide != "int16" and rng.random() < 0.3:
        x.flat[rng.integers(x.size)] = rng.choice([np.nan, np.inf, -np.inf])
    is_asymmetric = naive.is_integer(dtype) and rng.random() < 0.5
    scale_dtypes = [
        "float32",
        "float16",
        "bfloat16",
        "float8_e4m3fn",
        *[E8M0] * (not is_asymmetric),
    ]
    block = rng.choice([1, 1, -1, 3, 16, 32, 128, 5000], len(shape)).tolist()
    packs = naive.bits_of(dtype) < 8 and rng.random() < 0.8
    return naive.scattered(rng, x), {
        "dtype": dtype,
        "block": block if rng.random() < 0.85 else None,
        "method": "minmax" if is_asymmetric else "absmax",
        "scale_dtype": str(rng.choice(scale_dtypes)),
        "pack_dim": int(rng.integers(len(shape))) if packs else None,
    }


def check(x, options, codes, scale, zero_point):
    dtype, block, method, scale_dtype, pack_dim = options.values()
    with np.errstate(all="ignore"):
        scales, zero_points = expected_pair(x, dtype, block, method, scale_dtype)
    same_bits(scale, scales if block else scales.reshape(()))
    limit = np.iinfo(np.int32).max
    np.testing.assert_array_equal(
        zero_point, zero_points.astype(float).clip(None, limit).reshape(scale.shape)
    )
    given = {"scale": scale, "zero_point": zero_point, "block": block, "pack_dim": pack_dim}
    same_bits(codes, jt.quantize(x, dtype, **given))


def fetched(fetch, results):
    return [each if type(each) is int else fetch(each) for each in results]


@pytest.mark.parametrize("traffic", [Traffic.NEAR, Traffic.STREAMED])
def test_any_strides_blocks_and_types(traffic):
    rng = np.random.default_rng(traffic)
    with runtime.overridden(forced_traffic=traffic, forced_threads=2, chunk_bytes=1):
        for _ in range(100):
            x, options = random_call(rng, 150_000)
            check(x, options, *jt.dynamic_quantize(x, **options))


def test_on_each_device(device):
    rng = np.random.default_rng(0)
    for _ in range(20):
        x, options = random_call(rng, 300)
        check(x, options, *fetched(device.fetch, jt.dynamic_quantize(device.put(x), **options)))


@pytest.mark.parametrize("dtype", ["int32", "uint32"])
def test_codes_follow_a_zero_point_that_float32_cannot_hold(device, dtype):
    x, block = np.float32([[-3, -1, 0], [-1, 0, 2]]), (1, -1)
    results = jt.dynamic_quantize(device.put(x), dtype, block=block, method="minmax")
    codes, scale, zero_point = fetched(device.fetch, results)
    assert zero_point[0, 0] == np.iinfo(dtype).max
    same_bits(codes, jt.quantize(x, dtype, scale=scale, zero_point=zero_point, block=block))


def test_dask_arrays_stay_lazy():
    dask, da = map(pytest.importorskip, ("dask", "dask.array"))
    rng = np.random.default_rng(1)
    for _ in range(20):
        x, options = random_call(rng, 3000)
        lazy = da.from_array(x, [int(rng.integers(n // 2, n)) + 1 for n in x.shape])
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was computed")):
            results = jt.dynamic_quantize(lazy, **options)
        results = dask.compute(*results, scheduler="sync")
        check(x, options, *fetched(np.asarray, results))


@pytest.mark.parametrize(
    "x",
    [
        [0, 2, -3, -2.5, 1.34, 0.5],
        [-1.0, -2.1, -1.3, -2.5, -3.34, -4.0],
        [[1, 2.1, 1.3, 2.5], [3.34, 4.0, 1.5, 2.6], [3.9, 4.0, 3.0, 2.345]],
        np.random.default_rng(0).standard_normal(200_000),
    ],
)
def test_minmax_equals_onnx(x):
    onnx, reference = pytest.importorskip("onnx"), pytest.importorskip("onnx.reference")
    node = onnx.helper.make_node("DynamicQuantizeLinear", ["x"], ["y", "scale", "zero_point"])
    expected = reference.ReferenceEvaluator(node).run(None, {"x": np.float32(x)})
    ours = jt.dynamic_quantize(np.float32(x), "uint8", method="minmax")
    for result, theirs in zip(ours, expected, strict=True):
        same_bits(result, theirs)


@pytest.mark.parametrize("method", ["absmax", "minmax"])
def test_zeros_constants_and_extremes_come_back(method):
    x = np.float32([[0, 0], [3, 3], [-3e38, 3e38], [1e-45, 0]])
    codes, scale, zero_point = jt.dynamic_quantize(x, "int8", block=(1, -1), method=method)
    assert scale[[0, 3]].tolist() == [[1], [1]]
    back = jt.dequantize(codes, scale=scale, zero_point=zero_point, block=(1, -1))
    np.testing.assert_allclose(back[:2], x[:2], 1e-6)
    assert np.isfinite(back).all()


@pytest.mark.parametrize("block", [None, (1, 32)])
def test_a_mapped_file_past_the_memory_limit(tmp_path, block):
    x, limit = np.random.default_rng(0).standard_normal((1024, 2048), "f4"), jt.get_memory_limit()
    np.save(tmp_path / "x.npy", x)
    jt.set_memory_limit(4 << 20)
    try:
        results = jt.dynamic_quantize(np.load(tmp_path / "x.npy", "r").T, "int8", block=block)
    finally:
        jt.set_memory_limit(limit)
    same_bits(results.codes, jt.dynamic_quantize(x.T, "int8", block=block).codes)


def test_the_least_power_of_two():
    x = np.float32([[1e-45], [2.0**-125], [2.0**-124], [0], [np.nan]])
    scale = jt.dynamic_quantize(x, "float4_e2m1fn", block=(1, 1), scale_dtype=E8M0).scale
    assert scale.view(np.uint8).ravel().tolist() == [0, 0, 1, 127, 255]


def test_empty_arrays_and_lone_values():
    codes, scale, _ = jt.dynamic_quantize(np.zeros((3, 0)), "int4", block=(1, 32), pack_dim=1)
    assert (codes.shape, scale.tolist()) == ((3, 0), [[1]] * 3)
    assert [each.tolist() for each in jt.dynamic_quantize(np.float32(-254), "int8")[:2]] == [
        -127,
        2,
    ]


def test_the_results_are_of_the_input_s_kind():
    torch, jax, xarray = map(pytest.importorskip, ("torch", "jax", "xarray"))
    x = np.random.default_rng(0).standard_normal((4, 64), np.float32)
    options = {"block": (1, 32), "method": "minmax", "scale_dtype": "float16"}
    expected = jt.dynamic_quantize(x, "uint4", **options, pack_dim=1)
    for given, kind, dim in (
        (torch.from_numpy(x), torch.Tensor, 1),
        (jax.numpy.asarray(x), jax.Array, 1),
        (jt.Tensor(x, layout="OI"), jt.Tensor, "I"),
        (xarray.DataArray(x, dims=("o", "i")), np.ndarray, "i"),
    ):
        results = jt.dynamic_quantize(given, "uint4", **options, pack_dim=dim)
        for result, right in zip(results, expected, strict=True):
            assert isinstance(result, kind)
            same_bits(np.asarray(result), right)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("'absmax' or 'minmax'", {"method": "mean"}),
        ("needs an integer type", {"dtype": "float8_e4m3fn", "method": "minmax"}),
        ("is not float8_e8m0fnu", {"method": "minmax", "scale_dtype": E8M0}),
        ("scale_dtype must be a float", {"scale_dtype": "int8"}),
        ("each axis", {"block": (32,)}),
        ("-1 for a whole axis", {"block": (-2, 1)}),
        ("cannot quantize to", {"dtype": "float16"}),
    ],
)
def test_a_mistake_is_named(message, options):
    with pytest.raises((TypeError, ValueError), match=message):
        jt.dynamic_quantize(np.ones((2, 32)), **{"dtype": "int8"} | options)
