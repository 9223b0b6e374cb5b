"""The way into the native engine, and the state that it keeps for the process."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator

from jittensor_kernels.cpu.catalogue import kernel_in
from jittensor_kernels.cpu.compiler.loader import load
from jittensor_kernels.cpu.host import Host, host
from jittensor_kernels.cpu.records import (
    EXECUTE,
    POOL_WORKER,
    SPARE_WORKSPACES,
    VARIANTS,
    Family,
    State,
)
from jittensor_kernels.cpu.threads.count import allowed_threads
from jittensor_kernels.cpu.threads.workers import workers
from jittensor_kernels.cpu.tuning import tuning_for
from jittensor_kernels.record import WORD, Words, fields, permanent
from jittensor_kernels.structs import HUGE_PAGE

CHUNKS_BETWEEN_SIGNALS = 4096


@functools.cache
def entry_point() -> tuple[int, int]:
    """Return the addresses of `execute(state, first_move, openmp, caller)` and of the state.

    It may rewrite the moves into equivalent ones.
    """
    return _load(EXECUTE), state.address


@functools.cache
def execute() -> Callable[[int, int, int, int], int]:
    """Return that function for Python. It keeps the GIL, and raises what the engine sets."""
    return ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 5)(entry_point()[0])


@contextlib.contextmanager
def overridden(**changes: int) -> Iterator[None]:
    """Change fields of the `State` for every call, so that tests can treat small moves as large."""
    before = {name: getattr(state, name) for name in changes}
    try:
        for name, value in changes.items():
            setattr(state, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(state, name, value)


def threads_for(wanted: int) -> int:
    """Return how many of the threads that a phase could use it may."""
    allowed = allowed_threads()
    return wanted if wanted <= allowed or _forced_threads.value else allowed


def describe_processor(record: State, processor: Host) -> None:
    record.is_x86, record.vector_bytes = processor.is_x86, processor.vector_bytes
    record.byte_shuffle_bytes = processor.shuffle_bytes(1)
    record.l2_bytes = processor.l2_bytes
    for name, value in tuning_for(processor).items():
        setattr(record, name, value)


def _load(slot: int) -> int:
    state.kernels[slot] = address = load(kernel_in(slot, host()))
    return address


def _start_threads(wanted: int) -> int:
    threads = threads_for(wanted)
    if threads > workers.count and threads > 1:
        workers.grow(threads, _load(POOL_WORKER))
    return threads


def _new_state() -> State:
    record = State(permanent(State.nbytes))
    record.kernels = Words(permanent(len(Family) * VARIANTS * WORD))
    record.spares = Words(permanent(SPARE_WORKSPACES * WORD))
    record.pool = workers.pool
    # Native code may call them as long as the interpreter runs, even once this module is cleared.
    for function in _load, _start_threads:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(function))
    record.load, record.start_threads = id(_load), id(_start_threads)
    record.huge_page = HUGE_PAGE
    record.chunks_between_signals = CHUNKS_BETWEEN_SIGNALS
    describe_processor(record, host())
    return record


state = _new_state()
_forced_threads = ctypes.c_int64.from_address(state.address + fields(State)["forced_threads"][0])
