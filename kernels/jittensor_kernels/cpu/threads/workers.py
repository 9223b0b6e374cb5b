"""The library's own threads. They live inside native code, so a hand-off never needs the GIL.

Numba's `parallel=True` is no option: its OpenMP layer kills forked children, and its work queue
aborts when two Python threads use it. Here a copy is one native call that returns when every
thread has left the buffers, so neither Ctrl-C nor a garbage collection can free them too soon.
"""

import ctypes
import os
import threading

from jittensor_kernels.cpu.records import (
    MAX_THREADS,
    SCRATCH_BYTES,
    WORKER_BYTES,
    Pool,
    Worker,
)
from jittensor_kernels.record import permanent

_POOL_BYTES = (MAX_THREADS + 1) * WORKER_BYTES

# CPython's own locks are the one portable way for native code to sleep and be woken.
_python = ctypes.pythonapi
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", _python))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", _python)
)
# Not `threading.Thread`: under gevent that is a coroutine, and a worker would never yield.
_start_thread = ctypes.PYFUNCTYPE(ctypes.c_ulong, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyThread_start_new_thread", _python)
)


class Workers:
    """The pool's shared memory, and the threads that watch it."""

    def __init__(self) -> None:
        self.pool = Pool(permanent(_POOL_BYTES))
        self.forget()

    def forget(self) -> None:
        """Start again with no workers, which is how a forked child finds itself."""
        ctypes.memset(self.pool.address, 0, _POOL_BYTES)
        self._growing = threading.Lock()
        self.count = 0

    def grow(self, count: int, serve: int) -> None:
        """Start threads that run the code at `serve`, until there are `count` with the caller."""
        with self._growing:
            while self.count < count:
                worker = Worker(self.pool.address + (self.count + 1) * WORKER_BYTES)
                worker.number, worker.pool, worker.lock = self.count, self.pool, _new_lock() or 0
                if not worker.lock:
                    raise MemoryError("no memory for a worker's lock")
                _acquire(worker.lock, 1)
                worker.scratch = permanent(SCRATCH_BYTES) if worker.number else 0
                self.count += 1
                if worker.number:
                    # This fails at the thread limit. The caller then does this worker's share.
                    _start_thread(serve, worker.address)


workers = Workers()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=workers.forget)
