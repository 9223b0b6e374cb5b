"""setitem: assignment to any key that NumPy takes."""

from typing import Any

import numpy as np

from jittensor._annotations import AnyArray, Key, Numbers
from jittensor._arrays.kinds import kind_of
from jittensor._call.keys import routed_key
from jittensor._call.operation import PUT, Operation, Recipe, Tags, unfilled
from jittensor._call.overlap import overwrites
from jittensor._call.refusals import all_or_none, run, temporaries
from jittensor._call.scaling import lone_scaling
from jittensor._geometry.axes import inverse
from jittensor._geometry.indexing import indexed, is_basic_entry, one_per_axis
from jittensor._geometry.selection import Selection, selection_of
from jittensor._geometry.views import ALL, BEFORE, View
from jittensor._ops.assign import assigned
from jittensor._ops.getitem import flattened
from jittensor._ops.index_copy import as_source, without_repeats
from jittensor._primitives.expression import Expression
from jittensor._primitives.forms import Scatter


def setitem(
    target: AnyArray,
    key: Key,
    source: object,
    *,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
) -> AnyArray:
    """Write to any index: ``target[key] = source``.

    Parameters
    ----------
    target : array
        It is written in place, and returned. A JAX or Dask array cannot be changed, so an updated
        copy is returned.
    key : index, or tuple of them
        As for `getitem`. If an index is repeated, its last write wins. All indices are checked
        before anything is written.
    source : array or scalar
        It is converted, and broadcast to the shape of ``target[key]``. It and the key's arrays may
        overlap `target`, and are read before anything is written.
    scale, bias : float, optional
        As for `copy`, of `source`.

    Examples
    --------
    >>> x = np.array([[1, -2], [-3, 4]])
    >>> jt.setitem(x, x < 0, [20, 30])
    array([[ 1, 20],
           [30,  4]])
    """
    kind, scaling = kind_of(target), lone_scaling(scale, bias)
    if kind.is_stored(target):
        raise TypeError("setitem cannot write to a dataset: use index_copy, or its own assignment")
    entries, route = routed_key(key, target)
    arrays, out = (target, as_source(target, source, scaling)), target if kind.is_mutable else None
    result: AnyArray = route(SETITEM, arrays, entries, out, None, scaling)
    return result


def _recipe(views: tuple[View, View], _: Tags, key: tuple[Any, ...]) -> Recipe:
    return (*views, key), None, None


def _run(
    given: Any, _: None, dtype: Any, out: Any, table: Any, allocate: Any, queue: Any, __: None
) -> View:
    target, source, key = given
    selection = None if all(map(is_basic_entry, key)) else selection_of(target.shape, key)
    if out is None:
        out = run(target, None, dtype, None, None, allocate, queue, None)
    if selection is None:
        view = indexed(out, None, key)[0]
        run(assigned(source, view.shape), None, None, view, table, None, queue, None)
        return out  # type: ignore[no-any-return]

    view, axis = selection.view(out), selection.axis
    selection.check(view)
    shape = selection.with_axes(view, selection.index_shape)
    rows = assigned(source, shape)
    run(unfilled(source), view.shape, None, view, table, None, queue, None)
    if is_in_place := overwrites(view, (source,)):
        held = run(source, None, out.dtype, None, table, temporaries(queue), queue, None)
        rows, table = assigned(held, shape), None
    if overwrites(view, selection.arrays):
        selection = selection._replace(arrays=tuple([each.copy() for each in selection.arrays]))

    def write(queue: Any) -> None:
        for line, indices, box in selection.batches(view):
            part = rows[BEFORE[axis] + box]
            if indices.size and selection.is_one_table:
                part, indices = without_repeats(part, axis, indices)
            run((PUT, part, axis, indices, line), None, None, line, table, None, queue, False)

    if is_in_place:
        all_or_none(write, view, queue, is_brief=False)
    else:
        write(queue)
    return out  # type: ignore[no-any-return]


def _decomposition(inputs: tuple[Any, Any], key: tuple[Any, ...]) -> Expression:
    target, source = inputs
    if all(map(is_basic_entry, key)):
        part: Any = assigned(source, indexed(target, None, key)[0].shape)
        return _replaced(target, one_per_axis(key, target.ndim), part)
    selection = selection_of(target.shape, key)
    return _replaced(target, selection.basic, _scattered(selection.view(target), selection, source))


def _scattered(view: Any, selection: Selection, source: Any) -> Expression:
    line, indices = flattened(view, selection)
    rows: Any = assigned(source, selection.with_axes(view, selection.index_shape))
    written = line.then(Scatter(selection.axis, indices), line.shape, rows)
    written = written if line is view else written.reshape(view.shape)
    return written if selection.is_in_order else written.transpose(inverse(selection.order))


def _replaced(x: Expression, basic: tuple[Any, ...], part: Expression, axis: int = 0) -> Expression:
    """Return `x` with `part` where a basic key leads from `axis` on, by a scatter for each axis."""
    if not basic:
        return part
    entry, rest = basic[0], basic[1:]
    if entry is None:
        return _replaced(x, rest, part.selected(axis, 0), axis)
    if entry == ALL:
        return _replaced(x, rest, part, axis + 1)
    is_slice = isinstance(entry, slice)
    indices = np.arange(*entry.indices(x.shape[axis])) if is_slice else np.array(int(entry))
    rows = _replaced(x[(*BEFORE[axis], entry)], rest, part, axis + is_slice)
    return x.then(Scatter(axis, indices), x.shape, rows)


SETITEM = Operation(
    "setitem", _recipe, takes_list=True, decomposition=_decomposition, updates=True, run=_run
)
