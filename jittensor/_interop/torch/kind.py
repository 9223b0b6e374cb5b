"""Decides whether a call on PyTorch tensors may read their memory unseen."""

from typing import Any

import torch

from jittensor._arrays.kind import Kind
from jittensor._arrays.kinds import register
from jittensor._arrays.operand import Operand, new_tuple
from jittensor._arrays.transfer import argument_values
from jittensor._call.call import Request
from jittensor._call.scaling import TrackedScaling
from jittensor._devices.device import CPU
from jittensor._devices.names import as_device
from jittensor._dtypes import as_dtype, number_of
from jittensor._geometry.views import shape_only
from jittensor._interop.lowering.low_precision import LOW_PRECISION
from jittensor._interop.torch import private
from jittensor._interop.torch.exchange import exchange
from jittensor._interop.torch.gradients import differentiated
from jittensor._interop.torch.memory import TorchKind, check_writable
from jittensor._interop.torch.standard import standard
from jittensor._interop.torch.tracing import (
    TracedSize,
    as_tensor,
    has_tangent,
    is_symbolic,
    is_tracing,
)
from jittensor_kernels import entry
from jittensor_kernels.number import MINIFLOATS


class TrackedKind(TorchKind):
    def __init__(self) -> None:
        super().__init__()
        self._whatever_grad = exchange(lambda: False)

    def read(self, x: Any) -> Operand | None:  # type: ignore[override]
        if x.requires_grad and torch.is_grad_enabled():
            return None
        if (view := entry.views(x, self.exchange, False)) is not None:
            return new_tuple(Operand, (view, None, CPU, x))
        if is_tracing() or is_symbolic(x):
            return None
        return self.describe(x.detach() if x.requires_grad else x)

    argument = read

    def is_tracked(self, x: Any) -> bool:
        return self.read(x) is None

    def outline(self, x: Any) -> Operand:
        if not is_symbolic(x):
            return self.describe(x.detach() if x.requires_grad else x)
        view = shape_only(tuple(map(int, x.shape)), as_dtype(x.dtype))
        return Operand(view, None, CPU if x.is_meta else as_device(x.device), None)

    def hold(self, x: Any) -> Operand:
        self._check_unwatched(x, "a Tensor")
        return super().hold(x)

    def destination(self, x: Any) -> Operand:
        if (view := entry.views(x, self.exchange, False)) is not None:
            check_writable(x)
            return new_tuple(Operand, (view, None, CPU, x))
        self._check_unwatched(x, "out= of a plain input")
        return super().destination(x)

    def _check_unwatched(self, x: Any, user: str) -> None:
        if is_tracing() or has_tangent(x):
            self.describe(x)  # It may have no memory at all.
            raise TypeError(
                f"PyTorch is tracing this tensor or carrying its tangent, and cannot see {user} "
                "use its bare memory: pass PyTorch's tensors to a function, and take its result"
            )

    def stacked(self, nested: Any, like: Any) -> Any:
        return _stacked(nested, like.device)

    def defer_elementwise(self, function: Any, arrays: Any, out: Any, dtype: Any) -> Any:
        raise TypeError(
            "elementwise needs the tensors' memory, so it has no gradient and cannot be traced or "
            "exported: pass detach() of a tensor that requires grad, and call it eagerly or under "
            "torch.compile"
        )

    def defer_tracked(self, request: Request) -> Any:
        return self.defer(request, is_plain=False)

    def defer(self, request: Request, is_plain: bool = True) -> Any:
        operation, x, _, out, dtype, scaling = request
        inputs = x if operation.takes_list else (x,)
        if entry.views(inputs, self._whatever_grad, True) is None:
            if operation.takes_list:
                if not isinstance(x[0], torch.Tensor):
                    return super().defer_tracked(request)
                inputs = tuple([_as_tensor(each, x[0].device) for each in x])
                request = request._replace(x=inputs)
            for each in inputs:
                if each.is_nested or each.layout is not torch.strided:
                    self.describe(each.detach())  # It says why not.
                is_plain = is_plain and not is_symbolic(each)
            is_plain = is_plain and not is_tracing()
        if (
            is_plain
            and out is None
            and not operation.updates
            and ((scaling is None and dtype is None) or _is_linear(scaling, dtype, inputs[0]))
            and operation.name not in LOW_PRECISION
            and not private.may_be_transforming()
        ):
            return differentiated(request, inputs)
        return standard(request)


class SymbolKind(Kind):
    """The numbers that PyTorch leaves open while it traces."""

    def argument(self, x: Any) -> None:
        return None

    def is_tracked(self, x: Any) -> bool:
        return True

    def stacked(self, nested: Any, like: Any) -> Any:
        return _stacked(nested, "cpu")


register(TracedSize, SymbolKind())


def _is_linear(scaling: object, dtype: Any, x: Any) -> bool:
    """A float8 result saturates, so its gradient depends on the input."""
    number = number_of(as_dtype(x.dtype if dtype is None else dtype))
    return type(scaling) is not TrackedScaling and number not in MINIFLOATS


def _as_tensor(x: Any, device: Any) -> Any:
    return x if isinstance(x, torch.Tensor) else as_tensor(argument_values(x), device)


def _stacked(nested: Any, device: Any) -> Any:
    if isinstance(nested, list | tuple):
        return torch.stack([_stacked(entry, device) for entry in nested])
    return _as_tensor(nested, device).to(device)
