"""Tells Linux which pages of a mapped file are needed next. It is advice, and changes no data."""

import ctypes
import functools
import mmap

from jittensor_kernels.cpu.schedule.boxes import offset_table, source_runs
from jittensor_kernels.move import Loop, positions

MAX_RUNS = 1 << 16
"""More than this means items so far apart that their pages would not fit in memory together."""

_MADV_COLD = 20
_MS_SYNC = 4


class Window:
    """The pages of one box of an array."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._run_bytes = 0

    def move_to(self, start: int, steps: list[tuple[int, int]], item: int) -> None:
        """Give up the last box, and ask for the whole of one with these (extent, stride) steps.

        Left to itself, the system fetches each run on a fault with much around it, and evicts
        pages that it has just fetched in favour of those that have been used.
        """
        self._advise(_MADV_COLD)
        loops = [Loop(extent, stride, 0) for extent, stride in steps]
        low, self._run_bytes, loops = source_runs(loops, item, mmap.PAGESIZE)
        is_sparse = positions(loops) > MAX_RUNS
        self._starts = [] if is_sparse else (start + low + offset_table(loops)[:, 0]).tolist()
        self._advise(mmap.MADV_WILLNEED)

    def write_back(self) -> None:
        """Write the box to its file, if it has one. Only then can its pages be reused."""
        if self._starts:
            first = min(self._starts)
            _on_pages("msync", first, max(self._starts) + self._run_bytes - first, _MS_SYNC)

    def _advise(self, advice: int) -> None:
        for start in self._starts:
            _on_pages("madvise", start, self._run_bytes, advice)


def _on_pages(function: str, start: int, nbytes: int, flag: int) -> None:
    skew = start % mmap.PAGESIZE
    getattr(_libc(), function)(ctypes.c_void_p(start - skew), ctypes.c_size_t(nbytes + skew), flag)


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
