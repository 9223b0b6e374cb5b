"""The interleaved family's job, its kernels' variants, and its words for `explain`."""

from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import SCHEDULER, Job, Level, Lookahead
from jittensor_kernels.record import Record

MAX_LOOKAHEADS = 4
"""How many strands are prefetched."""


class Strand(Record):
    """One move's part of a box."""

    job: Job
    levels: Level
    part: NativeMove
    """Its `dst` is an offset in the box, and so is its `src` if it rereads."""
    shared: NativeMove
    """The loops over boxes, which every strand has."""
    lookahead: Lookahead


class InterleavedJob(Job):
    strands: Strand
    strand_count: int
    box_bytes: int
    lookahead_count: int


def variants(host: Host) -> dict[int, Kernel]:
    return {
        0: Kernel("cpu.families.interleaved.kernel"),
        SCHEDULER: Kernel("cpu.families.interleaved.schedule"),
    }


def explain(address: int) -> tuple[str, dict[str, Job]]:
    job = InterleavedJob(address)
    parts = {f"part {n + 1}": job.strands[n].job for n in range(job.strand_count)}
    return f"{job.strand_count} moves fill boxes of {job.box_bytes} bytes", parts
