"""Chooses the store for an array on the host, and opens the file that it is mapped from."""

import contextlib
import ctypes
import mmap
import os
import re
from io import FileIO
from pathlib import Path

import numpy as np

from jittensor._geometry.views import View
from jittensor._stored import progress
from jittensor._stored.files import File, Mapped
from jittensor._stored.limit import is_limit_chosen
from jittensor._stored.mappings import Mapping, mappings_of
from jittensor._stored.stores import InMemory, Store
from jittensor_kernels.address import address_of

_SAMPLES = 8

_SHORTEST_WRITE = 2048
"""Between gaps that must be kept, a system call for each shorter run costs more than the faults."""


def is_streamed(x: View, writes: bool) -> bool:
    """Say whether an array is mapped from a file, and should not be left to the system's paging.

    By default, pages that the system has cached are used where they are, which takes no memory.
    They do count as resident, so under a limit that the program chose they are streamed too.
    """
    match mappings_of(x):
        # What is written to a private mapping has no file to go to.
        case [mapping] if mapping.origin is not None and (mapping.is_shared or not writes):
            is_asked = is_limit_chosen() or progress.is_shown()
            return _is_regular(mapping) and (is_asked or _is_on_disk(x))
    return False


def store_of(x: View, writes: bool, opened: contextlib.ExitStack) -> Store:
    """Return an array as a store. Any file that it needs is closed with `opened`."""
    if not is_streamed(x, writes):
        return InMemory(x)
    (mapping,) = mappings_of(x)
    if mapping.is_shared and mapping.origin is not None and (file := _opened(mapping, writes)):
        store = File(x, mapping.origin, opened.enter_context(file), writes, is_kept=True)
        if not writes or store.run_bytes(x.shape) >= min(x.nbytes, _SHORTEST_WRITE):
            return store
    return Mapped(x, mapping.is_shared)


def _is_regular(mapping: Mapping) -> bool:
    """Leave devices alone. A deleted file is known by its disk, whose major number is not 0."""
    device = mapping.file[0]  # type: ignore[index]
    return os.path.isfile(mapping.path) or not (
        device.startswith(b"00:") or os.path.exists(mapping.path)
    )


def _is_on_disk(x: View) -> bool:
    """Read a few items at random, and see whether the system had to fetch one."""
    import resource

    # Other threads of the program may be faulting too.
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_majflt
    for _ in range(_SAMPLES):
        number, address = int.from_bytes(os.urandom(16)), address_of(x)
        for extent, stride in zip(x.shape, x.strides, strict=True):
            number, index = divmod(number, extent)
            address += index * stride
        ctypes.string_at(address, 1)
        if resource.getrusage(resource.RUSAGE_THREAD).ru_majflt > before:
            return True
    return False


def _opened(mapping: Mapping, writes: bool) -> FileIO | None:
    """Return the mapped file, unless its name now leads to another."""
    inode = int(mapping.file[1])  # type: ignore[index]
    with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as on_failure:
        # Closing any descriptor of a file would release the program's record locks on it.
        locked = re.findall(r"POSIX .*:(\d+) ", Path("/proc/locks").read_text())
        if os.stat(mapping.path).st_ino != inode or str(inode) in locked:
            return None
        file = on_failure.enter_context(FileIO(mapping.path, "r+" if writes else "r"))
        # `stat` gives another device than the list of mappings on overlayfs and btrfs, so the two
        # files are compared as that list shows them.
        probe = np.frombuffer(mmap.mmap(file.fileno(), 1, access=mmap.ACCESS_READ), np.uint8)
        if [each.file for each in mappings_of(probe)] == [mapping.file]:
            on_failure.pop_all()
            return file
    return None
