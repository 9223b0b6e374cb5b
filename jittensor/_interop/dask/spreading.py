"""Operations that repeat, shift or scatter items, made of windows of chunks or of other calls."""

import itertools
from collections.abc import Hashable
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from jittensor._call.call import call
from jittensor._call.operation import Operation
from jittensor._checks import integer, integers
from jittensor._geometry.axes import axis_of, replaced
from jittensor._geometry.patterns import sides
from jittensor._geometry.regrouping import Side
from jittensor._geometry.views import imagined
from jittensor._interop.dask import assembling
from jittensor._interop.dask.chunks import (
    Chunked,
    Chunks,
    Whole,
    largest_chunk,
    lengths,
    spans_between,
)
from jittensor._ops.concat import CONCAT
from jittensor._ops.copy import COPY
from jittensor._ops.index_copy import INDEX_COPY
from jittensor._ops.index_select import INDEX_SELECT
from jittensor._ops.pad import PAD, as_widths
from jittensor._ops.pad_stack import HALVES_BEFORE
from jittensor._ops.rearrange import REARRANGE
from jittensor._ops.reshape import RESHAPE
from jittensor._ops.roll import ROLL, axis_shifts
from jittensor._ops.stack import STACKING
from jittensor._ops.take_along_dim import TAKE_ALONG_DIM
from jittensor._ops.unfold import UNFOLD
from jittensor_kernels.cpu.threads.count import single_threaded


def roll(x: Chunks, result: Whole, args: tuple[Any, Any]) -> Any:
    shifts, dims = args
    if dims is None and len(x.shape) > 1:
        line = _then(ROLL, _first(RESHAPE, x, (-1, True)), args)
        return _then(RESHAPE, line, (result.shape, True))
    spans = x.spans()
    for axis, shift in axis_shifts(imagined(x.shape, x.dtype), None, shifts, dims).items():
        cut = x.shape[axis] - shift
        own = spans_between([*x.edges[axis], cut])
        spans[axis] = sorted(own, key=lambda span: span.start < cut)
    tasks = [x.task(box, COPY, None) for box in itertools.product(*spans)]
    return Chunked(list(map(lengths, spans)), tasks, [x.array])


