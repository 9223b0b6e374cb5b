"""The staged family's job, its kernels' variants, and its words for `explain`."""

from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.records import SCHEDULER, Job, Lookahead, Offsets
from jittensor_kernels.cpu.simd.steps import leaves
from jittensor_kernels.move import Conversion
from jittensor_kernels.record import Words

BURST_ITEMS = 512
"""How many pass from one leaf to the next at a time."""


class StagedJob(Job):
    box_items: int
    runs: Offsets
    run_count: int
    run_items: int
    """A move that converts nothing counts bytes as its items."""
    src_item: int
    dst_item: int
    leaves: Words
    leaf_count: int
    burst: int
    """Items from one look at what to prefetch to the next."""
    fill: Job
    """Copies a box of the source to scratch. It is null if the source is read in place."""
    spread: Job
    """Lays out a pair of coefficients for each item. It is null if a run shares one pair."""
    spread_at: int
    pair_step: int
    period: int
    """The items of a box after which its pairs repeat."""
    drain: Job
    """Copies a converted box out of scratch. It is null if the result is written in place."""
    drain_at: int
    lookahead: Lookahead
    is_far: bool


def variants(host: Host) -> dict[int, Kernel]:
    kernels = [
        Kernel("cpu.families.staged.kernel"),
        *[Kernel("cpu.simd.leaf", leaf) for leaf in leaves()],
    ]
    return dict(enumerate(kernels)) | {SCHEDULER: Kernel("cpu.families.staged.schedule")}


def explain(address: int) -> tuple[str, dict[str, Job]]:
    job = StagedJob(address)
    words = f"boxes of {job.box_items} items"
    if job.move.conversion:
        src, dst, swap_src, swap_dst, scaled, *_ = Conversion.of_code(job.move.conversion)
        swapped = ", bytes swapped" * (swap_src or swap_dst)
        words = f"{src} to {dst}{', scaled' * scaled}{swapped}, in {words}"
    steps = {"filled": job.fill, "coefficients laid out": job.spread, "written": job.drain}
    return words, {purpose: step for purpose, step in steps.items() if step.address}
