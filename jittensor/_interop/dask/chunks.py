"""One input of a lazy call, and the tasks that read its chunks."""

import bisect
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.blockwise import BlockIndex, blockwise
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes

from jittensor._call.call import Request, call
from jittensor._call.operation import Operation
from jittensor._call.scaling import Scaling
from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._geometry.axes import numbered_axis
from jittensor._geometry.layout import Layout
from jittensor._geometry.tags import Tag
from jittensor_kernels.cpu.threads.count import single_threaded

Box = Sequence[range]
"""Indices of each axis of an input, all inside one chunk. They may run backwards."""

GraphEntry = tuple[Any, ...]
"""A function and its arguments, or another chunk's key, as Dask's graphs have them."""


class Whole(NamedTuple):
    """What the whole call gives."""

    shape: Shape
    tag: Tag | None = None


class Chunked(NamedTuple):
    """A result: its chunks' lengths along each axis, and their tasks in row-major order."""

    chunks: Sequence[Shape]
    tasks: list[GraphEntry]
    arrays: list[Any]
    """The Dask arrays that the tasks read."""
    earlier: dict[Any, GraphEntry] | None = None
    """Other tasks that they read, by key."""


@dataclasses.dataclass(frozen=True, eq=False)
class ChunkCall:
    request: Request
    window: tuple[slice, ...] | None = None

    def __call__(self, chunk: Any) -> Any:
        operation, _, args, _, dtype, scaling = self.request
        # Dask already runs one task on each core.
        with single_threaded():
            part = chunk[self.window] if self.window else chunk
            return call(
                operation, (part,) if operation.takes_list else part, args, None, dtype, scaling
            )


@dataclasses.dataclass(frozen=True, eq=False)
class _BlockCall:
    """The call for any chunk of a blockwise layer. Each task works out its own arguments."""

    operation: Operation
    args: Callable[[Box, Shape], Any]
    dtype: DType
    scaling: Scaling | None
    layout: Layout | None
    spans: list[list[range]]
    result_axes: list[int | None]
    chunks: Sequence[Shape]

    def __call__(self, chunk: Any, place: tuple[int, ...]) -> Any:
        while isinstance(chunk, list):  # an axis that the result lacks
            (chunk,) = chunk
        pairs = zip(self.spans, self.result_axes, strict=True)
        box = [own[0 if axis is None else place[axis]] for own, axis in pairs]
        args = self.args(box, tuple([own[n] for own, n in zip(self.chunks, place, strict=True)]))
        scaling = _scaling_in(box, self.scaling, self.layout)
        return ChunkCall(Request(self.operation, None, args, None, self.dtype, scaling))(chunk)


@dataclasses.dataclass(frozen=True)
class Chunks:
    array: Any
    dtype: DType
    """The dtype of the result."""
    scaling: Scaling | None = None
    layout: Layout | None = None
    """What the letter of `scale_dim` refers to."""

    @functools.cached_property
    def edges(self) -> list[list[int]]:
        """For each axis, where its chunks start, and where the last one ends."""
        return [[0, *itertools.accumulate(map(int, axis))] for axis in self.array.chunks]

    @property
    def shape(self) -> Shape:
        return tuple(map(int, self.array.shape))

    @functools.cached_property
    def chunk_limit(self) -> int:
        """The items that a worker is known to have room for."""
        configured: int = parse_bytes(dask.config.get("array.chunk-size")) // self.array.itemsize
        return max(configured, largest_chunk(self.edges), 1)

    def excess(self, edges: Iterable[Sequence[int]]) -> int:
        """How many times the limit fits in the largest chunk between these edges."""
        return largest_chunk(edges) // self.chunk_limit

    def spans(self) -> list[list[range]]:
        return list(map(spans_between, self.edges))

    def rechunked(self, edges: Sequence[Iterable[int]]) -> "Chunks":
        chunks = tuple(lengths(spans_between(axis)) or (0,) for axis in edges)
        return dataclasses.replace(self, array=self.array.rechunk(chunks))

    def task(self, box: Box, operation: Operation, args: Any) -> GraphEntry:
        """Return the task that runs an operation on one box."""
        position, window, is_whole = [], [], True
        for span, edges in zip(box, self.edges, strict=True):
            number = min(bisect.bisect(edges, span.start), len(edges) - 1) - 1
            position.append(number)
            window.append(_as_slice(span, edges[number]))
            is_whole &= span == range(edges[number], edges[number + 1])
        scaling = _scaling_in(box, self.scaling, self.layout)
        request = Request(operation, None, args, None, self.dtype, scaling)
        return ChunkCall(request, None if is_whole else tuple(window)), (self.array.name, *position)

    def blockwise(
        self,
        result_axes: list[int | None],
        chunks: Sequence[Shape],
        operation: Operation,
        args: Callable[[Box, Shape], Any],
    ) -> Any:
        """Return the array whose every chunk is an operation on one whole chunk of this one.

        Each axis is cut as its entry of `result_axes` is, or else is whole. `args` gives the
        arguments for a box and the shape that it is to become, and must be fit to pickle.
        """
        x, rank, counts = self.array, len(chunks), tuple(map(len, chunks))
        how = args, self.dtype, self.scaling, self.layout, self.spans(), result_axes, chunks
        name = f"jittensor_{operation.name}-{tokenize(x.name, *how)}"
        own = tuple(rank + n if axis is None else axis for n, axis in enumerate(result_axes))
        indices = tuple(range(rank))
        layer = blockwise(
            _BlockCall(operation, *how),
            name,
            indices,
            *(x.name, own, BlockIndex(counts), indices),
            numblocks={x.name: x.numblocks},
            new_axes={axis: chunks[axis] for axis in indices if axis not in own},
        )
        return as_array(name, layer, [x], chunks, self.dtype)


def as_array(name: str, layer: Any, inputs: list[Any], chunks: Any, dtype: DType) -> Any:
    graph = HighLevelGraph.from_collections(name, layer, inputs)
    meta = da.utils.meta_from_array(inputs[0], len(chunks), dtype)
    return da.Array(graph, name, tuple(chunks), meta=meta)


def _as_slice(span: range, origin: int) -> slice:
    stop = span.stop - origin
    return slice(span.start - origin, None if stop < 0 else stop, span.step)


def _scaling_in(box: Box, scaling: Scaling | None, layout: Layout | None) -> Scaling | None:
    if scaling is None or scaling.length is None:
        return scaling
    if isinstance(scaling.dim, str):
        assert layout
        axis, weight = layout._digits(scaling.dim.upper())[0]
        return scaling_between(scaling, box[axis].start * weight, box[axis].stop * weight)
    span = box[numbered_axis(scaling.dim, len(box))]
    return scaling._replace(pairs=np.ascontiguousarray(scaling.pairs[_as_slice(span, 0)]))


def scaling_between(scaling: Scaling, start: int, stop: int) -> Scaling:
    return scaling if scaling.length is None else scaling._replace(pairs=scaling.pairs[start:stop])


def spans_between(edges: Iterable[int]) -> list[range]:
    """Return the runs of indices between edges, in order and none of them empty."""
    return [range(*ends) for ends in itertools.pairwise(sorted(set(edges)))]


def longest(edges: Sequence[int]) -> int:
    return max(stop - start for start, stop in itertools.pairwise(edges))


def largest_chunk(edges: Iterable[Sequence[int]]) -> int:
    return math.prod(map(longest, edges))


def lengths(spans: Iterable[range]) -> Shape:
    return tuple(map(len, spans))
