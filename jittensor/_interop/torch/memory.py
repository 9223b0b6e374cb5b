"""The memory of PyTorch's tensors, as the inputs and results of plain calls."""

import functools
import mmap
from typing import Any

import numpy as np
import torch

from jittensor._arrays.kind import Allocator, Kind
from jittensor._arrays.operand import Operand, at_address, new_tuple
from jittensor._checks import Shape
from jittensor._devices.cuda import cuda_device
from jittensor._devices.device import CPU, Device
from jittensor._devices.names import as_device
from jittensor._dtypes import DType, as_dtype, dtype_name
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View, span
from jittensor._interop.torch import private
from jittensor._interop.torch.exchange import exchange
from jittensor._interop.torch.storage import alias_of, keep, refreshed
from jittensor._stored.file_io import on_pages
from jittensor_kernels import entry
from jittensor_kernels.address import address_of
from jittensor_kernels.memory_views import Opaque, opaque
from jittensor_kernels.structs import LARGE_TENSOR_BYTES

_HOST = torch.device("cpu")


class OutOfMemoryError(torch.OutOfMemoryError, MemoryError):  # type: ignore[misc]
    """What a PyTorch program catches, and what any other does."""


class TorchKind(Kind):
    def __init__(self) -> None:
        self.exchange = exchange(torch.is_grad_enabled)
        general: Any = self.allocator(CPU, None)
        self.on_host: Allocator = (self.exchange, general) if self.exchange else general

    def describe(self, x: Any) -> Operand:
        if (view := entry.views(x, self.exchange, False)) is not None:
            return new_tuple(Operand, (view, None, CPU, x))
        if x.is_neg() or x.is_conj():
            # The memory does not hold the values. A write to this copy would be lost.
            return _memory_of(x.resolve_conj().resolve_neg()).frozen()
        return _memory_of(x)

    read = describe

    def hold(self, x: Any) -> Operand:
        operand: Any = self.describe(x)
        held = self.describe(alias_of(x if operand.owner is None else operand.owner))
        if held.device is CPU and not held.view.size:
            held = held._replace(owner=None)
        return held.frozen() if operand.readonly else held

    current, lend = staticmethod(refreshed), staticmethod(keep)

    def destination(self, x: Any) -> Operand:
        check_writable(x)
        if (view := entry.views(x, self.exchange, False)) is not None:
            return new_tuple(Operand, (view, None, CPU, x))
        return _memory_of(x)

    def check_writable(self, x: Any) -> None:
        check_writable(x)

    def written(self, x: Any) -> None:
        # Kernels write plain values, which a lazy tensor would show negated or conjugated.
        if x.is_neg():
            x.neg_()
        if x.is_conj():
            x.conj_physical_()
        torch.autograd.graph.increment_version(x)

    def stream(self, x: Any, index: int) -> int:
        return private.current_stream(index)

    def empty(
        self, shape: Shape, strides: Shape, dtype: DType, device: Device
    ) -> tuple[View, object]:
        own_dtype, steps = torch_dtype(dtype), [step // dtype.itemsize for step in strides]
        try:
            x = torch.empty_strided(
                shape, steps, dtype=own_dtype, device=_torch_device(device.name)
            )
        except RuntimeError as error:
            # PyTorch's CPU allocator has no class of error, but names itself.
            if isinstance(error, torch.OutOfMemoryError) or "CPUAllocator" in str(error):
                message = f"cannot allocate {shape} of {dtype} on {device.name}: {error}"
                raise OutOfMemoryError(message) from error
            raise
        view = self._new_view(x) if device is CPU else opaque(x.data_ptr(), shape, strides, dtype)
        return view, x

    def _new_view(self, x: Any) -> View:
        """Return a view whose base is the tensor, or else whose `owner` is."""
        view: Any = entry.views(x, self.exchange, False)
        if view is None:
            view = _memory_of(x).view.view(Opaque)
            view.owner = x
        if view.nbytes >= LARGE_TENSOR_BYTES and hasattr(mmap, "MADV_HUGEPAGE"):
            # NumPy asks for huge pages and PyTorch does not. Without them, faults outlast the copy.
            on_pages("madvise", address_of(view), view.nbytes, mmap.MADV_HUGEPAGE)
        return view  # type: ignore[no-any-return]

    def result(self, view: Any, tag: Tag | None, device: Device, like: Any) -> Any:
        return view.base if type(view) is np.ndarray else view.owner


def check_writable(x: Any) -> None:
    if x.is_inference() and not torch.is_inference_mode_enabled():
        raise RuntimeError(
            "a tensor that was made in inference mode cannot be written outside it: "
            "call under torch.inference_mode(), or write to its clone()"
        )


def _memory_of(x: Any) -> Operand:
    if x.requires_grad and torch.is_grad_enabled():
        raise TypeError(
            "this tensor requires grad, which cannot be recorded through its bare memory: "
            "pass x.detach(), or call under torch.no_grad()"
        )
    if x.is_nested:
        raise TypeError("a nested tensor has no single shape: pass its parts, from unbind()")
    device = CPU if x.is_cpu else cuda_device(x.get_device()) if x.is_cuda else as_device(x.device)
    try:
        address, shape, steps, storage = (
            x.data_ptr(),
            tuple(x.shape),
            x.stride(),
            x.untyped_storage(),
        )
        start, nbytes = storage.data_ptr(), storage.nbytes()
    except RuntimeError as error:
        raise TypeError(f"only dense, strided tensors can be moved: {error}") from None
    dtype = as_dtype(x.dtype)
    strides = tuple([step * dtype.itemsize for step in steps])
    _, reach = span(shape, strides, dtype.itemsize)
    if reach and not (start and start <= address <= start + nbytes - reach):
        raise TypeError(f"this tensor of shape {shape} has no memory to read or write")
    return at_address(address, shape, strides, dtype, device, x)


@functools.lru_cache(maxsize=64)
def torch_dtype(dtype: DType) -> Any:
    own = getattr(torch, dtype_name(dtype), None)
    if not dtype.isnative or not isinstance(own, torch.dtype):
        raise TypeError(f"PyTorch has no dtype {dtype}: choose another, or pass a NumPy out=")
    return own


@functools.cache
def _torch_device(name: str) -> Any:
    return torch.device(name)
