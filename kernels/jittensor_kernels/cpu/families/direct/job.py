"""The direct family's job, its kernels' variants, and its words for `explain`."""

from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.records import Job


def variants(host: Host) -> dict[int, Kernel]:
    return {0: Kernel("cpu.families.direct.kernel")}


def explain(address: int) -> tuple[str, dict[str, Job]]:
    return "the loops as they are", {}
