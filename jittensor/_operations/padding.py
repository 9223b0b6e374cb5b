"""pad: the interior, then a slab on each side of each axis."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jittensor._checks import Shape, brief, integer
from jittensor._geometry import tags
from jittensor._geometry.form import Form, check_broadcast
from jittensor._geometry.view import View
from jittensor._operations.constants import as_constant
from jittensor._operations.recipe import TABLE, WRITTEN, Piece, Recipe, Stages

MODES = ("constant", "edge", "reflect", "wrap")

Widths = list[tuple[int, int]]


def pad(inputs: Sequence[Form], widths: Any, mode: Any, value_shape: Shape) -> Recipe:
    (x,) = inputs
    if mode not in MODES:
        raise ValueError(f"mode must be one of {', '.join(MODES)}, not {brief(mode)}")
    pairs = _as_widths(x, widths)
    shape = tuple([sum(pair, extent) for pair, extent in zip(pairs, x.shape, strict=True)])
    padded = [axis for axis, pair in enumerate(pairs) if any(pair)]
    if mode == "constant":
        check_broadcast(value_shape, shape, "a pad value")
    elif empty := [axis for axis in padded if not x.shape[axis]]:
        raise ValueError(
            f"cannot extend empty axis {empty[0]} of shape {x.shape} in mode {mode!r}: "
            "use mode='constant'"
        )

    def interior(view: View, axes: Sequence[int]) -> View:
        for axis in axes:
            view = view.narrow(axis, pairs[axis][0], x.shape[axis])
        return view

    def cut(sources: Sequence[View], dst: View) -> Stages:
        stages = [[Piece(sources[0], interior(dst, padded))]]
        values = View.dense(value_shape, 1).broadcast(shape)
        # Inner axes come first, so that an outer slab takes its corners from rows that are whole.
        for count, axis in reversed(list(enumerate(padded))):
            rows = interior(dst, padded[:count])
            before, after = pairs[axis]
            sides = (0, before), (shape[axis] - after, after)
            slabs = [rows.narrow(axis, *side) for side in sides]
            if mode == "constant":
                fill = interior(values, padded[:count])
                for side, slab in zip(sides, slabs, strict=True):
                    stages[0].append(Piece(fill.narrow(axis, *side), slab, TABLE))
            else:
                inside = interior(rows, [axis])
                left = _continue(inside.flip([axis]), slabs[0].flip([axis]), axis, mode)
                stages.append([*left, *_continue(inside, slabs[1], axis, mode)])
        return stages

    table = as_constant if mode == "constant" else None
    return Recipe(shape, tags.after_changing(x.tag, padded), cut, table=table)


def _continue(inside: View, slab: View, axis: int, mode: str) -> Iterator[Piece]:
    """Fill the slab that follows `inside` along an axis, by repeating one period of runs."""
    extent, width = inside.shape[axis], slab.shape[axis]
    if mode == "edge" or extent == 1:
        runs = [inside.narrow(axis, extent - 1, 1)]
    elif mode == "wrap":
        runs = [inside]
    else:
        runs = [inside.narrow(axis, extent - 2, extent - 1, -1), inside.narrow(axis, 1, extent - 1)]
    length = runs[0].shape[axis]
    period = length * len(runs)
    for start, run in zip(range(0, width, length), runs, strict=False):
        whole = (width - start - length) // period + 1
        if whole:
            windows = slab.windows(axis, start, whole, period, length)
            yield Piece(run.insert(axis, (whole,)), windows, WRITTEN)
        if (rest := width - start - whole * period) > 0:
            yield Piece(run.narrow(axis, 0, rest), slab.narrow(axis, width - rest, rest), WRITTEN)


def _as_widths(x: Form, widths: Any) -> Widths:
    if isinstance(widths, dict):
        named = dict(zip(x.axes(list(widths)), widths.values(), strict=True))
        return [_pairs(named.get(axis, 0), 1)[0] for axis in range(len(x.shape))]
    return _pairs(widths, len(x.shape))


def _pairs(widths: Any, ndim: int) -> Widths:
    try:
        given = np.array(widths, object)
        rows = np.broadcast_to(given, (ndim, 2)).tolist() if ndim or given.size else []
    except ValueError:
        rows = None
    if rows is None or any(isinstance(width, list | tuple) for width in given.flat):
        raise ValueError(
            f"widths must be one number, one (before, after) pair, or {ndim} such pairs, "
            f"not {brief(widths)}"
        )
    if min([integer(width, "a pad width") for width in given.flat], default=0) < 0:
        raise ValueError(f"pad widths must be 0 or more, not {brief(widths)}")
    return [(before, after) for before, after in rows]
