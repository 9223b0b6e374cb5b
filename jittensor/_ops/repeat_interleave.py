"""repeat_interleave: each index of an axis several times in a row."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor._annotations import Axis, DTypeLike, Indices, Numbers
from jittensor._arrays.kinds import kind_of
from jittensor._call.call import call, routed
from jittensor._call.operation import JOIN, PICK, Operation, Recipe, Source, unfilled
from jittensor._call.overlap import overwrites
from jittensor._call.scaling import Scaling, scaling_of
from jittensor._checks import SYMBOLS, Shape, brief, check_size, integer
from jittensor._devices.device import CPU
from jittensor._dtypes import as_dtype
from jittensor._geometry import tags
from jittensor._geometry.axes import axis_of, replaced
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import BEFORE, View, repeated
from jittensor._primitives.expression import Expression
from jittensor._primitives.forms import Repeat
from jittensor._primitives.sources import decoded
from jittensor._spellings import keyword_error

_LONG_RUN = 1024
"""From this mean count on, a view for each entry costs less than an index for each repeat."""

_BATCH_ENTRIES, _BATCH_REPEATS = 2**15, 2**18
"""A batch has at most so many, which keeps its table of indices at 2 MiB."""


def repeat_interleave(
    x: object,
    repeats: Indices,
    dim: Axis | None,
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    **unknown: object,
) -> Any:
    """Copy each entry of an axis several times in a row, as `numpy.repeat` does.

    Parameters
    ----------
    x : array
    repeats : int or 1-D array of int
        One count for all entries, or a count for each.
    dim : int, str or None
        None flattens the array first. `repeats` must then be a single count, unless the array is
        1-D.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.repeat_interleave(np.array([7, 8, 9]), [2, 0, 1], 0)
    array([7, 7, 9])
    """
    if unknown:
        raise keyword_error("repeat_interleave", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    route = call
    if type(repeats) is not int:
        repeats, route = routed(repeats)
        if route is call and repeats.size > _BATCH_REPEATS // _LONG_RUN:
            route = _in_batches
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


def _check_counts(x: View, axis: int, counts: NDArray[Any]) -> None:
    extent = x.shape[axis]
    if counts.shape != (extent,):
        raise ValueError(
            f"repeats must be one count, or {extent} for axis {axis} of shape {x.shape}, "
            f"not of shape {counts.shape}"
        )
    if counts.dtype.kind not in "biu" and extent:
        raise TypeError(f"repeats must be integers of up to 64 bits, not {counts.dtype}")


def _total(x: View, axis: int, counts: NDArray[Any]) -> int:
    if counts.min() < 0:
        raise ValueError(f"repeats must be from 0 to 2**63 - 1, not {counts.min()}")
    total = int(counts.sum(dtype=np.float64))
    check_size(replaced(x.shape, axis, total), 1)
    return total


def _each_by_its_own(x: View, axis: int, counts: NDArray[Any]) -> Source:
    _check_counts(x, axis, counts)
    extent, counts = len(counts), counts.astype(np.int64)
    # A negative count has the highest bit, so one pass finds those and the long runs.
    has_long_runs = int(np.bitwise_or.reduce(counts.view(np.uint64))) >= _LONG_RUN
    if has_long_runs and _total(x, axis, counts) >= _LONG_RUN * extent:
        runs = enumerate(counts.tolist())
        parts = [repeated(x[BEFORE[axis] + (at, ...)], axis, count) for at, count in runs]
        return JOIN, tuple(parts), axis
    return PICK, x, axis, np.arange(extent).repeat(counts)


def _in_batches(operation: Operation, x: Any, args: Any, out: Any, dtype: Any, scaling: Any) -> Any:
    """Take the place of `call`, so that the table of indices does not grow with the result."""
    counts, dim = args
    is_long = counts.size > _BATCH_ENTRIES or (
        counts.dtype.kind in "iu" and counts.sum() > _BATCH_REPEATS
    )
    is_readable = is_long and (scaling is None or isinstance(scaling, Scaling))
    operand = kind_of(x).read(x) if is_readable else None
    if operand is None or operand.device is not CPU or (dim is None and operand.view.ndim != 1):
        return call(operation, x, args, out, dtype, scaling)
    view, tag, _, _ = operand
    axis = axis_of(0 if dim is None else dim, view.ndim, tag)
    _check_counts(view, axis, counts)
    shape = replaced(view.shape, axis, _total(view, axis, counts))
    result = call(_UNFILLED, x, (shape, axis), out, dtype, scaling)
    dst = kind_of(result).read(result)
    if not (dst and dst.view.flags.writeable) or overwrites(dst.view, (view, counts)):
        return call(operation, x, args, out, dtype, scaling)
    tagged = dataclasses.replace(operation, fixed_tag=(tag,))
    along = scaling and scaling.length and axis_of(scaling.dim, view.ndim, tag) == axis
    for entries, repeats in _batches(counts):
        own = scaling._replace(pairs=scaling.pairs[entries]) if along else scaling
        part, filled = view[(*BEFORE[axis], entries)], dst.view[(*BEFORE[axis], repeats)]
        call(tagged, part, (counts[entries], axis), filled, None, own)
    return result


def _batches(counts: NDArray[Any]) -> Iterator[tuple[slice, slice]]:
    """Yield ranges of entries, each with the range of the result that it fills."""
    done = 0
    for first in range(0, len(counts), _BATCH_ENTRIES):
        ends, start = done + counts[first : first + _BATCH_ENTRIES].cumsum(dtype=np.int64), 0
        while start < len(ends):
            stop = max(int(ends.searchsorted(done + _BATCH_REPEATS, "right")), start + 1)
            yield slice(first + start, first + stop), slice(done, done := int(ends[stop - 1]))
            start = stop


def _unfilled(x: View, tag: Tag | None, args: tuple[Shape, int]) -> Recipe:
    shape, axis = args
    return unfilled(x), shape, tag and tags.after_changing(tag, (axis,))


def _decomposition(x: Any, args: tuple[Any, Any]) -> Expression:
    """Counts may be traced, which the recipe would have to read."""
    counts, dim = args
    if type(counts) is int or isinstance(counts, np.ndarray):
        return decoded(*_recipe(x, None, args))
    y: Expression = x.reshape((x.size,)) if dim is None else x
    axis = axis_of(0 if dim is None else dim, y.ndim)
    if type(counts).__name__ in SYMBOLS:
        shape = replaced(y.shape, axis, y.shape[axis] * integer(counts, "repeats"))
        return y.repeated(axis + 1, counts).reshape(shape)
    if (dtype := as_dtype(counts.dtype)).kind not in "biu":
        raise TypeError(f"repeats must be integers of up to 64 bits, not {dtype}")
    return y.then(Repeat(axis, counts), replaced(y.shape, axis, -1))


REPEAT_INTERLEAVE = Operation("repeat_interleave", _recipe, decomposition=_decomposition)
_UNFILLED = Operation("repeat_interleave", _unfilled)
