"""A job: all of a call that does not depend on addresses or values, worked out once.

Its buffers are the destination, the inputs, and then the constants that it needs: the table of
indices or fill values, the coefficients, and a zero.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jittensor._calls.binding import bind
from jittensor._calls.coefficients import Coefficients, Scaling
from jittensor._calls.overlap import check_no_self_overlap
from jittensor._checks import MismatchError, check_size
from jittensor._devices import backend
from jittensor._dtypes import DType, Passage, passage
from jittensor._geometry.form import Form
from jittensor._geometry.view import View, dense_strides
from jittensor._operations import blocks
from jittensor._operations.recipe import (
    TABLE,
    WRITTEN,
    ZERO,
    Operation,
    Recipe,
    Stages,
    coefficients_along,
)
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.move import DESTINATION, Move


class Request(NamedTuple):
    """A call without its arrays."""

    operation: Operation
    args: tuple[Any, ...]
    dtype: DType | None = None
    coefs: Coefficients | None = None
    table: Any = None


class Job:
    def __init__(self, request: Request, inputs: Sequence[Form], out: Form | None) -> None:
        device = _shared_device(inputs, out)
        self.backend = backend(device)
        recipe = request.operation(inputs, *request.args)
        scaling = request.coefs and request.coefs.scaling
        dtype = _result_dtype(request.dtype, recipe, inputs, out, scaling is not None)
        check_size(recipe.shape, dtype.itemsize)
        strides = dense_strides(recipe.shape, dtype.itemsize, recipe.order)
        self.result = Form(recipe.shape, out.strides if out else strides, dtype, device, recipe.tag)
        self.nbytes = self.result.nbytes
        self.is_row_major = recipe.order is None
        if out:
            _check_out(out, self.result)
        self.reach = [(n, *_reach(x, out)) for n, x in enumerate(inputs, 1)] if out else []
        """Each input's buffer, and the range of `out - input` in which their spans meet."""
        self.detour: tuple[Job, Job] | None = None
        """Jobs into and out of a temporary, once `out` has overlapped an input."""
        self._inputs, self._out = inputs, out
        self._request = request._replace(table=None)

        passages = [passage(x.dtype, dtype, scaling is not None) for x in inputs]
        coef_views = _coefficient_views(recipe, inputs, scaling)
        self._table = recipe.table
        self._coef_rows = max([1, *(view.span(1)[1] for view in coef_views)])
        self._arithmetics = sorted(
            {each.conversion.arithmetic for each in passages if scaling and each.conversion}
        )
        is_padded = recipe.tag and recipe.tag.is_padded
        self._zero = np.zeros(dtype.itemsize, np.uint8) if is_padded else None
        self.has_constants = bool(self._table or scaling or is_padded)

        stages = self._moves(recipe, inputs, passages, coef_views) if self.nbytes else []
        self.size = len(inputs) + sum(map(len, stages))
        self.program = self.backend.prepare(stages)

    def is_for(self, inputs: Sequence[Form], out: Form | None) -> bool:
        return (list(inputs), out) == (list(self._inputs), self._out)

    def into(self, out: Form) -> "Job":
        """Return the same job for another destination."""
        return Job(self._request, self._inputs, out)

    def constants(self, coefs: Coefficients | None, table: Any) -> list[NDArray[Any]]:
        """Check the call's values, and return the buffers that follow the inputs."""
        arrays = [self._table(table, self.result.dtype)] if self._table else []
        if coefs:
            arrays += [coefs.table(self._coef_rows, name) for name in self._arithmetics]
        if self._zero is not None:
            arrays.append(self._zero)
        return arrays

    def _moves(
        self, recipe: Recipe, inputs: Sequence[Form], passages: list[Passage], coefs: list[View]
    ) -> list[list[Move]]:
        dst, itemsize = self.result.view, self.result.dtype.itemsize
        stages = recipe.cut([x.view for x in inputs], dst)
        coef_pieces = iter(
            [piece for stage in recipe.cut(coefs, dst) for piece in stage if piece.source >= 0]
            if coefs
            else ()
        )
        _add_zero_padding(stages, recipe, dst)
        table = 1 + len(inputs)
        first_coefs = table + bool(self._table)
        others = {TABLE: table, ZERO: first_coefs + len(self._arithmetics), WRITTEN: DESTINATION}
        moves: list[list[Move]] = []
        for stage in stages:
            moves.append([])
            for piece in stage:
                buffer, each, coef_view, coef_buffer = 1 + piece.source, Passage(itemsize), None, 0
                if piece.source < 0:
                    buffer = others[piece.source]
                    if piece.source == TABLE:
                        piece = piece._replace(src=piece.src.scaled(itemsize))
                else:
                    each = passages[piece.source]
                    coef_view = next(coef_pieces).src if coefs else None
                    if each.conversion and each.conversion.scaled:
                        arithmetic = each.conversion.arithmetic
                        coef_buffer = first_coefs + self._arithmetics.index(arithmetic)
                if 0 not in piece.dst.shape:
                    moves[-1].append(bind(piece, buffer, each, coef_view, coef_buffer, table))
        return moves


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


def _check_out(out: Form, result: Form) -> None:
    if out.shape != result.shape:
        raise ValueError(f"out has shape {out.shape}, but the result has {result.shape}")
    if out.tag and result.tag and out.tag != result.tag:
        raise ValueError(f"out is tagged {out.tag}, but the result is {result.tag}")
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


def _add_zero_padding(stages: Stages, recipe: Recipe, dst: View) -> None:
    if recipe.tag and recipe.tag.is_padded:
        if not recipe.skips_padding:
            stages.append([])
        stages[-1] += blocks.zero_padding(dst, recipe.tag)
