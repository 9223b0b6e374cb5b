"""Operations whose recipes do not suit a tracer, written out in PyTorch's operators.

Most of them write to parts of the result, which traces poorly. Each takes views of the converted
inputs and the call's arguments, has the recipe check those, and returns a new, dense tensor.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from jittensor._arrays.constants import as_constant
from jittensor._call.operation import STACK
from jittensor._checks import Shape, integer, integers, per_axis
from jittensor._dtypes import as_dtype
from jittensor._geometry.axes import axis_of, check_broadcast, inverse, replaced
from jittensor._geometry.layout import Layout
from jittensor._geometry.views import imagined
from jittensor._interop.torch.coefficients import swapped
from jittensor._interop.torch.conversions import cast, is_inexact
from jittensor._interop.torch.sources import dense, joined, realised
from jittensor._interop.torch.symbolic import Symbolic
from jittensor._interop.torch.tracing import as_tensor, larger
from jittensor._ops.index_select import INDEX_SELECT
from jittensor._ops.pad import PAD, as_widths
from jittensor._ops.pad_stack import PAD_STACK
from jittensor._ops.rearrange import REARRANGE
from jittensor._ops.repeat import REPEAT
from jittensor._ops.repeat_interleave import REPEAT_INTERLEAVE
from jittensor._ops.roll import axis_shifts
from jittensor._ops.select import SELECT
from jittensor._ops.to_layout import TO_LAYOUT, change_of, result_sizes, source_tag
from jittensor._primitives.forms import ragged_error

Widths = Sequence[tuple[int, int]]


def padded(x: Any, widths: Widths, value: Any = 0) -> Any:
    """A negative width crops."""
    flat = [width for pair in reversed(widths) for width in pair]
    return torch.constant_pad_nd(x, flat, value) if flat else x


def leading(x: Any, axis: int, count: int) -> Any:
    """Keep the first entries of an axis. A slice would tie the graph to whether those are all."""
    return x.index_select(axis, torch.arange(count, device=x.device))


def _bordered(x: Any, widths: Widths, value: Any) -> Any:
    if isinstance(value, torch.Tensor | torch.SymInt | torch.SymFloat) or hasattr(value, "tensor"):
        value = cast(as_tensor(value, x.device), x.dtype)
    else:
        value = as_constant(value, as_dtype(x.dtype))
        if not value.ndim and value.dtype.kind != "c" and abs(value.item()) < 2**31:
            return padded(x, widths, +value.item())  # `torch.jit.trace` takes no bool.
        value = as_tensor(value, x.device)
    is_inside = padded(torch.ones_like(x, dtype=torch.bool), widths)
    check_broadcast(tuple(value.shape), tuple(is_inside.shape), "a pad value")
    return torch.where(is_inside, padded(x, widths), value)


def _pad(view: Any, args: Any) -> Any:
    widths, mode, value = args
    x, widths = view.tensor, as_widths(widths, view.ndim, None)
    # The recipe would ask whether each width is 0, and so fix one that is a symbol.
    known = [[width if type(width) is int else 0 for width in pair] for pair in widths]
    PAD.recipe(view, None, (known, mode, 0 if mode == "constant" else value))
    if mode == "constant":
        return dense(_bordered(x, widths, value))
    crops, borders = crops_and_borders(widths)
    x = padded(x, crops) if any(map(any, crops)) else x
    for axis, (before, after) in enumerate(borders):
        if not (type(before) is type(after) is int) or before or after:
            extent = x.shape[axis]
            places = torch.arange(before + extent + after, device=x.device) - before
            x = x.index_select(axis, continued(places, extent, mode))
    return dense(x)


def crops_and_borders(widths: Widths) -> tuple[Widths, Widths]:
    """A symbol is asked only whether it is negative."""
    crops = [(a if a < 0 else 0, b if b < 0 else 0) for a, b in widths]
    return crops, [(0 if a < 0 else a, 0 if b < 0 else b) for a, b in widths]


def continued(places: Any, extent: int, mode: str) -> Any:
    """Return the index inside an axis that each place, inside or out, takes its item from."""
    if mode == "edge" or extent == 1:
        return places.clamp(0, extent - 1)
    # ONNX takes the remainder only by a tensor or a constant.
    period = {"wrap": extent, "reflect": 2 * extent - 2, "symmetric": 2 * extent}[mode]
    places = places % (places.new_zeros(()) + period)
    if mode == "wrap":
        return places
    return torch.where(places < extent, places, -places + (period - int(mode == "symmetric")))


def _pad_stack(views: Any, args: Any) -> Any:
    source: Any
    source, shape, _ = PAD_STACK.recipe(views, None, args)
    halves, multiples = source[2:4]
    for number, x in enumerate(views):
        if x.ndim != views[0].ndim or (shape and any(map(operator.gt, x.shape, shape[1:]))):
            raise ragged_error(number, x, views[0], shape or ())
    if shape is None:
        largest = [
            functools.reduce(larger, each) for each in zip(*[x.shape for x in views], strict=True)
        ]
        shape = (0, *[(n + m - 1) // m * m for n, m in zip(largest, multiples, strict=True)])
    rows = [_bordered(x.tensor, ragged_widths(x.shape, shape[1:], halves), args[0]) for x in views]
    return dense(torch.stack(rows))


def ragged_widths(own: Shape, shape: Shape, halves: int) -> Widths:
    gaps = [whole - extent for extent, whole in zip(own, shape, strict=True)]
    return [(gap * halves // 2, gap - gap * halves // 2) for gap in gaps]


def _is_traced_integer(value: Any) -> bool:
    """Say whether this is a tensor in the place of an integer. Its value cannot be read."""
    if not isinstance(value, torch.Tensor) or value.ndim:
        return False
    return not is_inexact(value.dtype) and value.dtype is not torch.bool


def _select(view: Any, args: Any) -> Any:
    operation = INDEX_SELECT if _is_traced_integer(args[1]) else SELECT
    return realised(operation.recipe(view, None, args))


def _roll(view: Any, args: Any) -> Any:
    """The recipe would ask whether each shift is a multiple of a size, which may be a symbol."""
    x, given = view.tensor, per_axis(args[0], "shifts")
    known = integers([0 if _is_traced_integer(each) else each for each in given], "shifts")
    axis_shifts(imagined((0,) * view.ndim, np.dtype(np.uint8)), None, known, args[1])
    shifts = [a.long() if _is_traced_integer(a) else b for a, b in zip(given, known, strict=True)]
    if args[1] is None:
        return dense(_rolled(x.reshape(-1), sum(shifts), 0).reshape(view.shape))
    axes = [axis_of(dim, view.ndim) for dim in per_axis(args[1], "dims")]
    for number in range(len(axes) if len(shifts) == 1 else len(shifts)):
        x = _rolled(x, shifts[number % len(shifts)], axes[number % len(axes)])
    return dense(x)


def _rolled(x: Any, shift: int, axis: int) -> Any:
    """ONNX's exporters roll only by a constant."""
    if type(shift) is int:
        return x.roll(shift, axis)
    places = torch.arange(x.shape[axis], device=x.device) - shift
    return x.index_select(axis, continued(places, x.shape[axis], "wrap"))


