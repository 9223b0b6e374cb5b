"""The general family's job, its kernels' variants, and its words for `explain`."""

import enum
import itertools

from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.moves import NativeLoop
from jittensor_kernels.cpu.records import SCHEDULER, Job, Offsets
from jittensor_kernels.move import NUMBERS

LOOKUPS = 16
"""Variant `LOOKUPS + 2 * n` gathers a run by `NUMBERS[n]` indices, and the next a dense run."""

INDEX_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


class InnerLoop(enum.IntEnum):
    """What the inner loop does with each item."""

    COPIES = 0
    FILLS = 1
    GATHERS = 2
    FETCHES = 3
    """It copies, and prefetches a later one."""


class GeneralJob(Job):
    runs: Offsets
    run_count: int
    run: NativeLoop
    item: int
    faults_pages: bool
    lookup: int
    """The address of the code that gathers a run."""
    piece_items: int
    piece_bytes: int
    """With so many items that a run gathers, it prefetches so many bytes of the next one's row."""
    next_row: int
    """How far that is from its own."""


def variants(host: Host) -> dict[int, Kernel]:
    kernels = {
        kind.value: Kernel("cpu.families.general.kernel", (kind.value,)) for kind in InnerLoop
    }
    for name, is_dense in itertools.product(INDEX_TYPES, (False, True)):
        # An index that is in bounds is the same in both types of 64 bits.
        lookup = Kernel("cpu.families.general.lookup", (name.replace("uint64", "int64"), is_dense))
        kernels[LOOKUPS + 2 * NUMBERS.index(name) + is_dense] = lookup
    return kernels | {SCHEDULER: Kernel("cpu.families.general.schedule")}


def explain(address: int) -> tuple[str, dict[str, Job]]:
    job = GeneralJob(address)
    if job.faults_pages:
        return "a byte of each huge page, to fault it in", {}
    return f"blocks of {job.run_count * job.run.extent} items", {}
