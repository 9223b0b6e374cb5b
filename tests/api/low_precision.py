"""Slow and obvious versions of the low-precision functions, and random calls of them."""

import ml_dtypes
import numpy as np

import jittensor as jt

FLOATS = ["float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "float8_e4m3fnuz", "float8_e5m2fnuz"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]


def is_integer(dtype):
    return "int" in np.dtype(dtype).name


def bits_of(dtype):
    return (ml_dtypes.iinfo if is_integer(dtype) else ml_dtypes.finfo)(np.dtype(dtype)).bits


def every_code(dtype):
    return np.arange(2 ** bits_of(dtype), dtype=np.uint8).view(dtype)


def same_bits(result, expected):
    """Any NaN matches any other."""
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    with np.errstate(all="ignore"):
        known = expected == expected
        np.testing.assert_array_equal(result == result, known)
    kind = f"u{expected.itemsize}"
    np.testing.assert_array_equal(result[known].view(kind), expected[known].view(kind))


def saturated(x, dtype):
    if not is_integer(dtype):
        highest = float(ml_dtypes.finfo(dtype).max)
        return np.clip(x, -highest, highest).astype(dtype)
    limits = ml_dtypes.iinfo(np.dtype(dtype).name)
    whole = np.clip(np.nan_to_num(np.rint(x).astype(float)), limits.min, limits.max)
    return whole.astype(np.int64).astype(dtype)


def cast(x, dtype):
    """As `astype`, but a float with no infinity saturates."""
    return saturated(x, dtype) if "fn" in np.dtype(dtype).name else x.astype(dtype)


def converted(x, dtype):
    with np.errstate(all="ignore"):
        if is_integer(x.dtype) or x.dtype == bool:
            return cast(x.astype(np.int64), dtype)
        x = x.astype(np.float32)
        if is_integer(dtype):
            highest = np.iinfo(np.int64).max if dtype == "int64" else None
            whole = saturated(np.trunc(x), dtype)
            return np.where(x == np.inf, highest, whole) if highest else whole
        return cast(x, dtype)


def packed(x, bits, axis, bitorder="little"):
    x = np.moveaxis(x.view(np.uint8) if x.itemsize == 1 else x.astype(np.uint8), axis, -1)
    x = np.pad(x % 2**bits, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % (8 // bits))])
    shifts = range(0, 8, bits)[:: 1 if bitorder == "little" else -1]
    lanes = [x[..., n :: 8 // bits] << shift for n, shift in enumerate(shifts)]
    return np.moveaxis(np.bitwise_or.reduce(lanes), -1, axis)


def for_each_value(table, block, shape):
    for axis, count in enumerate(np.shape(table)):
        if count > 1:
            table = table.take(np.arange(shape[axis]) // block[axis], axis)
    return table


def scattered(rng, x):
    """Return the same values, perhaps transposed, reversed or with gaps, amid zeros."""
    order = rng.permutation(x.ndim) if rng.random() < 0.5 else np.arange(x.ndim)
    steps = rng.choice([1, 1, 1, 1, -1, 2], x.ndim)
    room = np.zeros([x.shape[axis] * abs(steps[axis]) for axis in order], x.dtype)
    view = room.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    view[...] = x
    return view


def random_case(rng, most_values):
    """Return one of the four functions, its input, its other arguments, and the right result."""
    shape = [most_values + 1]
    while np.prod(shape) > most_values:
        lengths = [1, 2, 3, 5, 16, 33, 64, 130, 256, 1001, 2048, 20_000]
        shape = rng.choice(lengths, rng.integers(1, 4)).tolist()
    dtype = str(rng.choice([*FLOATS, *INTEGERS, "int8", "uint8", ">i2", "int32"]))
    wide = np.dtype(rng.choice(["float32", "float32", "bfloat16", "float16", "float64", ">f4"]))
    bits = bits_of(np.dtype(dtype).name)
    dim = int(rng.integers(len(shape))) if bits < 8 and rng.random() < 0.8 else None
    block = rng.choice([1, 1, 2, 3, 16, 32, 48, 128, 200, 1024], len(shape)).tolist()

    def table(values):
        counts = [
            -(-n // size) if rng.random() < 0.8 else 1 for n, size in zip(shape, block, strict=True)
        ]
        return scattered(rng, rng.choice(values, counts)) if rng.random() < 0.8 else values[0]

    scale = table(np.float32([0.3, 1, -0.7, 0.01, 5]))
    zero_point = table(np.int8([1, 0, -1])) if is_integer(dtype) else 0
    order = {"bitorder": str(rng.choice(["little", "big"]))}
    common = {"scale": scale, "zero_point": zero_point, "block": block, **order}
    scale, zero_point = (for_each_value(each, block, shape) for each in (scale, zero_point))

    x = (rng.standard_normal(shape) * 3).astype(wide)
    quotient = x.astype("f8" if wide.itemsize == 8 or dtype == "int32" else "f4") / scale
    codes = saturated(np.rint(quotient) + zero_point if is_integer(dtype) else quotient, dtype)
    stored = codes if dim is None else packed(codes, bits, dim, **order)
    kind = rng.integers(2 if dim is None else 3)
    if kind == 0:
        return jt.quantize, scattered(rng, x), {"dtype": dtype, "pack_dim": dim, **common}, stored
    if kind == 1:
        values = codes.astype("f8" if wide.itemsize == 8 else "f4")
        if dtype.startswith("uint") and rng.random() < 0.5:
            common["codebook"] = rng.standard_normal(2**bits, np.float32)
            values = common["codebook"][codes.astype(int)].astype(values.dtype)
        back = (values - zero_point) * scale
        if rng.random() < 0.4:
            common["bias"] = table(np.float32([0.1, -7, 0]))
            back = back + for_each_value(common["bias"], block, shape)
        back = back.astype(wide)
        packing = {} if dim is None else {"packed": dtype, "pack_dim": dim, "size": shape[dim]}
        return jt.dequantize, scattered(rng, stored), {"dtype": wide, **packing, **common}, back
    if rng.random() < 0.5:
        return jt.pack, scattered(rng, codes), {"bits": bits, "dim": dim, **order}, stored
    return (
        jt.unpack,
        scattered(rng, stored),
        {"dtype": dtype, "dim": dim, "size": shape[dim], **order},
        codes,
    )
