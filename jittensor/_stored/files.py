"""Strided arrays in files as stores. A block of one is a list of runs of equal length."""

import ctypes
import mmap
import os
from io import FileIO
from typing import NamedTuple

import numpy as np

from jittensor._checks import Shape
from jittensor._geometry.axes import replaced
from jittensor._geometry.views import View, span
from jittensor._stored.file_io import (
    LONG_RUN_BYTES,
    Runs,
    as_bytes,
    on_pages,
    read_runs,
    start_writing_back,
    write_runs,
)
from jittensor._stored.stores import (
    Box,
    Buffer,
    Indices,
    Part,
    Store,
    boxed,
    copy_items,
    memory_order,
    shape_of,
)
from jittensor_kernels.address import address_of
from jittensor_kernels.structs import FAULT_BYTES

_GAP_BYTES = 4096
"""Reading over a shorter gap costs less than a second request."""

_BYTES_TO_LIST_A_RUN = 160
_MS_SYNC = 4


class _Packing(NamedTuple):
    """How the runs of a block lie one after another in memory."""

    strides: Shape
    run: int
    runs: int
    apart: list[int]
    """The axes from one run to the next, from the innermost."""


class _Strided(Store):
    least_run = 16 << 10

    def __init__(self, view: View, origin: int, gap: int) -> None:
        """Places count from the address `origin`, and a run may have gaps of up to `gap` bytes."""
        super().__init__(view.shape, view.dtype, memory_order(view))
        self._view, self._start, self._gap = view, address_of(view) - origin, gap

    def working_bytes(self, shape: Shape) -> int:
        return self._packing(shape).runs * _BYTES_TO_LIST_A_RUN

    def run_bytes(self, shape: Shape) -> int:
        return self._packing(shape).run

    def _packing(self, shape: Shape, picked: int | None = None) -> _Packing:
        apart: list[int] = []
        strides, run, runs = [0] * len(shape), self.dtype.itemsize, 1
        for axis in reversed(self.order):
            stride, extent = self._view.strides[axis], shape[axis]
            if axis != picked and (extent == 1 or not stride):
                continue
            if axis != picked and not apart and abs(stride) <= run + self._gap:
                strides[axis], run = stride, run + (extent - 1) * abs(stride)
            else:
                strides[axis], runs = run * runs, runs * extent
                apart.append(axis)
        return _Packing(tuple(strides), run, runs, apart)

    def _runs(self, box: Box, packing: _Packing, picks: dict[int, Indices] | None = None) -> Runs:
        first, steps = self._start, self._view.strides
        for axis, own in enumerate(box):
            if axis not in packing.apart:
                first += min(own.start * steps[axis], (own.stop - 1) * steps[axis])
        places = np.array([first])
        for axis in packing.apart:
            along = picks[axis] if picks and axis in picks else np.r_[box[axis]]
            places = np.add.outer(along * steps[axis], places).ravel()
        return [(place, packing.run) for place in places.tolist()]


class File(_Strided):
    """Reads and writes through a descriptor, which takes no page faults and raises any error."""

    def __init__(
        self, view: View, origin: int, file: FileIO, writes: bool, is_kept: bool = False
    ) -> None:
        """Only the geometry of `view` is used. The file's first byte would be at `origin`.

        What is written to a file that `is_kept` is sent on to the disk early.
        """
        super().__init__(view, origin, 0 if writes else _GAP_BYTES)
        self._file, self._is_kept = file, is_kept

    def block_bytes(self, shape: Shape) -> int:
        packing = self._packing(shape)
        return packing.run * packing.runs

    def read(self, box: Box, buffer: Buffer) -> list[Part]:
        return [(box, self._read(box, shape_of(box), buffer))]

    def gather(self, box: Box, axis: int, wanted: Indices, buffer: Buffer) -> View | None:
        skipped = int(wanted[-1] - wanted[0]) + 1 - len(wanted)
        if skipped * abs(self._view.strides[axis]) <= len(wanted) * _GAP_BYTES:
            return None
        return self._read(box, replaced(shape_of(box), axis, len(wanted)), buffer, {axis: wanted})

    def reserve(self, box: Box, buffer: Buffer) -> list[Part]:
        shape = shape_of(box)
        return [(box, self._packed(shape, self._packing(shape), buffer))]

    def write(self, parts: list[Part]) -> None:
        ((box, items),) = parts
        runs = self._runs(box, self._packing(items.shape))
        write_runs(self._file, runs, as_bytes(items))
        # Short runs are left to join up with those of later blocks.
        if self._is_kept and runs[0][1] >= LONG_RUN_BYTES:
            start_writing_back(self._file.fileno())

    def _read(
        self, box: Box, shape: Shape, buffer: Buffer, picks: dict[int, Indices] | None = None
    ) -> View:
        packing = self._packing(shape, *picks or ())
        memory = buffer.take(packing.run * packing.runs)
        read_runs(self._file, self._runs(box, packing, picks), memory)
        return self._packed(shape, packing, buffer)

    def _packed(self, shape: Shape, packing: _Packing, buffer: Buffer) -> View:
        memory, low = buffer.take(packing.run * packing.runs), span(shape, packing.strides, 0)[0]
        return np.ndarray(shape, self.dtype, memory, -low, packing.strides)


class Mapped(_Strided):
    """Copies through the mapping itself, where the file cannot be opened or has gaps to keep."""

    def __init__(self, view: View, is_shared: bool) -> None:
        super().__init__(view, 0, _GAP_BYTES)
        self._is_shared = is_shared

    def working_bytes(self, shape: Shape) -> int:
        packing = self._packing(shape)
        low, high = span(shape, self._view.strides, self.dtype.itemsize)
        pages = min(high - low, packing.runs * (packing.run + FAULT_BYTES))
        return pages + super().working_bytes(shape)

    def read(self, box: Box, buffer: Buffer) -> list[Part]:
        parts, pages = self.reserve(box, buffer), self._fetched(box)
        copy_items(pages, parts[0][1])
        self._release(pages)
        return parts

    def write(self, parts: list[Part]) -> None:
        ((box, items),) = parts
        pages = copy_items(items, self._fetched(box))
        # Linux reports a failed write only once, so the program's own flush would not see it.
        if on_pages("msync", *_extent(pages), _MS_SYNC):
            raise OSError(number := ctypes.get_errno(), os.strerror(number))
        self._release(pages)

    def _fetched(self, box: Box) -> View:
        """Start reading a box's pages. Faults would fetch one run at a time, and much around it."""
        for address, length in self._runs(box, self._packing(shape_of(box))):
            on_pages("madvise", address, length, mmap.MADV_WILLNEED)
        return boxed(self._view, box)

    def _release(self, pages: View) -> None:
        """A shared mapping's pages stay in the file. A private one may hold changes of its own."""
        if self._is_shared:
            on_pages("madvise", *_extent(pages), mmap.MADV_DONTNEED)


def _extent(x: View) -> tuple[int, int]:
    low, high = span(x.shape, x.strides, x.itemsize)
    return address_of(x) + low, high - low
