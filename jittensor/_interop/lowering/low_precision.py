"""Packing and quantizing in standard operators. Values of under 8 bits are held in uint8.

These four operations compute as well as move, so each is lowered whole and not by primitives.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jittensor._arrays.transfer import argument_values
from jittensor._call.blocks import block_sizes, check_entries, needs_widening
from jittensor._call.lanes import Packing
from jittensor._checks import Shape, brief
from jittensor._dtypes import DType, as_dtype, number_of
from jittensor._geometry.axes import replaced
from jittensor._geometry.views import BEFORE, imagined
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
from jittensor._primitives.expression import Expression
from jittensor_kernels.move import divides_short
from jittensor_kernels.number import Number

_FLOAT4_SIZES = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
_FLOAT4_VALUES = np.outer([1.0, -1.0], _FLOAT4_SIZES).astype(np.float32).ravel()


def _view(x: Array) -> Any:
    """Return what the operations' own checks take in place of a view."""
    return Expression.of_input(0, x.shape, as_dtype(x.dtype))


def _weights(lib: Library, packing: Packing) -> Array:
    """Return the worth of each value in a byte, on an axis that follows the packed one."""
    assert packing.axis is not None
    weights = (1 << packing.bits * np.arange(packing.per_byte)).astype(np.uint8)
    return lib.asarray(weights.reshape(-1, *[1] * (len(packing.values) - packing.axis - 1)))


def _packed(lib: Library, codes: Array, packing: Packing) -> Array:
    values, axis = packing.values, packing.axis
    assert axis is not None
    count, widths = packing.result[axis], [(0, 0)] * len(values)
    widths[axis] = 0, count * packing.per_byte - values[axis]
    codes = lib.pad(codes & (2**packing.bits - 1), widths)
    groups = codes.reshape(replaced(values, axis, count, packing.per_byte))
    return lib.astype((groups * _weights(lib, packing)).sum(axis + 1), UINT8)


def _unpacked(lib: Library, x: Array, packing: Packing) -> Array:
    values, axis = packing.values, packing.axis
    assert axis is not None
    groups = _bytes(lib, x)[(*BEFORE[axis + 1], None)] // _weights(lib, packing)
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


def _pack(lib: Library, x: Array, args: Any, _: DType) -> Array:
    dtype = as_dtype(x.dtype)
    pack.PACK.recipe(imagined((0,) * x.ndim, dtype), None, args)  # It checks the dtype.
    codes, number = _bytes(lib, x), number_of(dtype)
    if number and number.bits == 2:
        codes = lib.astype(lib.astype(_decoded(lib, codes, number), INT8), UINT8)
    return _packed(lib, codes, pack.packing_for(_view(x), None, args))


def _unpack(lib: Library, x: Array, args: Any, dtype: DType) -> Array:
    codes = _unpacked(lib, x, unpack.packing_for(_view(x), None, args))
    return lib.astype(codes, BOOL) if dtype == BOOL else codes


def _quantize(lib: Library, x: Array, args: Any, dtype: DType) -> Array:
    given_scale, given_zero, block, number, *_ = args
    xp, own, shape = lib.xp, as_dtype(x.dtype), tuple(x.shape)
    if (src := number_of(own)) is None:
        raise TypeError(f"cannot quantize {own}: pass real numbers, such as float32")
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
    values = lib.divide(_wide(lib, x, wide), scale)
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
    return codes & (2**number.bits - 1) if packing.axis is None else _packed(lib, codes, packing)


def _dequantize(lib: Library, x: Array, args: Any, dtype: DType) -> Array:
    given_scale, given_zero, block, packed, *_ = args
    if not ((made := number_of(dtype)) and made.is_float):
        raise TypeError(f"cannot dequantize to {dtype}: choose a float type")
    packing = dequantize.packing_for(_view(x), None, args)
    wide = FLOAT64 if FLOAT64 in (as_dtype(x.dtype), dtype) else FLOAT32
    if packing.axis is not None:
        x = _decoded(lib, _unpacked(lib, x, packing), packed or Number.float4_e2m1fn)
    scale, zero = (
        _for_each_value(lib, _wide(lib, _entries(lib, x, what), wide), what, packing.values, block)
        for x, what in ((given_scale, "scale"), (given_zero, "zero_point"))
    )
    return cast(lib, saturating(lib, (_wide(lib, x, wide) - zero) * scale, dtype), dtype)


LOW_PRECISION: dict[str, Callable[[Library, Array, Any, DType], Array]] = {
    "dequantize": _dequantize,
    "pack": _pack,
    "quantize": _quantize,
    "unpack": _unpack,
}
"""Each takes the library, the input, the call's arguments and the result's dtype."""
