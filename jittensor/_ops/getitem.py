"""getitem: any key that NumPy takes. With several arrays or a mask, it is gathered in batches."""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from jittensor._annotations import DTypeLike, Key, Numbers
from jittensor._call.keys import routed_key
from jittensor._call.operation import PICK, Operation, Recipe, unfilled
from jittensor._call.overlap import overwrites
from jittensor._call.refusals import run, temporaries, write_back
from jittensor._call.scaling import lone_scaling
from jittensor._checks import Shape
from jittensor._geometry.indexing import indexed, is_basic_entry
from jittensor._geometry.selection import Selection, is_mask, raveled, selection_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import BEFORE, View, dense_strides
from jittensor._primitives.expression import Expression
from jittensor._primitives.forms import Raveled
from jittensor._primitives.sources import gathered
from jittensor_kernels.cpu.host import LINE

_SCRATCH_BYTES = 2 << 20
_MOST_WASTE = 8
"""Whole rows are copied only where at least one in so many of their items is wanted."""

_SORTED_BYTES = 512 << 10
"""What is gathered in sorted order at a time, and has to stay in a core's own cache."""

_UNCACHED_BYTES, _LONG_ROW_BYTES, _MANY_ROWS = 48 << 20, 128 << 10, 128
"""Smaller reads and shorter rows stay in the caches, and fewer rows do not repay a sort."""


def getitem(
    x: object,
    key: Key,
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
) -> Any:
    """Return a copy of ``x[key]``, by NumPy's rules.

    Parameters
    ----------
    x : array
    key : index, or tuple of them
        Integers, slices, None, an ellipsis, masks, and any number of arrays of integers, which
        broadcast together. `numpy.s_` writes one as between brackets. A bad index is an
        `IndexError`, and nothing is written.
    out, dtype, scale, bias
        As for `copy`, with one scale and one bias for all items.

    Examples
    --------
    >>> x = np.arange(12).reshape(3, 4)
    >>> jt.getitem(x, np.s_[[0, 2], [1, -1]])
    array([ 1, 11])
    >>> jt.getitem(x, x % 5 == 0, dtype="float32", scale=0.5)
    array([0. , 2.5, 5. ], dtype=float32)
    """
    entries, route = routed_key(key, x)
    return route(GETITEM, x, entries, out, dtype, lone_scaling(scale, bias))


def _recipe(x: View, tag: Tag | None, key: tuple[Any, ...]) -> Recipe:
    if all(map(is_basic_entry, key)):
        view, tag = indexed(x, tag, key)
        return view, None, tag
    selection = selection_of(x.shape, key)
    view = selection.view(x)
    return (view, selection), selection.with_axes(view, selection.index_shape), None


def _run(
    source: Any, shape: Shape, dtype: Any, out: Any, table: Any, allocate: Any, queue: Any, _: None
) -> View:
    if not isinstance(source, tuple):
        return run(source, None, dtype, out, table, allocate, queue, None)
    view, selection = source
    axis = selection.axis
    if selection.is_one_table:
        try:
            picked = PICK, view, axis, selection.arrays[0]
            return run(picked, None, dtype, out, table, allocate, queue, None)
        except IndexError:
            selection.check(view)  # It names the axis as the caller numbers it.
            raise
    selection.check(view)
    result = filled = run(unfilled(view), shape, dtype, out, table, allocate, queue, None)
    if out is not None and overwrites(out, (view, *selection.arrays)):
        filled = run(unfilled(view), shape, out.dtype, None, table, temporaries(queue), queue, None)
    if result.nbytes:
        _gather(view, selection, filled, table, queue)
    if filled is not result:
        write_back(filled, result, allocate, queue, result.nbytes)
    return result


def _gather(view: View, selection: Selection, dst: View, table: Any, queue: Any) -> None:
    axis = selection.axis
    step = _SCRATCH_BYTES * view.shape[axis] // view.nbytes
    split = selection.rows_and_rest() if step and not queue else None
    if split and view.size // view.shape[axis] <= _MOST_WASTE * (dst.size // dst.shape[axis]):
        # Whole rows go through the cache, which saves working out an index for each item.
        rows, rest = split
        for start in range(0, len(rows), step):
            batch = slice(start, start + step)
            held = run((PICK, view, axis, rows[batch]), None, None, None, None, 0, None, False)
            _gather(held, rest, dst[(*BEFORE[axis], batch)], table, None)
        return
    for line, indices, box in selection.batches(view):
        part = dst[BEFORE[axis] + box]
        if not (queue or is_mask(selection.arrays[0])) and _pays_to_sort(line, axis, indices):
            _gather_sorted(line, axis, indices, part, table)
        else:
            run((PICK, line, axis, indices), None, None, part, table, None, queue, False)


def _pays_to_sort(line: View, axis: int, indices: View) -> bool:
    """Say whether many long rows are each read at the same scattered places."""
    if not 0 < axis == line.ndim - 1 or indices.ndim != 1 or abs(line.strides[axis]) >= LINE:
        return False
    rows, row_bytes = line.size // line.shape[axis], line.shape[axis] * abs(line.strides[axis])
    fetched = len(indices) * LINE
    if rows < _MANY_ROWS or row_bytes < _LONG_ROW_BYTES or rows * fetched < _UNCACHED_BYTES:
        return False
    # Picks that skip most cache lines, or hit each many times, gain nothing from their order.
    is_scattered = row_bytes // 2 <= fetched <= 2 * row_bytes
    fits = rows // len(line) * len(indices) * line.itemsize <= _SORTED_BYTES
    return is_scattered and fits and bool((indices[1:] < indices[:-1]).any())


def _gather_sorted(line: View, axis: int, indices: View, dst: View, table: Any) -> None:
    """Read in the order of memory, which the processor foresees, and reorder within the cache."""
    order = indices.argsort()
    rising, back = indices[order], np.empty(len(order), np.int32)
    back[order] = np.arange(len(order))
    step = _SORTED_BYTES // (dst[0].size * line.itemsize)
    for start in range(0, len(line), step):
        batch = slice(start, start + step)
        held = run((PICK, line[batch], axis, rising), None, None, None, None, 0, None, False)
        run((PICK, held, axis, back), None, None, dst[batch], table, None, None, False)


def flattened(view: Any, selection: Selection) -> tuple[Expression, Any]:
    """Return the expression of a selection's view with one axis to index, and its indices."""
    selection.check(view)
    arrays, extents = selection.arrays, selection.extents(view)
    indices: Any = arrays[0]
    if is_mask(indices):
        indices = np.flatnonzero(indices)
    elif len(arrays) == 1:
        return view, indices
    elif 0 in selection.index_shape:
        indices = np.zeros(selection.index_shape, np.int64)
    elif all(type(each) is ndarray for each in arrays) and {*map(type, extents)} == {int}:
        indices = raveled(arrays, extents, dense_strides(extents, 1), 0, np.int64)
    else:
        indices = Raveled(arrays, extents, selection.numbers, selection.index_shape)
    return view.reshape(selection.with_axes(view, (math.prod(extents),))), indices


def _decomposition(x: Any, key: tuple[Any, ...]) -> Expression:
    source: Any = _recipe(x, None, key)[0]
    if isinstance(source, Expression):
        return source
    line, indices = flattened(*source)
    return gathered(line, source[1].axis, indices)


GETITEM = Operation("getitem", _recipe, decomposition=_decomposition, run=_run)
