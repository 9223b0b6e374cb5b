"""The rows family's job, its kernels' variants, and its words for `explain`."""

from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.records import SCHEDULER, Job, Lookahead, Offsets, Traffic


class RowsJob(Job):
    runs: Offsets
    run_count: int
    run_bytes: int
    lookahead: Lookahead


def variants(host: Host) -> dict[int, Kernel]:
    kernels = {
        traffic.value: Kernel(
            "cpu.families.rows.kernel", (traffic is Traffic.STREAMED, traffic is not Traffic.NEAR)
        )
        for traffic in Traffic
    }
    return kernels | {SCHEDULER: Kernel("cpu.families.rows.schedule")}


def explain(address: int) -> tuple[str, dict[str, Job]]:
    return f"runs of {RowsJob(address).run_bytes} bytes", {}
