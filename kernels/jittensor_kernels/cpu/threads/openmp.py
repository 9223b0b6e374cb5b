"""Lets a call run on another library's OpenMP threads instead of ours.

Those spin for milliseconds after each of that library's operators. Workers of ours would fight them
for the cores, and could leave two of them on one core, which then wait for each other by turns.
"""

import ctypes
import functools
import os
from collections.abc import Callable

from jittensor_kernels.cpu.records import OpenMP
from jittensor_kernels.record import permanent

_SOFT_PAUSE = 1


def openmp_of(library: str, count_threads: Callable[[], int]) -> int:
    """Return the address of an `OpenMP` record for a loaded library, or 0 if it uses none."""
    try:
        found = ctypes.CDLL(library)
        functions = found.GOMP_parallel, found.omp_get_thread_num
        # A forked child would wait for threads that it lacks. They start again when needed.
        os.register_at_fork(before=functools.partial(found.omp_pause_resource_all, _SOFT_PAUSE))
    except (OSError, AttributeError):
        return 0

    def limit(threads: int) -> int:
        return min(threads, count_threads())

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(limit))
    openmp = OpenMP(permanent(OpenMP.nbytes))
    openmp.parallel, openmp.thread_number = (
        ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions
    )
    openmp.limit = id(limit)
    return openmp.address
