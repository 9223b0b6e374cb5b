"""The library's own threads. They live inside native code, so a hand-off never needs the GIL.

Numba's `parallel=True` is no option: its OpenMP layer kills forked children, and its work queue
aborts when two Python threads use it. Here a copy is one native call that returns when every
thread has left the buffers, so neither Ctrl-C nor a garbage collection can free them too soon.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Callable

import numpy as np

from jittensor_kernels.address import address_of
from jittensor_kernels.cpu.loader import Kernel, load
from jittensor_kernels.cpu.records import SCRATCH_BYTES, SEAT_BYTES, Board, Call, Seat
from jittensor_kernels.cpu.threads import MAX_THREADS

_PAGE = 4096

# CPython's own locks are the one portable way for native code to sleep and be woken.
_python = ctypes.pythonapi
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", _python))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", _python)
)
_calloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
    ("PyMem_RawCalloc", _python)
)
# Not `threading.Thread`: under gevent that is a coroutine, and a worker would never yield.
_start_thread = ctypes.PYFUNCTYPE(ctypes.c_ulong, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyThread_start_new_thread", _python)
)

_local = threading.local()


@functools.cache
def entry_point() -> Callable[[bytes], None]:
    """Return the native function that runs a packed `Call`, without the GIL."""
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p)(load(Kernel("crew")))


def own_scratch() -> int:
    """Return the address of this Python thread's working memory."""
    if not hasattr(_local, "scratch"):
        _local.scratch = np.empty(SCRATCH_BYTES + _PAGE, np.uint8)
    return -(-address_of(_local.scratch) // _PAGE) * _PAGE


class Pool:
    """A board in shared memory, and the workers that watch it."""

    def __init__(self) -> None:
        self._growing = threading.Lock()
        self._seats = 0
        self._board = 0

    def board(self, threads: int) -> int:
        """Return the board's address, with a worker behind each of `threads` seats if possible."""
        if self._seats < threads:
            self._grow(threads)
        return self._board

    def _grow(self, threads: int) -> None:
        enter = load(Kernel("crew"))
        with self._growing:
            if not self._board:
                board = _permanent((MAX_THREADS + 1) * SEAT_BYTES)
                functions = (_python.PyThread_acquire_lock, _python.PyThread_release_lock)
                acquire, release = (ctypes.cast(f, ctypes.c_void_p).value or 0 for f in functions)
                _write(board, Board(taken=0, call=0, acquire=acquire, release=release))
                self._board = board
            while self._seats < threads:
                number = self._seats
                lock = _new_lock()
                if not lock:
                    raise MemoryError("no memory for a worker's lock")
                _acquire(lock, 1)
                scratch = _permanent(SCRATCH_BYTES + _PAGE) if number else 0
                _write(self._board + (number + 1) * SEAT_BYTES, Seat(0, lock, 0, 0))
                self._seats += 1
                if number:
                    call = scratch + SCRATCH_BYTES
                    _write(call, Call(0, 0, 0, 0, number, self._board, scratch))
                    # This fails at the thread limit. The caller then does the empty seat's share.
                    _start_thread(enter, call)


def _permanent(nbytes: int) -> int:
    """Allocate zeroed memory that outlives the interpreter, as the workers do."""
    address = _calloc(nbytes + _PAGE, 1)
    if not address:
        raise MemoryError(f"no memory for the thread pool's {nbytes} bytes")
    return int(-(-address // _PAGE) * _PAGE)


def _write(address: int, record: tuple[int, ...]) -> None:
    (ctypes.c_int64 * len(record)).from_address(address)[:] = list(record)


pool = Pool()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.__init__)  # type: ignore[misc]
