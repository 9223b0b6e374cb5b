"""Each primitive in a library's standard operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jittensor._arrays.constants import as_constant
from jittensor._call.refusals import native_indices
from jittensor._checks import position
from jittensor._dtypes import as_dtype
from jittensor._geometry.axes import replaced
from jittensor._geometry.views import BEFORE
from jittensor._interop.lowering.conversions import traced_constant
from jittensor._interop.lowering.library import INT64, UINT8, Array, Library, is_traced
from jittensor._primitives import forms, steps
from jittensor._primitives.expression import Expression, larger, unknown


def evaluated(lib: Library, expression: Expression, arrays: Sequence[Array]) -> Array:
    """Return an expression of the call's arrays. It may be a view of one."""
    if isinstance(expression.primitive, forms.Input):
        return arrays[expression.primitive.number]
    inputs = [evaluated(lib, x, arrays) for x in expression.inputs]
    match expression.primitive:
        case forms.Scatter() | forms.Padded(mode="constant"):
            return applied(lib, expression, inputs)  # These need the true dtype.
    return lib.restored(applied(lib, expression, lib.carried(inputs)), as_dtype(inputs[0].dtype))


def applied(lib: Library, expression: Expression, inputs: Sequence[Array]) -> Array:
    """Apply the last primitive of an expression to the arrays that its inputs stand for."""
    x, shape, xp = inputs[0], expression.shape, lib.xp
    match expression.primitive:
        case steps.Reshape():
            return x.reshape(shape)
        case steps.Transpose(order):
            return lib.permute(x, order)
        case steps.Slice(axis, start, stop, step):
            return sliced(lib, x, axis, start, stop, step)
        case steps.Select(axis, at):
            return lib.select(x, axis, at)
        case steps.Flip(axes):
            return lib.flip(x, axes)
        case steps.Broadcast(axis):
            return xp.broadcast_to(x[(*BEFORE[axis], None)], shape)
        case steps.Windows(axis, size, step):
            return lib.windows(x, axis, size, step)
        case steps.Diagonal(offset, axis1, axis2):
            return xp.diagonal(x, offset, axis1, axis2)
        case forms.Gather(axis, indices):
            places = positions(lib, indices, x.shape[axis], axis)
            return lib.take(x, axis, places.reshape(-1)).reshape(shape)
        case forms.GatherAlong(axis, indices):
            places = xp.broadcast_to(positions(lib, indices, x.shape[axis], axis), shape)
            lines = xp.broadcast_to(x, replaced(shape, axis, x.shape[axis]))
            return lib.take_along(lines, axis, places)
        case forms.Scatter(axis, indices):
            places = positions(lib, indices, x.shape[axis], axis).reshape(-1)
            rows = inputs[1].reshape(replaced(shape, axis, places.shape[0]))
            return lib.scatter(x, axis, places, rows)
        case forms.Join(axis):
            return xp.concatenate(inputs, axis)
        case forms.Stack(axis):
            return xp.stack(inputs, axis)
        case forms.Padded(widths, "constant", value):
            return _bordered(lib, x, widths, value)
        case forms.Padded(widths, mode):
            for axis, (before, after) in enumerate(widths):
                if not (type(before) is type(after) is int) or before or after:
                    places = lib.arange(shape[axis]) - before
                    x = lib.take(x, axis, continued(lib, places, x.shape[axis], mode))
            return x
        case forms.Roll(axes, shifts):
            for axis, shift in zip(axes, shifts, strict=True):
                x = _rolled(lib, x, axis, shift)
            return x
        case forms.Repeat(axis, counts):
            return lib.repeat(x, axis, lib.astype(lib.asarray(counts), INT64))
    raise unknown(expression.primitive, lib.name)


def sliced(lib: Library, x: Array, axis: int, start: int, stop: int, step: int = 1) -> Array:
    if all(type(size) is int for size in (start, stop, step, x.shape[axis])):
        return x[(*BEFORE[axis], slice(start, stop, step))]
    # A slice would tie the graph to whether it takes the whole axis.
    return lib.take(x, axis, lib.arange((stop - start + step - 1) // step) * step + start)


def positions(lib: Library, indices: Any, extent: int, axis: int) -> Array:
    """Return int64 indices that count from the start. Traced ones are checked as the graph runs."""
    if isinstance(indices, forms.Raveled):
        places: Array = 0
        for array, size, number in zip(*indices[:3], strict=True):
            places = places * size + positions(lib, array, size, number)
        return places
    if isinstance(indices, np.ndarray):
        if indices.size:
            indices = native_indices(indices, extent, axis)
            position(int(indices.max()), extent, axis), position(int(indices.min()), extent, axis)
        is_negative, places = (indices < 0).any(), lib.asarray(indices.astype(np.int64))
        return lib.xp.where(places < 0, places + extent, places) if is_negative else places
    indices = lib.asarray(indices)
    if (dtype := as_dtype(indices.dtype)).kind not in "iu":
        raise TypeError(f"indices must be integers, not {dtype}")
    # An unsigned index of 2**63 or more becomes negative here, and stays so.
    places = lib.astype(indices, INT64)
    if dtype.kind == "i":
        places = lib.xp.where(places < 0, places + extent, places)
    error = IndexError(f"an index is out of range for axis {axis}")
    return lib.xp.where(lib.require((places >= 0) & (places < extent), error), places, 0)


def _bordered(lib: Library, x: Array, widths: forms.Widths, value: Any) -> Array:
    dtype = as_dtype(x.dtype)
    if is_traced(value):
        value = traced_constant(lib, lib.asarray(value), dtype)
    else:
        value = as_constant(value, dtype)
        is_small = not value.ndim and dtype.kind != "c" and abs(value.item()) < 2**31
        if is_small and lib.carried([x])[0] is x:
            return lib.pad(x, widths, +value.item())  # `torch.jit.trace` takes no bool.
    x, value = lib.carried([x, lib.asarray(value)])
    is_inside = lib.pad(lib.xp.broadcast_to(lib.asarray(np.ones((), UINT8)), x.shape), widths) > 0
    return lib.restored(lib.xp.where(is_inside, lib.pad(x, widths), value), dtype)


def continued(lib: Library, places: Array, extent: int, mode: str) -> Array:
    """Return the index inside an axis that each place, inside or out, takes its item from."""
    if mode == "edge":
        return lib.xp.clip(places, 0, extent - 1)
    period = larger({"wrap": extent, "reflect": 2 * extent - 2, "symmetric": 2 * extent}[mode], 1)
    # ONNX takes the remainder only by a tensor or a constant.
    places = places % (lib.xp.zeros_like(places) + period)
    if mode == "wrap":
        return places
    return lib.xp.where(places < extent, places, -places + (period - int(mode == "symmetric")))


def _rolled(lib: Library, x: Array, axis: int, shift: Any) -> Array:
    """ONNX's exporters roll correctly only by a constant that is less than a constant size."""
    extent = x.shape[axis]
    if type(shift) is int and type(extent) is int:
        return lib.xp.roll(x, shift % (extent or 1), axis)
    if hasattr(shift, "dtype"):
        shift = lib.astype(lib.asarray(shift), INT64)
    return lib.take(x, axis, continued(lib, lib.arange(extent) - shift, extent, "wrap"))
