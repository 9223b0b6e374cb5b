"""A Dask array on its way through a call, and the tasks that read its chunks."""

import bisect
import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes

from jittensor._call.call import call
from jittensor._call.operation import Operation
from jittensor._call.scaling import Scaling
from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._ops.copy import COPY
from jittensor_kernels.cpu.threads.count import single_threaded

Box = Sequence[range]
"""Indices of each axis of an array, all inside one chunk. They may step, or run backwards."""

Task = tuple[Any, ...]
"""A function and its arguments, or another chunk's key, as Dask's graphs have them."""

Arguments = Callable[[Box, Shape], tuple[Any, Scaling | None]]
"""Takes a whole chunk and the shape that it is to become, and gives a call's `args` and scaling."""


def run(
    operation: Operation, x: Any, args: Any, dtype: Any = None, scaling: Scaling | None = None
) -> Any:
    """Make a call inside a task. It gets one thread, since Dask runs a task on each core."""
    with single_threaded():
        return call(operation, x, args, None, dtype, scaling)


@dataclasses.dataclass(frozen=True, eq=False)
class _WindowCall:
    """Runs an operation on a window of a chunk. With no operation, it gives a view."""

    window: tuple[slice, ...]
    operation: Operation | None = None
    args: Any = None
    dtype: DType | None = None
    scaling: Scaling | None = None

    def __call__(self, chunk: Any) -> Any:
        part = chunk[self.window] if self.window else chunk
        if self.operation is None:
            return part
        x = (part,) if self.operation.takes_list else part
        return run(self.operation, x, self.args, self.dtype, self.scaling)


@dataclasses.dataclass(frozen=True, eq=False)
class _BlockCall:
    """The call for any chunk of a blockwise layer. Each task works out its own arguments."""

    operation: Operation | None
    arguments: Arguments
    dtype: DType
    spans: list[list[range]]
    axes: Sequence[int | None]
    chunks: Sequence[Shape]

    def __call__(self, chunk: Any, block_id: Shape) -> Any:
        box = [own[number] for own, number in zip(self.spans, block_id, strict=True)]
        pairs = zip(self.chunks, self.axes, strict=True)
        shape = tuple([own[0 if axis is None else block_id[axis]] for own, axis in pairs])
        if self.operation is None:
            return chunk.reshape(shape)
        args, scaling = self.arguments(box, shape)
        return run(self.operation, chunk, args, self.dtype, scaling)

    def at_any_place(self, chunk: Any) -> Any:
        """Treat a chunk as the first one of its shape. It spares Dask a task for each place."""
        chunk = _only_chunk(chunk)
        axes = zip(self.spans, chunk.shape, strict=True)
        return self(chunk, tuple([operator.indexOf(map(len, own), length) for own, length in axes]))


