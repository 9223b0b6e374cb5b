"""The ranges family's job, its kernels' variants, and its words for `explain`."""

from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.records import SCHEDULER, Job
from jittensor_kernels.number import Number

LEAF_NUMBERS = Number.float32, Number.bfloat16, Number.float16
"""Variant `n + 1` is the leaf for number `n` of these. Any other is first made a float32."""

PAIR_BYTES = 8


class RangesJob(Job):
    blocks: int
    """In a box."""
    block_values: int
    leaf: int
    fill: Job
    """Copies a box to scratch, block by block. It is null if the source is read in place."""
    pairs_at: int
    drain: Job
    """Copies a box's pairs from scratch to the table."""
    convert: Job
    """Quantizes a box. It is null if the move only finds ranges."""


def variants(host: Host) -> dict[int, Kernel]:
    kernels = [Kernel("cpu.families.ranges.kernel")]
    kernels += [Kernel("cpu.families.ranges.leaf", (number,)) for number in LEAF_NUMBERS]
    return dict(enumerate(kernels)) | {SCHEDULER: Kernel("cpu.families.ranges.schedule")}


def explain(address: int) -> tuple[str, dict[str, Job]]:
    job = RangesJob(address)
    steps = {"filled": job.fill, "pairs written": job.drain, "converted": job.convert}
    children = {purpose: step for purpose, step in steps.items() if step.address}
    return f"boxes of {job.blocks} blocks of {job.block_values} values", children
