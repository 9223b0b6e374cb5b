"""One input of a lazy call, and the tasks that read its chunks."""

import bisect
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import dask
from dask.utils import parse_bytes

from jittensor._calls.call import call
from jittensor._calls.coefficients import Coefficients, Scaling
from jittensor._calls.job import Request
from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._geometry.form import Form, numbered_axis
from jittensor._geometry.layout import Layout
from jittensor._operations.recipe import Operation
from jittensor_kernels.cpu.threads import single_threaded

Box = Sequence[range]
"""Indices of each axis of an input, all inside one chunk."""

Task = tuple[Any, ...]
"""A function and its arguments, or another chunk's key, as Dask's graphs have them."""


class Chunked(NamedTuple):
    """A result: its chunks' lengths along each axis, and their tasks in row-major order."""

    chunks: Sequence[Shape]
    tasks: list[Task]
    arrays: list[Any]
    """The Dask arrays that the tasks read."""


@dataclasses.dataclass(frozen=True, eq=False)
class ChunkCall:
    request: Request
    window: tuple[slice, ...] | None = None

    def __call__(self, chunk: Any) -> Any:
        operation, args, dtype, coefs, table = self.request
        # Dask already runs one task on each core.
        with single_threaded():
            part = chunk[self.window] if self.window else chunk
            return call(operation, part, args, None, dtype, coefs, table)


@dataclasses.dataclass(frozen=True)
class Source:
    array: Any
    dtype: DType
    """The result's."""
    coefs: Coefficients | None = None
    layout: Layout | None = None
    """What the letter of `scale_dim` refers to."""

    @functools.cached_property
    def edges(self) -> list[list[int]]:
        """For each axis, where its chunks start, and where the last one ends."""
        return [[0, *itertools.accumulate(map(int, axis))] for axis in self.array.chunks]

    @property
    def form(self) -> Form:
        return form_of(self.array)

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

    def rechunked(self, edges: Sequence[Iterable[int]]) -> "Source":
        chunks = tuple(lengths(spans_between(axis)) or (0,) for axis in edges)
        return dataclasses.replace(self, array=self.array.rechunk(chunks))

    def task(
        self, box: Box, operation: Operation, args: tuple[Any, ...], table: Any = None
    ) -> Task:
        """Return the task that runs an operation on one box."""
        position, window, is_whole = [], [], True
        for span, edges in zip(box, self.edges, strict=True):
            number = min(bisect.bisect(edges, span.start), len(edges) - 1) - 1
            position.append(number)
            window.append(slice(span.start - edges[number], span.stop - edges[number]))
            is_whole &= len(span) == edges[number + 1] - edges[number]
        request = Request(operation, args, self.dtype, self._coefs_in(box), table)
        return ChunkCall(request, None if is_whole else tuple(window)), (self.array.name, *position)

    def _coefs_in(self, box: Box) -> Coefficients | None:
        if self.coefs is None or (dim := self.coefs.scaling.dim) is None:
            return self.coefs
        if isinstance(dim, str):
            assert self.layout
            axis, weight = self.layout._digits(dim.upper())[0]
        else:
            axis, weight = numbered_axis(dim, len(box)), 1
        return coefs_between(self.coefs, box[axis].start * weight, box[axis].stop * weight)


def coefs_between(coefs: Coefficients, start: int, stop: int) -> Coefficients:
    scale, bias, (dim, length) = coefs
    if length is None:
        return coefs
    scale, bias = (v if isinstance(v, float) else v[start:stop] for v in (scale, bias))
    return Coefficients(scale, bias, Scaling(dim, min(stop, length) - start))


def form_of(array: Any) -> Form:
    return Form.dense(tuple(map(int, array.shape)), array.dtype, "cpu")


def spans_between(edges: Iterable[int]) -> list[range]:
    """Return the runs of indices between edges, in order and none of them empty."""
    return [range(*ends) for ends in itertools.pairwise(sorted(set(edges)))]


def longest(edges: Sequence[int]) -> int:
    return max(stop - start for start, stop in itertools.pairwise(edges))


def largest_chunk(edges: Iterable[Sequence[int]]) -> int:
    return math.prod(map(longest, edges))


def lengths(spans: Iterable[range]) -> Shape:
    return tuple(map(len, spans))
