"""The engine's entry point: schedules a list of moves, loads their kernels, and runs them."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine import cpython
from jittensor_kernels.cpu.engine.chunks import run_chunk, store_fence
from jittensor_kernels.cpu.engine.nests import (
    bytes_touched,
    simplify,
    writes_lines,
)
from jittensor_kernels.cpu.engine.phases import phases_of, useful_threads
from jittensor_kernels.cpu.engine.sizes import expected_traffic
from jittensor_kernels.cpu.engine.walk import call_function, next_move
from jittensor_kernels.cpu.engine.workspace import BLOCK_BYTES, ask_python, code_of
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit_inline, specialize
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import (
    INTERLEAVER,
    OPENMP_WORKER,
    PAGE_TOUCHER,
    POOL_CALLER,
    SCHEDULER,
    SCRATCH_BYTES,
    SPARE_WORKSPACES,
    Caller,
    Family,
    OpenMP,
    Outcome,
    Phase,
    Purpose,
    State,
    Traffic,
    Workspace,
)
from jittensor_kernels.cpu.simd.atomics import change, exchange
from jittensor_kernels.record import PAGE, WORD, Words

GIL_BYTES = 256 << 10
"""A cheaper call keeps the GIL, since getting it back from another thread takes far longer."""


@njit_inline
def _open_workspace(state: State) -> Workspace:
    address = number = 0
    while not address and number < SPARE_WORKSPACES:
        address = exchange(state.spares.address + number * WORD, 0)
        number += 1
    work = Workspace(address or cpython.malloc(BLOCK_BYTES + PAGE + SCRATCH_BYTES))
    if work.address:
        work.state, work.failed, work.extra_blocks = state, False, Words(0)
        work.free, work.end = work[1].address, work.address + BLOCK_BYTES
        work.scratch = (work.end + PAGE - 1) & -PAGE
    return work


@njit_inline
def _close_workspace(work: Workspace) -> None:
    block, spares = work.extra_blocks, work.state.spares.address
    while block.address:
        before = Words(block[0])
        cpython.free(block)
        block = before
    for number in range(SPARE_WORKSPACES):
        if change(spares + number * WORD, 0, work):
            return
    cpython.free(work)


@njit_inline
def _schedule(work: Workspace, first: NativeMove) -> Phase:
    """Return the first phase."""
    if first.function:
        code = code_of(work, Family.ELEMENTWISE, SCHEDULER)
        return Phase(call_function(code, work, first) if code else 0)
    state, move = work.state, first
    count, touched, shortest_item, interleave, picks = 0, 0, PAGE, False, False
    while move.address:
        simplify(move)
        count, touched = count + 1, touched + bytes_touched(move)
        shortest_item = min(shortest_item, move.itemsize)
        interleave = interleave or (move.depth != 0 and not writes_lines(move))
        picks = picks or move.bound != 0
        move = next_move(move)
    traffic = expected_traffic(state, touched, shortest_item)
    work.streams = traffic == Traffic.STREAMED
    is_large = touched > state.interleaved_least_bytes or traffic != Traffic.NEAR
    if interleave and count > 1 and is_large:
        code = code_of(work, Family.CORE, INTERLEAVER)
        phase = Phase(call_function(code, work, first, count, traffic, touched) if code else 0)
        if phase.address:
            return phase
    if touched <= state.strided_near_bytes and not (picks or state.forced_traffic):
        traffic = Traffic.NEAR
    phase = phases_of(work, first, count, traffic, touched)
    if traffic == Traffic.STREAMED and count == 1:
        code = code_of(work, Family.CORE, PAGE_TOUCHER)
        return Phase(call_function(code, work, first, phase)) if code else phase
    return phase


@njit_inline
def _use_openmp(work: Workspace, phase: Phase) -> None:
    """A library that has been given one thread leaves the cores to our own."""
    threads = ask_python(work, work.openmp.limit, phase.threads)
    if threads > 1:
        phase.threads, work.openmp_worker = threads, code_of(work, Family.CORE, OPENMP_WORKER)


@njit_inline
def _start_threads(work: Workspace, phase: Phase) -> int:
    """Give each phase its threads, and return the code that leads them if any has several."""
    lead = 0
    while phase.address and not work.failed:
        phase.threads = 1 if work.caller == Caller.COMPILED_ALONE else useful_threads(work, phase)
        if phase.threads > 1 and work.state.purpose != Purpose.EXPLAIN:
            phase.threads = ask_python(work, work.state.start_threads, phase.threads)
            if phase.threads > 1 and work.openmp.address:
                _use_openmp(work, phase)
            if phase.threads > 1:
                lead = code_of(work, Family.CORE, POOL_CALLER)
        phase = phase.next
    return lead


@njit_inline
def _run(work: Workspace, phase: Phase, lead: int, fence: int) -> None:
    has_gil = work.caller == Caller.PYTHON
    while phase.address:
        first = 0
        while first < phase.chunks:
            # Python sees Ctrl-C only while no thread is in the buffers.
            if first and has_gil and not phase.is_unbroken and cpython.check_signals():
                work.failed = True
                return
            stop = min(first + work.state.chunks_between_signals, phase.chunks)
            thread = cpython.release_gil() if has_gil and phase.cost >= GIL_BYTES else 0
            if phase.threads == 1 or not call_function(lead, work, phase, first, stop):
                for chunk in range(first, stop):
                    run_chunk(phase, chunk, work.scratch)
                if work.streams:
                    call_function(fence)
            if thread:
                cpython.take_gil(thread)
            first = stop
        phase = phase.next


@njit_inline
def _execute(state: State, first: NativeMove, openmp: OpenMP, caller: Caller, fence: int) -> int:
    if not first.address:
        return Outcome.DONE
    work = _open_workspace(state)
    if not work.address:
        cpython.raise_no_memory()
        return Outcome.RAISED
    work.caller, work.openmp, work.openmp_worker = caller, openmp, 0
    phase = _schedule(work, first)
    lead = _start_threads(work, phase)
    if not work.failed:
        if state.purpose == Purpose.RUN:
            _run(work, phase, lead, fence)
        elif state.purpose == Purpose.EXPLAIN:
            ask_python(work, state.report, phase.address)
    outcome = Outcome.RAISED if work.failed else Outcome.DONE
    _close_workspace(work)
    return outcome


def build(host: Host) -> Callable[..., object]:
    return specialize(_execute, fence=store_fence(host))
