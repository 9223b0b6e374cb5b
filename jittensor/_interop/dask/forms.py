"""The rule for each source form. It takes the form, the result's shape and the inputs."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from numpy.typing import NDArray

from jittensor._checks import Shape
from jittensor._geometry.axes import replaced
from jittensor._interop.dask.chunks import Chunks, Task, assembled, lengths, run, spans_between
from jittensor._interop.dask.steps import reshaped
from jittensor._ops.concat import CONCAT
from jittensor._ops.copy import COPY
from jittensor._ops.index_copy import INDEX_COPY
from jittensor._ops.index_select import INDEX_SELECT
from jittensor._ops.repeat_interleave import REPEAT_INTERLEAVE
from jittensor._ops.stack import STACKING
from jittensor._ops.take_along_dim import TAKE_ALONG_DIM
from jittensor._primitives import forms

_MOST_SPLITS = 4
"""A stack rechunks its inputs rather than have this many times the chunks of the finest one."""


def join(form: forms.Join, shape: Shape, *inputs: Chunks) -> Chunks:
    axis, spans = form.axis, _shared_spans(inputs)
    parts = [(x, span) for x in inputs for span in spans_between(x.edges[axis])]
    tasks = [
        x.task((*before, span, *after), COPY)
        for before in itertools.product(*spans[:axis])
        for x, span in parts
        for after in itertools.product(*spans[axis + 1 :])
    ]
    spans[axis] = [span for _, span in parts]
    return assembled(form, list(map(lengths, spans)), tasks, inputs)


def stack(form: forms.Stack, shape: Shape, *inputs: Chunks) -> Chunks:
    axis, spans = form.axis, _shared_spans(inputs)
    finest = max(inputs, key=lambda x: x.array.npartitions)
    if math.prod(map(len, spans)) > _MOST_SPLITS * finest.array.npartitions:
        inputs, spans = tuple([x.rechunked(finest.edges) for x in inputs]), finest.spans()
    tasks = [
        x.task((*before, *after), STACKING, axis)
        for before in itertools.product(*spans[:axis])
        for x in inputs
        for after in itertools.product(*spans[axis:])
    ]
    spans.insert(axis, [range(1)] * len(inputs))
    return assembled(form, list(map(lengths, spans)), tasks, inputs)


def _shared_spans(inputs: Sequence[Chunks]) -> list[list[range]]:
    """Cut each axis wherever any input is cut."""
    per_axis = zip(*[x.edges for x in inputs], strict=True)
    return [spans_between(itertools.chain(*edges)) for edges in per_axis]


def roll(form: forms.Roll, shape: Shape, x: Chunks) -> Chunks:
    spans, totals = x.spans(), dict.fromkeys(form.axes, 0)
    for axis, shift in zip(form.axes, form.shifts, strict=True):
        totals[axis] += shift
    for axis, total in totals.items():
        cut = -total % shape[axis]
        own = spans_between([*x.edges[axis], cut])
        spans[axis] = sorted(own, key=lambda span: span.start < cut)
    return x.windowed(spans)


def repeat(form: forms.Repeat, shape: Shape, x: Chunks) -> Chunks:
    """A chunk of the result repeats entries of one chunk, and may cut the first and last short."""
    axis, spans = form.axis, x.spans()
    starts = np.concatenate([[0], form.counts.cumsum(dtype=np.int64)])
    full = range(0, shape[axis], max(x.chunk_limit // x.beside(axis), 1))
    spans[axis], tasks = spans_between([*starts[x.edges[axis]].tolist(), *full]), []
    for box in itertools.product(*spans):
        low, high = box[axis].start, box[axis].stop
        first, stop = int(starts.searchsorted(low, "right")) - 1, int(starts.searchsorted(high))
        counts = np.diff(starts[first : stop + 1].clip(low, high))
        entries = (*box[:axis], range(first, stop), *box[axis + 1 :])
        tasks.append(x.task(entries, REPEAT_INTERLEAVE, (counts, axis)))
    return assembled(form, list(map(lengths, spans)), tasks, [x])


def gather(form: forms.Gather, shape: Shape, x: Chunks) -> Chunks:
    """Each chunk of the result gathers from just the chunks that its indices lie in."""
    axis, spans, index_shape = form.axis, x.spans(), form.indices.shape
    indices = np.asarray(form.indices.astype(np.int64) % x.shape[axis])
    batches, index_chunks = [indices], []
    if index_shape:
        rows = max(max(lengths(spans[axis])) // math.prod(index_shape[1:]), 1)
        batches = [indices[start : start + rows] for start in range(0, len(indices), rows)]
        index_chunks = [tuple(map(len, batches)), *[(extent,) for extent in index_shape[1:]]]
    routes = [_route(batch, spans[axis]) for batch in batches]
    name = f"jittensor_pick-{tokenize(x.array.name, axis, indices, x.dtype, x.scaling)}"
    tasks: list[Task] = []
    earlier: dict[Any, Task] = {}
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
    return assembled(form, chunks, tasks, [x], earlier)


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
    return run(INDEX_SELECT, run(CONCAT, tuple(parts), axis), (axis, order))


def gather_along(form: forms.GatherAlong, shape: Shape, x: Chunks) -> Chunks:
    """Lines with indices of their own are each brought into one chunk."""
    axis, indices = form
    extent, count = x.shape[axis], indices.shape[axis]
    if indices.size == count:
        return gather(forms.Gather(axis, indices.ravel()), shape, x)
    if (lines := replaced(shape, axis, extent)) != x.shape:
        # Dask cannot broadcast an array that has an empty chunk.
        x = Chunks(da.broadcast_to(x.rechunked(x.edges).converted().array, lines), x.dtype)
    x = x.with_room_for(axis, extent)
    x = x.rechunked([[0, extent] if n == axis else own for n, own in enumerate(x.edges)])
    spans, tasks = x.spans(), []
    spans[axis] = spans_between([*range(0, count, max(x.chunk_limit // x.beside(axis), 1)), count])
    for box in itertools.product(*spans):
        ends = zip(box, indices.shape, strict=True)
        own = indices[tuple(slice(s.start, s.stop) if n > 1 else slice(1) for s, n in ends)]
        line = (*box[:axis], range(extent), *box[axis + 1 :])
        tasks.append(x.task(line, TAKE_ALONG_DIM, (own, axis)))
    return assembled(form, list(map(lengths, spans)), tasks, [x])


def scatter(form: forms.Scatter, shape: Shape, target: Chunks, rows: Chunks) -> Chunks:
    """Each chunk of the target gets the rows that win a place in it."""
    axis, indices = form
    if not indices.size:
        return target
    flat = indices.ravel().astype(np.int64) % shape[axis]
    places, from_end = np.unique(flat[::-1], return_index=True)
    rows = reshaped(rows, replaced(shape, axis, len(flat)))
    winners = forms.Gather(axis, len(flat) - 1 - from_end)
    rows = gather(winners, replaced(shape, axis, len(places)), rows)
    target = target.rechunked(target.edges).converted()
    edges = target.edges[axis]
    ends = places.searchsorted(edges).tolist()
    rows = rows.rechunked([*target.edges[:axis], ends, *target.edges[axis + 1 :]])
    numbers = {start: number for number, start in enumerate(sorted(set(ends)))}
    tasks: list[Task] = []
    for at in itertools.product(*map(range, target.array.numblocks)):
        key, (start, stop) = (target.array.name, *at), ends[at[axis] : at[axis] + 2]
        own = (rows.array.name, *replaced(at, axis, numbers[start]))
        local = places[start:stop] - edges[at[axis]]
        tasks.append((_updated, key, own, axis, local) if start < stop else key)
    return assembled(form, target.array.chunks, tasks, [target, rows])


def _updated(chunk: Any, rows: Any, axis: int, indices: NDArray[np.int64]) -> Any:
    return run(INDEX_COPY, (chunk, rows), (axis, indices))
