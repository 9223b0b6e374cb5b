"""The scatter family's job, its kernels' variants, and its words for `explain`."""

from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.moves import NativeLoop
from jittensor_kernels.cpu.records import SCHEDULER, Job


class ScatterJob(Job):
    """The levels and `run` are the loops down to the last that picks, in row-major order."""

    run: NativeLoop
    each: Job
    """What is done at each of their positions, or null if that is to copy one item."""
    unit_runs: int
    """If it is not 0, a unit is so many runs, and no other unit writes where they do."""
    unit_picks: int
    """Otherwise a unit goes through all `runs`, and acts on a range of so many indices."""
    runs: int
    streams: bool


def variants(host: Host) -> dict[int, Kernel]:
    return {
        0: Kernel("cpu.families.scatter.kernel"),
        SCHEDULER: Kernel("cpu.families.scatter.schedule"),
    }


def explain(address: int) -> tuple[str, dict[str, Job]]:
    job = ScatterJob(address)
    each = {"each moved": job.each} if job.each.address else {}
    return f"{job.runs * job.run.extent} indices in order", each
