"""The native code that belongs to no one family."""

from jittensor_kernels.cpu import records
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel


def variants(host: Host) -> dict[int, Kernel]:
    return {
        records.EXECUTE: Kernel("cpu.engine.execute"),
        records.RULES: Kernel("cpu.engine.rules"),
        records.INTERLEAVER: Kernel("cpu.families.interleaved.find"),
        records.PAGE_TOUCHER: Kernel("cpu.families.general.page_faults"),
        records.POOL_CALLER: Kernel("cpu.threads.pool", (True,)),
        records.POOL_WORKER: Kernel("cpu.threads.pool", (False,)),
        records.OPENMP_WORKER: Kernel("cpu.threads.openmp_worker"),
        records.CHECKER: Kernel("cpu.engine.bounds"),
    }
