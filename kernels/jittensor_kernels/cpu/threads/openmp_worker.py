"""What each of another library's OpenMP threads runs. The first of them is the caller."""

from jittensor_kernels.cpu.engine.chunks import publish_streamed_stores, store_fence
from jittensor_kernels.cpu.engine.walk import call_function
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import Native, helper
from jittensor_kernels.cpu.records import Workspace
from jittensor_kernels.cpu.threads.shares import drain, ticks, worker_of


@helper
def _openmp_worker(work: Workspace) -> None:
    # It returns a C `int`.
    pool, number = work.state.pool, call_function(work.openmp.thread_number) & 0xFFFF_FFFF
    if number < pool.threads:
        drain(pool, number, worker_of(pool, number).scratch if number else work.scratch)
    if not number:
        pool.drained = ticks()


def build(host: Host) -> Native:
    return Native(_openmp_worker, {publish_streamed_stores: store_fence(host)})
