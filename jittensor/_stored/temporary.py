"""Temporary files. They are in `TMPDIR` and have no name, so even a crash removes them."""

import itertools
import math
import mmap
import os
import sys
from bisect import bisect_left, bisect_right
from io import FileIO

import numpy as np

from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._geometry.views import View
from jittensor._stored.file_io import as_bytes, read_runs, write_runs
from jittensor._stored.planner import Pass
from jittensor._stored.stores import Box, Buffer, Part, Store, shape_of
from jittensor_kernels.forks import loading


def temporary_file(nbytes: int) -> FileIO:
    """Return a file with room for so many bytes, or raise at once if the disk has none."""
    with loading():
        import tempfile

    # Without `dir`, Python would keep to the folder that it found first.
    file = tempfile.TemporaryFile(buffering=0, dir=os.environ.get("TMPDIR") or None)  # noqa: SIM115
    try:
        if sys.platform == "linux":
            os.posix_fallocate(file.fileno(), 0, nbytes)
    except BaseException:
        file.close()
        raise
    return file


def temporary_array(shape: Shape, dtype: DType) -> View:
    nbytes = math.prod(shape) * dtype.itemsize
    with temporary_file(nbytes) as file:
        return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), nbytes))


class Cells(Store):
    """What the first of two passes leaves for the second, in a temporary file.

    The edges of both passes' blocks cut the array into cells, and each is dense in the file. The
    cells of a block of the second pass lie together. Its first block lies last, so that the file
    shrinks as it is read, and the system need not write what is no longer wanted.
    """

    def __init__(self, file: FileIO, target: Store, first: Pass, second: Pass) -> None:
        super().__init__(target.shape, target.dtype)
        self._file, self._second = file, second
        self._edges = [sorted({*a, *b}) for a, b in zip(first.edges, second.edges, strict=True)]

    def reserve(self, box: Box, buffer: Buffer) -> list[Part]:
        memory, done = buffer.take(self.block_bytes(shape_of(box))), 0
        ranges = []
        for edges, own in zip(self._edges, box, strict=True):
            inside = edges[bisect_left(edges, own.start) : bisect_left(edges, own.stop) + 1]
            ranges.append([slice(*pair) for pair in itertools.pairwise(inside)])
        parts: list[Part] = []
        for cell in itertools.product(*ranges):
            parts.append((cell, np.ndarray(shape_of(cell), self.dtype, memory, done)))
            done += parts[-1][1].nbytes
        return parts

    def read(self, box: Box, buffer: Buffer) -> list[Part]:
        start, nbytes = self._start(box), self.block_bytes(shape_of(box))
        read_runs(self._file, [(start, nbytes)], buffer.take(nbytes))
        self._file.truncate(start)
        return self.reserve(box, buffer)

    def write(self, parts: list[Part]) -> None:
        for cell, items in parts:
            block = []
            for edges, own in zip(self._second.edges, cell, strict=True):
                after = bisect_right(edges, own.start)
                block.append(slice(edges[after - 1], edges[after]))
            inside = _items_before(cell, tuple(block), self.order) * self.dtype.itemsize
            place = self._start(tuple(block)) + inside
            write_runs(self._file, [(place, items.nbytes)], as_bytes(items))

    def _start(self, block: Box) -> int:
        whole = tuple([slice(0, extent) for extent in self.shape])
        done = _items_before(block, whole, self._second.order) + math.prod(shape_of(block))
        return (math.prod(self.shape) - done) * self.dtype.itemsize


def _items_before(box: Box, outer: Box, order: Shape) -> int:
    """Count the items of the earlier boxes of a grid. They form one slab for each axis."""
    count, thickness, rest = 0, 1, math.prod(shape_of(outer))
    for axis in order:
        own, whole = box[axis], outer[axis]
        rest //= whole.stop - whole.start
        count += thickness * (own.start - whole.start) * rest
        thickness *= own.stop - own.start
    return count
