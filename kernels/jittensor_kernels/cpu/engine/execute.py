"""The engine's entry point: schedules a list of moves, loads their kernels, and runs them."""

from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.engine import cpython
from jittensor_kernels.cpu.simd.atomics import change, exchange
from jittensor_kernels.cpu.engine.chunks import publish_streamed_stores, run_chunk, store_fence
from jittensor_kernels.cpu.jit import Native, helper
from jittensor_kernels.cpu.engine.nests import (
    bytes_touched,
    dst_itemsize,
    positions,
    simplify,
    transposes,
    writes_lines,
)
from jittensor_kernels.cpu.engine.sizes import expected_traffic
from jittensor_kernels.cpu.engine.phases import stages_of, useful_threads
from jittensor_kernels.cpu.engine.walk import call_function, larger, next_move, smaller
from jittensor_kernels.cpu.engine.workspace import BLOCK_BYTES, ask_python, code_of
from jittensor_kernels.cpu.records import (
    GUEST,
    INTERLEAVER,
    PAGE,
    PAGE_TOUCHER,
    POOL_CALLER,
    SCRATCH_BYTES,
    SPARE_WORKSPACES,
    Family,
    Outcome,
    Purpose,
    Stage,
    State,
    Team,
    Traffic,
    Workspace,
)
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.record import WORD, Words

INTERLEAVED_BYTES = 8 << 10
"""Moves that touch less are done one by one sooner than they could be joined."""

GIL_BYTES = 256 << 10
"""A cheaper call keeps the GIL, since getting it back from another thread takes far longer."""


@helper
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


@helper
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


@helper
def _is_huge_transposition(state: State, move: NativeMove) -> bool:
    nbytes = positions(move.loops, move.depth) * larger(move.itemsize, dst_itemsize(move))
    is_plain = not move.bound | move.dst_loops.address | move.lanes.address
    return nbytes > state.huge_bytes and is_plain and transposes(move)


@helper
def _schedule(work: Workspace, first: NativeMove) -> Stage:
    """Return the first stage, which is null if a move has to be paged."""
    state, move = work.state, first
    count, touched, shortest_item, interleave = 0, 0, PAGE, False
    while move.address:
        simplify(move)
        own = bytes_touched(move)
        if own > state.huge_bytes and _is_huge_transposition(state, move):
            return Stage(0)
        count, touched = count + 1, touched + own
        shortest_item = smaller(shortest_item, move.itemsize)
        interleave = interleave or (move.depth != 0 and not writes_lines(move))
        move = next_move(move)
    traffic = expected_traffic(state, touched, shortest_item)
    work.streams = traffic == Traffic.STREAMED
    if interleave and count > 1 and (touched > INTERLEAVED_BYTES or traffic != Traffic.NEAR):
        code = code_of(work, Family.CORE, INTERLEAVER)
        stage = Stage(call_function(code, work, first, count, traffic, touched) if code else 0)
        if stage.address:
            return stage
    stage = stages_of(work, first, count, traffic, touched)
    if traffic == Traffic.STREAMED and count == 1:
        code = code_of(work, Family.CORE, PAGE_TOUCHER)
        return Stage(call_function(code, work, first, stage)) if code else stage
    return stage


@helper
def _join_team(work: Workspace, stage: Stage) -> None:
    """A library that has been given one thread leaves the cores to our own."""
    threads = ask_python(work, work.team.limit, stage.threads)
    if threads > 1:
        stage.threads, work.guest = threads, code_of(work, Family.CORE, GUEST)


@helper
def _muster(work: Workspace, stage: Stage) -> int:
    """Give each stage its threads, and return the code that leads them if any has several."""
    lead = 0
    while stage.address and not work.failed:
        stage.threads = useful_threads(work, stage)
        if stage.threads > 1 and work.state.purpose != Purpose.EXPLAIN:
            stage.threads = ask_python(work, work.state.muster, stage.threads)
            if stage.threads > 1 and work.team.address:
                _join_team(work, stage)
            if stage.threads > 1:
                lead = code_of(work, Family.CORE, POOL_CALLER)
        stage = stage.following
    return lead


@helper
def _run(work: Workspace, stage: Stage, lead: int) -> None:
    while stage.address:
        first = 0
        while first < stage.chunks:
            # Python sees Ctrl-C only while no thread is in the buffers.
            if first and cpython.check_signals():
                work.failed = True
                return
            stop = smaller(first + work.state.chunks_between_signals, stage.chunks)
            thread = cpython.release_gil() if stage.cost >= GIL_BYTES else 0
            if stage.threads == 1 or not call_function(lead, work, stage, first, stop):
                for chunk in range(first, stop):
                    run_chunk(stage, chunk, work.scratch)
                if work.streams:
                    publish_streamed_stores()
            if thread:
                cpython.take_gil(thread)
            first = stop
        stage = stage.following


@helper
def _execute(state: State, first: NativeMove, team: Team) -> int:
    if not first.address:
        return Outcome.DONE
    work = _open_workspace(state)
    if not work.address:
        cpython.raise_no_memory()
        return Outcome.RAISED
    work.team, work.guest = team, 0
    stage = _schedule(work, first)
    lead = _muster(work, stage)
    if stage.address and not work.failed:
        if state.purpose == Purpose.RUN:
            _run(work, stage, lead)
        elif state.purpose == Purpose.EXPLAIN:
            ask_python(work, state.report, stage.address)
    outcome = Outcome.RAISED if work.failed else Outcome.DONE if stage.address else Outcome.HUGE
    _close_workspace(work)
    return outcome


def build(host: Host) -> Native:
    return Native(_execute, {publish_streamed_stores: store_fence(host)})
