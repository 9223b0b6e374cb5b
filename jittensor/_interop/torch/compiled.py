"""What `torch.compile` gets in place of standard operators, where Inductor's would differ.

Inductor drops copies and reorders writes around memory that is shared, ends the process if a
check fails on several threads, and skips a rounding between fused steps. It cannot see into an
operator of ours. An exported graph has none of these.
"""

import builtins
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from jittensor._call.call import call
from jittensor._dtypes import DType, as_dtype
from jittensor._interop.lowering.library import Array
from jittensor._interop.torch import private
from jittensor._interop.torch.library import SIGNED, TorchLibrary, dense
from jittensor._interop.torch.memory import torch_dtype
from jittensor._ops.copy import COPY
from jittensor._ops.index_copy import INDEX_COPY

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class CompiledLibrary(TorchLibrary):
    def rounded(self, x: Array, dtype: DType) -> Array:
        return _Rounded.apply(x, torch_dtype(dtype)) if dtype.itemsize < 8 else x.double()

    def bitcast(self, x: Array, dtype: DType) -> Array:
        # Inductor can view stored bytes as this type, but has no kernel that makes or copies it.
        is_stored_first = torch_dtype(dtype) is torch.float8_e8m0fnu
        return super().bitcast(torch.ops.jittensor.copy(x) if is_stored_first else x, dtype)

    def require(self, condition: Array, error: Exception) -> Array:
        if self.device.type != "cpu":  # Reading the condition would wait for the GPU.
            return super().require(condition, error)
        return torch.ops.jittensor.require(condition.all(), type(error).__name__, str(error))

    def carried(self, arrays: Sequence[Array]) -> Sequence[Array]:
        # Inductor fails to compile a border or a join of these types.
        dtype = arrays[0].dtype
        if dtype is torch.bool:
            return [x.to(torch.uint8) for x in arrays]
        if dtype not in SIGNED and not (dtype.is_floating_point and dtype.itemsize == 1):
            return arrays
        if any(map(self.needs_gradient, arrays)):
            return [x.float() for x in arrays]
        return [x.view(_INTEGERS[dtype.itemsize]) for x in arrays]

    def restored(self, x: Array, dtype: DType) -> Array:
        if dtype.kind == "b" or x.is_floating_point() or x.is_complex():
            return self.astype(x, dtype)
        return x if x.dtype is torch_dtype(dtype) else self.bitcast(x, dtype)

    def scatter(self, target: Array, axis: int, indices: Array, rows: Array) -> Array:
        is_recorded = self.needs_gradient(target) or self.needs_gradient(rows)
        if is_recorded or target is not self.target or not _can_be_written(target):
            return super().scatter(target, axis, indices, _Copied.apply(rows))
        torch.ops.jittensor.scatter(target, axis, indices, rows)
        return target

    def new(self, result: Array) -> Array:
        if result.dtype is torch.float8_e8m0fnu and not self.needs_gradient(result):
            return self.bitcast(result.view(torch.uint8), as_dtype(result.dtype))
        return _Stored.apply(result)

    def write(self, out: Array, result: Array) -> None:
        whole = private.base_of(out)
        if _can_be_written(out):
            torch.ops.jittensor.write(out, result)
        elif whole is out or out.is_conj() or out.is_neg():
            overlaps = private.base_of(result) is whole
            out.copy_(torch.ops.jittensor.copy(result) if overlaps else result)
        else:
            # Inductor may move a later read before a write to a part of such a tensor.
            start = whole.storage_offset() * whole.itemsize // out.itemsize
            place = out.stride(), out.storage_offset() - start
            whole.copy_(torch.ops.jittensor.with_part(whole, whole.stride(), result, *place))


def _can_be_written(x: Array) -> bool:
    """Inductor takes no operator that writes to memory of a type for which it has no kernels."""
    dtype = private.base_of(x).dtype
    return not dtype.is_complex and dtype is not torch.float8_e8m0fnu


class _SameGradient(torch.autograd.Function):  # type: ignore[misc]
    """A step whose gradient is that of its result, whatever operators it is spelled with."""

    @staticmethod
    def backward(context: Any, gradient: Array) -> tuple[Array | None, ...]:
        return gradient, *[None] * (len(context.needs_input_grad) - 1)


class _Rounded(_SameGradient):
    @staticmethod
    def forward(context: Any, x: Array, dtype: Any) -> Array:
        # Inductor has to make a value whose bits are computed with.
        return (x.to(dtype).view(_INTEGERS[dtype.itemsize]) | 0).view(dtype)


class _Stored(_SameGradient):
    @staticmethod
    def forward(context: Any, x: Array) -> Array:
        # Inductor would read the input again wherever the result is used, even during a write to
        # it. It keeps an empty flip, unlike a clone, and gives the input of `as_strided` a buffer.
        # Loops that go over that buffer in one order are still fused.
        x = dense(x.flip(()))
        if free_unbacked_symbols(x.shape):  # Inductor cannot fix strides that depend on data.
            return x
        # Not `as_strided_copy`, whose input Inductor may store in another order.
        return x.as_strided(x.shape, x.stride()).clone()


class _Copied(_SameGradient):
    @staticmethod
    def forward(context: Any, x: Array) -> Array:
        return torch.ops.jittensor.copy(x)


def _require(holds: Array, error: str, message: str) -> Array:
    if not holds:
        raise getattr(builtins, error)(message)
    return holds.clone()


# On a GPU, PyTorch's own operators run inside ours, since a CUDA graph may be capturing them.


def _copy(x: Array) -> Array:
    return call(COPY, x, None, None, None, None) if x.is_cpu else dense(x)


def _write(out: Array, result: Array) -> None:
    if out.is_cpu:
        call(COPY, result, None, out, None, None)
    else:
        TorchLibrary(out.device).write(out, result)


def _scatter(target: Array, axis: int, indices: Array, rows: Array) -> None:
    if target.is_cpu:
        call(INDEX_COPY, (target, rows), (axis, indices.numpy()), target, None, None)
    else:
        TorchLibrary(target.device, target).scatter(target, axis, indices, rows)


def _with_part(whole: Array, own: list[int], part: Array, strides: list[int], offset: int) -> Array:
    """Return a copy of `whole` with its `own` strides, and `part` at a place in that memory."""
    new = whole.new_empty_strided(whole.shape, own).copy_(whole)
    part.new_empty(0).set_(new.untyped_storage(), offset, part.shape, strides).copy_(part)
    return new


def _define(schema: str, run: Any, fake: Any) -> None:
    name = _OPERATORS.define(schema)
    _OPERATORS.impl(name, torch.no_grad()(run), "CompositeExplicitAutograd")
    torch.library.register_fake(f"jittensor::{name}", fake, lib=_OPERATORS)


_OPERATORS = torch.library.Library("jittensor", "DEF")
_define("require(Tensor holds, str error, str message) -> Tensor", _require, lambda x, *_: dense(x))
_define("copy(Tensor x) -> Tensor", _copy, dense)
_define("write(Tensor(a!) out, Tensor result) -> ()", _write, lambda *_: None)
_define(
    "scatter(Tensor(a!) target, int axis, Tensor indices, Tensor rows) -> ()",
    _scatter,
    lambda *_: None,
)
_define(
    "with_part(Tensor whole, SymInt[] own, Tensor part, SymInt[] strides, SymInt offset) -> Tensor",
    _with_part,
    lambda whole, own, *_: whole.new_empty_strided(whole.shape, own),
)
