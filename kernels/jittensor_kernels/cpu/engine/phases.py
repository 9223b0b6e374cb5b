"""Turns the moves of a call into phases of tasks, and decides how many threads each deserves."""

from jittensor_kernels.cpu.engine.nests import (
    are_alike,
    bytes_touched,
    positions,
)
from jittensor_kernels.cpu.engine.sizes import is_direct, is_wide_fill
from jittensor_kernels.cpu.engine.walk import divide, divide_up, next_move
from jittensor_kernels.cpu.engine.workspace import (
    clear,
    new_job,
    new_record,
    reserve,
    schedule,
)
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import MAX_THREADS, Family, Job, Phase, Task, Traffic, Workspace
from jittensor_kernels.move import NUMBERS

_UINT8 = NUMBERS.index("uint8")
_SCALAR_FAMILIES = sum(
    1 << family
    for family in (Family.DIRECT, Family.GENERAL, Family.IRREGULAR_RESHAPE, Family.SCATTER)
)


@njit
def new_phase(work: Workspace, room: int) -> Phase:
    """Return a phase with room for some tasks, unless the workspace has failed."""
    tasks = Task(reserve(work, room * Task.nbytes))
    phase = Phase(new_record(work, Phase.nbytes))
    phase.tasks = tasks
    return phase


@njit
def add_task(phase: Phase, job: Job, move: NativeMove, cost: int, chunk_cost: int) -> None:
    """Threads take chunks of units: enough of them to share evenly, each worth the taking."""
    task = phase.tasks[phase.task_count]
    task.job, task.move, task.move_count, task.first_chunk = job, move, 1, phase.chunks
    task.chunk_units, chunks = job.units, 1
    if cost > chunk_cost:
        task.chunk_units = max(job.least_units or 1, divide(job.units, divide_up(cost, chunk_cost)))
        chunks = divide_up(job.units, task.chunk_units)
    phase.task_count, phase.chunks = phase.task_count + 1, phase.chunks + chunks
    phase.cost += cost


@njit_inline
def chunk_cost_for(work: Workspace, touched: int) -> int:
    """However many threads the call deserves, this leaves each about four chunks or more."""
    return min(work.state.chunk_bytes, max(touched >> 5, work.state.wake_cost // 4))


@njit_inline
def useful_threads(work: Workspace, phase: Phase) -> int:
    """Threads divide the work but each must be woken, and the sum is least at a square root."""
    threads = 1
    while threads * (threads + 1) * work.state.wake_cost <= phase.cost and threads < MAX_THREADS:
        threads += 1
    return min(work.state.forced_threads or threads, phase.chunks)


@njit_inline
def _cost(work: Workspace, job: Job, move: NativeMove) -> int:
    is_scalar = (1 << job.family) & _SCALAR_FAMILIES
    looks_up_bytes = move.itemsize == 1 and move.pick_src == 1 and move.index_number == _UINT8
    is_vector = not is_scalar or is_wide_fill(move) or looks_up_bytes
    items = 0 if is_vector else positions(move.loops, move.depth)
    if job.family == Family.DIRECT:
        items = min(items, work.state.few_items)
    return max(bytes_touched(move), items * work.state.scalar_cost) + work.state.move_cost


@njit_inline
def phases_of(
    work: Workspace, move: NativeMove, count: int, traffic: Traffic, touched: int
) -> Phase:
    """Give each of `count` simplified moves a job. Neighbours that are alike share one."""
    first = phase = new_phase(work, count)
    job, chunk_cost, batch_cost = Job(0), chunk_cost_for(work, touched), 0
    while move.address and not work.failed:
        if move.starts_phase and phase.task_count:
            phase.next = Phase(reserve(work, Phase.nbytes))
            if work.failed:
                break
            clear(phase.next, Phase.nbytes)
            phase.next.tasks = phase.tasks[phase.task_count]
            phase = phase.next
        before = job
        if is_direct(work.state, move, traffic):
            # That kernel reads the loops of the move in hand, so one job serves any number.
            if not (job.address and job.family == Family.DIRECT) and reserve(work, 0):
                job = new_job(work, Job.nbytes, move, Family.DIRECT, 0)
        elif not (job.address and are_alike(job.move, move)):
            job = schedule(work, move, traffic)
        if work.failed:
            break
        cost = _cost(work, job, move)
        batch_cost += cost
        if job.address == before.address and phase.task_count and batch_cost <= chunk_cost:
            phase.tasks[phase.task_count - 1].move_count += 1
            phase.cost += cost
        else:
            add_task(phase, job, move, cost, chunk_cost)
            batch_cost = cost
        move = next_move(move)
    return first
