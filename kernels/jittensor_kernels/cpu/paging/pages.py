"""Tells Linux which pages of a mapped file are needed next. It is advice, and changes no data."""

import ctypes
import functools
import itertools
import math
import mmap
from collections.abc import Callable, Iterator

from jittensor_kernels.move import Move

MAX_RUNS = 1 << 19
"""More than this means items so far apart that their pages would not fit in memory together."""

LONG_RUN_BYTES = 4 << 20
"""The system's own read-ahead suits a run of this length, and takes pages in larger groups."""

PIECE_BYTES = 128 << 10
"""Asked to read more at once, the system may leave out the rest."""

_MADV_COLD = 20
_MADV_POPULATE_READ = 22
_MADV_POPULATE_WRITE = 23
_MS_SYNC = 4


class Pages:
    """The pages of a box of an array, which has these (extent, stride) steps."""

    def __init__(self, start: int, steps: list[tuple[int, int]], item: int) -> None:
        self._start = start + sum(min(0, (extent - 1) * stride) for extent, stride in steps)
        apart = sorted((abs(stride), extent) for extent, stride in steps if extent > 1 and stride)
        # Items join into a run across gaps of less than a page.
        self.run_bytes = item
        while apart and apart[0][0] < self.run_bytes + mmap.PAGESIZE:
            stride, extent = apart.pop(0)
            self.run_bytes += (extent - 1) * stride
        self._offsets = [range(0, extent * stride, stride) for stride, extent in reversed(apart)]

    @property
    def span(self) -> range:
        """The addresses from the first byte to the last."""
        reach = sum(offsets[-1] for offsets in self._offsets) + self.run_bytes
        return range(self._start, self._start + reach)

    def fetch(self) -> None:
        """Start reading them. A fault would fetch one run at a time, with much around it."""
        if self.run_bytes >= LONG_RUN_BYTES:
            self._advise(_MADV_POPULATE_READ)
            return
        for start in self._starts():
            for done in range(0, self.run_bytes, PIECE_BYTES):
                nbytes = min(PIECE_BYTES, self.run_bytes - done)
                _on_pages("madvise", start + done, nbytes, mmap.MADV_WILLNEED)

    def open_for_writing(self) -> None:
        """Take all their write faults in a few calls."""
        if self.run_bytes < LONG_RUN_BYTES:
            self.fetch()
        self._advise(_MADV_POPULATE_WRITE)

    def write_back(self) -> None:
        """Write them to their file, if they have one, and give them up."""
        _on_pages("msync", self._start, len(self.span), _MS_SYNC)
        self.give_up()

    def give_up(self) -> None:
        """Offer them for eviction, or pages that were fetched but not yet used would go first."""
        # The last page of a run may be the first of the next box's.
        if self.run_bytes > mmap.PAGESIZE:
            self._advise(_MADV_COLD, spared=mmap.PAGESIZE)

    def _advise(self, advice: int, spared: int = 0) -> None:
        for start in self._starts():
            _on_pages("madvise", start, self.run_bytes - spared, advice)

    def _starts(self) -> Iterator[int]:
        if math.prod(map(len, self._offsets)) <= MAX_RUNS:
            yield from (self._start + sum(place) for place in itertools.product(*self._offsets))


def read_pages(move: Move, src: int) -> Pages:
    return Pages(src + move.src_offset, [(x.extent, x.src) for x in move.loops], move.itemsize)


def written_pages(move: Move, dst: int) -> Pages:
    return Pages(dst + move.dst_offset, [(x.extent, x.dst) for x in move.loops], move.dst_itemsize)


def _on_pages(function: str, start: int, nbytes: int, flag: int) -> None:
    skew = start % mmap.PAGESIZE
    _from_libc(function)(start - skew, nbytes + skew, flag)


@functools.cache
def _from_libc(name: str) -> Callable[[int, int, int], int]:
    kind = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return kind((name, ctypes.CDLL(None)))
