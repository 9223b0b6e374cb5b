"""What each of another library's OpenMP threads runs. The first of them is the caller."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.chunks import store_fence
from jittensor_kernels.cpu.engine.walk import call_function
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit_inline, specialize
from jittensor_kernels.cpu.records import Workspace
from jittensor_kernels.cpu.threads.shares import drain, ticks, worker_of


@njit_inline
def _openmp_worker(work: Workspace, fence: int) -> None:
    # It returns a C `int`.
    pool, number = work.state.pool, call_function(work.openmp.thread_number) & 0xFFFF_FFFF
    if number < pool.threads:
        drain(pool, number, worker_of(pool, number).scratch if number else work.scratch, fence)
    if not number:
        pool.drained = ticks()


def build(host: Host) -> Callable[..., object]:
    return specialize(_openmp_worker, fence=store_fence(host))
