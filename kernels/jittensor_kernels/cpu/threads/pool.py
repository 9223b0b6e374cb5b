"""The native side of the thread pool: a caller leads, and workers that arrive in time help.

Each thread has a share of the chunks, and takes from the others' when its own is done. So the
caller never waits for a worker to wake, and finishes alone if none does. A worker's status goes

    ASLEEP or IDLE -> INVITED -> WORKING (-> AWAITED, once the caller sleeps) -> IDLE -> ASLEEP

and the caller withdraws an invitation that nobody took. Both sides spin briefly before they
sleep, because waking a thread costs as much as copying a megabyte.

The caller writes the phase and every share before it invites, and a worker reads them only once it
has changed its status. A worker's last write is its status too, and the caller leaves only after an
attempt to change that, or after taking the lock that the worker released. So plain accesses are
ordered on any processor.
"""

from collections.abc import Callable

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I32, Builder, Routine
from jittensor_kernels.cpu.engine import cpython
from jittensor_kernels.cpu.engine.chunks import store_fence
from jittensor_kernels.cpu.engine.walk import call_function, divide
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit_inline, specialize
from jittensor_kernels.cpu.records import Phase, Pool, State, Worker, Workspace
from jittensor_kernels.cpu.simd.atomics import change, exchange, glance
from jittensor_kernels.cpu.threads.shares import drain, ticks, worker_of

IDLE, ASLEEP, INVITED, WORKING, AWAITED = range(5)

SPINS = 2000


LEAST_BACKOFF_WAITS, MOST_BACKOFF_WAITS = 8, 128
"""After a worker has kept the caller waiting, short phases run alone for this many such waits."""

_acquire = cpython.c_function("PyThread_acquire_lock", I32)
_release = cpython.c_function("PyThread_release_lock", cpython.VOID)


@njit_inline
def _serve(worker: Worker, fence: int, relax: int) -> None:
    """Be a worker, for good."""
    while worker.number:
        spins, start = 0, ticks()
        while spins < SPINS and glance(worker) != INVITED:
            spins += 1 + call_function(relax)
        if change(worker, INVITED, WORKING):
            drain(worker.pool, worker.number, worker.scratch, fence)
            if exchange(worker, IDLE) == AWAITED:
                _release(worker_of(worker.pool, 0).lock)
        elif spins == SPINS and change(worker, IDLE, ASLEEP):
            # The least is kept, since a longer spin lost its core on the way.
            spun = ticks() - start
            worker.pool.spin_ticks = min(spun, worker.pool.spin_ticks or spun)
            _acquire(worker.lock, 1)


@njit_inline
def _is_worth_waking(state: State, cost: int, now: int) -> bool:
    pool = state.pool
    streak_cost = cost + (pool.streak_cost if now - pool.last_end < pool.spin_ticks else 0)
    pool.streak_cost = streak_cost if streak_cost < state.worth_waking_cost else 0
    return streak_cost >= state.worth_waking_cost


@njit_inline
def _invite(pool: Pool, wakes: bool) -> None:
    for number in range(1, pool.threads):
        worker = worker_of(pool, number)
        if not wakes:
            change(worker, IDLE, INVITED)
        elif exchange(worker, INVITED) == ASLEEP:
            _release(worker.lock)


@njit_inline
def _await_workers(pool: Pool, relax: int) -> bool:
    """Return once every worker has left the buffers, and say whether that took a sleep."""
    slept = False
    for number in range(1, pool.threads):
        worker = worker_of(pool, number)
        if not change(worker, INVITED, IDLE):
            spins = 0
            while spins < SPINS and glance(worker) == WORKING:
                spins += 1 + call_function(relax)
            if change(worker, WORKING, AWAITED):
                _acquire(worker_of(pool, 0).lock, 1)
                slept = True
    return slept


@njit_inline
def _back_off(pool: Pool, cost: int, worked: int, waited: int) -> None:
    """A worker lost its core while it held a chunk. On a busy host that will soon happen again."""
    now = ticks()
    is_again = now - pool.backoff_until < MOST_BACKOFF_WAITS * waited
    pool.backoff_waits = min(2 * pool.backoff_waits, MOST_BACKOFF_WAITS) if is_again else 0
    pool.backoff_waits = max(pool.backoff_waits, LEAST_BACKOFF_WAITS)
    pool.backoff_until = now + pool.backoff_waits * waited
    # A phase that takes several such waits still gains.
    pool.backoff_cost = 4 * cost * min(divide(waited, worked + 1), 1 << 16)


@njit_inline
def _lead(work: Workspace, phase: Phase, first: int, stop: int, fence: int, relax: int) -> int:
    """Run a range of chunks with the workers. Return 0, having run none, if that is unwise."""
    pool, cost, start = work.state.pool, phase.cost, ticks()
    is_forced = work.state.forced_threads != 0
    # If another Python thread has the pool, the cores are busy anyway.
    if not change(pool, 0, 1):
        return 0
    if start < pool.backoff_until and cost < pool.backoff_cost and not is_forced:
        return exchange(pool, 0) - 1
    pool.phase, pool.threads = phase, phase.threads
    for number in range(phase.threads):
        worker = worker_of(pool, number)
        worker.next_chunk = first + divide((stop - first) * number, phase.threads)
        worker.stop_chunk = first + divide((stop - first) * (number + 1), phase.threads)
    if work.openmp_worker:
        # Asked for fewer than all of its threads, GNU's OpenMP would end the others.
        call_function(work.openmp.parallel, work.openmp_worker, work, 0, 0)
        may_be_late = True
    else:
        _invite(pool, _is_worth_waking(work.state, cost, start) or is_forced)
        drain(pool, 0, work.scratch, fence)
        pool.drained = ticks()
        may_be_late = _await_workers(pool, relax)
    pool.last_end = ticks()
    worked, waited = pool.drained - start, pool.last_end - pool.drained
    if may_be_late and waited > worked:
        _back_off(pool, cost, worked, waited)
    return exchange(pool, 0)


def build(host: Host, leads: bool) -> Callable[..., object]:
    def relax(builder: Builder) -> None:
        if host.is_x86:
            emit.call(builder, "llvm.x86.sse2.pause", ir.VoidType())
        elif host.triple.startswith(("aarch64", "arm64")):
            # `yield` gives way to a sibling thread but takes no time, so `isb` paces the loop.
            emit.call(builder, "llvm.aarch64.hint", ir.VoidType(), I32(1))
            emit.call(builder, "llvm.aarch64.isb", ir.VoidType(), I32(15))

    return specialize(_lead if leads else _serve, fence=store_fence(host), relax=Routine(relax, 0))