@dataclasses.dataclass(frozen=True)
class Chunks:
    """A Dask array, with the conversion that the first kernel to read it will apply."""

    array: Any
    dtype: DType
    """The dtype of the result."""
    scaling: Scaling | None = None
    is_copy: bool = False
    """Whether our kernels wrote its chunks, which are then converted, dense and fit to return."""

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
        if chunks == self.array.chunks:
            return self
        return Chunks(self.array.rechunk(chunks), self.dtype, self.scaling)

    def beside(self, axis: int) -> int:
        """Return the most items that a chunk has at one index of an axis."""
        return largest_chunk(self.edges[:axis] + self.edges[axis + 1 :])

    def with_room_for(self, axis: int, length: int) -> "Chunks":
        """Cut the other axes until a worker has room for `length` indices of this one."""
        edges = list(self.edges)
        for other, extent in enumerate(self.shape):
            excess = self.excess([*edges[:axis], [0, length], *edges[axis + 1 :]])
            if other != axis and excess > 1:
                step = max(longest(edges[other]) // excess, 1)
                edges[other] = [*range(0, extent, step), extent]
        return self.rechunked(edges)

    def copied(self) -> "Chunks":
        return self if self.is_copy else self.each_chunk(COPY, None)

    def converted(self) -> "Chunks":
        return self.copied() if self.scaling or self.dtype != self.array.dtype else self

    def viewed(self, view: Callable[["Chunks"], Any], axes: Sequence[int | None]) -> "Chunks":
        """Take a view of the array, whose axes are these of the input, unchanged, or else None."""
        scaling = self.scaling
        if scaling and scaling.dim is not None:
            if scaling.dim not in axes:  # The coefficients could not follow their items.
                return self.copied().viewed(view, axes)
            scaling = Scaling(scaling.pairs, axes.index(scaling.dim))
        return Chunks(view(self), self.dtype, scaling)

    def windowed(self, spans: Sequence[Sequence[range]]) -> "Chunks":
        """Return views of the chunks, with a chunk for each combination of spans."""
        scaling = self.scaling
        if scaling and isinstance(scaling.dim, int):
            pairs = [scaling.pairs[_as_slice(span, 0)] for span in spans[scaling.dim]]
            scaling = Scaling(np.concatenate(pairs), scaling.dim)
        tasks = [self.task(box) for box in itertools.product(*spans)]
        chunks = list(map(lengths, spans))
        array = _as_array("window", spans, chunks, tasks, [self], self.array.dtype, {})
        return Chunks(array, self.dtype, scaling)

    def task(self, box: Box, operation: Operation | None = None, args: Any = None) -> Task:
        """Return the task that runs an operation on one box, or else takes a view of it."""
        position, window = [], []
        for span, edges in zip(box, self.edges, strict=True):
            number = min(bisect.bisect(edges, span.start), len(edges) - 1) - 1
            position.append(number)
            window.append(_as_slice(span, edges[number]))
        how = (operation, args, self.dtype, scaling_in(box, self.scaling)) if operation else ()
        return _WindowCall(tuple(window), *how), (self.array.name, *position)

    def each_chunk(self, operation: Operation, args: Any) -> "Chunks":
        """Run an operation that keeps the shape on every chunk."""
        arguments = functools.partial(_fixed, args, self.scaling)
        array = self.blockwise(range(len(self.shape)), self.array.chunks, operation, arguments)
        return Chunks(array, self.dtype, is_copy=True)

    def blockwise(
        self,
        axes: Sequence[int | None],
        chunks: Sequence[Shape],
        operation: Operation | None,
        arguments: Arguments,
    ) -> Any:
        """Return the array whose every chunk is an operation on one chunk, or a reshaped view.

        Each of its axes is cut as its entry of `axes` is, or else is whole, as are the axes that
        it lacks. Dask can fuse such a layer with its neighbours, and builds only the tasks in use.
        """
        x, dtype = self.array, self.dtype if operation else self.array.dtype
        spans = [[range(*ends) for ends in itertools.pairwise(own)] for own in self.edges]
        how = arguments, dtype, spans, axes, chunks
        label = operation.name if operation else "view"
        name = f"jittensor_{label}-{tokenize(x.name, *how)}"
        each = _BlockCall(operation, *how)
        function: Any = each.at_any_place
        if (self.scaling and self.scaling.length) or (operation and operation.zeroes_padding):
            # Coefficients and padding differ by place, which only `map_blocks` tells a task.
            meta = da.utils.meta_from_array(x, x.ndim, dtype)
            x, function = x.map_blocks(each, name=f"each_{name}", meta=meta), _only_chunk
        labels = [x.ndim + n if axis is None else axis for n, axis in enumerate(axes)]
        return da.blockwise(
            function,
            labels,
            x,
            range(x.ndim),
            name=name,
            new_axes={label: 1 for label in labels if label >= x.ndim},
            adjust_chunks=dict(zip(labels, chunks, strict=True)),
            align_arrays=False,
            meta=da.utils.meta_from_array(x, len(chunks), dtype),
        )


def assembled(
    primitive: tuple[Any, ...],
    chunks: Sequence[Shape],
    tasks: list[Task],
    inputs: Sequence[Chunks],
    earlier: dict[Any, Task] | None = None,
) -> Chunks:
    """Return the result of kernels' tasks, in row-major order. They may read `earlier` by key."""
    label, dtype = type(primitive).__name__.lower(), inputs[0].dtype
    how = tuple(primitive), str(dtype), [x.scaling for x in inputs]
    array = _as_array(label, how, chunks, tasks, inputs, dtype, earlier or {})
    return Chunks(array, dtype, is_copy=True)


def _as_array(
    label: str,
    how: object,
    chunks: Sequence[Shape],
    tasks: list[Task],
    inputs: Sequence[Chunks],
    dtype: DType,
    earlier: dict[Any, Task],
) -> Any:
    arrays = [x.array for x in inputs]
    # The chunks depend on Dask's settings too.
    name = f"jittensor_{label}-{tokenize(how, [x.name for x in arrays], chunks)}"
    keys = itertools.product([name], *[range(len(own)) for own in chunks])
    layer = dict(zip(keys, tasks, strict=True)) | earlier
    meta = da.utils.meta_from_array(arrays[0], len(chunks), dtype)
    return da.Array(HighLevelGraph.from_collections(name, layer, arrays), name, chunks, meta=meta)


def _only_chunk(chunk: Any) -> Any:
    while isinstance(chunk, list):  # Dask gives a list for each axis that the result lacks.
        (chunk,) = chunk
    return chunk


def _fixed(args: Any, scaling: Scaling | None, box: Box, shape: Shape) -> Any:
    return args, scaling_in(box, scaling)


def scaling_in(box: Box, scaling: Scaling | None) -> Scaling | None:
    if scaling is None or not isinstance(scaling.dim, int):
        return scaling
    pairs = scaling.pairs[_as_slice(box[scaling.dim], 0)]
    return Scaling(np.ascontiguousarray(pairs), scaling.dim)


def _as_slice(span: range, origin: int) -> slice:
    stop = span.stop - origin
    return slice(span.start - origin, None if stop < 0 else stop, span.step)


def spans_between(edges: Iterable[int]) -> list[range]:
    """Return the runs of indices between edges, in order and none of them empty."""
    return [range(*ends) for ends in itertools.pairwise(sorted(set(edges)))]


def longest(edges: Sequence[int]) -> int:
    return max(stop - start for start, stop in itertools.pairwise(edges))


def largest_chunk(edges: Iterable[Sequence[int]]) -> int:
    return math.prod(map(longest, edges))


def lengths(spans: Iterable[range]) -> Shape:
    return tuple(map(len, spans))
