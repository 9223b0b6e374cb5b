"""What the scheduler hands to the runtime: a kernel variant, its grid and its arguments.

Every argument is a 64-bit integer, and reaches the kernel in the GPU's constant bank.
"""

from typing import NamedTuple, TypeVar

from jittensor_kernels.move import ITEMSIZES, Conversion

WIDEST = 16
"""The bytes of the widest access that a thread can make."""

WARP = 32
MAX_THREADS = 256
MAX_BLOCKS = 2**31 - 1
MAX_MEMBERS = 65535
"""Like moves share a launch, one to each row of the grid, and a grid has no more rows."""

NARROW_LIMIT = 2**31
"""Positions below this are divided in 32 bits."""

GROUPS_PER_THREAD = 4
"""A thread of the direct kernel has this many loads under way before its first store."""

PLACE_BITS = 16
"""A row of a tile is tabled as its offset in memory, above this many bits of its shared place."""

_Level = TypeVar("_Level")


class Buffers(NamedTuple):
    """The addresses of one launch. If `members` is not 0, it points to (src, dst) for each row."""

    src: int
    dst: int
    coefs: int
    indices: int
    members: int
    tables: int


class Divisor(NamedTuple):
    """Division as a multiplication: `n // value` is the high half of `2n * magic`, `>> shift`."""

    value: int
    magic: int
    shift: int

    @classmethod
    def of(cls, value: int, wide: bool = False) -> "Divisor":
        shift = (value - 1).bit_length()
        magic = -(-(1 << (63 if wide else 31) + shift) // value)
        return cls(value, magic - 2**64 if wide else magic, shift)


class Level(NamedTuple):
    """A loop of the direct kernel."""

    extent: Divisor
    src: int = 0
    dst: int = 0
    coef: int = 0
    entry: int = 0


class Walk(NamedTuple):
    """The direct kernel visits `groups` runs of items. The steps are those within a group."""

    groups: int
    src_step: int
    coef_step: int
    gather_src: int
    gather_coef: int


class Direct(NamedTuple):
    """A variant of the kernel that goes from memory to memory, `items` at a time."""

    itemsize: int
    items: int
    read_width: int
    write_width: int
    rank: int
    dst_rank: int = 0
    conversion: Conversion | None = None
    coef_per_item: bool = False
    gathers: bool = False
    wide: bool = False

    @property
    def dst_itemsize(self) -> int:
        return ITEMSIZES[self.conversion.dst] if self.conversion else self.itemsize


class TileLevel(NamedTuple):
    """A loop over tiles. The last starts at `last`, and overlaps its neighbour to stay whole."""

    tiles: Divisor
    size: int = 0
    last: int = 0
    src: int = 0
    dst: int = 0
    coef: int = 0


class Side(NamedTuple):
    """A tile as rows of words, `step` bytes apart in memory. `rows` locates the rows' table."""

    words: int
    row_words: Divisor
    step: int
    rows: int


class Tile(NamedTuple):
    """The two sides of a tile, and where among the tables those of the written side lie."""

    read: Side
    write: Side
    item_step: int
    column_places: int
    row_coefs: int
    column_coefs: int


class Staged(NamedTuple):
    """A variant of the kernel that goes through shared memory, and writes `items` at a time."""

    itemsize: int
    items: int
    read_width: int
    rank: int
    packed: bool
    conversion: Conversion | None = None
    coef_per_item: bool = False

    @property
    def dst_itemsize(self) -> int:
        return ITEMSIZES[self.conversion.dst] if self.conversion else self.itemsize

    @property
    def reads_per_round(self) -> int:
        return 4 if self.read_width == WIDEST else 8


Variant = Direct | Staged


class Launch(NamedTuple):
    """One kernel launch. The offsets are added to the move's first addresses."""

    family: str
    variant: Variant
    blocks: int
    threads: int
    arguments: tuple[tuple[object, ...], ...]
    detail: str
    shared_bytes: int = 0
    tables: bytes = b""
    src_offset: int = 0
    dst_offset: int = 0
    coef_offset: int = 0
    index_offset: int = 0


def threads_for(work: int, per_thread: int) -> int:
    """Return a block size no larger than the work needs, in whole warps if it needs several."""
    needed = -(-work // per_thread)
    return needed if needed < WARP else min(MAX_THREADS, -(-needed // WARP) * WARP)


def padded(levels: list[_Level], idle: _Level, ranks: tuple[int, ...]) -> tuple[_Level, ...]:
    """Add idle levels up to the next of `ranks`, so that few unrolled variants serve every nest."""
    for rank in ranks:
        if len(levels) <= rank:
            return (*levels, *[idle] * (rank - len(levels)))
    raise ValueError(
        f"a GPU copy can have at most {ranks[-1]} axes that do not merge, not {len(levels)}"
    )
