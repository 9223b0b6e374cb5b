"""Runs a huge transposition as windows that fit in memory, in case its buffers are mapped files.

A kernel's own order would pass over every page of the source many times. A window has long runs on
both sides, so each page is read once and written once. One that comes from a disk is first copied
to memory of our own, in batches, since the system would evict its pages before their last use.
It is then written in boxes. Both steps go through the file itself where they can.
"""

import contextlib
import ctypes
import functools
import math
import mmap
import sys
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from jittensor_kernels.address import address_of
from jittensor_kernels.cpu.paging.boxes import balanced_blocks, grown_blocks, parts, shapes
from jittensor_kernels.cpu.paging.files import MappedFile, file_behind, has_long_runs
from jittensor_kernels.cpu.paging.pages import read_pages, written_pages
from jittensor_kernels.cpu.quota import free_memory
from jittensor_kernels.cpu.runtime import state
from jittensor_kernels.move import DESTINATION, Loop, Move
from jittensor_kernels.simplify import simplify, transposes

Runner = Callable[[Move, Sequence[int]], None]
Cut = Callable[[Move, list[int]], Iterator[Move]]

WINDOW_SHARE = 1 / 3
"""Of free memory. The rest is for a box, and for pages on their way from and to the disk."""

FEWEST_BOXES, MOST_BOXES = 1 / 4, 32
"""In a window. Longer runs would gain nothing."""

BATCHES_IN_BOX = 16

READERS = 2
"""Threads that wait for the disk side by side."""

DISK_RUN_BYTES = 12 << 10
"""A disk that is asked for shorter runs spends its time on the requests."""

MEMORY_RUN_BYTES = 512


def is_huge_transposition(move: Move) -> bool:
    """Whether a move is several boxes large, and reads in another order than it writes."""
    is_plain = not (move.gather or move.packed_loop) and move.dst_loops is None
    is_huge = move.size * move.wider_itemsize > state.huge_bytes
    return is_plain and is_huge and transposes(simplify(move))


