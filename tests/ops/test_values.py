"""Values at the edges: outliers, zero scales, and integers that floats would round."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import jittensor as jt
from tests.api.low_precision import FLOATS, same_bits

FINITE = [name for name in FLOATS if "fn" in name]
INTEGERS = ["int8", "uint8", ">i2", "uint16", "int32", "uint32", "int64", ">u8"]


@pytest.mark.parametrize("dtype", FINITE)
def test_a_float_with_no_infinity_saturates(device, dtype):
    highest, x = float(ml_dtypes.finfo(dtype).max), np.float32([1e6, -1e6, np.inf, -np.inf])
    expected = np.array([highest, -highest] * 2).astype(dtype)
    same_bits(device.fetch(jt.copy(device.put(x), dtype=dtype)), expected)
    for source in device.put(x), x.tolist():
        cache = device.put(np.zeros(4, dtype))
        same_bits(device.fetch(jt.index_copy(cache, 0, [0, 1, 2, 3], source)), expected)
    same_bits(device.fetch(jt.pad(cache, (1, 0), value=10**6))[:1], expected[:1])


def test_an_outlier_saturates_in_pytorch():
    torch = pytest.importorskip("torch")
    assert jt.copy(torch.tensor([500.0]), dtype=torch.float8_e4m3fn).item() == 448
    codes = torch.tensor([1.5, -240]).to(torch.float8_e4m3fnuz)
    assert jt.dequantize(codes, scale=2).tolist() == [3, -480]


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2fnuz", "float4_e2m1fn", "uint4"])
@pytest.mark.parametrize("wide", ["float32", "bfloat16", "float64"])
def test_a_zero_stays_zero_when_its_scale_is_zero(device, dtype, wide):
    x = np.array([[0, 0], [1, 2]], wide)
    options = {"scale": device.put(np.array([[0], [1]], wide)), "zero_point": 3 * ("int" in dtype)}
    codes = jt.quantize(device.put(x), dtype, **options)
    same_bits(device.fetch(jt.dequantize(codes, **options, dtype=wide)), x)


def test_a_zero_point_that_was_divided_by_a_zero_scale_gives_no_nan(device):
    x = np.float32([[0, 0], [3, 3], [0, 15]])
    scale = np.ptp(x, 1, keepdims=True) / 15
    with np.errstate(all="ignore"):
        zero_point = np.rint(-x.min(1, keepdims=True) / scale)
    options = {"scale": device.put(scale), "zero_point": device.put(zero_point)}
    codes = jt.quantize(device.put(x), "uint4", **options)
    assert device.fetch(jt.dequantize(codes, **options)).tolist() == [[0, 0], [0, 0], [0, 15]]


def test_a_fractional_zero_point_is_refused_on_any_device(device):
    x = device.put(np.float32([1, 2.5]))
    with pytest.raises(ValueError, match="whole zero_point"):
        jt.quantize(x, "int8", scale=1, zero_point=x)


def test_lists_of_integers_keep_every_bit():
    big = 2**63 + 1
    assert jt.pad_stack([[big, 3], [4]], dtype="uint64").tolist() == [[big, 3], [4, 0]]
    assert jt.copy([[3], [big]]).tolist() == [[3], [big]]
    assert jt.copy([np.uint64(2**62 + 1), -1]).tolist() == [2**62 + 1, -1]
    assert jt.copy([np.uint64([big]), np.int64([1])]).tolist() == [[big], [1]]
    assert jt.index_copy(np.zeros(2, "u8"), 0, [0, 1], [big, 2.0]).tolist() == [big, 2]
    assert jt.copy([1, 2.5]).tolist() == [1, 2.5]
    with pytest.raises(ValueError, match="no integer type"):
        jt.copy([big, -1], dtype="uint64")


def test_a_timestamp_loses_no_digit(device):
    x, bias = device.put(np.array([1700000000123456789])), -1700000000000000001
    for given in bias, np.int64(bias), np.array(bias):
        assert device.fetch(jt.copy(x, dtype="int64", bias=given)).tolist() == [123456788]
    assert device.fetch(jt.copy(x, dtype="float64", bias=bias)).tolist() == [123456788]
    assert device.fetch(jt.copy(x, dtype="int32", bias=-1.7e18)).tolist() == [123456789]
    assert device.fetch(jt.copy(x, dtype="int8", scale=10**30)).tolist() == [127]
    plan = pickle.loads(pickle.dumps(jt.plan(jt.copy, x, dtype="int64", bias=bias)))
    assert device.fetch(plan(x)).tolist() == [123456788]
    target = device.put(np.zeros(2, np.int64))
    assert device.fetch(jt.index_copy(target, 0, [1], x, bias=bias)).tolist() == [0, 123456788]


@pytest.mark.parametrize("src", INTEGERS)
def test_integers_with_whole_coefficients_are_exact_and_saturate(device, src):
    rng, limits = np.random.default_rng(0), np.iinfo(src)
    rows = 70 if device.full_size else 3
    x = rng.integers(limits.min, limits.max, (rows, 4), np.dtype(src).name, True).astype(src)
    x[1], x[2] = limits.max, limits.min
    scales = [1, -1001, 2**33 + 1, 2**64 - 1]
    # The first row lands near zero, where any rounding on the way shows.
    biases = [5 - int(n) * scale for n, scale in zip(x[0], scales, strict=True)]
    biases = [bias if abs(bias) < 2**64 else 1 - 2**64 for bias in biases]
    exact = x.astype(object) * np.array(scales, object) + np.array(biases, object)
    for dst in INTEGERS if device.full_size else INTEGERS[-3:]:
        expected = exact.clip(np.iinfo(dst).min, np.iinfo(dst).max)
        options = {"scale": scales, "bias": biases, "scale_dim": 1}
        result = jt.permute(device.put(x), (1, 0), dtype=dst, **options)
        assert device.fetch(result).tolist() == expected.T.tolist()
        out = device.put(np.zeros((rows, 4), dst))
        jt.index_select(device.put(x), 1, [3, 2, 1, 0], out=out, **options)
        assert device.fetch(out).tolist() == expected[:, ::-1].tolist()
        result = jt.copy(device.put(x[:, 1]), dtype=dst, scale=scales[1], bias=biases[1])
        assert device.fetch(result).tolist() == expected[:, 1].tolist()


def test_lazy_integers_are_exact():
    x = pytest.importorskip("dask.array").from_array(np.full((2, 3), 2**62 + 1), 1)
    result = jt.copy(x, dtype="int64", bias=[-(2**62) - 1, 1 - 2**62], scale_dim=0)
    assert result.compute(scheduler="sync").tolist() == [[0] * 3, [2] * 3]


@pytest.mark.parametrize(("dtype", "wider"), [("int2", "int4"), ("uint2", "uint4")])
def test_a_value_keeps_its_sign_in_a_wider_field(device, dtype, wider):
    x = np.arange(256, dtype=np.uint8).view(dtype)
    back = jt.unpack(jt.pack(device.put(x), 4), wider)
    assert device.fetch(back).tolist() == x.tolist()


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        lambda x, out: jt.copy(x, out=out),
        lambda x, out: jt.flip(x[::-1], 0, out=jt.Tensor(out)),
        lambda x, out: jt.concat([x[:1], x[1:]], out=out),
        lambda x, out: jt.index_copy(out, 0, [2, 1, 0], x[::-1]),
        lambda x, out: jt.setitem(jt.setitem(out, [0, 2], x[::2]), 1, x[1]),
        lambda x, out: jt.Tensor(out).__setitem__(..., x),
        lambda x, out: jt.numpy.copyto(out, x),
        lambda x, out: jt.numpy.concatenate([x], out=out),
        lambda x, out: jt.numpy.take(x, [0, 1, 2], out=out),
    ],
)
def test_a_view_of_some_fields_keeps_the_others(write, align):
    record = np.dtype([("a", "u1"), ("b", "u1"), ("c", "f8", 2)], align)
    x, out = np.array([(n, 1, [n, -n]) for n in (4, 5, 6)], record), np.full(3, 9, record)
    write(x[["a", "c"]], out[["a", "c"]])
    x["b"] = 9
    assert (out == x).all()
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        write(x[["a", "c"]], out[["a", "c"]])
