"""How many threads a copy may use."""

import contextlib
import operator
import os
import sys
import threading
from collections.abc import Iterator

from jittensor_kernels.cpu.quota import cpu_quota
from jittensor_kernels.cpu.records import MAX_THREADS

_count: int | None = None
"""What `set_num_threads` chose."""
_default: int | None = None


class _Local(threading.local):
    alone = False


_local = _Local()


def get_num_threads() -> int:
    """Return the number of threads that a large copy on the CPU uses, the caller's included.

    The default is `JITTENSOR_NUM_THREADS`, else `OMP_NUM_THREADS`, else 1 in a worker of a
    PyTorch DataLoader, else the number of CPUs that the process may use, within its
    container's quota.
    """
    global _default
    if known := _count or _default:
        return known
    count = min(_count_in_environment() or (1 if _is_data_worker() else usable_cpus()), MAX_THREADS)
    # A spawned worker runs the program's imports before PyTorch says what it is.
    process = sys.modules.get("multiprocessing.process")
    if not (process and hasattr(process.current_process(), "_inheriting")):
        _default = count
    return count


def set_num_threads(n: int) -> None:
    """Set the number of threads that a large copy on the CPU uses, from 1 to 256."""
    global _count
    if not 1 <= operator.index(n) <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {n}")
    _count = int(n)


def allowed_threads() -> int:
    """Return the thread count for a copy that starts on this thread."""
    return 1 if _local.alone else _count or _default or get_num_threads()


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """Keep this thread's copies off the pool, for a host that already runs one task per core."""
    before = _local.alone
    _local.alone = True
    try:
        yield
    finally:
        _local.alone = before


def usable_cpus() -> int:
    """Return how many CPUs this process can keep busy."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(visible or 1, cpu_quota() or MAX_THREADS)


def _count_in_environment() -> int | None:
    if own := os.environ.get("JITTENSOR_NUM_THREADS", "").strip():
        if not own.isdecimal() or int(own) < 1:
            raise ValueError(f"JITTENSOR_NUM_THREADS must be a positive integer, not {own!r}")
        return int(own)
    # OpenMP allows a list, one count per nesting level, and ignores what it cannot read.
    openmp = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(openmp) if openmp.isdecimal() else None


def _is_data_worker() -> bool:
    worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return worker_info is not None and worker_info() is not None


def _forget_default() -> None:
    global _default
    _default = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_default)