class PagedMove:
    """A simplified huge transposition between buffers, cut up to suit the memory that is free."""

    def __init__(self, move: Move, addresses: Sequence[int]) -> None:
        self._move, self._addresses, self._box_bytes = move, addresses, state.huge_bytes // 4
        self._src, self._dst = addresses[move.source], addresses[DESTINATION]
        room, result = free_memory(), move.size * move.dst_itemsize
        if result < room:  # It may be memory that is not yet touched.
            room -= result
        boxes = min(max(room * WINDOW_SHARE / self._box_bytes, FEWEST_BOXES), MOST_BOXES)
        self._blocks = balanced_blocks(move, int(boxes * self._box_bytes), DISK_RUN_BYTES)

    def windows(self) -> Iterator[Move]:
        return parts(self._move, self._blocks)

    def load(self, load: Runner) -> None:
        """Pass on a part of each shape that a run may meet."""
        own = mmap.PAGESIZE  # Of memory that is not yet allocated, only the alignment counts.
        for window in shapes(self._move, self._blocks):
            load(window, self._addresses)
            batches, boxes = self._steps(window, shapes)
            for batch in batches:
                load(batch, [own, self._src])
            for box in boxes:
                load(box, [*self._addresses, own])
                load(_written_densely(box)[0], [own, *self._addresses[1:], own])

    def run(self, run: Runner) -> None:
        windows = self.windows()
        for window in windows:
            if _is_on_disk(self._src + window.src_offset, window.loops):
                self._run_from_disk([window, *windows], run)
            else:
                run(window, self._addresses)

    def _steps(self, window: Move, cut: Cut) -> tuple[Iterator[Move], Iterator[Move]]:
        """Return the batches that bring a window into one more buffer, and the boxes after them."""
        copy, rest = _read_densely(window, len(self._addresses))
        batch = grown_blocks(copy, self._box_bytes // BATCHES_IN_BOX // copy.itemsize, 1, 1)
        box = balanced_blocks(rest, self._box_bytes, MEMORY_RUN_BYTES, keeps_writes=True)
        return cut(copy, batch), cut(rest, box)

    def _run_from_disk(self, windows: list[Move], run: Runner) -> None:
        from concurrent.futures import ThreadPoolExecutor

        move = self._move
        held = _page_aligned(math.prod(self._blocks) * move.itemsize)
        with contextlib.ExitStack() as stack:
            source = stack.enter_context(file_behind(read_pages(move, self._src).span, False))
            target = stack.enter_context(file_behind(written_pages(move, self._dst).span, True))
            readers = stack.enter_context(ThreadPoolExecutor(READERS))
            for window in windows:
                batches, boxes = self._steps(window, parts)
                list(readers.map(functools.partial(self._bring, source, held, run), batches))
                self._write(target, held, run, list(boxes))

    def _bring(
        self, file: MappedFile | None, held: NDArray[np.uint8], run: Runner, batch: Move
    ) -> None:
        if file and has_long_runs(batch):
            file.read(batch, self._src, held.data)
            return
        pages = read_pages(batch, self._src)
        pages.fetch()
        run(batch, [address_of(held), self._src])
        pages.give_up()

    def _write(
        self, file: MappedFile | None, held: NDArray[np.uint8], run: Runner, boxes: list[Move]
    ) -> None:
        others = [*self._addresses[1:], address_of(held)]
        outgoing = _page_aligned(boxes[0].size * boxes[0].dst_itemsize)
        for box in boxes:
            rest, copy = _written_densely(box)
            if file and has_long_runs(copy):
                run(rest, [address_of(outgoing), *others])
                file.write(copy, outgoing.data, self._dst)
                continue
            pages = written_pages(box, self._dst)
            pages.open_for_writing()
            run(box, [self._dst, *others])
            pages.write_back()


def _page_aligned(nbytes: int) -> NDArray[np.uint8]:
    memory = np.empty(nbytes + mmap.PAGESIZE, np.uint8)
    return memory[-address_of(memory) % mmap.PAGESIZE :]


def _read_densely(move: Move, buffer: int) -> tuple[Move, Move]:
    """Split a move into a copy that packs its source in rising order, and the rest of its work."""
    loops, copied, stride = list(move.loops), [], move.itemsize
    lowest, first = move.src_offset, 0
    for number in sorted(range(len(loops)), key=lambda n: abs(loops[n].src)):
        if (loop := loops[number]).src:
            copied.append(Loop(loop.extent, abs(loop.src), stride))
            loops[number] = loop._replace(src=stride if loop.src > 0 else -stride)
            if loop.src < 0:
                lowest += (loop.extent - 1) * loop.src
                first += (loop.extent - 1) * stride
            stride *= loop.extent
    copy = Move(tuple(reversed(copied)), move.itemsize, src_offset=lowest)
    return copy, move._replace(loops=tuple(loops), source=buffer, src_offset=first)


def _written_densely(move: Move) -> tuple[Move, Move]:
    """Split a move into one with a dense result, and the copy that puts this in its place."""
    loops, copied, stride = [], [], move.dst_itemsize
    for loop in reversed(move.loops):
        loops.append(loop._replace(dst=stride))
        copied.append(Loop(loop.extent, stride, loop.dst))
        stride *= loop.extent
    copy = Move(tuple(reversed(copied)), move.dst_itemsize, dst_offset=move.dst_offset)
    return move._replace(loops=tuple(reversed(loops)), dst_offset=0), copy


def _is_on_disk(start: int, loops: Sequence[Loop]) -> bool:
    """Read a few items along the window's diagonal, and see whether the system had to fetch one."""
    if sys.platform != "linux":
        return False
    import resource

    # Other threads of the program may be faulting too.
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_majflt
    for quarter in range(5):
        ctypes.string_at(start + sum((x.extent - 1) * quarter // 4 * x.src for x in loops), 1)
    return resource.getrusage(resource.RUSAGE_THREAD).ru_majflt > before
