"""The gradient of a call: its recipe on the gradient of the input, with each move reversed.

Where an item was read more than once, the sum is left to PyTorch.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from jittensor._arrays.pytorch import tensor_of
from jittensor._call.call import Request, call
from jittensor._call.operation import CUT, INPUT, JOIN, Operation, Piece, Recipe
from jittensor._call.scaling import Scaling
from jittensor._checks import Shape
from jittensor._dtypes import as_dtype
from jittensor._geometry.axes import axis_of, replaced
from jittensor._geometry.views import ALL, View, imagined, narrowed
from jittensor._interop.torch.coefficients import coefficients
from jittensor._interop.torch.conversions import arithmetic
from jittensor._interop.torch.formulas import crops_and_borders, padded, ragged_widths
from jittensor._ops.copy import COPY
from jittensor._ops.pad import PAD, as_widths
from jittensor._ops.pad_stack import HALVES_BEFORE
from jittensor._ops.rearrange import REARRANGE
from jittensor._ops.repeat import REPEAT

_BYTE = np.dtype(np.uint8)
_OF_STACKED = {"rearrange": REARRANGE, "repeat": REPEAT}
_ONE_TO_ONE = frozenset(
    {"flip", "normalize", "permute", "rearrange", "roll", "select", "to_layout"}
)

Inputs = Sequence[tuple[Shape, Any]]
"""The shape and PyTorch's dtype of each input."""


def reversed_call(request: Request, inputs: Inputs, gradient: Any) -> Sequence[Any] | None:
    """Return the gradient of each input, or None if there is no way. Autograd casts each."""
    operation, _, args, _, _, scaling = request
    if operation.takes_list:
        found = _parted(operation.name, args, [shape for shape, _ in inputs], gradient)
    elif scaling is None:
        x = _of_input(operation, args, inputs[0], gradient, None)
        return None if x is None else (x,)
    else:
        assert isinstance(scaling, Scaling)
        pairs = scaling.pairs.copy()
        pairs[..., 1] = -0.0
        if pairs.ndim == 1:
            x = _of_input(operation, args, inputs[0], gradient, Scaling(pairs))
            return None if x is None else (x,)
        shape, dtype = inputs[0]
        x = _of_input(operation, args, (shape, gradient.dtype), gradient, None)
        if x is not None and not isinstance(scaling.dim, str):
            return (call(COPY, x, None, None, dtype, Scaling(pairs, scaling.dim)),)
        found = None if x is None else [x]
    if scaling is None or found is None:
        return found
    views = [imagined(shape, as_dtype(dtype)) for shape, dtype in inputs]
    types = [arithmetic(dtype, gradient.dtype) for _, dtype in inputs]
    widest = max(types, key=lambda dtype: dtype.itemsize)
    factors = coefficients(request, views, widest, gradient.device)
    return [x.to(widest) * scale for x, (scale, _) in zip(found, factors, strict=True)]


def _parted(name: str, args: Any, shapes: Sequence[Shape], gradient: Any) -> Sequence[Any] | None:
    """Return the gradients of a list of inputs as views, as PyTorch's own joins do."""
    parts: Any
    if name == "stack":
        parts = gradient.unbind(axis_of(args, gradient.ndim))
    elif name == "concat" and args is not None:
        axis = axis_of(args, gradient.ndim)
        parts = gradient.split_with_sizes([shape[axis] for shape in shapes], axis)
    elif name == "concat":
        flat = gradient.split_with_sizes([math.prod(shape) for shape in shapes])
        parts = [part.reshape(shape) for part, shape in zip(flat, shapes, strict=True)]
    elif name == "pad_stack":
        parts = []
        for shape, row in zip(shapes, gradient, strict=True):
            widths = ragged_widths(shape, row.shape, HALVES_BEFORE[args[3]])
            for axis, (before, _) in enumerate(widths):
                row = row.narrow(axis, before, shape[axis])
            parts.append(row)
    else:
        stacked = (len(shapes), *shapes[0]), gradient.dtype
        parts = _of_input(_OF_STACKED[name], args, stacked, gradient, None).unbind()
    return parts  # type: ignore[no-any-return]


