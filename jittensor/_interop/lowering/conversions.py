"""The kernels' conversions in standard operators, with the same rounding and saturation."""

from typing import NamedTuple

import numpy as np

from jittensor._dtypes import DType, as_dtype, number_of
from jittensor._interop.lowering.library import BOOL, FLOAT32, FLOAT64, INT64, Array, Library
from jittensor_kernels.conversions import conversion_for, part_of
from jittensor_kernels.move import Conversion
from jittensor_kernels.number import MINIFLOATS, Number

Pair = tuple[Array | float | None, Array | float | None]
"""A scale and a bias. Either is None if it would change nothing."""


class WholePair(NamedTuple):
    """A whole scale and bias for integers, as float64 and as their lowest 64 bits."""

    rounded: tuple[Array, Array]
    wrapped: tuple[Array, Array]


_FLOAT16 = np.dtype(np.float16)


def arithmetic(src: DType, dst: DType) -> DType:
    """Return the dtype in which scale and bias are applied."""
    return np.dtype(Conversion(part_of(src).name, part_of(dst).name).arithmetic)


def is_integer(dtype: DType) -> bool:
    number = number_of(dtype)
    return number is not None and number.is_integer


def converted(lib: Library, x: Array, dtype: DType, pair: Pair | WholePair | None) -> Array:
    conversion_for(own := as_dtype(x.dtype), dtype, 0 if pair is None else 2)
    if dtype.kind == "c" and (pair is not None or own.kind != "c"):
        real = converted(lib, x.real if own.kind == "c" else x, part_of(dtype), pair)
        if own.kind != "c":
            return lib.complex(real, lib.xp.zeros_like(real))
        return lib.complex(real, converted(lib, x.imag, part_of(dtype), pair and (pair[0], None)))
    if isinstance(pair, WholePair):
        return _exactly_scaled(lib, x, dtype, pair)
    if pair is not None:
        scale, bias = pair
        x = cast(lib, x, arithmetic(as_dtype(x.dtype), dtype))
        x = x if scale is None else x * scale
        x = x if bias is None else x + bias
        x = lib.xp.round(x) if is_integer(dtype) else saturating(lib, x, dtype)
    return cast(lib, x, dtype)


def _exactly_scaled(lib: Library, x: Array, dtype: DType, pair: WholePair) -> Array:
    """Integers that wrap give the low 64 bits, and floats are near enough to give the rest."""
    xp, number = lib.xp, number_of(dtype)
    low = cast(lib, x, INT64) * pair.wrapped[0] + pair.wrapped[1]
    estimate = cast(lib, x, FLOAT64) * pair.rounded[0] + pair.rounded[1]
    high = xp.round((estimate - lib.astype(low, FLOAT64)) * 2.0**-64)
    if number is Number.int64:
        return xp.where(high == 0, low, xp.where(high < 0, -(2**63), xp.full_like(low, 2**63 - 1)))
    if number is Number.uint64:
        high = xp.where(low < 0, high - 1, high)
        return lib.astype(
            xp.where(high == 0, low, xp.where(high < 0, 0, xp.full_like(low, -1))), dtype
        )
    return cast(lib, high * 2.0**64 + lib.astype(low, FLOAT64), dtype)


def saturating(lib: Library, x: Array, dtype: DType) -> Array:
    """Return floats within the range of `dtype`, if that is a float of one byte."""
    limits = MINIFLOATS.get(number_of(dtype))  # type: ignore[arg-type]
    return lib.xp.clip(x, -limits.highest, limits.highest) if limits else x


def cast(lib: Library, x: Array, dtype: DType) -> Array:
    if (own := as_dtype(x.dtype)) == dtype:
        return x
    src, dst = number_of(own), number_of(dtype)
    if src is None or dst is None:
        return lib.astype(x, dtype)
    if small := next((each for each in (src, dst) if each.bits < 8), None):
        raise TypeError(
            f"{lib.name} cannot convert {small.name}, so this call cannot be traced: "
            "use quantize or dequantize"
        )
    if src.is_float and src.size == 1:
        x = lib.astype(x, FLOAT32)
    elif src.is_float and src.size == 2:
        x = lib.rounded(x, own)  # A compiler may hold what it computed itself in float32.
    if not dst.is_float:
        is_rounded = src.is_float and dst.is_integer
        return lib.astype(_saturated(lib, lib.detached(x), dst) if is_rounded else x, dtype)
    if src.size < dst.size:
        return lib.astype(x, dtype)
    if dst in MINIFLOATS or dst is Number.bfloat16:
        x = lib.astype(x, FLOAT32)
        x = x if dst in (Number.float8_e5m2, Number.bfloat16) else saturating(lib, x, dtype)
    elif src is Number.float64 and dst is Number.float16:
        x = _rounded_once(lib, x)
    return lib.rounded(x, dtype)


def _saturated(lib: Library, x: Array, number: Number) -> Array:
    """Return values that `astype` takes to the nearest integers of a type towards zero."""
    xp, (low, high) = lib.xp, number.limits
    x = lib.astype(x, arithmetic(as_dtype(x.dtype), np.dtype(number.name)))
    x = xp.where(xp.isnan(x), 0.0, x)
    if number.bits < 64:
        return xp.clip(x, low, high)
    # The highest value is no float64. PyTorch computes little in uint64, so its bits are made.
    is_high = x >= float(high)
    x = xp.where(is_high, 0.0, xp.clip(x, float(low), None))
    if not number.is_signed:
        x, high = xp.where(x >= 2.0**63, x - 2.0**64, x), -1
    return xp.where(is_high, high, lib.astype(x, INT64))


def _rounded_once(lib: Library, x: Array) -> Array:
    """The way to float16 is through float32, where a value can land on a tie that it was not."""

    def nearest(values: Array, dtype: DType) -> Array:
        return lib.astype(lib.rounded(values, dtype), FLOAT64)

    exact = lib.detached(x)
    single = nearest(exact, FLOAT32)
    half = nearest(single, _FLOAT16)
    other = 2 * single - half
    is_nearer = (nearest(other, _FLOAT16) == other) & (abs(exact - other) < abs(exact - half))
    return lib.xp.where(is_nearer, x + (other - exact), x)


def traced_constant(lib: Library, value: Array, dtype: DType) -> Array:
    """Convert a fill value as `as_constant` does, with its checks made as the graph runs."""
    own = as_dtype(value.dtype)
    src, dst = number_of(own), number_of(dtype)
    if own.kind == "c" and dtype.kind != "c":
        raise TypeError(f"a complex number is not a value of dtype {dtype}")
    if src is None or dst is None or dst.is_float or own in (dtype, BOOL):
        return cast(lib, value, dtype)
    if src.is_float:
        value = lib.astype(value, FLOAT64 if own == FLOAT64 else FLOAT32)
        fits = ~lib.xp.isnan(value)
        error = ValueError(f"{dtype} has no NaN: choose another value, or a dtype that has one")
    elif dst.is_integer:
        (low, high), value = dst.limits, lib.astype(value, INT64)
        # An unsigned value of 2**63 or more is now negative.
        fits = (value >= (low if src.is_signed else 0)) & (value <= min(high, 2**63 - 1))
        error = ValueError(f"a value does not fit in {dtype}, which holds {low} to {high}")
    else:
        return cast(lib, value, dtype)
    return cast(lib, lib.xp.where(lib.require(fits, error), value, 0), dtype)
