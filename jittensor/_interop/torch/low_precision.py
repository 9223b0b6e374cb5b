"""Packing and quantizing in PyTorch's operators. Values of under 8 bits are held in uint8."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from jittensor._arrays.transfer import argument_values
from jittensor._call.blocks import block_sizes, check_entries, needs_widening
from jittensor._call.lanes import Packing
from jittensor._checks import Shape, brief
from jittensor._dtypes import as_dtype, number_of
from jittensor._geometry.axes import replaced
from jittensor._geometry.views import imagined
from jittensor._interop.torch.conversions import arithmetic, cast, saturating
from jittensor._interop.torch.formulas import leading, padded
from jittensor._interop.torch.tracing import as_tensor
from jittensor._ops import dequantize, pack, quantize, unpack
from jittensor_kernels.move import divides_short
from jittensor_kernels.number import Number

_FLOAT4_VALUES = np.array([[0, 0.5, 1, 1.5, 2, 3, 4, 6]], np.float32) * np.array(
    [[1], [-1]], np.float32
)


def _weights(packing: Packing, x: Any) -> Any:
    """Return the worth of each value in a byte, on an axis that follows the packed one."""
    assert packing.axis is not None
    weights = (1 << packing.bits * np.arange(packing.per_byte)).astype(np.uint8)
    return as_tensor(weights.reshape(-1, *[1] * (len(packing.values) - packing.axis - 1)), x.device)


def _packed(codes: Any, packing: Packing) -> Any:
    values, bits, axis, _ = packing
    assert axis is not None
    count, widths = packing.result[axis], [(0, 0)] * len(values)
    widths[axis] = 0, count * packing.per_byte - values[axis]
    codes = padded(codes & (2**bits - 1), widths)
    groups = codes.reshape(replaced(values, axis, count, packing.per_byte))
    return (groups * _weights(packing, codes)).sum(axis + 1).to(torch.uint8)


def _unpacked(x: Any, packing: Packing) -> Any:
    values, bits, axis, _ = packing
    assert axis is not None
    codes = _bytes(x).unsqueeze(axis + 1) // _weights(packing, x) & (2**bits - 1)
    return leading(codes.flatten(axis, axis + 1), axis, values[axis])


def _bytes(x: Any) -> Any:
    if x.dtype is torch.uint8 or (x.itemsize == 1 and x.dtype not in (torch.bool, torch.int8)):
        return x if x.dtype is torch.uint8 else x.view(torch.uint8)
    return x.to(torch.uint8)


def _decoded(codes: Any, number: Number) -> Any:
    if number.is_float:
        return as_tensor(_FLOAT4_VALUES.ravel(), codes.device)[codes.long()]
    least, _ = number.limits
    return (codes.float() - least) % 2**number.bits + least


def _encoded(x: Any, number: Number) -> Any:
    if number.is_integer:
        return cast(x, torch.int8).clamp(*number.limits).to(torch.uint8)
    codes, sizes = x.signbit() * 8, _FLOAT4_VALUES[0].tolist()
    for below in range(7):
        middle = (sizes[below] + sizes[below + 1]) / 2
        codes = codes + (x.abs() >= middle if below % 2 else x.abs() > middle)
    return codes.to(torch.uint8)


def _for_each_value(given: Any, what: str, shape: Shape, block: Any, device: Any) -> Any:
    entries = as_tensor(argument_values(given), device)
    if needs_widening(as_dtype(entries.dtype)):
        entries = entries.float()
    if number_of(as_dtype(entries.dtype)) is None:
        raise TypeError(f"{what} must be real numbers, not {brief(given)}")
    if all(extent == 1 for extent in entries.shape):
        return entries.reshape(())
    sizes = block_sizes(block, shape)
    check_entries(what, tuple(entries.shape), shape, None if block is None else sizes)
    for axis, size in enumerate(sizes):
        if size != 1 and entries.shape[axis] != 1:
            entries = entries.index_select(axis, torch.arange(shape[axis], device=device) // size)
    return entries


def _coefficients(args: Any, shape: Shape, device: Any) -> list[Any]:
    named = zip(args, ("scale", "zero_point"), strict=False)
    return [_for_each_value(given, what, shape, args[2], device) for given, what in named]


def _wide(x: Any, dtype: Any) -> Any:
    number = number_of(as_dtype(x.dtype))
    is_small = number is not None and number.bits < 8
    return (_decoded(_bytes(x), number) if number and is_small else x).to(dtype)


def _pack(view: Any, args: Any, _: Any) -> Any:
    pack.PACK.recipe(imagined((0,) * view.ndim, view.dtype), None, args)  # It checks the dtype.
    return _packed(_bytes(view.tensor), pack.packing_for(view, None, args))


def _unpack(view: Any, args: Any, dtype: Any) -> Any:
    codes = _unpacked(view.tensor, unpack.packing_for(view, None, args))
    return codes.bool() if dtype is torch.bool else codes


def _quantize(view: Any, args: Any, dtype: Any) -> Any:
    x, number = view.tensor, args[3]
    if (src := number_of(view.dtype)) is None:
        raise TypeError(f"cannot quantize {view.dtype}: pass real numbers, such as float32")
    scale, zero_point = _coefficients(args, view.shape, x.device)
    if torch.is_grad_enabled() and any(each.requires_grad for each in (x, scale, zero_point)):
        raise TypeError(
            "quantize has no gradient, and an argument requires grad: "
            "pass its detach(), or call under torch.no_grad()"
        )
    wide = arithmetic(x.dtype, dtype)
    values = _wide(x, wide) / _wide(scale, wide)
    if divides_short(src, number) and scale.dtype is x.dtype:
        values = values.to(x.dtype).to(wide)
    if number.is_integer:
        values = values.round()
    if type(args[1]) is not int or args[1]:
        values = values + _wide(zero_point, wide)
    if number.bits >= 8:
        return cast(saturating(values, dtype), dtype)
    codes, packing = _encoded(values, number), quantize.packing_for(view, None, args)
    return codes & (2**number.bits - 1) if packing.axis is None else _packed(codes, packing)


def _dequantize(view: Any, args: Any, dtype: Any) -> Any:
    if not dtype.is_floating_point:
        raise TypeError(f"dequantize gives floats, not {as_dtype(dtype)}")
    x, packing = view.tensor, dequantize.packing_for(view, None, args)
    wide = torch.float64 if torch.float64 in (x.dtype, dtype) else torch.float32
    if packing.axis is not None:
        x = _decoded(_unpacked(x, packing), args[3] or Number.float4_e2m1fn)
    scale, zero_point = _coefficients(args, packing.values, x.device)
    values = (_wide(x, wide) - _wide(zero_point, wide)) * _wide(scale, wide)
    return cast(saturating(values, dtype), dtype)


LOW_PRECISION: dict[str, Callable[[Any, Any, Any], Any]] = {
    "dequantize": _dequantize,
    "pack": _pack,
    "quantize": _quantize,
    "unpack": _unpack,
}
"""Each takes a view of the input, the call's arguments and the result's dtype.

It gives a type of under 8 bits as uint8, since PyTorch cannot copy most of those.
"""
