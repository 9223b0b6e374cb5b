"""roll: the items that pass one end of an axis come back at the other."""

import itertools
from collections.abc import Iterator
from typing import Any

from jittensor._annotations import Axes, Axis, DTypeLike, Integers, Numbers
from jittensor._call.call import call, route_for
from jittensor._call.indices import is_traced_integer
from jittensor._call.operation import INPUT, JOIN, PIECES, Operation, Piece, Recipe
from jittensor._call.scaling import scaling_of
from jittensor._checks import brief, integer, integers, per_axis
from jittensor._geometry import tags
from jittensor._geometry.axes import axis_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import BEFORE, View, flipped
from jittensor._primitives.expression import Expression
from jittensor._primitives.forms import Roll
from jittensor._spellings import keyword_error

_FEW_AXES = 4
_MAX_PIECES = 2**16
"""Each axis that moves doubles the number of pieces, and a piece takes about 2 KB."""


def roll(
    x: object,
    shifts: Integers,
    dims: Axes | None = None,
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    **unknown: object,
) -> Any:
    """Copy an array with its items moved along some axes and wrapped around, as `numpy.roll` does.

    Parameters
    ----------
    x : array
    shifts : int or sequence of int
        How far the items move: one number for all of `dims`, or one for each. If an axis is named
        twice, its shifts add up.
    dims : int or str, or a sequence of them, optional
        By default the items move in row-major order, through the whole array.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.roll(np.array([[1, 2, 3], [4, 5, 6]]), 1, -1)
    array([[3, 1, 2],
           [6, 4, 5]])
    """
    if unknown:
        raise keyword_error("roll", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    route = call if type(shifts) in (int, tuple, list) else route_for(shifts)
    return route(ROLL, x, (shifts, dims), out, dtype, scaling)


def _recipe(x: View, tag: Tag | None, args: tuple[Any, Any]) -> Recipe:
    shifts, dims = args
    if dims is None and x.ndim > 1:
        shift = sum(integers(shifts, "shifts")) % (x.size or 1)
        if not shift:
            return x, None, tag
        tag = tag and tags.after_changing(tag, range(x.ndim))
        return (PIECES, (x,), lambda dst: _flat(x, dst, shift)), None, tag
    moved = axis_shifts(x, tag, shifts, dims)
    tag = tag and tags.after_changing(tag, moved)
    if len(moved) > _FEW_AXES:
        # Rolling an axis of two items reverses it, which needs no pieces.
        x = flipped(x, [axis for axis in moved if x.shape[axis] == 2])
        moved = {axis: shift for axis, shift in moved.items() if x.shape[axis] != 2}
        if 2 ** len(moved) > _MAX_PIECES:
            raise ValueError(
                f"one call can roll at most {_MAX_PIECES.bit_length() - 1} axes of more than two "
                f"items, not {len(moved)}: roll the others in a second call"
            )
    if len(moved) != 1:
        return (PIECES, (x,), lambda dst: _on_axes(x, dst, moved)), None, tag
    ((axis, shift),) = moved.items()
    last, first = (*BEFORE[axis], slice(-shift, None)), (*BEFORE[axis], slice(-shift))
    return (JOIN, (x[last], x[first]), axis), None, tag


def axis_shifts(x: View, tag: Tag | None, shifts: Any, dims: Any) -> dict[int, int]:
    """Return the axes that move, each with a shift from 1 to less than its size."""
    if type(shifts) is int and type(dims) is int:
        totals = {axis_of(dims, x.ndim): shifts}
    elif dims is None:
        totals = dict.fromkeys(range(x.ndim), sum(integers(shifts, "shifts")))
    else:
        totals = {}
        for shift, dim in _paired(shifts, dims):
            axis = axis_of(dim, x.ndim, tag)
            totals[axis] = totals.get(axis, 0) + integer(shift, "a shift")
    moved, shape = {}, x.shape
    for axis, total in totals.items() if x.size else ():
        if shift := total % shape[axis]:
            moved[axis] = shift
    return moved


def _paired(shifts: Any, dims: Any) -> Iterator[tuple[Any, Any]]:
    each, named = per_axis(shifts, "shifts"), per_axis(dims, "dims")
    if len(each) != len(named):
        if 1 not in (len(each), len(named)):
            raise ValueError(
                f"shifts {brief(each)} and dims {brief(named)} must be as many, or either one"
            )
        each, named = each * len(named), named * len(each)
    return zip(each, named, strict=True)


def _on_axes(x: View, dst: View, moved: dict[int, int]) -> list[Piece]:
    """Each axis cuts every piece in two: the items that wrap around, and the others."""
    pieces = [(INPUT, x, dst)]
    for axis, shift in moved.items():
        halves: list[Piece] = []
        before, kept = BEFORE[axis], x.shape[axis] - shift
        last, front = (*before, slice(kept, None)), (*before, slice(shift))
        first, back = (*before, slice(kept)), (*before, slice(shift, None))
        for _, src, part in pieces:
            halves += (INPUT, src[last], part[front]), (INPUT, src[first], part[back])
        pieces = halves
    return pieces


def _flat(x: View, dst: View, shift: int) -> list[Piece]:
    if not dst.flags.c_contiguous:
        pieces = list(itertools.islice(_carried(x, dst, x.ndim - 1, shift), _MAX_PIECES + 1))
        if len(pieces) > _MAX_PIECES:
            raise ValueError(
                f"rolling all the items of {x.ndim} axes into an out with these strides takes "
                f"over {_MAX_PIECES} pieces: pass a C-contiguous out"
            )
        return pieces
    # Cut the input where it wraps: each axis gives the rows before that item, and those after.
    before, after, at = [], [], x.size - shift
    while at:
        row, at = divmod(at, x.size // len(x))
        before.append(x[:row])
        after.append(x[row + 1 :])
        x = x[row, ...]
    pieces, line = [], dst.reshape(-1)
    for part in x, *after[::-1], *before:
        pieces.append((INPUT, part, line[at : (at := at + part.size)]))
    return pieces


def _carried(x: View, dst: View, axis: int, shift: int) -> Iterator[Piece]:
    """Add the shift to each index as to a number: a digit that wraps carries to the next axis."""
    if axis < 0:
        yield INPUT, x, dst
        return
    higher, digit = divmod(shift, x.shape[axis])
    for carry, (_, src, part) in zip((1, 0), _on_axes(x, dst, {axis: digit}), strict=True):
        if src.size:
            yield from _carried(src, part, axis - 1, higher + carry)


def _decomposition(x: Expression, args: tuple[Any, Any]) -> Expression:
    """A shift stays as it was given, since it or the size of its axis may be traced."""
    shifts, dims = args
    axes, amounts, y = [], [], x.reshape((x.size,)) if dims is None else x
    for shift, dim in _paired(shifts, 0 if dims is None else dims):
        axes.append(axis_of(dim, y.ndim))
        amounts.append(shift if is_traced_integer(shift) else integer(shift, "a shift"))
    y = y.then(Roll(tuple(axes), tuple(amounts)), y.shape)
    return y.reshape(x.shape) if dims is None else y


ROLL = Operation("roll", _recipe, decomposition=_decomposition)
