"""One side of a streamed copy: how it may be cut, what a block of it costs, and its I/O."""

import contextlib
import enum
import math
import mmap
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor._arrays.members import run_by_members
from jittensor._checks import Shape
from jittensor._devices.device import CPU
from jittensor._dtypes import DType
from jittensor._geometry.axes import replaced
from jittensor._geometry.views import View, dense_strides
from jittensor_kernels import entry
from jittensor_kernels.structs import Reason, SourceForm

Box = tuple[slice, ...]
"""A start and a stop on each axis."""

Part = tuple[Box, View]
"""The items of a box, in memory."""

Indices = NDArray[np.int64]

_MAPPED_FROM = 1 << 20
_BYTE = np.dtype(np.uint8)


class Threads(enum.IntEnum):
    """Where a store's I/O may run."""

    NONE = 0
    """On the caller's thread, with nothing else going on."""
    CALLER = 1
    ANY = 2


class Buffer:
    """Memory that one block after another uses."""

    def __init__(self) -> None:
        self._bytes: View = np.empty(0, _BYTE)

    def take(self, nbytes: int) -> View:
        if nbytes > len(self._bytes):
            del self._bytes
            self._bytes = _allocated(nbytes)
        return self._bytes[:nbytes]

    def array(self, shape: Shape, dtype: DType, order: Shape | None = None) -> View:
        memory = self.take(math.prod(shape) * dtype.itemsize)
        return np.ndarray(shape, dtype, memory, 0, dense_strides(shape, dtype.itemsize, order))


def _allocated(nbytes: int) -> View:
    """glibc would keep a freed block of up to 32 MiB for each thread, beyond any limit of ours."""
    if sys.platform != "linux" or nbytes < _MAPPED_FROM:
        return CPU.empty((nbytes,), (1,), _BYTE)[0]
    memory = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, _BYTE)


class Store:
    """An array that is read or written a box at a time. Its axes are those of the call's result."""

    threads = Threads.ANY

    least_run = 0
    """With fewer bytes in a row than this, the requests take longer than the data."""

    def __init__(self, shape: Shape, dtype: DType, order: Shape | None = None) -> None:
        self.shape, self.dtype = shape, dtype
        self.order = tuple(range(len(shape))) if order is None else order
        """The axes as they are stored, from the outermost."""
        self.cuts: list[Sequence[int]] = [range(extent) for extent in shape]
        """For each axis, the indices at which a block can start without splitting a chunk."""

    def block_bytes(self, shape: Shape) -> int:
        """Return the memory that holds a block."""
        return math.prod(shape) * self.dtype.itemsize

    def working_bytes(self, shape: Shape) -> int:
        """Return the memory that reading or writing a block takes besides."""
        return 0

    def run_bytes(self, shape: Shape) -> int:
        """Return how many bytes of a block are stored in a row."""
        run = self.dtype.itemsize
        for axis in reversed(self.order):
            run *= shape[axis]
            if shape[axis] < self.shape[axis]:
                break
        return run

    def read(self, box: Box, buffer: Buffer) -> list[Part]:
        """Return the items of a box, which may be in the buffer."""
        raise NotImplementedError

    def gather(self, box: Box, axis: int, wanted: Indices, buffer: Buffer) -> View | None:
        """Return rising indices of an axis of a box, if that is quicker than reading slabs."""
        return None

    def reserve(self, box: Box, buffer: Buffer) -> list[Part]:
        """Return the memory to fill with the items of a box, and then to pass to `write`."""
        return [(box, buffer.array(shape_of(box), self.dtype, self.order))]

    def write(self, parts: list[Part]) -> None:
        raise NotImplementedError


class InMemory(Store):
    """An array that kernels read and write where it is."""

    least_run = 512

    def __init__(self, view: View) -> None:
        super().__init__(view.shape, view.dtype, memory_order(view))
        self._view = view

    def block_bytes(self, shape: Shape) -> int:
        return 0

    def read(self, box: Box, buffer: Buffer) -> list[Part]:
        return [(box, boxed(self._view, box))]

    reserve = read

    def gather(self, box: Box, axis: int, wanted: Indices, buffer: Buffer) -> View:
        x = self._view[with_range(box, axis, 0, self.shape[axis])]
        planes = buffer.array(replaced(x.shape, axis, len(wanted)), self.dtype)
        return copy_items((SourceForm.PICK, x, axis, wanted), planes)

    def write(self, parts: list[Part]) -> None:
        """The items are in their place already."""


def copy_items(source: Any, dst: View, table: Any = None) -> View:
    """Run our kernels on memory that is checked, and that needs no paging."""
    try:
        result: View = entry.run(source, None, None, dst, table, None, None, True)
    except entry.Refusal as refusal:
        if refusal.args[0] != Reason.BY_MEMBERS:
            raise
        return run_by_members(entry.run, source, dst, table)
    return result


def memory_order(x: View) -> Shape:
    """Return the axes from the outermost in memory. One that repeats its items counts as outer."""
    return tuple(sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]) or -math.inf))


def boxed(x: View, box: Box) -> View:
    key: Any = *box, ...  # The ellipsis keeps NumPy from reading a lone item.
    return x[key]  # type: ignore[no-any-return]


def shape_of(box: Box) -> Shape:
    return tuple([each.stop - each.start for each in box])


def with_range(box: Box, axis: int, start: int, stop: int) -> Box:
    return (*box[:axis], slice(start, stop), *box[axis + 1 :])


def longest_gap(cuts: Sequence[int], extent: int) -> int:
    """Return the length of the longest chunk of an axis."""
    if isinstance(cuts, range):
        return min(cuts.step, extent)
    return int(np.diff(cuts, append=extent).max())
