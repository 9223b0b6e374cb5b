"""Reads and writes runs of a file, which lie one after another in memory."""

import ctypes
import functools
import mmap
import os
import sys
from io import FileIO
from typing import Any

import numpy as np

from jittensor._geometry.views import View, span
from jittensor_kernels.address import address_of
from jittensor_kernels.memory_views import readable

Runs = list[tuple[int, int]]
"""The place of each in the file, and its length."""

_REQUEST_BYTES = 128 << 10
"""Asked to read ahead by more at once, Linux may leave out the rest."""

_SYNC_FILE_RANGE_WRITE = 2

LONG_RUN_BYTES = 1 << 20
"""The system's own read-ahead suits a run of this length, and a disk can write it on its own."""


def read_runs(file: FileIO, runs: Runs, memory: View) -> None:
    descriptor, data, done = file.fileno(), memory.data, 0
    if sys.platform == "linux":
        # The disk then has many requests at once, where each read alone would wait for one.
        for place, length in runs:
            for start in range(0, length if length < LONG_RUN_BYTES else 0, _REQUEST_BYTES):
                nbytes = min(_REQUEST_BYTES, length - start)
                os.posix_fadvise(descriptor, place + start, nbytes, os.POSIX_FADV_WILLNEED)
    for place, length in runs:
        shift, end = place - done, done + length
        while done < end:
            if sys.platform == "linux":
                count = os.preadv(descriptor, [data[done:end]], done + shift)
            else:
                file.seek(done + shift)
                count = file.readinto(data[done:end])
            if not count:
                raise OSError("a mapped file ends before the array that is read from it")
            done += count


def write_runs(file: FileIO, runs: Runs, memory: View) -> None:
    descriptor, data, done = file.fileno(), memory.data, 0
    for place, length in runs:
        shift, end = place - done, done + length
        while done < end:
            if sys.platform == "linux":
                done += os.pwrite(descriptor, data[done:end], done + shift)
            else:
                file.seek(done + shift)
                done += file.write(data[done:end])


def start_writing_back(descriptor: int) -> None:
    """Have Linux send a file's changed pages to the disk. It is advice, and hides no error."""
    _from_libc("sync_file_range", ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint)(
        descriptor, 0, 0, _SYNC_FILE_RANGE_WRITE
    )


def on_pages(function: str, address: int, length: int, flag: int) -> int:
    """Call `madvise` or `msync` on the pages under some bytes, and return its status."""
    skew = address % mmap.PAGESIZE
    call = _from_libc(function, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return int(call(address - skew, length + skew, flag))


@functools.cache
def _from_libc(name: str, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int, *arguments, use_errno=True)((name, ctypes.CDLL(None)))


def as_bytes(x: View) -> View:
    """Return the memory of an array that has no gaps, from its lowest address."""
    low = span(x.shape, x.strides, x.itemsize)[0]
    return readable(address_of(x) + low, (x.nbytes,), (1,), np.dtype(np.uint8), x)
