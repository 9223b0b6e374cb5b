"""Operations that put a result together from parts. Most read windows of the chunks as they are."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from dask.base import tokenize
from numpy.typing import NDArray

from jittensor._arrays.constants import as_constant
from jittensor._call.call import call
from jittensor._call.operation import Operation
from jittensor._geometry.axes import numbered_axis
from jittensor._interop.dask.chunks import (
    Chunked,
    Chunks,
    GraphEntry,
    Whole,
    lengths,
    longest,
    scaling_between,
    spans_between,
)
from jittensor._interop.dask.reordering import reshape
from jittensor._ops.concat import CONCAT
from jittensor._ops.copy import COPY
from jittensor._ops.index_select import INDEX_SELECT
from jittensor._ops.pad import PAD, as_widths
from jittensor._ops.stack import STACKING
from jittensor._primitives.forms import Widths
from jittensor_kernels.cpu.threads.count import single_threaded

_MIRRORED = ("reflect", "symmetric")
_PERIODIC = (*_MIRRORED, "wrap")
_MANY_PERIODS = 4


def concat(sources: Sequence[Chunks], result: Whole, dim: Any) -> Chunked:
    if dim is None:
        flat = [reshape(x, Whole((x.array.size,))) for x in sources if x.array.size]
        return Chunked(
            [tuple(length for part in flat for length in part.chunks[0])],
            [(part.name, number) for part in flat for number in range(part.npartitions)],
            flat,
        )
    axis = numbered_axis(dim, len(result.shape))
    parts, start = [], 0
    for x in sources:
        stop, scaling = start + x.shape[axis], x.scaling
        is_along = scaling and scaling.dim in (axis, axis - len(result.shape))
        if scaling and is_along and scaling.length == result.shape[axis]:
            x = dataclasses.replace(x, scaling=scaling_between(scaling, start, stop))
        parts += [(x, [span]) for span in spans_between(x.edges[axis])]
        start = stop
    spans = _shared_spans(sources)
    chunks = list(map(lengths, spans))
    chunks[axis] = lengths(span for _, (span,) in parts)
    tasks = _joined(spans[:axis], parts, spans[axis + 1 :], COPY, None)
    return Chunked(chunks, tasks, [x.array for x in sources])


def stack(sources: Sequence[Chunks], result: Whole, dim: Any) -> Chunked:
    axis, spans = numbered_axis(dim, len(result.shape)), _shared_spans(sources)
    chunks = list(map(lengths, spans))
    chunks.insert(axis, (1,) * len(sources))
    tasks = _joined(spans[:axis], [(x, []) for x in sources], spans[axis:], STACKING, axis)
    return Chunked(chunks, tasks, [x.array for x in sources])


def _shared_spans(sources: Sequence[Chunks]) -> list[list[range]]:
    """Cut each axis wherever any input is cut."""
    per_axis = zip(*[x.edges for x in sources], strict=True)
    return [spans_between(itertools.chain(*edges)) for edges in per_axis]


def _joined(
    outer: list[list[range]],
    parts: list[tuple[Chunks, list[range]]],
    inner: list[list[range]],
    operation: Operation,
    args: Any,
) -> list[GraphEntry]:
    return [
        x.task((*before, *own, *after), operation, args)
        for before in itertools.product(*outer)
        for x, own in parts
        for after in itertools.product(*inner)
    ]


class _Padded(NamedTuple):
    """Indices of one axis of the input, and how much border they get."""

    span: range
    before: int = 0
    after: int = 0


def pad(x: Chunks, result: Whole, call_args: tuple[Any, str, Any]) -> Chunked:
    widths, mode, value = call_args
    value = as_constant(value, x.dtype) if mode == "constant" else None
    pairs = as_widths(widths, len(x.shape), None)
    steps = _border_steps(x, pairs)
    x = x.rechunked(list(map(_long_ends, x.edges, pairs, steps, itertools.repeat(mode))))
    if mode in _PERIODIC:
        parts = list(map(_repeated, x.spans(), pairs, steps, itertools.repeat(mode)))
    else:
        parts = list(map(_bordered, x.spans(), pairs))
        if x.excess(map(_padded_edges, parts)) > 1:
            parts = list(map(_cut_borders, x.spans(), pairs, steps, itertools.repeat(mode)))
    places = [spans_between(_padded_edges(own)) for own in parts]
    chunks = list(map(lengths, places))
    tasks = []
    for picked, place in zip(itertools.product(*parts), itertools.product(*places), strict=True):
        fill = 0 if value is None else _broadcast_part(value, place)
        args = [part[1:] for part in picked], mode, fill
        tasks.append(x.task([part.span for part in picked], PAD, args))
    return Chunked(chunks, tasks, [x.array])


def _border_steps(x: Chunks, pairs: Widths) -> list[int]:
    """Return how long a chunk may get. Padded axes share the room that the input's chunks leave."""
    chunk_shape = [max(longest(edges), 1) for edges in x.edges]
    growth = (x.chunk_limit / math.prod(chunk_shape)) ** (1 / max(sum(map(any, pairs)), 1))
    return [max(int(extent * growth), 1) for extent in chunk_shape]


def _long_ends(edges: list[int], pair: tuple[int, int], step: int, mode: str) -> list[int]:
    """Merge chunks under a narrow reflection, and all of a short axis that repeats many times."""
    (before, after), end = pair, edges[-1]
    if mode in _PERIODIC and end <= step and max(pair) > _MANY_PERIODS * end:
        return [0, end]
    if mode in _MIRRORED and max(pair) < longest(edges):
        return [0, *[edge for edge in edges if before < edge < end - after], end]
    return edges


