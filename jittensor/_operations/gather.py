"""index_select: one axis is read through a table of indices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor._checks import Shape, index_error, position
from jittensor._geometry import tags
from jittensor._geometry.form import Form
from jittensor._geometry.view import View, replaced
from jittensor._operations.recipe import Piece, Recipe, Stages


def index_select(inputs: Sequence[Form], dim: Any, index_shape: Shape) -> Recipe:
    (x,) = inputs
    axis = x.axis(dim)
    shape = replaced(x.shape, axis, *index_shape)
    if index_shape:
        tag = tags.after_changing(x.tag, (axis,)) if len(index_shape) == 1 else None
    else:
        tag = tags.after_dropping(x.tag, (axis,))

    def cut(sources: Sequence[View], dst: View) -> Stages:
        picked_first = sources[0].permute((axis, *replaced(tuple(range(len(x.shape))), axis)))
        indices = View.dense(index_shape, 1).insert(len(index_shape), x.shape[axis + 1 :])
        src = picked_first.insert(axis + 1, index_shape)
        return [[Piece(src, dst, indices=indices.insert(0, x.shape[:axis]))]]

    return Recipe(shape, tag, cut, table=lambda given, _: _checked(given, x.shape[axis], axis))


def _checked(given: NDArray[Any], extent: int, axis: int) -> NDArray[np.int64]:
    """Return the indices from 0, in a copy that cannot change between the check and the kernel."""
    if not given.size:
        return np.empty(0, np.int64)
    if given.dtype.hasobject and all(type(index) is int for index in given.flat):
        # NumPy keeps integers as objects when they overflow 64 bits.
        given = np.array([position(index, extent, axis) for index in given.flat])
    if given.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, not {given.dtype}")
    table = given.astype(np.int64, order="C").ravel()
    # Read as unsigned, a negative index is huge, so one pass clears the usual case.
    unsigned = table.view(np.uint64)
    if unsigned.item(unsigned.argmax()) < extent:
        return table
    values = unsigned if given.dtype.kind == "u" else table
    for extreme in int(values.max()), int(values.min()):
        if not -extent <= extreme < extent:
            raise index_error(extreme, extent, axis)
    table += (table >> 63) & extent  # A mask would be several times slower.
    return table
