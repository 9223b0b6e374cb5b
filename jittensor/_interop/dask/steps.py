"""The rule for each view step. It takes the step, the result's shape and the input."""

import bisect
import functools
import itertools
import math
from typing import Any

import dask.array as da

from jittensor._call.operation import Operation, Recipe
from jittensor._call.scaling import Scaling
from jittensor._checks import Shape
from jittensor._geometry.axes import replaced
from jittensor._geometry.views import ALL, BACKWARDS, View, flipped
from jittensor._interop.dask.chunks import (
    Box,
    Chunks,
    assembled,
    largest_chunk,
    lengths,
    run,
    scaling_in,
    spans_between,
)
from jittensor._interop.dask.links import Link, linked, nearest_edges
from jittensor._ops.concat import CONCAT
from jittensor._ops.copy import COPY
from jittensor._ops.reshape import RESHAPE
from jittensor._ops.unfold import UNFOLD
from jittensor._primitives import steps


def transpose(step: steps.Transpose, shape: Shape, x: Chunks) -> Chunks:
    return x.viewed(lambda x: x.array.transpose(step.order), step.order)


def flip(step: steps.Flip, shape: Shape, x: Chunks) -> Chunks:
    def view(x: Chunks) -> Any:
        meta = da.utils.meta_from_array(x.array)
        each = x.array.map_blocks(flipped, step.axes, meta=meta)
        key = [BACKWARDS if n in step.axes and k > 1 else ALL for n, k in enumerate(each.numblocks)]
        return each.blocks[tuple(key)] if BACKWARDS in key else each

    return x.viewed(view, [None if axis in step.axes else axis for axis in range(len(shape))])


def sliced(step: steps.Slice, shape: Shape, x: Chunks) -> Chunks:
    spans, kept = x.spans(), range(step.start, step.stop, step.step)
    # `cuts` counts the indices that are kept before each edge.
    cuts = [len(range(kept.start, min(edge, kept.stop), kept.step)) for edge in x.edges[step.axis]]
    spans[step.axis] = [kept[span.start : span.stop] for span in spans_between(cuts)]
    return x.windowed(spans)


def select(step: steps.Select, shape: Shape, x: Chunks) -> Chunks:
    """An index into a chunk could give a scalar, which would lose its byte order or its width."""
    at, one = step.at % x.shape[step.axis], replaced(x.shape, step.axis, 1)
    return reshaped(sliced(steps.Slice(step.axis, at, at + 1), one, x), shape)


def broadcast(step: steps.Broadcast, shape: Shape, x: Chunks) -> Chunks:
    """The new axis is cut into chunks that a worker has room for."""
    x = reshaped(x.rechunked(x.edges), replaced(shape, step.axis, 1))
    length = min(step.times, x.chunk_limit // largest_chunk(x.edges))
    chunks = replaced(x.array.chunks, step.axis, length)
    axes = [None if axis == step.axis else axis for axis in range(len(shape))]
    return x.viewed(lambda x: da.broadcast_to(x.array, shape, chunks), axes)


def reshape(step: steps.Reshape, shape: Shape, x: Chunks) -> Chunks:
    return reshaped(x, shape)


def reshaped(x: Chunks, shape: Shape) -> Chunks:
    """Where both shapes start an axis at the same place in row-major order, those axes link."""
    if shape == x.shape:
        return x
    old, new, links = _axis_starts(x.shape), _axis_starts(shape), []
    kept: list[int | None] = [None] * len(shape)
    for start in old.keys() & new.keys():
        extent, result_extent = x.shape[old[start]], shape[new[start]]
        parts = math.gcd(extent, result_extent)
        links.append(Link(old[start], new[start], extent // parts, result_extent // parts))
        kept[new[start]] = old[start] if extent == result_extent else None
    if x.excess(nearest_edges(x, links)) > 1:
        # Dask can cut inner axes too, but cannot merge and split the same axes in one step.
        ends = [*sorted(old.keys() & new.keys()), math.prod(shape)]
        merged = [stop // start for start, stop in itertools.pairwise(ends)]
        return Chunks(x.copied().array.reshape(merged).reshape(shape), x.dtype, is_copy=True)
    arguments = functools.partial(_reshape_arguments, x.scaling)
    if old.keys() <= new.keys():  # Axes are only split, which a view of any strides allows.
        return x.viewed(lambda x: linked(x, shape, links, None, arguments), kept)
    return Chunks(linked(x, shape, links, RESHAPE, arguments), x.dtype, is_copy=True)


def _reshape_arguments(scaling: Scaling | None, box: Box, shape: Shape) -> Any:
    return (shape, True), scaling_in(box, scaling)


def _axis_starts(shape: Shape) -> dict[int, int]:
    """Return the axes that are longer than 1, by the product of the sizes before them."""
    return {math.prod(shape[:axis]): axis for axis, extent in enumerate(shape) if extent > 1}


def windows(step: steps.Windows, shape: Shape, x: Chunks) -> Chunks:
    """A chunk of the result has windows that start in one chunk, and reads just what they cover."""
    axis, size, hop = step
    x = x.with_room_for(axis, size)
    spans, count, edges = x.spans(), shape[axis], x.edges[axis]
    most = max(x.chunk_limit // (x.beside(axis) * max(size, hop)), 1)
    starts = spans_between(min(-(-edge // hop), count) for edge in (*edges, count * hop))
    spans[axis] = [own[at : at + most] for own in starts for at in range(0, len(own), most)]
    tasks = []
    for box in itertools.product(*spans):
        low, high = box[axis][0] * hop, box[axis][-1] * hop + size
        inner = edges[bisect.bisect(edges, low) : bisect.bisect(edges, high)]
        covered = spans_between([low, *inner, high])
        parts = [x.task((*box[:axis], span, *box[axis + 1 :]), COPY) for span in covered]
        tasks.append((_unfolded, parts, axis, size, hop))
    return assembled(step, [*map(lengths, spans), (size,)], tasks, [x])


def _unfolded(parts: list[Any], axis: int, size: int, hop: int) -> Any:
    joined = run(CONCAT, tuple(parts), axis) if parts[1:] else parts[0]
    return run(UNFOLD, joined, (axis, size, hop))


def diagonal(step: steps.Diagonal, shape: Shape, x: Chunks) -> Chunks:
    """The diagonal is cut wherever it leaves a chunk, and each part is that of a square window."""
    firsts = {step.axis1: max(-step.offset, 0), step.axis2: max(step.offset, 0)}
    cuts = [edge - first for axis, first in firsts.items() for edge in x.edges[axis]]
    others = {axis: own for axis, own in enumerate(x.spans()) if axis not in firsts}
    spans = [*others.values(), spans_between(min(max(cut, 0), shape[-1]) for cut in cuts)]
    tasks = []
    for *beside, part in itertools.product(*spans):
        box = dict(zip(others, beside, strict=True))
        box |= {
            axis: range(part.start + first, part.stop + first) for axis, first in firsts.items()
        }
        tasks.append(x.task([box[axis] for axis in sorted(box)], _MAIN_DIAGONAL, tuple(firsts)))
    return assembled(step, list(map(lengths, spans)), tasks, [x])


def _main_diagonal(x: View, tag: object, axes: tuple[int, int]) -> Recipe:
    return x.diagonal(0, *axes), None, None


_MAIN_DIAGONAL = Operation("diagonal", _main_diagonal)
