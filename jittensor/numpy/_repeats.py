"""NumPy's functions that repeat, shift or surround an array's items."""

from typing import Any

import numpy as np
from numpy import empty_like

from jittensor._call.operation import PICK
from jittensor._geometry.views import BEFORE, broadcast
from jittensor._ops.pad import PAD
from jittensor._ops.repeat_interleave import REPEAT_INTERLEAVE
from jittensor._ops.roll import ROLL
from jittensor._ops.tile import TILE
from jittensor.numpy._dispatch import (
    Array,
    UnsupportedError,
    axis_number,
    integers,
    plain,
    replaces,
    run,
)
from jittensor_kernels.record import WORD

_KEYWORDS = {
    "constant": {"constant_values"},
    "reflect": {"reflect_type"},
    "symmetric": {"reflect_type"},
    "edge": set(),
    "wrap": set(),
    "empty": set(),
}
"""The modes of `pad` that only move items, and what each of them takes."""


@replaces(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    x = plain(array)
    if not kwargs.keys() <= _KEYWORDS[mode] or kwargs.get("reflect_type", "even") != "even":
        raise UnsupportedError
    widths = _widths(pad_width, x.ndim)
    # The recipe's own zero is NumPy's for numbers, where a string gets "0".
    needs_items = mode == "constant" and (kwargs or x.dtype.kind not in "biufc")
    items = _border_items(kwargs.get("constant_values", 0), x) if needs_items else []
    args = widths, "constant" if mode == "empty" else mode, items[0] if len(items) == 1 else 0
    source, shape, _ = PAD.recipe(x, None, args)
    result = run(source, shape, np.empty(shape or (), x.dtype, "F" if x.flags.fnc else "C"))
    # Each side has its own value, and a corner gets that of the later axis.
    for axis, (before, after) in enumerate(widths if len(items) > 1 else ()):
        sides = slice(before), slice(result.shape[axis] - after, None)
        for side, item in zip(sides, items[2 * axis : 2 * axis + 2], strict=True):
            slab = result[(*BEFORE[axis], side)]
            run(broadcast(item, slab.shape), None, slab)
    return result


def _widths(given: Any, ndim: int) -> tuple[tuple[int, ...], ...]:
    if type(given) is dict:
        pairs: list[Any] = [(0, 0)] * ndim
        for axis, width in given.items():
            pairs[axis] = pair = width if type(width) is tuple else (width, width)
            if [*map(type, pair)] != [int, int]:
                raise UnsupportedError
        given = pairs
    if not ndim or (given := plain(given)).dtype.kind != "i":
        raise UnsupportedError
    widths = tuple(map(tuple, np.broadcast_to(given, (ndim, 2)).tolist()))
    if min(map(min, widths)) < 0:  # Ours would crop.
        raise UnsupportedError
    return widths


def _border_items(given: Any, x: Array) -> list[Array]:
    """Return one item for all sides or one for each, cast by assignment as NumPy casts them."""
    values = plain(given)
    each = np.broadcast_to(values, (x.ndim, 2)).ravel()
    # NumPy assigns a lone value or pair as its own scalars, which wrap where Python's raise.
    is_shared = values.size <= 2 and values.shape != (2, 1)
    scalars = list(values.flat if values.size == 1 else each if is_shared else each.tolist())
    items = np.empty((len(scalars), 1), x.dtype)
    for item, scalar in zip(items, scalars, strict=True):
        item[:] = scalar
    return [item.reshape(()) for item in items]


@replaces(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    x, axes = plain(a), None if axis is None else integers(axis)
    source, shape, _ = ROLL.recipe(x, None, (integers(shift), axes))
    return run(source, shape, None if axis is None or x.flags.c_contiguous else empty_like(x))


@replaces(np.tile)
def tile(A: Any, reps: Any) -> Any:
    x, counts = plain(A), integers(reps)
    source, shape, _ = TILE.recipe(x, None, counts)
    if x.flags.c_contiguous or np.not_equal(counts, 1).any():
        return run(source, shape)
    return run(x, None, empty_like(x)).reshape(shape)  # A plain copy keeps the order in memory.


@replaces(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    x = plain(a)
    axis = None if axis is None else axis_number(axis, x.ndim)
    if type(repeats) is not int:
        counts = plain(repeats)
        if counts.size != 1:
            return _each_by_its_own(x, counts, axis)
        if counts.ndim > 1 or not np.can_cast(counts.dtype, np.intp):
            raise UnsupportedError
        repeats = int(counts.item())
    source, shape, _ = REPEAT_INTERLEAVE.recipe(x, None, (repeats, axis))
    return run(source, shape)


def _each_by_its_own(x: Array, counts: Array, axis: int | None) -> Any:
    # The kernels need a table of indices. For entries no larger than one, that is the whole job.
    if axis is None or x.nbytes <= x.shape[axis] * WORD:
        raise UnsupportedError
    return run((PICK, x, axis, np.arange(x.shape[axis]).repeat(counts)))
