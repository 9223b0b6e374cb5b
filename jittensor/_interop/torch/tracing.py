"""Whether PyTorch is tracing, and what it puts in the place of tensors and sizes while it is."""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree

from jittensor._arrays.pytorch import torch_dtype
from jittensor_kernels.conversions import is_extension

_MODE, _KEY = torch._C._TorchDispatchModeKey, torch._C.DispatchKey
_TRACERS = _MODE.PROXY, _MODE.FAKE, _MODE.FUNCTIONAL
_WRAPPERS = sum(
    torch._C.DispatchKeySet(key).raw_repr()
    for key in (_KEY.Python, _KEY.FuncTorchBatched, _KEY.FuncTorchGradWrapper, _KEY.Functionalize)
)


def is_tracing() -> bool:
    """Say whether a graph is being recorded. Other dispatch modes, such as a counter, only look."""
    return bool(
        torch._C._is_tracing()
        or any(torch._C._get_dispatch_mode(mode) for mode in _TRACERS)
        or torch._ops._len_torch_dispatch_stack_pre_dispatch()
    )


def is_symbolic(x: Any) -> bool:
    """Say whether there is more to a tensor than its memory and its gradient, or no memory."""
    return bool(
        x.is_meta
        or torch._C._dispatch_keys(x).raw_repr() & _WRAPPERS
        or torch._C._functorch.is_legacy_batchedtensor(x)
        or has_tangent(x)
    )


def has_tangent(x: Any) -> bool:
    return bool(forward_ad._current_level >= 0 and forward_ad.unpack_dual(x).tangent is not None)


def as_tensor(values: Any, device: Any) -> Any:
    """Return an array argument as a tensor. A NumPy array becomes a constant of the graph."""
    if isinstance(values, torch.Tensor | TracedSize):
        return _tensor(values).to(device)
    if isinstance(values, torch.SymInt | torch.SymFloat):
        dtype = torch.int64 if isinstance(values, torch.SymInt) else torch.float64
        return torch.ones((), dtype=dtype, device=device) * values
    dtype = values.dtype.newbyteorder("=")
    # PyTorch reads none of ml_dtypes' types, whose values a float32 holds.
    values = np.array(values, np.float32 if is_extension(dtype) else dtype, order="C")
    with _unrecorded():
        tensor = torch.tensor(values)
    return tensor.to(device, torch_dtype(dtype))


@contextlib.contextmanager
def _unrecorded() -> Iterator[None]:
    """Pause `torch.jit.trace`, which warns of every constant."""
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)


def _floor_divided(first: Any, second: Any) -> Any:
    """ONNX's older exporter rounds `//` towards zero, so it is given an exact division."""
    return (first - first % second) // second


def _recorded(step: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def apply(first: Any, second: Any) -> Any:
        if not isinstance(first, int) or not isinstance(second, int):
            return NotImplemented
        return TracedSize(step(int(first), int(second)), step(_tensor(first), _tensor(second)))

    return apply, lambda second, first: apply(first, second)


class TracedSize(int):
    """A size under `torch.jit.trace`. It compares as a number, and its arithmetic is recorded."""

    tensor: Any

    def __new__(cls, value: int, tensor: Any) -> "TracedSize":
        size = super().__new__(cls, value)
        size.tensor = tensor
        return size

    __add__, __radd__ = _recorded(operator.add)
    __sub__, __rsub__ = _recorded(operator.sub)
    __mul__, __rmul__ = _recorded(operator.mul)
    __mod__, __rmod__ = _recorded(operator.mod)
    __floordiv__, __rfloordiv__ = _recorded(_floor_divided)

    def __neg__(self) -> Any:
        return 0 - self


def _tensor(value: Any) -> Any:
    if type(value) is slice:
        return slice(_tensor(value.start), _tensor(value.stop), _tensor(value.step))
    return value.tensor if type(value) is TracedSize else value


def larger(first: int, second: int) -> Any:
    """Return the larger of two sizes, and leave the choice to the graph."""
    if type(first) is TracedSize and type(second) is TracedSize:
        return TracedSize(max(first, second), torch.maximum(first.tensor, second.tensor))
    return torch.sym_max(first, second)


def with_traced_sizes(values: Any) -> Any:
    """`torch.jit.trace` gives each size as a tensor, which geometry could not compare."""

    def size(x: Any) -> Any:
        if x.ndim or x.dtype is not torch.int64:
            return x
        with _unrecorded():
            return TracedSize(int(x), x)

    return _pytree.tree_map_only(torch.Tensor, size, values)


class TracedSizes(TorchFunctionMode):  # type: ignore[misc]
    """While this is entered, shapes hold `TracedSize`s, and PyTorch's functions take them."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = _pytree.tree_map(_tensor, (args, kwargs or {}))
        result = function(*args, **kwargs)
        return with_traced_sizes(tuple(result)) if type(result) is torch.Size else result
