"""The quantized family's job, its kernels' variants, and its words for `explain`."""

from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.records import SCHEDULER, Job, Lookahead, Offsets
from jittensor_kernels.move import Conversion
from jittensor_kernels.record import Words

BURST_VALUES = 512
"""How many pass from one leaf to the next at a time."""

WHOLE_RUN = 62
"""The shift of a group that no run outlasts."""


class QuantizedJob(Job):
    box_values: int
    runs: Offsets
    run_count: int
    run_values: int
    src_bits: int
    dst_bits: int
    leaves: Words
    """They are among those of the staged family."""
    leaf_count: int
    burst: int
    """Values from one look at what to prefetch to the next."""
    fill: Job
    """Copies a box of the source to scratch. It is null if the source is read in place."""
    spread: Job
    """Lays out a pair for each group of a box. It is null if the table has them in that order."""
    spread_at: int
    pair_bytes: int
    shift: int
    """A group is `2**shift` neighbours in a run."""
    drain: Job
    """Copies a converted box out of scratch. It is null if the result is written in place."""
    drain_at: int
    drain_src: int
    drain_dst: int
    """Where it starts, which is the last lane if lanes are written backwards."""
    mask: int
    """If packed bytes are not full, a word of the bits to keep."""
    lookahead: Lookahead


def variants(host: Host) -> dict[int, Kernel]:
    return {
        0: Kernel("cpu.families.quantized.kernel"),
        SCHEDULER: Kernel("cpu.families.quantized.schedule"),
    }


def explain(address: int) -> tuple[str, dict[str, Job]]:
    job = QuantizedJob(address)
    conversion = Conversion.of_code(job.move.conversion)
    words = [f"{conversion.src} to {conversion.dst}"]
    if conversion.scaled:
        words.append("dequantized" if conversion.formula.dequantizes else "quantized")
    if conversion.bits:
        words.append(f"{8 // conversion.bits} values to a byte")
    steps = {"filled": job.fill, "coefficients laid out": job.spread, "written": job.drain}
    children = {purpose: step for purpose, step in steps.items() if step.address}
    return f"{', '.join(words)}, in boxes of {job.box_values} values", children
