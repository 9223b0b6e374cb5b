"""Eager calls that record a gradient. The backward pass is the operation's primitives, reversed.

Where the gradient is itself tracked, PyTorch differentiates the call's standard operators
instead. That gives every higher order.
"""

from collections.abc import Sequence
from typing import Any

import torch

from jittensor._arrays.kinds import kind_of
from jittensor._arrays.operand import new_tuple
from jittensor._call.call import Request, call
from jittensor._call.inference import settled
from jittensor._interop.lowering.calls import check_untagged, expressions_of
from jittensor._interop.torch.backward import reversed_call
from jittensor._interop.torch.dynamo_stubs import keep_out_of_graph
from jittensor._interop.torch.memory import torch_dtype
from jittensor._interop.torch.standard import standard
from jittensor._primitives.expression import Expression


class JittensorMove(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, request: Request, *inputs: Any) -> Any:
        operation, x, args, _, dtype, scaling = request
        args = settled(args)
        context.kept = operation, args, scaling, expressions_of(inputs)
        return call(operation, x, args, None, dtype, scaling)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        return _backward(context.kept, gradient, context.needs_input_grad)


def _backward(kept: Any, gradient: Any, needed: Sequence[bool]) -> tuple[Any, ...]:
    operation, args, scaling, inputs = kept
    request = new_tuple(Request, (operation, None, args, None, gradient.dtype, scaling))
    if gradient.layout is not torch.strided:
        gradient = gradient.to_dense()
    # Our kernels never drop an imaginary part, which a real input's gradient has to.
    drops_part = gradient.is_complex() and (scaling or any(x.dtype.kind != "c" for x in inputs))
    if drops_part or torch.is_grad_enabled() or kind_of(gradient).is_tracked(gradient):
        return None, *_by_pytorch(request, inputs, gradient, needed[1:])
    return None, *reversed_call(request, inputs, gradient)


keep_out_of_graph(_backward)

# The Python side of `Function.apply` serves torch.func, which never comes here, and is slow.
_apply = super(torch.autograd.Function, JittensorMove).apply


def differentiated(request: Request, inputs: Sequence[Any]) -> Any:
    if request.operation.fixed_tag:
        check_untagged(request)
    return _apply(request, *inputs)


def _by_pytorch(
    request: Request, inputs: Sequence[Expression], gradient: Any, needed: Sequence[bool]
) -> list[Any]:
    """A move is linear, so its gradient is the same at zero as at the input, which is not kept."""
    is_tracked = torch.is_grad_enabled()
    with torch.enable_grad():
        zeros = [
            torch.zeros(
                (), dtype=torch_dtype(x.dtype), device=gradient.device, requires_grad=need
            ).expand(x.shape)
            for x, need in zip(inputs, needed, strict=True)
        ]
        result = standard(
            request._replace(x=tuple(zeros) if request.operation.takes_list else zeros[0])
        )
    wanted = [x for x in zeros if x.requires_grad]
    found = iter(torch.autograd.grad(result, wanted, gradient, create_graph=is_tracked))
    return [next(found) if need else None for need in needed]
