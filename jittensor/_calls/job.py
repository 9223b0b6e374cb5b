"""A job: all of a call that does not depend on addresses or values, worked out once.

Its buffers are the destination, the inputs, and then the constants that it needs: the table of
indices or fill values, the coefficients, and a zero.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jittensor._calls.binding import Buffers, bind
from jittensor._calls.coefficients import Coefficients, Scaling
from jittensor._calls.overlap import check_no_self_overlap
from jittensor._checks import MismatchError, check_size
from jittensor._devices import CPU
from jittensor._dtypes import DType, Passage, passage
from jittensor._geometry.form import Form
from jittensor._geometry.view import View, dense_strides
from jittensor._operations import blocks
from jittensor._operations.recipe import Operation, Recipe, coefficients_along
from jittensor_kernels.backend import DeviceError, backend_for
from jittensor_kernels.move import Move


class Request(NamedTuple):
    """A call without its arrays."""

    operation: Operation
    args: tuple[Any, ...]
    dtype: DType | None = None
    coefs: Coefficients | None = None
    table: Any = None


class Job:
    def __init__(self, request: Request, inputs: Sequence[Form], out: Form | None) -> None:
        self._request, self._inputs, self._out = request._replace(table=None), inputs, out
        device = _shared_device(inputs, out)
        self.on_gpu = device != CPU
        recipe = request.operation(inputs, *request.args)
        self.result = _result(request, recipe, inputs, out, device)
        self.nbytes = self.result.nbytes
        self.is_row_major = recipe.order is None
        self.reach = [(n, *_reach(x, out)) for n, x in enumerate(inputs, 1)] if out else []
        """Each input's buffer, and the range of `out - input` in which their spans meet."""
        self.detour: tuple[Job, Job] | None = None
        """Jobs into and out of a temporary, once `out` has overlapped an input."""

        dtype, scaling = self.result.dtype, request.coefs and request.coefs.scaling
        passages = [passage(x.dtype, dtype, scaling is not None) for x in inputs]
        coef_views = _coefficient_views(recipe, inputs, scaling)
        self._table = recipe.table
        self._coef_rows = max([1, *[view.span(1)[1] for view in coef_views]])
        self._buffers = _number_buffers(recipe, passages)
        is_padded = recipe.tag and recipe.tag.is_padded
        self._zero = np.zeros(dtype.itemsize, np.uint8) if is_padded else None
        self.has_constants = bool(self._table or scaling or is_padded)

        stages = self._moves(recipe, passages, coef_views) if self.nbytes else []
        self.size = len(inputs) + sum(map(len, stages))
        self.program = backend_for(device).prepare(stages)

    def is_for(self, inputs: Sequence[Form], out: Form | None) -> bool:
        return (list(inputs), out) == (list(self._inputs), self._out)

    def into(self, out: Form) -> "Job":
        """Return the same job for another destination."""
        return Job(self._request, self._inputs, out)

    def constants(self, coefs: Coefficients | None, table: Any) -> list[NDArray[Any]]:
        """Check the call's values, and return the buffers that follow the inputs."""
        arrays = [self._table(table, self.result.dtype)] if self._table else []
        if coefs:
            arrays += [coefs.table(self._coef_rows, name) for name in self._buffers.coefs]
        if self._zero is not None:
            arrays.append(self._zero)
        return arrays

    def _moves(
        self, recipe: Recipe, passages: list[Passage], coefs: list[View]
    ) -> list[list[Move]]:
        dst = self.result.view
        stages = recipe.cut([x.view for x in self._inputs], dst)
        if recipe.tag and recipe.tag.is_padded:
            if not recipe.skips_padding:
                stages.append([])
            stages[-1] += blocks.zero_padding(dst, recipe.tag)
        # The same cut, made on the coefficients, says which of them each piece needs.
        coef_stages = recipe.cut(coefs, dst) if coefs else []
        coef_views = (piece.src for stage in coef_stages for piece in stage if piece.source >= 0)
        itemsize = self.result.dtype.itemsize
        return [bind(stage, passages, itemsize, coef_views, self._buffers) for stage in stages]


def _number_buffers(recipe: Recipe, passages: list[Passage]) -> Buffers:
    table = 1 + len(passages)
    first = table + bool(recipe.table)
    scaled = {p.conversion.arithmetic for p in passages if p.conversion and p.conversion.scaled}
    return Buffers(
        table, {name: n for n, name in enumerate(sorted(scaled), first)}, first + len(scaled)
    )


def _result(
    request: Request, recipe: Recipe, inputs: Sequence[Form], out: Form | None, device: str
) -> Form:
    dtype = _result_dtype(request.dtype, recipe, inputs, out, request.coefs is not None)
    check_size(recipe.shape, dtype.itemsize)
    if out:
        _check_out(out, recipe)
    strides = out.strides if out else dense_strides(recipe.shape, dtype.itemsize, recipe.order)
    return Form(recipe.shape, strides, dtype, device, recipe.tag)


def _shared_device(inputs: Sequence[Form], out: Form | None) -> str:
    devices = {x.device for x in inputs} | ({out.device} if out else set())
    if len(devices) > 1:
        raise DeviceError(
            f"the arrays of one call must be on one device, not {' and '.join(sorted(devices))}: "
            "move them with Tensor.to"
        )
    return devices.pop()


def _result_dtype(
    asked: DType | None, recipe: Recipe, inputs: Sequence[Form], out: Form | None, scaled: bool
) -> DType:
    if out and asked is not None and asked != out.dtype:
        raise MismatchError(
            f"the result's dtype is {asked}, but out has {out.dtype}: they must agree"
        )
    for dtype in out and out.dtype, asked, recipe.dtype:
        if dtype is not None:
            return dtype
    dtype = inputs[0].dtype
    for x in inputs:
        if x.dtype != dtype:
            raise MismatchError(
                f"the inputs mix {dtype} and {x.dtype}: choose the result's with dtype= or out="
            )
    if scaled and dtype.kind in "biu":
        raise MismatchError(
            f"scaling {dtype} needs dtype= or out=, to say whether the result is float or rounded"
        )
    return dtype


def _check_out(out: Form, result: Recipe) -> None:
    if out.shape != result.shape:
        raise ValueError(f"out has shape {out.shape}, but the result has {result.shape}")
    if out.tag and result.tag and out.tag != result.tag:
        raise ValueError(
            f"out is tagged {out.tag}, but the result is {result.tag}: "
            "give out the same layout= and sizes=, or none"
        )
    check_no_self_overlap(out)


def _reach(x: Form, out: Form) -> tuple[int, int]:
    low, high = x.view.span(x.dtype.itemsize)
    out_low, out_high = out.view.span(out.dtype.itemsize)
    return (low - out_high, high - out_low) if low < high and out_low < out_high else (0, 0)


def _coefficient_views(
    recipe: Recipe, inputs: Sequence[Form], scaling: Scaling | None
) -> list[View]:
    """Return each input's view of the coefficients, or nothing if one serves for every item."""
    if scaling is None or scaling.dim is None:
        return []
    dim, length = scaling.dim, scaling.length
    if recipe.coefficients:
        views = recipe.coefficients(dim, length)
    else:
        views = [coefficients_along(x, dim, length) for x in inputs]
    return [] if length is None else views
