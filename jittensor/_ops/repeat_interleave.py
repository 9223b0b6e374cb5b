"""repeat_interleave: each index of an axis several times in a row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor._call.call import call, routed
from jittensor._call.operation import JOIN, PICK, Operation, Recipe, Source
from jittensor._call.scaling import scaling_of
from jittensor._checks import brief, check_size, integer
from jittensor._geometry import tags
from jittensor._geometry.axes import Dim, axis_of, replaced
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import BEFORE, View, repeated

_LONG_RUN = 1024
"""From this mean count on, a view for each entry costs less than an index for each repeat."""


def repeat_interleave(
    x: Any,
    repeats: Any,
    dim: Dim | None,
    *,
    out: Any = None,
    dtype: Any = None,
    scale: Any = None,
    bias: Any = None,
    scale_dim: Dim | None = None,
) -> Any:
    """Copy each entry of an axis several times in a row, as `numpy.repeat` does.

    Parameters
    ----------
    x : array
    repeats : int or 1-D array of int
        One count for all entries, or a count for each.
    dim : int, str or None
        None flattens the array first. Unless that is 1-D already, it takes one count for all.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.repeat_interleave(np.array([7, 8, 9]), [2, 0, 1], 0)
    array([7, 7, 9])
    """
    route = call
    if type(repeats) is not int:
        repeats, route = routed(repeats)
    scaling = scaling_of(scale, bias, scale_dim)
    return route(REPEAT_INTERLEAVE, x, (repeats, dim), out, dtype, scaling)


def _recipe(x: View, tag: Tag | None, args: tuple[Any, Any]) -> Recipe:
    counts, dim = args
    if type(counts) is not int and counts.shape in ((), (1,)):
        counts = integer(counts.item(), "repeats")
    if type(counts) is int and counts < 0:
        raise ValueError(f"repeats must be 0 or more, not {brief(counts)}")
    if dim is None and x.ndim != 1:
        if type(counts) is not int:
            raise ValueError(f"a count for each entry of shape {x.shape} needs a dim to lie along")
        return repeated(x, x.ndim, counts), (x.size * counts,), None
    axis = 0 if dim is None else axis_of(dim, x.ndim, tag)
    tag = tag and tags.after_changing(tag, (axis,))
    if type(counts) is not int:
        return _each_by_its_own(x, axis, counts), None, tag
    shape = [*x.shape]
    shape[axis] *= counts
    return repeated(x, axis + 1, counts), tuple(shape), tag


def _each_by_its_own(x: View, axis: int, counts: NDArray[Any]) -> Source:
    extent = x.shape[axis]
    if counts.shape != (extent,):
        raise ValueError(
            f"repeats must be one count, or {extent} for axis {axis} of shape {x.shape}, "
            f"not of shape {counts.shape}"
        )
    if counts.dtype.kind not in "biu" and extent:
        raise TypeError(f"repeats must be integers of up to 64 bits, not {counts.dtype}")
    counts = counts.astype(np.int64)
    # A negative count has the highest bit, so one pass finds those and the long runs.
    if int(np.bitwise_or.reduce(counts.view(np.uint64))) >= _LONG_RUN:
        if counts.min() < 0:
            raise ValueError(f"repeats must be from 0 to 2**63 - 1, not {counts.min()}")
        total = int(counts.sum(dtype=np.float64))
        check_size(replaced(x.shape, axis, total), 1)
        if total >= _LONG_RUN * extent:
            runs = enumerate(counts.tolist())
            parts = [repeated(x[BEFORE[axis] + (at, ...)], axis, count) for at, count in runs]
            return JOIN, tuple(parts), axis
    return PICK, x, axis, np.arange(extent).repeat(counts)


REPEAT_INTERLEAVE = Operation("repeat_interleave", _recipe)