def _of_input(
    operation: Operation, args: Any, x: tuple[Shape, Any], gradient: Any, lone: Scaling | None
) -> Any:
    """Return the gradient of a call's only input, times a lone scale. None means no way."""
    name, (shape, dtype) = operation.name, x
    if dtype is gradient.dtype:
        dtype = None
    if name in _ONE_TO_ONE or (name == "unfold" and args[1] <= args[2]):
        return call(_BACKWARD, gradient, (operation, args, shape), None, dtype, lone)
    if name in ("copy", "reshape"):
        found = gradient if name == "copy" else gradient.reshape(shape)
    elif name == "pad":
        widths = as_widths(args[0], len(shape), None)
        if args[1] == "constant":
            crops = tuple([(-before, -after) for before, after in widths])
            return call(PAD, gradient, (crops, "constant", 0), None, dtype, lone)
        found = _folded(gradient, widths, args[1])
    elif name == "unfold":
        axis = axis_of(args[0], len(shape))
        found = torch.ops.aten.unfold_backward(gradient, shape, axis, int(args[1]), int(args[2]))
    elif name == "index_select":
        found = _scattered(gradient, shape, axis_of(args[0], len(shape)), args[1], False)
    elif name == "take_along_dim":
        found = _scattered(gradient, shape, axis_of(args[1], len(shape)), args[0], True)
    else:
        found = _unrepeated(operation, args, shape, gradient)
    if found is None or (lone is None and dtype is None):
        return found
    return call(COPY, found, None, None, dtype, lone)


def _scattered(gradient: Any, shape: Shape, axis: int, indices: Any, is_along: bool) -> Any:
    indices = indices.astype(np.int64)
    indices[indices < 0] += shape[axis]
    places = torch.from_numpy(indices if is_along else indices.reshape(-1)).to(gradient.device)
    if not is_along:
        rows = gradient.reshape(replaced(shape, axis, indices.size))
        return gradient.new_zeros(shape).index_add_(axis, places, rows)
    sums = gradient.new_zeros(replaced(tuple(gradient.shape), axis, shape[axis]))
    return sums.scatter_add_(axis, places.expand_as(gradient), gradient).sum_to_size(shape)


def _unrepeated(operation: Operation, args: Any, shape: Shape, gradient: Any) -> Any:
    """Add up the gradient along the axes on which a recipe repeats the items."""
    source: Any = operation.recipe(imagined(shape, _BYTE), None, args)[0]
    if isinstance(source, tuple):
        axis = source[2]
        counts = args[0].astype(np.int64)
        return _scattered(gradient, shape, axis, np.arange(shape[axis]).repeat(counts), False)
    if not source.size:
        return gradient.new_zeros(shape)
    if axes := _repeating(source):
        gradient = gradient.reshape(source.shape).sum(axes)
    if _once(source, axes).flags.c_contiguous:
        return gradient.reshape(shape)
    return call(_BACKWARD, gradient, (operation, args, shape), None, None, None)


def _repeating(x: View) -> list[int]:
    return [axis for axis, step in enumerate(x.strides) if not step and x.shape[axis] > 1]


def _once(x: View, axes: list[int]) -> View:
    return x[tuple([slice(1) if axis in axes else ALL for axis in range(x.ndim)])] if axes else x


def _folded(gradient: Any, widths: Any, mode: str) -> Any:
    """Add each border to the items that it continues. Return None if one goes round them."""
    crops, borders = crops_and_borders(widths)
    gradient, skip = call(COPY, gradient, None, None, None, None), int(mode == "reflect")
    for axis, (before, after) in enumerate(borders):
        if not (before or after):
            continue
        extent = gradient.shape[axis] - before - after
        if mode != "edge" and max(before, after) > extent - skip:
            return None
        low, gradient, high = gradient.split_with_sizes((before, extent, after), axis)
        for slab, width, is_low in (low, before, True), (high, after, False):
            if not width:
                continue
            if mode == "edge":
                slab, width = slab.sum(axis, keepdim=True), 1
            elif mode != "wrap" and width > 1:
                slab = slab.flip(axis)
            start = skip if is_low != (mode == "wrap") else extent - skip - width
            gradient.narrow(axis, start, width).add_(slab)
    return padded(gradient, [(-a, -b) for a, b in crops]) if any(map(any, crops)) else gradient


def _backward_recipe(gradient: View, _: object, args: tuple[Operation, Any, Shape]) -> Recipe:
    return (CUT, (gradient,), functools.partial(_pieces, gradient, *args[:2])), args[2], None


def _pieces(gradient: View, operation: Operation, args: Any, dst: View) -> list[Piece]:
    """Take the result for the call's input, and the gradient for the call's result."""
    if not dst.size:
        return []
    source: Any = operation.recipe(dst, None, args)[0]
    if not isinstance(source, tuple):
        is_summed = source.size > gradient.size
        pieces = [(INPUT, gradient, _once(source, _repeating(source)) if is_summed else source)]
        count = gradient.size
    else:
        pieces = []
        if source[0] == JOIN:
            start = 0
            for part in source[1]:
                stop = start + part.shape[source[2]]
                pieces.append((INPUT, narrowed(gradient, source[2], start, stop), part))
                start = stop
        else:
            pieces = [(role, b, a) for role, a, b in source[2](gradient) if role == INPUT]
        count = sum([part.size for _, _, part in pieces])
    if count < dst.size:
        tensor_of(dst).zero_()  # Items that the call never read have no gradient.
    return pieces


_BACKWARD = Operation("backward", _backward_recipe)
