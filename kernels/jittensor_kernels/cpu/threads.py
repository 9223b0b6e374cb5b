"""How many threads a copy may use."""

import contextlib
import operator
import os
import threading
from collections.abc import Iterator

MAX_THREADS = 256

_count: int | None = None


class _Local(threading.local):
    alone = False


_local = _Local()


def get_num_threads() -> int:
    """Return the number of threads that a large copy on the CPU uses, the caller's included.

    The default is `JITTENSOR_NUM_THREADS`, else `OMP_NUM_THREADS`, else the number of CPUs that
    the process may use.
    """
    global _count
    if _count is None:
        _count = min(_default_count(), MAX_THREADS)
    return _count


def set_num_threads(n: int) -> None:
    """Set the number of threads that a large copy on the CPU uses, from 1 to 256."""
    global _count
    if not 1 <= operator.index(n) <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {n}")
    _count = int(n)


def allowed_threads() -> int:
    """Return the thread count for a copy that starts on this thread."""
    return 1 if _local.alone else _count or get_num_threads()


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """Keep this thread's copies off the pool, for a host that already runs one task per core."""
    before = _local.alone
    _local.alone = True
    try:
        yield
    finally:
        _local.alone = before


def _default_count() -> int:
    if own := os.environ.get("JITTENSOR_NUM_THREADS", "").strip():
        if not own.isdecimal() or int(own) < 1:
            raise ValueError(f"JITTENSOR_NUM_THREADS must be a positive integer, not {own!r}")
        return int(own)
    # OpenMP allows a list, one count per nesting level, and ignores what it cannot read.
    openmp = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if openmp.isdecimal() and int(openmp) > 0:
        return int(openmp)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
