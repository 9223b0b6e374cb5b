"""Turns a call on Dask arrays into a Dask array."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from jittensor._arrays.kind import Kind
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.meanings import bare
from jittensor._arrays.operand import Operand, of_ndarray
from jittensor._arrays.transfer import host_values
from jittensor._call.call import Request
from jittensor._call.inference import infer, settled
from jittensor._call.scaling import Scaling, TrackedScaling
from jittensor._checks import MismatchError, Shape
from jittensor._devices.device import CPU
from jittensor._dtypes import DType
from jittensor._geometry.axes import axis_of
from jittensor._geometry.views import View, shape_only
from jittensor._interop.dask import elementwise, forms, layouts, padding, quantizing, steps
from jittensor._interop.dask.chunks import Chunks
from jittensor._ops.copy import COPY_IN_ORDER
from jittensor._ops.dynamic_quantize import DYNAMIC_QUANTIZE
from jittensor._ops.normalize import NORMALIZE
from jittensor._ops.repeat_interleave import REPEAT_INTERLEAVE
from jittensor._ops.to_layout import TO_LAYOUT
from jittensor._primitives import forms as form
from jittensor._primitives import steps as step
from jittensor._primitives.expression import Expression, unknown
from jittensor_kernels.address import address_of
from jittensor_kernels.memory_views import ORIGIN

_NO_OUT = (
    "a Dask array is lazy, so it cannot be written to out= or assigned to a Tensor: "
    "compute() it first, or write it with dask.array.store(result, out)"
)

_RULES: dict[type, Callable[..., Chunks]] = {
    step.Reshape: steps.reshape,
    step.Transpose: steps.transpose,
    step.Slice: steps.sliced,
    step.Select: steps.select,
    step.Flip: steps.flip,
    step.Broadcast: steps.broadcast,
    step.Windows: steps.windows,
    step.Diagonal: steps.diagonal,
    form.Gather: forms.gather,
    form.GatherAlong: forms.gather_along,
    form.Scatter: forms.scatter,
    form.Join: forms.join,
    form.Stack: forms.stack,
    form.Roll: forms.roll,
    form.Repeat: forms.repeat,
    form.Padded: padding.padded,
}


class DaskKind(Kind):
    is_mutable = takes_layouts = False
    has_metadata = True

    def describe(self, x: Any) -> Operand:
        return of_ndarray(bare(x.compute()))

    def read(self, x: Any) -> None:
        return None

    def outline(self, x: Any) -> Operand:
        if hasattr(x, "expr"):
            raise TypeError(
                "Dask's experimental array.query-planning setting is on, and its arrays lack what "
                "jittensor needs: turn it off before dask.array is imported"
            )
        if any(map(math.isnan, x.shape)):
            raise ValueError(
                f"a Dask array of shape {x.shape} has chunks of unknown size: "
                "call its compute_chunk_sizes() first"
            )
        sample = da.utils.meta_from_array(x)
        kind_of(sample).describe(sample)  # refuses what its chunks would be refused for
        return Operand(shape_only(tuple(map(int, x.shape)), x.dtype), None, CPU, None)

    def defer(self, request: Request) -> Any:
        """Check a call as if it were on NumPy arrays of the same shapes, and return its result."""
        if request.operation is DYNAMIC_QUANTIZE:
            return quantizing.dynamically(request, self.outline)
        if request.operation.name in quantizing.PACKINGS and request.out is None:
            return quantizing.lazily(request, self.outline)
        # A later change to the indices or the pad value must have no effect.
        operation, given, args, out, _, scaling = request = request._replace(
            args=settled(request.args)
        )
        if isinstance(scaling, TrackedScaling):
            return self.defer_tracked(request)
        if out is not None:
            raise MismatchError(_NO_OUT)
        arrays = [
            x if isinstance(x, da.Array) else da.from_array(host_values(x), -1)
            for x in (given if operation.takes_list else [given])
        ]
        outlines = list(map(self.outline, arrays))
        result, tag, _, _ = infer(request, outlines)
        if not result.size:
            return _empty(arrays[0], result.shape, result.dtype)
        if operation.name in (TO_LAYOUT.name, NORMALIZE.name):
            assert tag
            x = Chunks(arrays[0], result.dtype, scaling)
            return layouts.to_layout(x, result.shape, tag, args)
        views = [each.view for each in outlines]
        scalings = _scalings(request, scaling, views)
        inputs = [Chunks(x, result.dtype, own) for x, own in zip(arrays, scalings, strict=True)]
        if operation.name == REPEAT_INTERLEAVE.name and np.size(args[0]) > 1:
            # Its tree would have an index for each item of the result, or a node for each count.
            counts = form.Repeat(axis_of(args[1] or 0, result.ndim), args[0])
            return forms.repeat(counts, result.shape, inputs[0]).array
        leaves = [Expression.of_input(n, x.shape, x.dtype) for n, x in enumerate(views)]
        chunks = _evaluated(operation.expression(leaves, args), inputs)
        if operation.order:
            return chunks.each_chunk(COPY_IN_ORDER, operation.order(views[0], None, args)).array
        return chunks.copied().array

    def defer_elementwise(self, function: Any, arrays: Any, out: Any, dtype: Any) -> Any:
        if out is not None:
            raise MismatchError(_NO_OUT)
        return elementwise.lazily(function, arrays, dtype, self.outline)


def _evaluated(expression: Expression, inputs: Sequence[Chunks]) -> Chunks:
    primitive, shape = expression.primitive, expression.shape
    if not expression.size:  # So no rule has to make an empty result.
        return Chunks(_empty(inputs[0].array, shape, inputs[0].dtype), inputs[0].dtype)
    if isinstance(primitive, form.Input):
        return inputs[primitive.number]
    if type(primitive) not in _RULES:
        raise unknown(primitive, "Dask")
    operands = [_evaluated(each, inputs) for each in expression.inputs]
    return _RULES[type(primitive)](primitive, shape, *operands)


def _empty(like: Any, shape: Shape, dtype: DType) -> Any:
    return da.empty_like(like, dtype=dtype, shape=shape, chunks=-1)


def _scalings(request: Request, scaling: Scaling | None, views: list[View]) -> list[Scaling | None]:
    """Return each input's own coefficients: one pair, or one for each index of an axis."""
    operation = request.operation
    scalings: list[Scaling | None]
    if scaling is None or scaling.length is None:
        scalings = [scaling and Scaling(scaling.pairs)] * len(views)
    elif operation.takes_list and operation.coefficient_index:
        indices = operation.coefficient_index(tuple(views), None, request.args, scaling)
        scalings = [_along_one_axis(scaling, index) for index in indices]
    else:
        scalings = [_along_one_axis(scaling, scaling.coefficient_index(views[0].shape, None))]
    return [None, *scalings[1:]] if operation.updates else scalings


def _along_one_axis(scaling: Scaling, index: View) -> Scaling:
    pairs = scaling.pairs[address_of(index) - ORIGIN :]
    for axis, (extent, stride) in enumerate(zip(index.shape, index.strides, strict=True)):
        if stride and extent != 1:
            return Scaling(pairs[:extent], axis)
    return Scaling(pairs[0])
