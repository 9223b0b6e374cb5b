"""Whether PyTorch is tracing, and what it puts in the place of tensors and sizes while it is."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode

from jittensor._interop.torch import private
from jittensor._interop.torch.memory import torch_dtype
from jittensor_kernels.conversions import is_extension


def is_tracing() -> bool:
    """Say whether a graph is being recorded. Other dispatch modes, such as a counter, only look."""
    if not private.may_be_watched():
        return False
    from torch.fx.experimental.proxy_tensor import get_proxy_mode  # It takes long to load.

    is_recording = private.is_jit_tracing() or get_proxy_mode() is not None
    # Fake and functional modes give tensors of their own classes.
    return is_recording or type(torch.empty(0)) is not torch.Tensor


def is_symbolic(x: Any) -> bool:
    """Say whether there is more to a tensor than its memory and its gradient, or no memory."""
    if x.is_meta or type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return True
    try:
        x.untyped_storage().data_ptr()
    except RuntimeError:  # The wrappers of `torch.func` have none, and nor has a sparse tensor.
        return x.layout is torch.strided
    return has_tangent(x)


def has_tangent(x: Any) -> bool:
    # Forward mode has only one level.
    return private.may_have_duals() and forward_ad.unpack_dual(x, level=0).tangent is not None


def as_tensor(values: Any, device: Any) -> Any:
    """Return an array argument as a tensor. A NumPy array becomes a constant of the graph."""
    if isinstance(values, torch.Tensor | TracedSize):
        return _tensor(values).to(device)
    if isinstance(values, torch.SymInt | torch.SymFloat):
        dtype = torch.int64 if isinstance(values, torch.SymInt) else torch.float64
        return torch.ones((), dtype=dtype, device=device) * values
    dtype = np.asarray(values).dtype.newbyteorder("=")
    # PyTorch reads none of ml_dtypes' types, whose values a float32 holds.
    values = np.array(values, np.float32 if is_extension(dtype) else dtype, order="C")
    with private.unrecorded():
        tensor = torch.tensor(values)
    return tensor.to(device, torch_dtype(dtype))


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
    shape = ()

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

    def __sym_max__(self, other: int) -> "TracedSize":
        """As for PyTorch's symbols: the larger of two sizes, with the choice left to the graph."""
        theirs = torch.zeros_like(self.tensor) + _tensor(other)
        return TracedSize(max(int(self), int(other)), torch.maximum(self.tensor, theirs))


def _tensor(value: Any) -> Any:
    return value.tensor if type(value) is TracedSize else value


def with_traced_sizes(values: Any) -> Any:
    """`torch.jit.trace` gives each size as a tensor, which geometry could not compare."""

    def size(x: Any) -> Any:
        if not isinstance(x, torch.Tensor) or x.ndim or x.dtype is not torch.int64:
            return x
        with private.unrecorded():
            return TracedSize(int(x), x)

    return map_aggregate(values, size)


class TracedSizes(TorchFunctionMode):  # type: ignore[misc]
    """While this is entered, shapes hold `TracedSize`s, and PyTorch's functions take them."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = map_aggregate((args, kwargs or {}), _tensor)
        result = function(*args, **kwargs)
        return with_traced_sizes(tuple(result)) if type(result) is torch.Size else result
