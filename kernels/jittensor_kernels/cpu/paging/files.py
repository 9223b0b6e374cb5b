"""Reads and writes a shared mapping through its file, which takes no page faults. Linux only."""

import contextlib
import itertools
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from jittensor_kernels.cpu.paging.pages import PIECE_BYTES
from jittensor_kernels.move import Move
from jittensor_kernels.simplify import absorb_run, simplify

SHORTEST_RUN_BYTES = 2048
"""Below this, a system call for each run costs more than the faults."""


class MappedFile:
    """An open file whose first byte would be mapped at `origin`."""

    def __init__(self, descriptor: int, origin: int) -> None:
        self._descriptor, self._origin = descriptor, origin

    def read(self, copy: Move, src: int, memory: memoryview) -> None:
        """Carry out a plain copy from the mapped buffer at `src`."""
        runs = [(src - self._origin + at, memory[to : to + n]) for at, to, n in _runs(copy)]
        for place, run in runs:
            for done in range(0, len(run), PIECE_BYTES):
                nbytes = min(PIECE_BYTES, len(run) - done)
                os.posix_fadvise(self._descriptor, place + done, nbytes, os.POSIX_FADV_WILLNEED)
        for place, run in runs:
            if os.preadv(self._descriptor, [run], place) < len(run):
                raise OSError("a mapped file ends before the array that is read from it")

    def write(self, copy: Move, memory: memoryview, dst: int) -> None:
        """Carry out a plain copy to the mapped buffer at `dst`, and send it on to the disk."""
        for at, to, nbytes in _runs(copy):
            place, done = dst - self._origin + to, 0
            while done < nbytes:
                done += os.pwrite(self._descriptor, memory[at + done : at + nbytes], place + done)
            os.posix_fadvise(self._descriptor, place, nbytes, os.POSIX_FADV_DONTNEED)


def has_long_runs(copy: Move) -> bool:
    return absorb_run(simplify(copy)).itemsize >= SHORTEST_RUN_BYTES


@contextlib.contextmanager
def file_behind(span: range, writes: bool) -> Iterator[MappedFile | None]:
    """Open the file that these addresses show, if they are one shared mapping of a named file."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        bounds, modes, offset, _, inode, *path = line.split(maxsplit=5)
        start, end = (int(bound, 16) for bound in bounds.split(b"-"))
        is_shared = modes.endswith(b"s") and (b"w" in modes or not writes)
        if start <= span.start and span.stop <= end and is_shared and path:
            descriptor = _opened(path[0], int(inode), writes)
            if descriptor is not None:
                try:
                    yield MappedFile(descriptor, start - int(offset, 16))
                finally:
                    os.close(descriptor)
                return
    yield None


def _opened(path: bytes, inode: int, writes: bool) -> int | None:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # Opening a device may have effects.
            return None
        # Closing any descriptor of a file would release the program's record locks on it.
        if re.search(rf"POSIX .*:{inode} ", Path("/proc/locks").read_text()):
            return None
        descriptor = os.open(path, os.O_RDWR if writes else os.O_RDONLY)
    except OSError:
        return None
    if os.fstat(descriptor).st_ino != inode:  # Another file has taken its name.
        os.close(descriptor)
        return None
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
    return descriptor


def _runs(copy: Move) -> Iterator[tuple[int, int, int]]:
    """Yield the source offset, the destination offset and the length of each run."""
    copy = absorb_run(simplify(copy))
    steps = [[(n * loop.src, n * loop.dst) for n in range(loop.extent)] for loop in copy.loops]
    for place in itertools.product([(copy.src_offset, copy.dst_offset)], *steps):
        src, dst = map(sum, zip(*place, strict=True))
        yield src, dst, copy.itemsize
