"""The narrow family's job, its kernels' variants, and its words for `explain`."""

from jittensor_kernels.cpu.families.narrow.shuffles import SHUFFLES
from jittensor_kernels.cpu.host import LANE, LINE, Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import FINDER, SCHEDULER, Job, Offsets, Proposal
from jittensor_kernels.record import Record, Words

COMPILED = LANE.bit_length()
"""The variant that calls a compiled shuffle. The shuffles are those after it.

Each variant `v` before it follows masks, with loads of `1 << v` bytes.
"""

MASK_MAKER = FINDER - 1
"""The variant that builds a table of masks."""

SLIDING = MASK_MAKER
"""Variant `SLIDING - n` slides, and shuffles parts of `n` bytes."""


class Pick(Record):
    """Where one grain of a destination plane's cell comes from."""

    plane: int
    offset: int


class NarrowProposal(Proposal):
    """From cell to cell, each source plane advances by `step` and each destination by its picks."""

    grain: int
    step: int
    cells: int
    picks: Pick
    pick_count: int
    planes: Words
    """Where each source plane's first cell has its lowest byte, then each destination plane's."""
    src_planes: int
    dst_planes: int
    shifts: Words
    """What each destination plane adds to the offsets of the picks."""
    reach: int
    """From the lowest byte that a cell reads in a plane to the end of the highest."""
    outer: NativeMove
    """The loops over runs."""
    shuffle: int
    """The variant of the compiled shuffle, or 0."""
    slide_cells: int
    """How many cells a vector holds if they slide, or 0."""
    slide_part: int


class Term(Record):
    """A load, and the mask that puts some of its bytes in their places and clears the rest."""

    mask_low: int
    mask_high: int
    src: int


class Sum(Record):
    """A lane of the result, which is its terms together."""

    terms: Term
    term_count: int
    dst: int


class NarrowJob(Job):
    found: NarrowProposal
    runs: Offsets
    run_count: int
    run_cells: int
    shuffle: int
    """The address of the compiled shuffle."""
    sums: Sum
    """One for each lane that as many cells fill as a lane has grains."""
    prefetches: bool


def follows_masks(host: Host) -> bool:
    """Whether the processor shuffles bytes by a mask in a register, which SSE2 does not."""
    return not host.is_x86 or host.vector_bytes > LANE


_WIDE_PARTS = {32: 4, 64: 2}
"""The smallest parts that cross the lanes of a vector of each size, where bytes cannot."""


def variants(host: Host) -> dict[int, Kernel]:
    masked = {n: Kernel("cpu.families.narrow.masks", (1 << n,)) for n in range(COMPILED)}
    masked[MASK_MAKER] = Kernel("cpu.families.narrow.mask_table")
    for part in {1, 1 if host.shuffle_bytes(1) == LINE else _WIDE_PARTS.get(host.vector_bytes, 1)}:
        masked[SLIDING - part] = Kernel("cpu.families.narrow.sliding", (part,))
    compiled = [
        Kernel("cpu.families.narrow.kernel"),
        *[Kernel("cpu.families.narrow.shuffle", (shuffle,)) for shuffle in SHUFFLES],
    ]
    planners = {
        FINDER: Kernel("cpu.families.narrow.find"),
        SCHEDULER: Kernel("cpu.families.narrow.schedule"),
    }
    return (masked if follows_masks(host) else {}) | dict(enumerate(compiled, COMPILED)) | planners


def explain(address: int) -> tuple[str, dict[str, Job]]:
    found = NarrowJob(address).found
    nbytes = found.pick_count * found.dst_planes * found.grain
    means = "a compiled shuffle" if found.shuffle else "a table of masks"
    means = "sliding" if found.slide_cells else means
    planes = f"from {found.src_planes} to {found.dst_planes} planes"
    return f"cells of {nbytes} bytes {planes}, by {means}", {}
