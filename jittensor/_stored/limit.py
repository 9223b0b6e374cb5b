"""How much working memory a call on files and datasets may take."""

import contextlib
import functools
import os
import re
import sys
import time
from pathlib import Path

from jittensor._checks import brief, integer
from jittensor_kernels import entry
from jittensor_kernels.cpu.quota import free_memory

_VARIABLE = "JITTENSOR_MEMORY_LIMIT"
_MOST_BY_DEFAULT, _LEAST_BY_DEFAULT = 512 << 20, 1 << 20

_PAGED_BY_DEFAULT = 256 << 20
"""A call on a mapped file that touches less than this leaves its paging to the system."""

_chosen: int | None = None


class MemoryLimitError(ValueError, MemoryError):
    """The memory limit is too small for a call."""


def get_memory_limit() -> int:
    """Return the bytes of working memory that a call on mapped files and datasets may take.

    The default is `JITTENSOR_MEMORY_LIMIT`. Without that it is 512 MiB, or half of what the
    machine, the container or the process's own limits leave free now, if that is less.
    """
    if _chosen is not None:
        return _chosen
    rooms = (
        [_free_memory(int(time.monotonic())), *_rooms_in_process()]
        if sys.platform == "linux"
        else []
    )
    return max(min([_MOST_BY_DEFAULT, *[room // 2 for room in rooms]]), _LEAST_BY_DEFAULT)


def set_memory_limit(nbytes: int | str | None) -> None:
    """Bound the working memory of each call on mapped files and datasets, besides its result.

    Parameters
    ----------
    nbytes : int, str or None
        A number of bytes, or a size such as ``"256MiB"`` or ``"1.5GB"``. None restores the default.

    Examples
    --------
    >>> jt.set_memory_limit("64MiB")
    >>> jt.get_memory_limit()
    67108864
    >>> jt.set_memory_limit(None)
    """
    global _chosen
    if nbytes is not None:
        _chosen = _as_bytes(nbytes, "the memory limit")
    else:
        text = os.environ.get(_VARIABLE, "").strip()
        _chosen = _as_bytes(text, _VARIABLE) if text else None
    entry.paging_bytes[0] = min(_chosen or _PAGED_BY_DEFAULT, sys.maxsize)


def is_limit_chosen() -> bool:
    return _chosen is not None


def _as_bytes(size: int | str, what: str) -> int:
    if not isinstance(size, str):
        nbytes = integer(size, what)
    elif found := re.fullmatch(r"\s*(\d+\.?\d*) *(?:([kmgt])(i?))?b?\s*", size.lower()):
        number, prefix, is_binary = found.groups()
        # As in Docker and systemd, "512M" is binary. Only "512MB" is decimal.
        base = 1024 if is_binary or "b" not in size.lower() else 1000
        nbytes = int(float(number) * base ** " kmgt".index(prefix or " "))
    else:
        nbytes = 0
    if nbytes < 1:
        raise ValueError(
            f"{what} must be a positive number of bytes or a size such as 512MiB, not {brief(size)}"
        )
    return nbytes


@functools.lru_cache(maxsize=1)
def _free_memory(second: int) -> int:
    """Asking takes longer than a small call, so one answer serves for a second."""
    return free_memory()


def _rooms_in_process() -> list[int]:
    """Return what `ulimit -v` and `ulimit -d` leave."""
    import resource

    rooms = []
    for kind, column in (resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5):
        if (most := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            with contextlib.suppress(OSError):
                pages = int(Path("/proc/self/statm").read_text().split()[column])
                rooms.append(most - pages * resource.getpagesize())
    return rooms


set_memory_limit(None)