def tile(x: Chunks, result: Whole, _: object) -> Any:
    old, axes = (1,) * (len(result.shape) - len(x.shape)) + x.shape, range(-len(result.shape), 0)
    counts = {f"r{axis}": result.shape[axis] // old[axis] for axis in axes}
    left: Side = [[axis] for axis in range(-len(x.shape), 0)]
    right: Side = [[f"r{axis}", axis] if [axis] in left else [f"r{axis}"] for axis in axes]
    return _repeated(x, left, right, counts)


def repeat(x: Chunks, result: Whole, args: tuple[str, dict[str, Any]]) -> Any:
    return _repeated(x, *sides(args[0], len(x.shape)), args[1])


def repeat_interleave(x: Chunks, result: Whole, args: tuple[Any, Any]) -> Any:
    counts, dim = args
    axes, axis = range(len(x.shape)), 0 if dim is None else axis_of(dim, len(x.shape))
    if np.size(counts) > 1:
        indices = np.arange(x.shape[axis]).repeat(counts.astype(np.int64))
        return _first(INDEX_SELECT, x, (axis, indices))
    right: Side = [[*axes, "r"]] if dim is None else [[n, "r"] if n == axis else [n] for n in axes]
    return _repeated(x, [[n] for n in axes], right, {"r": np.asarray(counts).item()})


def _repeated(x: Chunks, left: Side, right: Side, given: dict[Any, Any]) -> Any:
    """Give each new factor a last axis, in chunks that a worker has room for, and rearrange."""
    names: dict[Hashable, str] = {f: f"f{n}" for n, f in enumerate(itertools.chain(*right))}
    new = [factor for factor in names if not any(factor in group for group in left)]
    counts = [integer(getattr(factor, "value", None) or given[factor], "a count") for factor in new]
    room, steps = x.chunk_limit // largest_chunk(x.edges), []
    for count in counts:
        steps.append(min(count, room))
        room //= steps[-1]
    array = _converted(x)[(..., *[None] * len(new))]
    chunks = (*array.chunks[: len(x.shape)], *steps)
    spread = da.broadcast_to(array, (*x.shape, *counts), chunks)
    pattern = " -> ".join(
        " ".join(f"({' '.join(map(names.__getitem__, group))})" for group in side)
        for side in ([*left, *[[factor] for factor in new]], right)
    )
    return _then(REARRANGE, spread, (pattern, {names[f]: n for f, n in given.items()}))


def unfold(x: Chunks, result: Whole, args: tuple[Any, Any, Any]) -> Any:
    """A chunk of the result has windows that start in one chunk, and reads just what they cover."""
    axis, (size, step) = axis_of(args[0], len(x.shape)), integers(args[1:], "size and step")
    x = _within_limit(x, axis, size)
    spans, count = x.spans(), result.shape[axis]
    most = max(x.chunk_limit // (_beside(x, axis) * max(size, step)), 1)
    starts = spans_between(min(-(-edge // step), count) for edge in (*x.edges[axis], count * step))
    batches = [own[at : at + most] for own in starts for at in range(0, len(own), most)]
    tasks, edges = [], np.array(x.edges[axis])
    for box in itertools.product(*spans[:axis], batches, *spans[axis + 1 :]):
        low, high = box[axis][0] * step, box[axis][-1] * step + size
        covered = spans_between(
            [low, *edges[slice(*edges.searchsorted([low, high]))].tolist(), high]
        )
        parts = [x.task((*box[:axis], span, *box[axis + 1 :]), COPY, None) for span in covered]
        tasks.append((_unfolded, parts, axis, size, step))
    spans[axis] = batches
    return Chunked([*map(lengths, spans), (size,)], tasks, [x.array])


def _unfolded(parts: list[Any], axis: int, size: int, step: int) -> Any:
    with single_threaded():
        joined = call(CONCAT, tuple(parts), axis, None, None, None) if parts[1:] else parts[0]
        return call(UNFOLD, joined, (axis, size, step), None, None, None)


def take_along_dim(x: Chunks, result: Whole, args: tuple[NDArray[Any], Any]) -> Any:
    """Lines with indices of their own are each brought into one chunk."""
    indices, axis = args[0], axis_of(args[1], len(x.shape))
    extent, count = x.shape[axis], indices.shape[axis]
    if indices.size == count:
        return _first(INDEX_SELECT, x, (axis, indices.ravel()))
    if (shape := replaced(result.shape, axis, extent)) != x.shape:
        x = Chunks(da.broadcast_to(_converted(x), shape), x.dtype)
    x = _within_limit(x, axis, extent)
    x = x.rechunked([[0, extent] if n == axis else own for n, own in enumerate(x.edges)])
    spans, tasks = x.spans(), []
    spans[axis] = spans_between(
        [*range(0, count, max(x.chunk_limit // _beside(x, axis), 1)), count]
    )
    for box in itertools.product(*spans):
        ends = zip(box, indices.shape, strict=True)
        own = indices[tuple(slice(s.start, s.stop) if n > 1 else slice(1) for s, n in ends)]
        line = (*box[:axis], range(extent), *box[axis + 1 :])
        tasks.append(x.task(line, TAKE_ALONG_DIM, (own, axis)))
    return Chunked(list(map(lengths, spans)), tasks, [x.array])


def index_copy(inputs: list[Chunks], result: Whole, args: tuple[Any, NDArray[Any]]) -> Any:
    """Each chunk of the target gets the rows of the source that win a place in it."""
    (target, source), axis, indices = inputs, axis_of(args[0], len(result.shape)), args[1]
    if not indices.size:
        return target.array
    flat = indices.ravel().astype(np.int64) % result.shape[axis]
    places, from_end = np.unique(flat[::-1], return_index=True)
    shape, rows = replaced(result.shape, axis, *indices.shape), _converted(source)
    rows = da.broadcast_to(rows[(0,) * (rows.ndim - len(shape))], shape)
    if indices.ndim != 1:
        rows = _then(RESHAPE, rows, (replaced(result.shape, axis, len(flat)), True))
    rows = _then(INDEX_SELECT, rows, (axis, len(flat) - 1 - from_end))
    edges, chunks = target.edges[axis], target.array.chunks
    ends = places.searchsorted(edges).tolist()
    rows = rows.rechunk(replaced(chunks, axis, lengths(spans_between(ends))))  # type: ignore[arg-type]
    numbers = {start: number for number, start in enumerate(sorted(set(ends)))}
    tasks: list[Any] = []
    for at in itertools.product(*map(range, map(len, chunks))):
        key, (start, stop) = (target.array.name, *at), ends[at[axis] : at[axis] + 2]
        own = (rows.name, *replaced(at, axis, numbers[start]))
        local = places[start:stop] - edges[at[axis]]
        tasks.append((_updated, key, own, axis, local) if start < stop else key)
    return Chunked(chunks, tasks, [target.array, rows])


def _updated(chunk: Any, rows: Any, axis: int, indices: NDArray[np.int64]) -> Any:
    with single_threaded():
        return call(INDEX_COPY, (chunk, rows), (axis, indices), None, None, None)


def pad(x: Chunks, result: Whole, args: tuple[Any, str, Any]) -> Any:
    """Crop by the negative widths, and leave the rest to `assembling`."""
    pairs = as_widths(args[0], len(x.shape), None)
    if min(map(min, pairs), default=0) < 0:
        ends = zip(pairs, x.shape, strict=True)
        kept = tuple(slice(max(-before, 0), n + min(after, 0)) for (before, after), n in ends)
        x = Chunks(_converted(x)[kept], x.dtype)
        args = [(max(before, 0), max(after, 0)) for before, after in pairs], *args[1:]
    return assembling.pad(x, result, args)


def pad_stack(inputs: list[Chunks], result: Whole, args: tuple[Any, ...]) -> Any:
    value, halves, padded = args[0], HALVES_BEFORE[args[3]], []
    for x in inputs:
        spares = [size - own for size, own in zip(result.shape[1:], x.shape, strict=True)]
        widths = {n: (k * halves // 2, k - k * halves // 2) for n, k in enumerate(spares)}
        padded.append(_first(PAD, x, (widths, "constant", value)))
    # A stack is cut wherever any input is.
    chunks = max(padded, key=lambda array: array.npartitions).chunks
    return call(STACKING, tuple([a.rechunk(chunks) for a in padded]), 0, None, x.dtype, None)


def _first(operation: Operation, x: Chunks, args: Any) -> Any:
    """Return a lazy call that also converts and scales."""
    return call(operation, x.array, args, None, x.dtype, x.scaling)


def _then(operation: Operation, array: Any, args: Any) -> Any:
    return call(operation, array, args, None, None, None)


def _converted(x: Chunks) -> Any:
    """Return the input in the result's dtype, with no empty chunk, which Dask cannot broadcast."""
    x = x.rechunked(x.edges)
    return _first(COPY, x, None) if x.scaling or x.dtype != x.array.dtype else x.array


def _beside(x: Chunks, axis: int) -> int:
    """Return the most items that a chunk has at one index of an axis."""
    return largest_chunk(x.edges[:axis] + x.edges[axis + 1 :])


def _within_limit(x: Chunks, axis: int, length: int) -> Chunks:
    """Cut the other axes until a worker has room for `length` indices of this one."""
    edges, limit = list(x.edges), x.chunk_limit
    for other, extent in enumerate(x.shape):
        excess = largest_chunk([*edges[:axis], [0, length], *edges[axis + 1 :]]) // limit
        if other != axis and excess > 1:
            step = max(largest_chunk([edges[other]]) // excess, 1)
            edges[other] = [*range(0, extent, step), extent]
    return x.rechunked(edges)
