"""Packing and quantizing in standard operators. Values of under 8 bits are held in uint8.

These operations compute as well as move, so each is lowered whole and not by primitives.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jittensor._arrays.transfer import argument_values
from jittensor._call.blocks import block_sizes, check_entries, needs_widening
from jittensor._call.packing import Arguments, Packing
from jittensor._checks import Shape, brief
from jittensor._dtypes import DType, as_dtype, number_of
from jittensor._geometry.axes import replaced
from jittensor._geometry.views import BEFORE, shape_only
from jittensor._interop.lowering.conversions import arithmetic, cast, saturating
from jittensor._interop.lowering.library import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT8,
    INT64,
    UINT8,
    Array,
    Library,
)
from jittensor._interop.lowering.moves import sliced
from jittensor._ops import dequantize, pack, quantize, unpack
from jittensor._ops.dynamic_quantize import POWER_OF_TWO, sizes_of
from jittensor._primitives.expression import Expression
from jittensor_kernels.move import divides_short
from jittensor_kernels.number import Number

_FLOAT4_SIZES = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
_FLOAT4_VALUES = np.outer([1.0, -1.0], _FLOAT4_SIZES).astype(np.float32).ravel()


def _view(x: Array) -> Any:
    """Return what the operations' own checks take in place of a view."""
    return Expression.of_input(0, x.shape, as_dtype(x.dtype))


def _weights(lib: Library, packing: Packing, high_first: bool) -> Array:
    """Return the worth of each value in a byte, on an axis that follows the packed one."""
    assert packing.axis is not None
    weights = (1 << packing.bits * np.arange(packing.per_byte)).astype(np.uint8)
    weights = weights[::-1].copy() if high_first else weights
    return lib.asarray(weights.reshape(-1, *[1] * (len(packing.values) - packing.axis - 1)))


def _packed(lib: Library, codes: Array, packing: Packing, high_first: bool) -> Array:
    values, axis = packing.values, packing.axis
    assert axis is not None
    count, widths = packing.result[axis], [(0, 0)] * len(values)
    widths[axis] = 0, count * packing.per_byte - values[axis]
    codes = lib.pad(codes & (2**packing.bits - 1), widths)
    groups = codes.reshape(replaced(values, axis, count, packing.per_byte))
    return lib.astype((groups * _weights(lib, packing, high_first)).sum(axis + 1), UINT8)


def _unpacked(lib: Library, x: Array, packing: Packing, high_first: bool) -> Array:
    values, axis = packing.values, packing.axis
    assert axis is not None
    groups = _bytes(lib, x)[(*BEFORE[axis + 1], None)] // _weights(lib, packing, high_first)
    codes = groups.reshape(replaced(values, axis, x.shape[axis] * packing.per_byte))
    return sliced(lib, codes & (2**packing.bits - 1), axis, 0, values[axis])


def _bytes(lib: Library, x: Array) -> Array:
    is_plain = as_dtype(x.dtype).kind in "biu"
    return lib.astype(x, UINT8) if is_plain else lib.bitcast(x, UINT8)


def _decoded(lib: Library, codes: Array, number: Number) -> Array:
    codes = codes & (2**number.bits - 1)
    if number.is_float:
        return lib.asarray(_FLOAT4_VALUES)[lib.astype(codes, INT64)]
    values = lib.astype(codes, FLOAT32)
    return lib.xp.where(values > number.limits[1], values - 2**number.bits, values)


def _encoded(lib: Library, x: Array, number: Number) -> Array:
    xp = lib.xp
    if number.is_integer:
        return lib.astype(xp.clip(cast(lib, x, INT8), *number.limits), UINT8)
    # Float4 has no NaN, and takes one to the zero of the other sign.
    codes = (xp.signbit(x) ^ xp.isnan(x)) * 8
    for below in range(7):
        middle = (_FLOAT4_SIZES[below] + _FLOAT4_SIZES[below + 1]) / 2
        codes = codes + (abs(x) >= middle if below % 2 else abs(x) > middle)
    return lib.astype(codes, UINT8)


def _wide(lib: Library, x: Array, dtype: DType) -> Array:
    number = number_of(as_dtype(x.dtype))
    is_small = number is not None and number.bits < 8
    return cast(lib, _decoded(lib, _bytes(lib, x), number) if number and is_small else x, dtype)


