"""A call as PyTorch's own operators, with its `out` and the order of its result in memory."""

import contextvars
from collections.abc import Sequence
from typing import Any

import torch

from jittensor._call.call import Request, check_one_device
from jittensor._call.refusals import out_dtype_error, out_shape_error
from jittensor._checks import MismatchError, brief
from jittensor._dtypes import DType, as_dtype
from jittensor._geometry.axes import inverse
from jittensor._interop.lowering.calls import check_untagged, expressions_of, lowered, result_dtype
from jittensor._interop.lowering.library import Array
from jittensor._interop.torch import private
from jittensor._interop.torch.library import TorchLibrary, dense
from jittensor._interop.torch.memory import check_writable, torch_dtype
from jittensor._interop.torch.tracing import TracedSizes, with_traced_sizes

library_type = contextvars.ContextVar("library_type", default=TorchLibrary)
"""`torch.compile` sets another while it traces a call."""


def standard(request: Request) -> Any:
    if not private.is_jit_tracing():
        return _standard(request)
    request = request._replace(args=with_traced_sizes(request.args))
    with TracedSizes():
        return _standard(request)


def _standard(request: Request) -> Any:
    operation, out = request.operation, request.out
    arrays = request.x if operation.takes_list else (request.x,)
    check_untagged(request)
    check_one_device(*[str(x.device) for x in arrays])
    dtype = result_dtype(request, arrays) if out is None else _dtype_of_out(request, arrays)
    target = out if operation.updates and out is arrays[0] else None
    lib = library_type.get()(arrays[0].device, target)
    result = lowered(lib, request, arrays, dtype)
    if target is not None:
        if result is not target:  # A scatter into the target itself has been made in place.
            is_recorded = lib.needs_gradient(result) or lib.needs_gradient(target)
            (TorchLibrary(target.device) if is_recorded else lib).write(target, result)
        return target
    # Codes of under 8 bits are copied as bytes, since PyTorch cannot copy most of those types.
    holds_codes = result.dtype is not torch_dtype(dtype)
    if out is not None:
        if lib.needs_gradient(result) or lib.needs_gradient(out):
            raise TypeError(
                "out= records no gradient, and an argument requires grad: "
                "drop out=, or call under torch.no_grad()"
            )
        if tuple(out.shape) != tuple(result.shape):
            raise out_shape_error(tuple(out.shape), tuple(result.shape))
        lib.write(out.view(result.dtype) if holds_codes else out, result)
        return out
    if holds_codes:
        return lib.bitcast(dense(result), dtype)
    view: Any = expressions_of(arrays)[0]
    if order := operation.order and operation.order(view, None, request.args):
        return lib.new(result.permute(order)).permute(inverse(order))
    return lib.new(result)


def _dtype_of_out(request: Request, arrays: Sequence[Array]) -> DType:
    if not isinstance(out := request.out, torch.Tensor):
        raise MismatchError(
            f"out must be a PyTorch tensor while PyTorch tracks the input, not {brief(out)}"
        )
    check_writable(out)
    check_one_device(str(arrays[0].device), str(out.device))
    dtype = as_dtype(out.dtype)
    if request.dtype is not None and as_dtype(request.dtype) != dtype:
        raise out_dtype_error(as_dtype(request.dtype), dtype)
    return dtype
