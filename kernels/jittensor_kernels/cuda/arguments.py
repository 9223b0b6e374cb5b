"""What a kernel is told: one array of 64-bit integers, in the GPU's constant bank.

    Head | Cast | its family's fields | a NestHead for each nest | inner loops | Members

Nothing else describes a move, so a new shape sends no table. The planners fill these records with
values. The kernels use the same records, filled by `slots`, to learn where each value is.
"""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from jittensor_kernels.cuda.variants import THREADS, Cast, GpuVariant

SLOTS = 512
"""Every GPU takes 4 KiB of arguments."""

WARP = 32
MAX_BLOCKS = 2**31 - 1

NARROW_LIMIT = 2**31
"""Positions below this can be divided in 32 bits."""

_Record = TypeVar("_Record", bound=tuple[Any, ...])


class Head(NamedTuple):
    """The slot of the first member, and the addresses that all members share."""

    members: int
    dst: int
    coefs: int
    indices: int


class Member(NamedTuple):
    """One of several like moves, each on a row of the grid. A dense one may be shorter."""

    src: int
    dst_offset: int
    shortfall: int


class Divisor(NamedTuple):
    """Division as a multiplication: `n // value` is the high half of `2n * magic`, `>> shift`."""

    value: int
    magic: int
    shift: int


class NestHead(NamedTuple):
    """The slots of a nest's inner loops, each a Divisor and four steps, and its outermost steps."""

    first: int
    stop: int
    steps: int


STEPS = 4
"""A loop steps through the source, the destination, the coefficients and the indices."""

LOOP_SLOTS = len(Divisor._fields) + STEPS
NEST_SLOTS = NestHead._fields.index("steps") + STEPS


class DirectFields(NamedTuple):
    """A move as `positions` items or threads, with the steps of an index and along a row.

    Its nests are that of the rows, or else of all items and then the destination's own.
    """

    positions: int
    gathers: int
    gather_src: int
    gather_coef: int
    gather_dst: int
    reshapes: int = 0
    bytewise: int = 0
    row_items: int = 0
    src_step: int = 0
    coef_step: int = 0
    row_threads: int = 1
    row_threads_magic: int = 0
    row_threads_shift: int = 0


class SharedFields(NamedTuple):
    """A box, as rows of the source and runs of the destination. See `shared.py`.

    Its nests are those of the rows, the runs and the period, with places in shared memory as the
    steps of the side that they do not address. `Cut`s follow the nests' heads.
    """

    cuts_stop: int
    lowest: int
    row_bytes: int
    rows: int
    runs: int
    read_words: int
    write_words: int
    edge_items: int
    dst_step: int
    run_place: int
    table_place: int
    period_place: int
    period_coef: int
    coef_per_item: int
    uneven_words: int
    swizzle_shift: int
    swizzle_mask: int
    row_table: int
    run_table: int
    place_table: int
    coef_table: int
    row_words: int
    row_words_magic: int
    row_words_shift: int
    run_words: int
    run_words_magic: int
    run_words_shift: int
    run_edges: int
    run_edges_magic: int
    run_edges_shift: int
    period: int
    period_magic: int
    period_shift: int


class Cut(NamedTuple):
    """A loop over boxes. The last starts at `last`, and overlaps its neighbour to stay whole."""

    boxes: int
    magic: int
    shift: int
    size: int
    last: int
    src: int
    dst: int
    coef: int


class QuantizedFields(NamedTuple):
    """A move that quantizes, or packs or unpacks values of `bits`. It has one nest.

    A thread takes `values` of them at each position, with these steps. One that finds ranges takes
    a block, which a second nest describes.
    """

    positions: int
    values: int
    value_src: int
    value_dst: int
    value_coef: int
    bits: int
    packs: int
    unpacks: int
    shift_flip: int
    """Value `n` of a packed word starts at bit `n * bits ^ shift_flip`."""
    looks_up: int
    """Whether there is a codebook, whose address takes the place of the indices'."""
    divides: int
    adds_bias: int
    shortens: int
    size: int
    dst_size: int
    """The bytes of one access."""
    bytewise: int
    src_flip: int
    dst_flip: int
    """Byte `n` of a number lies at `n ^ flip`."""


