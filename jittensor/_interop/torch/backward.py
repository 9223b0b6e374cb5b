"""The gradient of an eager call: each primitive reversed, from the result to the inputs.

Our kernels make the moves. Where an item was read more than once, the sum is left to PyTorch.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from jittensor._call.call import Request, call
from jittensor._call.operation import Operation
from jittensor._call.scaling import Scaling
from jittensor._dtypes import as_dtype
from jittensor._geometry.axes import inverse, replaced
from jittensor._geometry.views import unrepeated
from jittensor._interop.lowering.coefficients import coefficients
from jittensor._interop.lowering.conversions import arithmetic
from jittensor._interop.lowering.library import Array
from jittensor._interop.lowering.moves import applied, continued, positions
from jittensor._interop.torch.library import TorchLibrary
from jittensor._ops.copy import COPY
from jittensor._ops.flip import FLIP
from jittensor._ops.reshape import RESHAPE
from jittensor._ops.roll import ROLL
from jittensor._primitives import forms, steps
from jittensor._primitives.expression import Expression, unknown


class _Move(NamedTuple):
    """A call that is put off, so that the last one can also convert and scale."""

    operation: Operation
    x: Array
    args: Any = None


def reversed_call(request: Request, inputs: Sequence[Expression], gradient: Array) -> list[Array]:
    """Return the gradient of each input. Autograd casts one that is not of its input's dtype."""
    operation, scaling = request.operation, request.scaling
    lib, lone = TorchLibrary(gradient.device), None
    if isinstance(scaling, Scaling) and scaling.length is None:
        lone, scaling = _without_bias(scaling), None
    found: list[Any] = [None] * len(inputs)
    pending: list[tuple[Expression, Any]] = [(operation.expression(inputs, request.args), gradient)]
    while pending:
        node, part = pending.pop()
        if not isinstance(node.primitive, forms.Input):
            part = call(*part, None, None, None) if isinstance(part, _Move) else part
            pending += zip(node.inputs, _reversed(lib, node, part), strict=True)
            continue
        # The parts of a join stay views, as in PyTorch's own.
        is_view = not isinstance(part, _Move) and (operation.takes_list or part is gradient)
        if not isinstance(part, _Move) and (lone or not (is_view or part.is_contiguous())):
            part = _Move(COPY, part)
        if isinstance(part, _Move):
            part = call(*part, None, None if scaling else node.dtype, lone)
        number = node.primitive.number
        found[number] = part if found[number] is None else found[number] + part
    if not isinstance(scaling, Scaling):
        return found
    if not operation.coefficient_index:
        return [call(COPY, found[0], None, None, inputs[0].dtype, _without_bias(scaling))]
    types = [arithmetic(x.dtype, as_dtype(gradient.dtype)) for x in inputs]
    widest = max(types, key=lambda dtype: dtype.itemsize)
    pairs = coefficients(lib, request, inputs, widest)
    return [lib.astype(x, widest) * scale for x, (scale, _) in zip(found, pairs, strict=True)]


def _without_bias(scaling: Scaling) -> Scaling:
    pairs = scaling.pairs.astype(float)
    pairs[..., 1] = -0.0
    return Scaling(pairs, None if scaling.length is None else scaling.dim)


def _reversed(lib: TorchLibrary, node: Expression, gradient: Array) -> Sequence[Array | _Move]:
    """Return the gradients of a primitive's inputs, given that of its result."""
    shape = node.inputs[0].shape
    match node.primitive:
        case steps.Reshape() if gradient.is_contiguous():
            return [gradient.view(shape)]
        case steps.Reshape():
            return [_Move(RESHAPE, gradient, (shape, True))]
        case steps.Transpose(order):
            return [gradient.permute(inverse(order))]
        case steps.Flip(axes):
            return [_Move(FLIP, gradient, axes)]
        case steps.Broadcast(axis, times):
            return [gradient.squeeze(axis) if times == 1 else gradient.sum(axis)]
        case steps.Windows(axis, size, step) if size > step:
            return [torch.ops.aten.unfold_backward(gradient, shape, axis, size, step)]
        case steps.Slice() | steps.Select() | steps.Windows() | steps.Diagonal():
            whole = call(COPY, gradient.new_zeros(()).expand(shape), None, None, None, None)
            call(COPY, gradient, None, applied(lib, node, [whole]), None, None)
            return [whole]
        case forms.Gather(axis, indices):
            places = _places(lib, indices, shape[axis], axis).reshape(-1)
            rows = gradient.reshape(replaced(shape, axis, len(places)))
            return [gradient.new_zeros(shape).index_add_(axis, places, rows)]
        case forms.GatherAlong(axis, indices):
            places = _places(lib, indices, shape[axis], axis).expand_as(gradient)
            sums = gradient.new_zeros(replaced(node.shape, axis, shape[axis]))
            return [sums.scatter_add_(axis, places, gradient).sum_to_size(shape)]
        case forms.Join(axis):
            return list(gradient.split_with_sizes([x.shape[axis] for x in node.inputs], axis))
        case forms.Stack(axis):
            return list(gradient.unbind(axis))
        case forms.Padded(widths, "constant"):
            ends = zip(widths, shape, strict=True)
            return [gradient[tuple([slice(before, before + n) for (before, _), n in ends])]]
        case forms.Padded(widths, mode):
            return [_folded(lib, gradient, widths, mode)]
        case forms.Roll(axes, shifts):
            return [_Move(ROLL, gradient, (tuple([-shift for shift in shifts]), axes))]
    # A call that updates its input, or has a traced argument, is lowered and never comes here.
    raise unknown(node.primitive, "the backward pass")


def _places(lib: TorchLibrary, indices: Any, extent: int, axis: int) -> Array:
    """Return the indices that the forward pass checked and kept, as a view if that can be."""
    if not isinstance(indices, np.ndarray):
        return positions(lib, indices, extent, axis)
    # PyTorch adds whole rows at a time if it can see that an index repeats along them.
    places = np.require(unrepeated(indices), np.int64, ["C", "W"])
    if places.min(initial=0) < 0:
        places = np.asarray(places % extent)
    return torch.from_numpy(places).to(lib.device).expand(indices.shape)


def _folded(lib: TorchLibrary, gradient: Array, widths: forms.Widths, mode: str) -> Array:
    """Add each border to the items that it continues."""
    gradient, skip = call(COPY, gradient, None, None, None, None), int(mode == "reflect")
    for axis, (before, after) in enumerate(widths):
        if not (before or after):
            continue
        extent = gradient.shape[axis] - before - after
        low, gradient, high = gradient.split_with_sizes((before, extent, after), axis)
        for border, width, is_low in (low, before, True), (high, after, False):
            if mode != "edge" and width > extent - skip:  # It goes over the axis more than once.
                places = lib.arange(width) + (-before if is_low else extent)
                gradient.index_add_(axis, continued(lib, places, extent, mode), border.clone())
            elif width:
                if mode == "edge":
                    border, width = border.sum(axis, keepdim=True), 1
                elif mode != "wrap":
                    border = border.flip(axis)
                start = skip if is_low != (mode == "wrap") else extent - skip - width
                gradient.narrow(axis, start, width).add_(border)
    return gradient
