"""PyTorch's operators, as the lowering takes them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._interop.lowering.library import Array, Library
from jittensor._interop.torch import private
from jittensor._interop.torch.memory import torch_dtype
from jittensor._interop.torch.tracing import as_tensor

SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def dense(x: Array) -> Array:
    """A compiler drops this copy where it is needless."""
    return x.clone(memory_format=torch.contiguous_format)


class TorchLibrary(Library):
    name, xp = "PyTorch", torch

    def __init__(self, device: Any, target: Array | None = None) -> None:
        """`target` is the tensor that the call updates in place, if any."""
        self.device, self.target = device, target

    def asarray(self, values: Any) -> Array:
        return as_tensor(values, self.device)

    def arange(self, count: int) -> Array:
        return torch.arange(count, device=self.device)

    def astype(self, x: Array, dtype: DType) -> Array:
        own = torch_dtype(dtype)
        return x if x.dtype is own else x.to(own)

    def complex(self, real: Array, imaginary: Array) -> Array:
        return torch.complex(real, imaginary)

    def rounded(self, x: Array, dtype: DType) -> Array:
        return self.astype(x, dtype)

    def bitcast(self, x: Array, dtype: DType) -> Array:
        own = torch_dtype(dtype)
        return _Bitcast.apply(x, own) if private.may_be_transforming() else x.view(own)

    def detached(self, x: Array) -> Array:
        return x.detach()

    def needs_gradient(self, x: Array) -> bool:
        return bool(x.requires_grad and torch.is_grad_enabled())

    def divide(self, x: Array, divisor: Array) -> Array:
        return x / divisor

    def require(self, condition: Array, error: Exception) -> Array:
        holds = condition.all()
        if private.assert_in_graph and not private.may_be_transforming():
            private.assert_in_graph(holds, str(error))
        # ONNX and `torch.jit.trace` drop an assertion, but every runtime checks an index.
        table = self.asarray(np.ones(1, bool))
        return table.index_select(0, (~holds).long().reshape(1)).reshape(())

    def permute(self, x: Array, order: Shape) -> Array:
        return x.permute(order)

    def select(self, x: Array, axis: int, at: int) -> Array:
        return x.select(axis, at)

    def flip(self, x: Array, axes: Shape) -> Array:
        return _carried(x, lambda y: y.flip(axes))

    def windows(self, x: Array, axis: int, size: int, step: int) -> Array:
        return x.unfold(axis, size, step)

    def pad(self, x: Array, widths: Sequence[tuple[int, int]], value: float = 0) -> Array:
        flat = [width for pair in reversed(widths) for width in pair]
        return torch.constant_pad_nd(x, flat, value) if flat else x

    def take(self, x: Array, axis: int, indices: Array) -> Array:
        if x.dtype in SIGNED and x.ndim == 1:
            return _carried(x, lambda y: y.index_select(axis, indices))
        return x.index_select(axis, indices)

    def take_along(self, x: Array, axis: int, indices: Array) -> Array:
        return _carried(x, lambda y: y.gather(axis, indices))

    def scatter(self, target: Array, axis: int, indices: Array, rows: Array) -> Array:
        # PyTorch lets any of equal indices win, so all bring the last one's row, and no gradient.
        # The new rows cannot overlap the target either.
        turns = self.arange(indices.shape[0])
        last = turns.new_zeros(target.shape[axis]).scatter_reduce(0, indices, turns, "amax")
        last = last.index_select(0, indices)
        rows = self.take(rows, axis, last)
        if rows.requires_grad or private.may_have_duals():
            wins = (last == turns).reshape(-1, *[1] * (rows.ndim - axis - 1))
            rows = torch.where(wins, rows, rows.detach())
        bits, is_in_place = target, target is self.target
        if signed := SIGNED.get(target.dtype):
            # Inductor fails on some views as another dtype, so only a write in place takes one.
            bits = target.view(signed) if is_in_place else target.to(signed)
            rows = rows.to(signed)
        bits = bits if is_in_place else dense(bits)
        key: list[Array] = [None] * axis
        if private.is_jit_tracing():  # ONNX's older exporter needs indices for each axis before.
            key = [self.arange(target.shape[n]).reshape(-1, *[1] * (axis - n)) for n in range(axis)]
        # Assignment would drop a leading size of 1 from the rows, which a trace would then expect.
        torch.ops.aten.index_put_.default(bits, [*key, indices], rows)
        return target if is_in_place else bits.to(target.dtype)

    def repeat(self, x: Array, axis: int, counts: Array) -> Array:
        return x.repeat_interleave(counts, axis)

    def new(self, result: Array) -> Array:
        """Return a call's result in dense memory of its own."""
        return dense(result)

    def write(self, out: Array, result: Array) -> None:
        out.copy_(dense(result))


def _carried(x: Array, move: Callable[[Array], Array]) -> Array:
    """Make a move that PyTorch lacks for some dtypes, in a dtype that holds the same values."""
    carrier = torch.float32 if x.is_floating_point() and x.itemsize == 1 else SIGNED.get(x.dtype)
    return move(x.to(carrier)).to(x.dtype) if carrier else move(x)


class _Bitcast(torch.autograd.Function):  # type: ignore[misc]
    """A view as another dtype of the same size, which older releases cannot take under `vmap`."""

    @staticmethod
    def forward(x: Array, dtype: Any) -> Array:
        return x.view(dtype)

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Array) -> None:
        context.mark_non_differentiable(output)

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, None], x: Array, dtype: Any) -> tuple[Array, Any]:
        return _Bitcast.apply(x, dtype), axes[0]
