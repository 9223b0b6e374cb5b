"""Runs a huge transposition as boxes that fit in memory, in case its buffers are mapped files.

A kernel's own order would pass over every page of the source many times. A box has long runs on
both sides, so each page is read once and written once. In memory the boxes cost nothing.
"""

import ctypes
import functools
import itertools
import math
import mmap
import sys
from collections.abc import Callable, Iterator, Sequence

from jittensor_kernels.cpu.schedule.boxes import Boxes, offset_table
from jittensor_kernels.move import DESTINATION, Loop, Move
from jittensor_kernels.simplify import simplify

BOX_BYTES = 128 << 20
"""Of each side. Runs grow with its square root: 23 KiB for a matrix of 4-byte items."""


def is_huge_transposition(move: Move) -> bool:
    """Whether a move is several boxes large, and reads in another order than it writes."""
    if move.size * move.itemsize <= 2 * BOX_BYTES or move.gather or move.dst_loops is not None:
        return False
    steps = [abs(loop.src) for loop in simplify(move).loops if loop.src]
    return steps != sorted(steps, reverse=True)


def run_in_boxes(move: Move, addresses: Sequence[int], run: Callable[[Move], None]) -> None:
    on_disk = False
    for box in _boxes(move):
        src = addresses[box.source] + box.src_offset
        on_disk = on_disk or _is_on_disk(src, box.loops)
        if on_disk:
            _request(src, [(loop.extent, loop.src) for loop in box.loops], box.itemsize)
            dst = addresses[DESTINATION] + box.dst_offset
            _request(dst, [(loop.extent, loop.dst) for loop in box.loops], box.dst_itemsize)
        run(box)


def _boxes(move: Move) -> Iterator[Move]:
    """Yield boxes in destination order, so that the system can join their writes."""
    items = max(1, BOX_BYTES // max(move.itemsize, move.dst_itemsize))
    boxes = Boxes(move.loops)
    boxes.cover_destination(math.isqrt(items))
    boxes.cover_source(math.isqrt(items))
    boxes.fill(items)
    cuts = list(zip(move.loops, boxes.blocks, strict=True))
    for corner in itertools.product(*(range(0, loop.extent, block) for loop, block in cuts)):
        placed = list(zip(corner, cuts, strict=True))
        yield move._replace(
            loops=tuple(x._replace(extent=min(block, x.extent - at)) for at, (x, block) in placed),
            src_offset=move.src_offset + sum(at * loop.src for at, (loop, _) in placed),
            dst_offset=move.dst_offset + sum(at * loop.dst for at, (loop, _) in placed),
            coef_offset=move.coef_offset + sum(at * loop.coef for at, (loop, _) in placed),
        )


def _is_on_disk(start: int, loops: Sequence[Loop]) -> bool:
    """Read a few items along the box's diagonal, and see whether the system had to fetch one."""
    if sys.platform == "win32":
        return False
    import resource

    before = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
    for quarter in range(5):
        ctypes.string_at(start + sum((x.extent - 1) * quarter // 4 * x.src for x in loops), 1)
    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt > before


def _request(start: int, steps: list[tuple[int, int]], item: int) -> None:
    """Ask for all the runs of a box at once. Faults would fetch them singly, and much around them."""
    start += sum(min(0, (extent - 1) * stride) for extent, stride in steps)
    loops = sorted((Loop(n, abs(stride), 0) for n, stride in steps), key=lambda loop: -loop.src)
    span = item
    while loops and loops[-1].src < span + mmap.PAGESIZE:
        extent, stride = loops.pop()[:2]
        span += (extent - 1) * stride
    if math.prod(loop.extent for loop in loops) * mmap.PAGESIZE > 2 * BOX_BYTES:
        return  # Items so far apart that their pages would not fit in a box.
    advise = _madvise()
    for offset in offset_table(loops)[:, 0].tolist():
        skew = (start + offset) % mmap.PAGESIZE
        advise(start + offset - skew, span + skew, mmap.MADV_WILLNEED)


@functools.cache
def _madvise() -> Callable[[int, int, int], int]:
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return signature(("madvise", ctypes.CDLL(None)))
