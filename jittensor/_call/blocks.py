"""A scale and a zero point for each block of values, checked and then laid out as pairs."""

from typing import Any, NamedTuple

import numpy as np

from jittensor._arrays.kind import ALIGN_FROM, LITERALS
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.streams import Queue
from jittensor._arrays.transfer import host_values, on_host
from jittensor._call.operation import CONSTANT, INPUT, PICK, PIECES, STACK, Piece
from jittensor._checks import Shape, brief, integers
from jittensor._dtypes import DType, number_of
from jittensor._geometry.views import View, broadcast, unrepeated
from jittensor_kernels import entry
from jittensor_kernels.memory_views import Opaque


class Blocks(NamedTuple):
    """Each view has the values' rank and, on each axis, one entry or an entry for each block."""

    scale: View
    zero_point: View
    sizes: Shape
    queue: Queue | None
    """That of the call, if any view is on its GPU."""
    bias: View | None = None

    def pairs(self, dtype: DType) -> View:
        """Return a new table with a last axis of (scale, zero point), and any bias."""
        columns = [each for each in (self.scale, self.zero_point, self.bias) if each is not None]
        shape = tuple(map(max, *[each.shape for each in columns]))
        if self.queue is None:
            stretched = tuple([_stretched(each, shape, dtype) for each in columns])
            return self._made((STACK, stretched, len(shape)), None, dtype)

        def list_pieces(table: View) -> list[Piece]:
            return [
                (INPUT, broadcast(each, shape), table[..., n])
                if isinstance(each, Opaque)
                else (CONSTANT, broadcast(each.astype(dtype), shape), table[..., n])
                for n, each in enumerate(columns)
            ]

        return self._made((PIECES, (self.scale,), list_pieces), (*shape, len(columns)), dtype)

    def for_each_value(self, pairs: View, axis: int, length: int) -> View:
        """Return a table that repeats the pair of each block along an axis."""
        return self._made((PICK, pairs, axis, np.arange(length) // self.sizes[axis]), None, None)

    def _made(self, source: Any, shape: Shape | None, dtype: DType | None) -> View:
        # The queue takes on the table's owner, and so orders its release after the call's work.
        allocate = self.queue.temporary if self.queue else ALIGN_FROM
        table: View = entry.run(source, shape, dtype, None, None, allocate, self.queue, True)
        return table


class FoundBlocks(NamedTuple):
    """Blocks whose pairs are found by the moves that quantize them."""

    table: View
    sizes: Shape
    rule: View


def _stretched(x: View, shape: Shape, dtype: DType) -> View:
    if x.size == 1:  # It would be converted again for each pair.
        x = x.astype(dtype)
    return x if x.shape == shape else broadcast(x, shape)


def blocks_of(
    shape: Shape, scale: Any, zero_point: Any, block: Any, queue: Queue | None, bias: Any = None
) -> Blocks:
    """Check the arguments against the shape of the values."""
    sizes = block_sizes(block, shape)
    views = []
    named = (scale, "scale"), (zero_point, "zero_point"), (bias, "bias")
    for given, what in named[: 2 if bias is None else 3]:
        if type(given) is int or type(given) is float:
            views.append(np.array(given, np.float64, ndmin=len(shape)))
            continue
        view = _read(given, queue)
        if view is not None and needs_widening(view.dtype):
            view = view.astype(np.float32)
        if view is None or number_of(view.dtype) is None:
            shown = view.dtype if view is not None and view.ndim else brief(given)
            raise TypeError(
                f"{what} must be a real number, or an array of them of up to 64 bits, not {shown}"
            )
        if view.size == 1:
            view = view.reshape((1,) * len(shape))
        else:
            check_entries(what, view.shape, shape, None if block is None else sizes)
        if 0 in view.strides:
            view = unrepeated(view)
        views.append(view)
    on_gpu = queue and any(isinstance(view, Opaque) for view in views)
    if type(zero_point) is not int:
        views[1] = _usable_zero_point(views[0], views[1])
    return Blocks(views[0], views[1], sizes, queue if on_gpu else None, *views[2:])


def _usable_zero_point(scale: View, zero_point: View) -> View:
    """One that was worked out by dividing by a scale of 0 is NaN or infinite, and counts as 0."""
    if Opaque in (type(scale), type(zero_point)) or zero_point.dtype.kind in "biu":
        return zero_point
    is_finite = np.isfinite(zero_point)
    if is_finite.all():
        return zero_point
    return np.where(is_finite | (scale != 0), zero_point, np.zeros((), zero_point.dtype))


def check_entries(what: str, own: Shape, shape: Shape, block: Shape | None) -> None:
    sizes = block or (1,) * len(shape)
    counts = tuple([(length + size - 1) // size for length, size in zip(shape, sizes, strict=True)])
    if len(own) != len(shape) or any(
        n != 1 and n != count for n, count in zip(own, counts, strict=True)
    ):
        blocks = "" if block is None else f" in blocks of {sizes}"
        raise ValueError(
            f"{what} has shape {own}, but values of shape {shape}{blocks} need "
            f"{counts}, with 1 for any axis along which it stays the same"
            + (". For a value to each block, pass block=" if block is None else "")
        )


def block_sizes(block: Any, shape: Shape) -> Shape:
    if block is None:
        return (1,) * len(shape)
    sizes = integers(block, "block")
    if len(sizes) == len(shape) and -1 in sizes:
        sizes = tuple(
            [max(n, 1) if size == -1 else size for n, size in zip(shape, sizes, strict=True)]
        )
    if len(sizes) != len(shape) or min(sizes, default=1) < 1:
        raise ValueError(
            f"block needs a size of 1 or more for each axis of shape {shape}, or -1 for a whole "
            f"axis, not {brief(block)}"
        )
    return sizes


def needs_widening(dtype: DType) -> bool:
    """Say whether these are floats that no kernel reads, such as MXFP4's `float8_e8m0fnu`."""
    return number_of(dtype) is None and dtype.name.startswith(("float6_", "float8_"))


def _read(given: Any, queue: Queue | None) -> View | None:
    """Return an array where it lies if that is the call's GPU, and else on the host."""
    if isinstance(given, str | bytes | None):
        return None
    if queue is None or isinstance(given, LITERALS):
        return host_values(given).view()
    operand = kind_of(given).describe(given)
    if operand.device is not queue.device or needs_widening(operand.view.dtype):
        return on_host(operand)
    queue.owners.append(operand.owner)
    return operand.view
