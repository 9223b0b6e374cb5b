"""The elementwise family's records, its kernels' variants, and its words for `explain`."""

from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import SCHEDULER, Job, Level, Lookahead, Offsets
from jittensor_kernels.record import Record, Words

MAX_OPERANDS = 64

VALUE_BYTES = 16
"""The most that one value of the loop takes."""


class Operand(Record):
    """An input or an output. Its strides follow it, one for each axis."""

    data: int
    itemsize: int
    value_bytes: int
    """Of an item as the loop sees it. It is 0 for a scalar, which the loop reads once."""
    conversion: int
    """A `Conversion.code` from an input's items or to an output's, or 0."""
    needs_scratch: bool
    """Whether the loop may not use it in place, since it is unaligned or shares memory."""


class ElementwiseMove(NativeMove):
    """A whole call. The shape follows it, and then the operands, outputs first.

    It `rereads` if an output is also an input.

    `function(addresses, count)` takes the address of each operand's first value. It returns 0, or
    one more than the position of an item for which the user's function raised an exception.
    """

    rank: int
    operand_count: int
    output_count: int
    failure: Words
    """A word that is set at the first exception, and then room for each operand's value there."""


class Access(Record):
    """How a job reaches one operand."""

    operand: Operand
    data: int
    levels: Level
    runs: Offsets
    """Where each run starts in a box, if the operand is used in place."""
    copy: Job
    """Fills or drains the operand's part of scratch. It is null if there is none."""
    step: NativeMove
    """The move of that job."""
    scratch_at: int
    lookahead: Lookahead


class ElementwiseJob(Job):
    accesses: Access
    run_count: int
    run_items: int
    burst: int
    """Items from one look at what to prefetch to the next."""


def variants(host: Host) -> dict[int, Kernel]:
    return {
        0: Kernel("cpu.families.elementwise.kernel"),
        SCHEDULER: Kernel("cpu.families.elementwise.schedule"),
    }


def explain(address: int) -> tuple[str, dict[str, Job]]:
    job = ElementwiseJob(address)
    count = ElementwiseMove(job.move.address).operand_count
    copies = {f"operand {n} copied": job.accesses[n].copy for n in range(count)}
    words = f"boxes of {job.run_count} runs of {job.run_items} items"
    return words, {what: copy for what, copy in copies.items() if copy.address}