class IndexFields(NamedTuple):
    """`entries` indices of `itemsize` bytes. Its one nest steps through them and the result."""

    entries: int
    itemsize: int
    is_signed: int
    bound: int
    cells: int
    """The length of a scatter's hash table, a power of two, or 0."""


def slots(record: type[_Record], first: int = 0) -> _Record:
    """Return the record with the slot of each field as its value."""
    return record(*range(first, first + len(record._fields)))  # type: ignore[attr-defined]


HEAD = slots(Head)
CAST = slots(Cast, len(HEAD))
FIELDS_SLOT = len(HEAD) + len(CAST)
_MEMBER_SLOTS = len(Member._fields)


class Launch(NamedTuple):
    """A kernel, its grid for one member, and the arguments between the head and the members."""

    variant: GpuVariant
    blocks: int
    threads: int
    geometry: bytes
    shared_bytes: int = 0
    box: tuple[int, ...] = ()

    def calls(
        self, dst: int, coefs: int, indices: int, members: Sequence[int]
    ) -> list["Invocation"]:
        """Return as few launches as hold `members`, the fields of each `Member` in a row."""
        first = len(HEAD) + len(self.geometry) // 8
        start = _pack_head(first, dst, coefs, indices) + self.geometry
        room = (SLOTS - first) // _MEMBER_SLOTS * _MEMBER_SLOTS
        calls = []
        for at in range(0, len(members), room):
            some = members[at : at + room]
            calls.append((self, len(some) // _MEMBER_SLOTS, start + _pack(some)))
        return calls


Invocation = tuple[Launch, int, bytes]
"""A launch with its number of members and all its arguments."""

_pack_head = struct.Struct(f"{len(HEAD)}q").pack


def _pack(values: Sequence[int]) -> bytes:
    return struct.pack(f"{len(values)}q", *values)


def divisor(value: int, wide: bool = False) -> tuple[int, int, int]:
    """Return the fields of a `Divisor`, for 32-bit or 64-bit positions."""
    shift = (value - 1).bit_length()
    magic = -(-(1 << (63 if wide else 31) + shift) // value)
    return value, magic - 2**64 if wide else magic, shift


def geometry(
    cast: Cast,
    fields: tuple[int, ...],
    nests: Sequence[Sequence[tuple[int, ...]]],
    cuts: Sequence[int] = (),
    wide: bool = False,
) -> bytes:
    """Pack a launch's arguments. A nest lists each loop's extent and steps, outermost first."""
    values, loops = [*cast, *fields], [*cuts]
    base = FIELDS_SLOT + len(fields) + NEST_SLOTS * len(nests)
    for nest in nests:
        values.append(base + len(loops))
        for loop in nest[:0:-1]:
            loops += divisor(loop[0], wide)
            loops += loop[1:]
        values.append(base + len(loops))
        values += nest[0][1:] if nest else (0,) * STEPS
    if base + len(loops) + _MEMBER_SLOTS > SLOTS:
        count = sum(map(len, nests))
        raise ValueError(f"a GPU launch cannot describe this copy's {count} axes that do not merge")
    return _pack(values + loops)


def grid(words: int, per_thread: int) -> tuple[int, int]:
    """Return the blocks and threads for `words`, in whole warps if they need several."""
    needed = -(-words // per_thread)
    if needed <= THREADS:
        return 1, needed if needed < WARP else -(-needed // WARP) * WARP
    return checked_blocks(-(-needed // THREADS)), THREADS


def checked_blocks(blocks: int) -> int:
    if blocks > MAX_BLOCKS:
        raise ValueError(f"this copy needs {blocks} blocks, and a GPU grid holds {MAX_BLOCKS}")
    return blocks
