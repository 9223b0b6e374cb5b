"""PyTorch tensors. This module is imported only once one is passed in."""

import ctypes
import functools
import mmap
from typing import Any

import torch

from jittensor._arrays.kind import Kind
from jittensor._arrays.operand import Operand, record
from jittensor._checks import Shape, check_size
from jittensor._devices import CPU, as_device
from jittensor._dtypes import as_dtype
from jittensor._geometry.form import Form

_HUGE_PAGES_FROM = 4 << 20


class TorchKind(Kind):
    def describe(self, x: Any) -> Operand:
        if x.is_neg() or x.is_conj():
            # The memory does not hold the values. A write to this copy would be lost.
            return self.destination(x.resolve_conj().resolve_neg())._replace(readonly=True)
        return self.destination(x)

    def hold(self, x: Any) -> Operand:
        operand: Any = self.describe(x)
        # The alias survives `x.set_()`, and shares the version counter. Showing the storage to
        # NumPy makes PyTorch refuse to resize it, which would free the memory.
        alias = operand.owner.detach()
        if alias.is_cpu:
            torch.empty(0, dtype=torch.uint8, device=CPU).set_(alias.untyped_storage()).numpy()
        return Operand(operand.address, operand.form, alias, operand.readonly)

    def destination(self, x: Any) -> Operand:
        if x.requires_grad and torch.is_grad_enabled():
            raise TypeError(
                "this tensor requires grad, and jittensor records no gradients: "
                "pass x.detach(), or call under torch.no_grad()"
            )
        if x.is_nested:
            raise TypeError("a nested tensor has no single shape: pass its parts, from unbind()")
        device = CPU if x.is_cpu else f"cuda:{x.get_device()}" if x.is_cuda else as_device(x.device)
        try:
            address, shape, strides = x.data_ptr(), x.shape, x.stride()
        except RuntimeError as error:
            raise TypeError(f"only dense, strided tensors can be moved: {error}") from None
        form = _form(shape, strides, x.dtype, device)
        if not address and form.nbytes:
            raise TypeError(f"this tensor of shape {form.shape} has no memory to read or write")
        return record(Operand, (address, form, x, False))

    def written(self, x: Any) -> None:
        # Kernels write plain values, which a lazy tensor would show negated or conjugated.
        if x.is_neg():
            x.neg_()
        if x.is_conj():
            x.conj_physical_()
        torch.autograd.graph.increment_version(x)

    def stream(self, x: Any, index: int) -> int:
        # What PyTorch's own generated kernels call. `current_stream` costs more than a launch.
        return int(torch._C._cuda_getCurrentRawStream(index))

    def allocate(self, form: Form, like: Any) -> tuple[Any, int]:
        dtype, device, strides, wants_huge_pages = _torch_form(form)
        try:
            result = torch.empty_strided(form.shape, strides, dtype=dtype, device=device)
        except RuntimeError as error:
            raise MemoryError(f"cannot allocate {form.nbytes} bytes on {form.device}") from error
        if wants_huge_pages:
            _advise_huge_pages(result.data_ptr(), form.nbytes)
        return result, result.data_ptr()


@functools.lru_cache(maxsize=256)
def _form(shape: Shape, strides: Shape, torch_dtype: Any, device: str) -> Form:
    dtype = as_dtype(torch_dtype)
    check_size(shape, dtype.itemsize)
    return Form(tuple(shape), tuple([step * dtype.itemsize for step in strides]), dtype, device)


@functools.lru_cache(maxsize=256)
def _torch_form(form: Form) -> tuple[Any, Any, Shape, bool]:
    dtype = getattr(torch, form.dtype.name, None)
    if not form.dtype.isnative or not isinstance(dtype, torch.dtype):
        raise TypeError(f"PyTorch has no dtype {form.dtype}: choose another, or pass a NumPy out=")
    strides = tuple([step // form.dtype.itemsize for step in form.strides])
    is_large = form.device == CPU and form.nbytes >= _HUGE_PAGES_FROM
    return dtype, torch.device(form.device), strides, is_large and hasattr(mmap, "MADV_HUGEPAGE")


def _advise_huge_pages(address: int, nbytes: int) -> None:
    """NumPy asks for them and PyTorch does not. Without them, page faults outlast the copy."""
    skipped = -address % mmap.PAGESIZE
    start, length = ctypes.c_void_p(address + skipped), ctypes.c_size_t(nbytes - skipped)
    ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)