def _entries(lib: Library, given: Any, what: str) -> Array:
    entries = lib.asarray(argument_values(given))
    if needs_widening(as_dtype(entries.dtype)):
        entries = lib.astype(entries, FLOAT32)
    if number_of(as_dtype(entries.dtype)) is None:
        raise TypeError(f"{what} must be real numbers, not {brief(given)}")
    return entries


def _for_each_value(lib: Library, entries: Array, what: str, shape: Shape, block: Any) -> Array:
    sizes = block_sizes(block, shape)
    if all(extent == 1 for extent in entries.shape):
        return entries.reshape(())
    check_entries(what, tuple(entries.shape), shape, None if block is None else sizes)
    for axis, size in enumerate(sizes):
        if size != 1 and entries.shape[axis] != 1:
            entries = lib.take(entries, axis, lib.arange(shape[axis]) // size)
    return entries


def _usable(lib: Library, zero: Array, scale: Array, given: Any) -> Array:
    """A zero point that is NaN or infinite counts as 0 where the scale is 0."""
    if type(given) is int:
        return zero
    return lib.xp.where(lib.xp.isfinite(zero) | (scale != 0), zero, 0)


def _looked_up(lib: Library, codes: Array, number: Number, given: Any, dtype: DType) -> Array:
    codebook = lib.asarray(argument_values(given))
    dequantize.check_codebook(tuple(codebook.shape), as_dtype(codebook.dtype), number)
    codes = lib.astype(_wide(lib, codes, FLOAT32), INT64)
    if (count := codebook.shape[0]) < 1 << number.bits:
        error = ValueError(f"a code is past the end of a codebook of {count} values")
        codes = lib.xp.where(lib.require(codes < count, error), codes, 0)
    return lib.take(_wide(lib, codebook, dtype), 0, codes.reshape(-1)).reshape(codes.shape)


def _pack(lib: Library, x: Array, args: Any, _: DType) -> Array:
    dtype, args = as_dtype(x.dtype), Arguments(*args)
    pack.PACK.recipe(shape_only((0,) * x.ndim, dtype), None, args)  # It checks the dtype.
    codes, number = _bytes(lib, x), number_of(dtype)
    if number and number.bits == 2:
        codes = lib.astype(lib.astype(_decoded(lib, codes, number), INT8), UINT8)
    return _packed(lib, codes, pack.packing_for(_view(x), None, args), args.high_first)


def _unpack(lib: Library, x: Array, args: Any, dtype: DType) -> Array:
    args = Arguments(*args)
    codes = _unpacked(lib, x, unpack.packing_for(_view(x), None, args), args.high_first)
    return lib.astype(codes, BOOL) if dtype == BOOL else codes


def _quantize(lib: Library, x: Array, args: Any, dtype: DType) -> Array:
    given_scale, given_zero, block, number, *_ = args = Arguments(*args)
    xp, own, shape = lib.xp, as_dtype(x.dtype), tuple(x.shape)
    src = quantize.source_number(own)
    scale, zero = _entries(lib, given_scale, "scale"), _entries(lib, given_zero, "zero_point")
    if any(map(lib.needs_gradient, (x, scale, zero))):
        raise TypeError(
            "quantize has no gradient, and an argument requires grad: "
            "pass its detach(), or call under torch.no_grad()"
        )
    wide, is_short = arithmetic(own, dtype), divides_short(src, number) and scale.dtype == x.dtype
    if number.is_integer and as_dtype(zero.dtype).kind not in "biu":
        zero = _wide(lib, zero, FLOAT64 if as_dtype(zero.dtype) == FLOAT64 else FLOAT32)
        error = ValueError("an integer type needs a whole zero_point: round it, as with np.rint")
        zero = xp.where(lib.require(~(xp.floor(zero) < zero), error), zero, 0)
    scale = _for_each_value(lib, _wide(lib, scale, wide), "scale", shape, block)
    zero = _for_each_value(lib, _wide(lib, zero, wide), "zero_point", shape, block)
    values, zero = _wide(lib, x, wide), _usable(lib, zero, scale, given_zero)
    values = xp.where((values == 0) & (scale == 0), values, lib.divide(values, scale))
    if is_short:
        values = lib.astype(lib.rounded(values, own), wide)
    if number.is_integer:
        values = xp.round(values)
    if type(given_zero) is not int or given_zero:
        # Adding 0 turns -0 into 0. ONNX does that only to float4, or if some zero point is not 0.
        keeps_sign = number.is_float and number.bits == 8
        values = xp.where((zero != 0).any(), values + zero, values) if keeps_sign else values + zero
    if number.bits >= 8:
        return cast(lib, saturating(lib, values, dtype), dtype)
    codes, packing = _encoded(lib, values, number), quantize.packing_for(_view(x), None, args)
    return (
        codes & (2**number.bits - 1)
        if packing.axis is None
        else _packed(lib, codes, packing, args.high_first)
    )


def _dequantize(lib: Library, x: Array, args: Any, dtype: DType) -> Array:
    given = Arguments(*args)
    if not ((made := number_of(dtype)) and made.is_float):
        raise TypeError(f"cannot dequantize to {dtype}: choose a float type")
    packing = dequantize.packing_for(_view(x), None, given)
    number = dequantize.number_in(as_dtype(x.dtype), given.number)
    wide = FLOAT64 if FLOAT64 in (as_dtype(x.dtype), dtype) else FLOAT32

    def for_each_value(what: str) -> Array:
        entries = _wide(lib, _entries(lib, getattr(given, what), what), wide)
        return _for_each_value(lib, entries, what, packing.values, given.block)

    if packing.axis is not None:
        x = _decoded(lib, _unpacked(lib, x, packing, given.high_first), number)
    if given.codebook is not None:
        x = _looked_up(lib, x, number, given.codebook, wide)
    scale = for_each_value("scale")
    zero = _usable(lib, for_each_value("zero_point"), scale, given.zero_point)
    values = (_wide(lib, x, wide) - zero) * scale
    if given.bias is not None:
        # The choice keeps a compiler from fusing the product with the sum.
        values = lib.xp.where(lib.xp.isnan(values), np.nan, values) + for_each_value("bias")
    return cast(lib, saturating(lib, values, dtype), dtype)


def _ranges(lib: Library, x: Array, block: Any) -> tuple[Array, Array]:
    """Return how far each block reaches below 0 and above it."""
    sizes, pairs, widths = sizes_of(block, tuple(x.shape)), [], []
    for length, size in zip(x.shape, sizes, strict=True):
        count = max((length + size - 1) // size, 1)
        pairs += [count, size]
        widths.append((0, count * size - length))
    if x.ndim:
        x, within = lib.pad(x, widths).reshape(pairs), tuple(range(1, 2 * x.ndim, 2))
        low, high = lib.xp.amin(x, within), lib.xp.amax(x, within)
    else:
        low = high = x
    return lib.xp.clip(-low, 0, None), lib.xp.clip(high, 0, None)


def _block_coefficients(lib: Library, x: Array, args: Any, dtype: DType) -> Array:
    """Return the scales or the zero points that a `ScaleRule` describes."""
    (choice, block, column), xp = args, lib.xp
    quantize.source_number(as_dtype(x.dtype))
    rule, (under, over) = choice.rule, _ranges(lib, _wide(lib, lib.detached(x), FLOAT32), block)
    is_finite = xp.isfinite(under) & xp.isfinite(over)
    span = over + under if rule.is_asymmetric else xp.maximum(over, under)
    if choice.scale_dtype.name == POWER_OF_TWO:
        exponent = xp.clip(xp.frexp(span)[1] + 127 - math.frexp(rule.levels)[1], 0, None)
        exponent = xp.where(is_finite, xp.where(span > 0, exponent, 127), 255)
        values = lib.bitcast(lib.astype(exponent, UINT8), dtype)
        return values.reshape(()) if choice.is_single else values
    scale = lib.divide(span, xp.full_like(span, float(rule.levels)))
    scale = xp.clip(scale, None, rule.highest_scale)
    scale = cast(lib, cast(lib, scale, choice.scale_dtype), FLOAT32)
    values = xp.where(is_finite, xp.where(scale > 0, scale, 1.0), np.nan)
    if column:
        codes = float(rule.least_code), float(rule.highest_code)
        values = xp.round(xp.clip(codes[0] + lib.divide(under, values), *codes))
    return cast(lib, values.reshape(()) if choice.is_single else values, dtype)


LOW_PRECISION: dict[str, Callable[[Library, Array, Any, DType], Array]] = {
    "block_coefficients": _block_coefficients,
    "dequantize": _dequantize,
    "pack": _pack,
    "quantize": _quantize,
    "unpack": _unpack,
}
"""Each takes the library, the input, the call's arguments and the result's dtype."""
