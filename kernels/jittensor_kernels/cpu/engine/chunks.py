"""Runs one chunk of a phase, on whichever thread took it."""

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import Builder, Routine
from jittensor_kernels.cpu.engine.walk import call_function, next_move
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.records import Family, Job, Phase
from jittensor_kernels.cpu.simd.memory import stack_space

_job_space = stack_space(Job.nbytes)


def store_fence(host: Host) -> Routine:
    """Return what shows streamed stores to other threads. LLVM's own fence skips them on x86."""

    def fence(builder: Builder) -> None:
        if host.is_x86:
            emit.call(builder, "llvm.x86.sse.sfence", ir.VoidType())

    return Routine(fence, 0)


@njit_inline
def run_chunk(phase: Phase, chunk: int, scratch: int) -> None:
    low, high = 0, phase.task_count
    while high - low > 1:
        middle = (low + high) >> 1
        if phase.tasks[middle].first_chunk <= chunk:
            low = middle
        else:
            high = middle
    task = phase.tasks[low]
    job, move, kernel, own = task.job, task.move, task.job.kernel, Job(_job_space())
    start = (chunk - task.first_chunk) * task.chunk_units
    stop = min(start + task.chunk_units, job.units)
    # A direct job is shared by unlike moves, and all that its kernel reads of it is the move.
    if job.family == Family.DIRECT:
        job = own
    for _ in range(task.move_count):
        own.move = move
        call_function(
            kernel, job, move.src, move.dst, move.indices, move.coefs, scratch, start, stop, 0
        )
        move = next_move(move)