def _repeat_interleave(view: Any, args: Any) -> Any:
    counts, dim = args
    if type(counts) is int or isinstance(counts, np.ndarray):
        return realised(REPEAT_INTERLEAVE.recipe(view, None, args))
    if dim is None:
        view, dim = view.reshape((view.size,)), 0
    axis = axis_of(dim, view.ndim)
    if not isinstance(counts, torch.Tensor):
        shape = replaced(view.shape, axis, view.shape[axis] * integer(counts, "repeats"))
        return dense(view.repeated(axis + 1, counts).tensor).reshape(shape)
    if is_inexact(counts.dtype):
        raise TypeError(f"repeats must be integers, not {as_dtype(counts.dtype)}")
    return dense(view.tensor.repeat_interleave(counts.to(view.tensor.device, torch.int64), axis))


def _by_pattern(recipe: Callable[..., Any], x: Any, args: Any) -> Any:
    view = Symbolic(joined(STACK, x, 0)) if isinstance(x, tuple) else x
    return realised(recipe(view, None, args))


def _to_layout(view: Any, args: Any) -> Any:
    """Go through the layout that has one axis for each letter, and no padding."""
    layout, source, sizes, swap_rb = args
    old, new, *_ = change_of(view, None, layout, source)
    # For blocks the recipe asks whether they divide a size, which would tie the graph to that.
    if not (old._blocked or new._blocked):
        recipe = TO_LAYOUT.recipe(view, None, args)
        if not isinstance(recipe[0], tuple):
            return realised(recipe)
    true = source_tag(view, None, old, new, sizes).sizes(view.shape)
    shape = new._stored_shape(result_sizes(true, old, new, swap_rb))
    letters = [*new._blocks, *[letter for letter in old._blocks if letter not in new._blocks]]
    x = view.tensor.permute(_grouped(old, letters))
    x = x.reshape([_capacity(old, view.shape, letter) for letter in letters])
    for axis, letter in enumerate(letters):
        if old._blocks.get(letter):
            x = leading(x, axis, true[letter])
    if swap_rb:
        x = swapped(x, letters.index("C"))
    x = padded(x, [(0, _capacity(new, shape, name) - true.get(name, 1)) for name in letters])
    order = _grouped(new, letters)
    return dense(x.reshape([shape[axis] for axis in order]).permute(inverse(order)))


def _grouped(layout: Layout, letters: Sequence[str]) -> Shape:
    return tuple([axis for letter in letters for axis, _ in layout._digits(letter)])


def _capacity(layout: Layout, shape: Shape, letter: str) -> int:
    digits = layout._digits(letter)
    return shape[digits[0][0]] * digits[0][1] if digits else 1


FORMULAS: dict[str, Callable[[Any, Any], Any]] = {
    "normalize": _to_layout,
    "pad": _pad,
    "pad_stack": _pad_stack,
    "rearrange": functools.partial(_by_pattern, REARRANGE.recipe),
    "repeat": functools.partial(_by_pattern, REPEAT.recipe),
    "repeat_interleave": _repeat_interleave,
    "roll": _roll,
    "select": _select,
    "to_layout": _to_layout,
}