def _bordered(spans: list[range], pair: tuple[int, int]) -> list[_Padded]:
    before, after = pair
    if len(spans) < 2:
        return [_Padded(spans[0] if spans else range(0), before, after)]
    return [_Padded(spans[0], before), *map(_Padded, spans[1:-1]), _Padded(spans[-1], 0, after)]


def _repeated(spans: list[range], pair: tuple[int, int], step: int, mode: str) -> list[_Padded]:
    """Divide an axis whose border reflects or wraps it."""
    (before, after), end = pair, spans[-1].stop
    skipped = int(mode == "reflect")
    if len(spans) == 1:
        # Each chunk but the first starts where a period does, and so with the input itself.
        period = end if mode == "wrap" else max(2 * (end - skipped), 1)
        length = max(step // period, 1) * period
        ahead, lead = divmod(before, length)
        behind, rest = divmod(after, length)
        parts = [_Padded(spans[0], 0, length - end)] * (ahead + behind) + [
            _Padded(spans[0], 0, rest)
        ]
        return [parts[0]._replace(before=lead), *parts[1:]]
    if mode in _MIRRORED and before < len(spans[0]) and after < len(spans[-1]):
        return _bordered(spans, pair)
    # A wide border is made of windows on the chunks, going outwards from each end.
    backwards = [span[::-1] for span in reversed(spans)]
    if mode == "wrap":
        left, right = backwards, spans
    else:
        up, down = [spans[0][skipped:], *spans[1:]], [backwards[0][skipped:], *backwards[1:]]
        left, right = up + down, down + up
    windows = [span[::-1] for span in reversed(_cycled(left, before))]
    return list(map(_Padded, [*windows, *spans, *_cycled(right, after)]))


def _cycled(period: list[range], count: int) -> list[range]:
    """Return the first `count` indices of a period that repeats."""
    taken, endless = [], itertools.cycle(filter(None, period))
    while count:
        taken.append(next(endless)[:count])
        count -= len(taken[-1])
    return taken


def _cut_borders(spans: list[range], pair: tuple[int, int], step: int, mode: str) -> list[_Padded]:
    """Give the borders chunks of their own, each made of the end item or of no input at all."""
    kept, end = int(mode == "edge"), spans[-1].stop if spans else 0
    before, after = (
        [_Padded(span, min(step, width - start) - kept) for start in range(0, width, step)]
        for span, width in zip((range(kept), range(end - kept, end)), pair, strict=True)
    )
    return [*before, *map(_Padded, spans), *after]


def _padded_edges(parts: list[_Padded]) -> list[int]:
    return [0, *itertools.accumulate(before + len(span) + after for span, before, after in parts)]


def _broadcast_part(value: NDArray[Any], place: Sequence[range]) -> NDArray[Any]:
    own = zip(value.shape, place[len(place) - value.ndim :], strict=True)
    window = [slice(None) if size == 1 else slice(span.start, span.stop) for size, span in own]
    return value[(*window, ...)]


def index_select(x: Chunks, result: Whole, args: tuple[Any, NDArray[Any]]) -> Chunked:
    """Each chunk of the result gathers from just the chunks that its indices lie in."""
    axis, spans = numbered_axis(args[0], x.array.ndim), x.spans()
    indices, index_shape = np.asarray(args[1].astype(np.int64) % x.shape[axis]), args[1].shape
    batches, index_chunks = [indices], []
    if index_shape:
        rows = max(max(lengths(spans[axis])) // math.prod(index_shape[1:]), 1)
        batches = [indices[start : start + rows] for start in range(0, len(indices), rows)]
        index_chunks = [tuple(map(len, batches)), *[(extent,) for extent in index_shape[1:]]]
    routes = [_route(batch, spans[axis]) for batch in batches]
    name = f"jittensor_pick-{tokenize(x.array.name, args, x.dtype, x.scaling)}"
    tasks: list[GraphEntry] = []
    earlier: dict[Any, GraphEntry] = {}
    for before in itertools.product(*spans[:axis]):
        for picks, order in routes:
            for after in itertools.product(*spans[axis + 1 :]):
                parts = [
                    x.task((*before, span, *after), INDEX_SELECT, (axis, own))
                    for span, own in picks
                ]
                if order is None:
                    tasks += parts
                    continue
                # Each part is a task of its own, so that its chunk can be freed before the next.
                keys = [(name, len(earlier) + number) for number in range(len(parts))]
                earlier.update(zip(keys, parts, strict=True))
                tasks.append((_in_order, keys, axis, order))
    chunks = list(map(lengths, spans))
    chunks[axis : axis + 1] = index_chunks
    return Chunked(chunks, tasks, [x.array], earlier)


def _route(
    indices: NDArray[np.int64], spans: list[range]
) -> tuple[list[tuple[range, NDArray[np.int64]]], NDArray[np.intp] | None]:
    """Return the indices within each span, and if there are several, where each one ends up."""
    owners = np.searchsorted([span.stop for span in spans], indices.ravel(), "right")
    used, counts = np.unique(owners, return_counts=True)
    if len(used) == 1:
        return [(spans[used[0]], np.asarray(indices - spans[used[0]].start))], None
    by_owner = np.argsort(owners, kind="stable")
    groups = np.split(indices.ravel()[by_owner], np.cumsum(counts)[:-1])
    picks = [(spans[n], own - spans[n].start) for n, own in zip(used, groups, strict=True)]
    return picks, np.argsort(by_owner).reshape(indices.shape)


def _in_order(parts: list[Any], axis: int, order: NDArray[np.intp]) -> Any:
    with single_threaded():
        joined = call(CONCAT, tuple(parts), axis, None, None, None)
        return call(INDEX_SELECT, joined, (axis, order), None, None, None)
