"""A call as PyTorch's own operators: convert each input, apply the recipe, and copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from jittensor._arrays.pytorch import torch_dtype
from jittensor._call.call import Request, check_one_device
from jittensor._call.refusals import (
    mixed_dtypes_error,
    out_dtype_error,
    out_shape_error,
    scaled_integers_error,
)
from jittensor._checks import MismatchError, brief
from jittensor._dtypes import as_dtype
from jittensor._geometry.axes import axis_of, inverse
from jittensor._geometry.views import BEFORE
from jittensor._interop.torch.coefficients import coefficients
from jittensor._interop.torch.conversions import arithmetic, converted, is_inexact
from jittensor._interop.torch.formulas import FORMULAS
from jittensor._interop.torch.low_precision import LOW_PRECISION
from jittensor._interop.torch.sources import as_indices, dense, realised
from jittensor._interop.torch.symbolic import Symbolic
from jittensor._interop.torch.tracing import TracedSizes, with_traced_sizes

_TAKE_A_PART = ("select", "index_select", "take_along_dim")


def standard(request: Request) -> Any:
    if not torch._C._is_tracing():
        return _standard(request)
    request = request._replace(args=with_traced_sizes(request.args))
    with TracedSizes():
        return _standard(request)


def _standard(request: Request) -> Any:
    operation, x, args, out, _, scaling = request
    inputs = x if operation.takes_list else (x,)
    check_untagged(request)
    check_one_device(*[str(each.device) for each in inputs])
    if operation.updates:
        return _updated(request)
    dtype, views = _result_dtype(request, inputs), [Symbolic(each) for each in inputs]
    if operation.name in LOW_PRECISION:
        result = dense(LOW_PRECISION[operation.name](views[0], args, dtype))
        if out is None:
            return result if result.dtype is dtype else result.view(dtype)
        _written(out if result.dtype is dtype else out.view(result.dtype), result)
        return out
    if operation.name == "normalize":
        operation.recipe(views[0], None, args)  # It checks the input's own dtype.

    pairs: Sequence[Any] = [None] * len(inputs)
    if scaling is not None:
        widest = max((arithmetic(each.dtype, dtype) for each in inputs), key=lambda t: t.itemsize)
        pairs = coefficients(request, views, widest, inputs[0].device)
    # A small part of a large input is converted after it is taken, if all its items are alike.
    is_late = operation.name in _TAKE_A_PART and not (scaling and scaling.dim is not None)
    if not is_late:
        views = [Symbolic(converted(a, dtype, b)) for a, b in zip(inputs, pairs, strict=True)]
    given = tuple(views) if operation.takes_list else views[0]
    formula = FORMULAS.get(operation.name)
    result = formula(given, args) if formula else realised(operation.recipe(given, None, args))
    if is_late:
        result = converted(result, dtype, pairs[0])

    if out is not None:
        return _written(out, result)
    order = operation.order and operation.order(views[0], None, args)  # type: ignore[arg-type]
    return dense(result.permute(order)).permute(inverse(order)) if order else result


def _updated(request: Request) -> Any:
    """Carry out `index_copy`. Only its source is converted."""
    (target, x), out = request.x, request.out
    pair = None
    if request.scaling is not None:
        dtype = arithmetic(x.dtype, target.dtype)
        (pair,) = coefficients(request, [Symbolic(x)], dtype, x.device)
    views = Symbolic(target), Symbolic(converted(x, target.dtype, pair))
    dim, indices = request.args
    axis = axis_of(dim, target.ndim)
    extent, before, after = target.shape[axis], views[0].shape[:axis], views[0].shape[axis + 1 :]
    given, indices = indices, as_indices(indices, extent, axis, target.device)
    source: Any = request.operation.recipe(views, None, (axis, indices))[0]
    indices = indices.reshape(-1)
    rows = source[1].tensor.reshape(*before, indices.shape[0], *after)
    if not _are_distinct(given):
        # PyTorch lets any of equal indices win, so all bring the last one's row, and no gradient.
        turns = torch.arange(indices.shape[0], device=target.device)
        last = turns.new_zeros(extent).scatter_reduce(0, indices, turns, "amax")[indices]
        rows = rows.index_select(axis, last)
        rows = torch.where((last == turns).reshape(-1, *[1] * len(after)), rows, rows.detach())
    result = target if out is target else dense(target)
    result[(*BEFORE[axis], indices)] = rows
    return result if out is None or out is target else _written(out, result)


def _are_distinct(indices: Any) -> bool:
    """Say whether indices are known to name no place twice, whatever the size of the axis."""
    if not isinstance(indices, np.ndarray):
        return False
    places = set(indices.ravel().tolist())
    return len(places) == indices.size and len({place < 0 for place in places}) < 2


def check_untagged(request: Request) -> None:
    if any(request.operation.fixed_tag or ()):
        raise TypeError(
            "a plan with a layout cannot be traced or differentiated: "
            "plan without one, and name axes by number or source="
        )


def _result_dtype(request: Request, inputs: Sequence[Any]) -> Any:
    out, first = request.out, inputs[0].dtype
    asked = None if request.dtype is None else torch_dtype(as_dtype(request.dtype))
    if out is not None:
        if not isinstance(out, torch.Tensor):
            raise MismatchError(
                f"out must be a PyTorch tensor while PyTorch follows the input, not {brief(out)}"
            )
        if asked not in (None, out.dtype):
            raise out_dtype_error(as_dtype(asked), as_dtype(out.dtype))
        return out.dtype
    if asked is not None:
        return asked
    for x in inputs:
        if x.dtype != first:
            views: Any = Symbolic(inputs[0]), Symbolic(x)
            raise mixed_dtypes_error(views, views[1])
    if request.scaling is not None and not is_inexact(first):
        raise scaled_integers_error(as_dtype(first))
    return first


def _written(out: Any, result: Any) -> Any:
    if torch.is_grad_enabled() and (result.requires_grad or out.requires_grad):
        raise TypeError(
            "out= records no gradient, and an argument requires grad: "
            "drop out=, or call under torch.no_grad()"
        )
    check_one_device(str(result.device), str(out.device))
    if tuple(out.shape) != tuple(result.shape):
        raise out_shape_error(tuple(out.shape), tuple(result.shape))
    out.copy_(result)
    return out
