"""Temporary files. They are in `TMPDIR` and have no name, so even a crash removes them."""

import itertools
import math
import mmap
import os
import sys
from bisect import bisect_left
from io import FileIO

import numpy as np

from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._geometry.views import View, dense_strides
from jittensor._stored.file_io import Runs, as_bytes, read_runs, write_runs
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

    The edges of both passes' blocks cut the array into cells. Each is dense in the file, so a block
    of either pass is a few long runs.
    """

    def __init__(self, file: FileIO, shape: Shape, dtype: DType, *edges: list[list[int]]) -> None:
        super().__init__(shape, dtype)
        self._file = file
        self._edges = [sorted({*itertools.chain(*both)}) for both in zip(*edges, strict=True)]
        self._strides = dense_strides(shape, dtype.itemsize)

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
        parts = self.reserve(box, buffer)
        read_runs(self._file, self._runs(parts), buffer.take(self.block_bytes(shape_of(box))))
        return parts

    def write(self, parts: list[Part]) -> None:
        for run, (_, items) in zip(self._runs(parts), parts, strict=True):
            write_runs(self._file, [run], as_bytes(items))

    def _runs(self, parts: list[Part]) -> Runs:
        """The cells lie in row-major order, so those before one are whole slabs on each axis."""
        runs = []
        for cell, items in parts:
            place, thickness = 0, 1
            for own, stride in zip(cell, self._strides, strict=True):
                place += thickness * own.start * stride
                thickness *= own.stop - own.start
            runs.append((place, items.nbytes))
        return runs
