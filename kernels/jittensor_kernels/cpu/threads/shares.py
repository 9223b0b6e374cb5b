"""How threads divide a phase: each has a share of the chunks, and then takes from the others'."""

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Value
from jittensor_kernels.cpu.engine.chunks import run_chunk
from jittensor_kernels.cpu.engine.walk import call_function
from jittensor_kernels.cpu.jit import intrinsic, njit_inline
from jittensor_kernels.cpu.records import WORKER_BYTES, Pool, Worker
from jittensor_kernels.cpu.simd.atomics import glance, take_next
from jittensor_kernels.record import fields

_NEXT_CHUNK = fields(Worker)["next_chunk"][0]


@intrinsic
def ticks(builder: Builder) -> Value:
    """Read a steady clock. Its rate is unknown, so its times are only compared with each other."""
    return emit.call(builder, "llvm.readcyclecounter", I64)


@njit_inline
def worker_of(pool: Pool, number: int) -> Worker:
    return Worker(pool.address + (number + 1) * WORKER_BYTES)


@njit_inline
def drain(pool: Pool, own: int, scratch: int, fence: int) -> None:
    for turn in range(own, own + pool.threads):
        worker = worker_of(pool, turn if turn < pool.threads else turn - pool.threads)
        counter = worker.address + _NEXT_CHUNK
        # At the end every thread visits every share. Looking first lets them share its cache line.
        while glance(counter) < worker.stop_chunk:
            chunk = take_next(counter)
            if chunk >= worker.stop_chunk:
                break
            run_chunk(pool.phase, chunk, scratch)
    call_function(fence)
