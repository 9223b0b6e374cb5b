"""Finds the files that an array's memory is mapped from."""

import contextlib
import mmap
import os
import weakref
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from jittensor._geometry.views import View, span
from jittensor_kernels.address import address_of

MAPS = "/proc/self/maps"

_NO_DEVICE = b"00:00"
_ALLOCATED = (bytes, bytearray)


class Mapping(NamedTuple):
    """A range of addresses that shows a file. Shared memory has a file too."""

    file: object
    """What tells the file from every other, or None if it may be any."""
    is_shared: bool = True
    """Whether a write reaches the file."""
    origin: int | None = None
    """The address at which the file's first byte would be, if the system says."""
    path: bytes = b""


class _Found(NamedTuple):
    low: int
    high: int
    mappings: tuple[Mapping, ...]


_by_owner: weakref.WeakKeyDictionary[Any, _Found] = weakref.WeakKeyDictionary()


def mappings_of(x: View) -> tuple[Mapping, ...]:
    """Return the mappings under an array on the host. Ordinary memory has none."""
    owner, filename = _owner(x)
    if isinstance(owner, _ALLOCATED) or not x.nbytes:
        return ()
    low, high = (address_of(x) + end for end in span(x.shape, x.strides, x.itemsize))
    found = None if owner is None else _by_owner.get(owner)
    if found is None or low < found.low or high > found.high:
        try:
            found = _look_up(low, high)
        except OSError:  # Only Linux has the list.
            return (Mapping(_identity(filename)),)
        if owner is not None:
            _by_owner[owner] = found
    return found.mappings


def in_file(x: View, mapping: Mapping) -> int | None:
    """Return where the first item of `x` is in a mapped file, if that is known."""
    return None if mapping.origin is None else address_of(x) - mapping.origin


def _owner(x: Any) -> tuple[Any, Any]:
    """Return what keeps the memory in place, and the file that an `np.memmap` says it shows.

    The first is `bytes` for ordinary memory, and None if nothing that we know promises it.
    """
    filename = None
    while True:
        if isinstance(x, np.ndarray):
            if x.flags.owndata:
                return b"", None
            filename, x = x.filename if isinstance(x, np.memmap) else filename, x.base
        elif isinstance(x, memoryview):
            x = x.obj
        elif type(x) is SimpleNamespace:
            x = getattr(x, "owner", None)
        elif hasattr(type(x), "untyped_storage"):
            return x.untyped_storage(), None
        else:
            return x if isinstance(x, (*_ALLOCATED, mmap.mmap)) else None, filename


def _look_up(low: int, high: int) -> _Found:
    """The list is in order of address, and Linux writes only as much of it as we read."""
    first, last = low, high
    mappings: dict[Mapping, None] = {}
    with open(MAPS, "rb") as lines:
        for line in lines:
            bounds, _, rest = line.partition(b" ")
            start, _, end = bounds.partition(b"-")
            if int(end, 16) <= low:
                continue
            first, last = min(first, int(start, 16)), int(end, 16)
            modes, offset, device, inode, *path = rest.rstrip(b"\n").split(maxsplit=4)
            if device != _NO_DEVICE:
                origin = int(start, 16) - int(offset, 16)
                mappings[Mapping((device, inode), modes.endswith(b"s"), origin, *path)] = None
            if last >= high:
                break
    return _Found(first, last, tuple(mappings))


def _identity(filename: Any) -> tuple[int, int] | None:
    with contextlib.suppress(OSError, TypeError):
        status = os.stat(filename)
        return status.st_dev, status.st_ino
    return None
