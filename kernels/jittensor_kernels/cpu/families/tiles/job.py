"""The tiles family's job, its kernels' variants, and its words for `explain`."""

import enum
from collections.abc import Iterator
from typing import NamedTuple

from jittensor_kernels.cpu.host import LANE, LINE, Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import FINDER, SCHEDULER, Job, Proposal
from jittensor_kernels.record import Words

TILE_ITEMS = (1, 2, 3, 4, 5, 6, 7, 8, 16)

LEAST_TILE_ITEMS = 16
"""Fewer move no faster than one by one, unless they make whole lines."""

MAX_COLUMNS = 1024
MAX_ROWS = 1024
"""A unit of a transposition is at most this large, so that its tables stay small."""

COPIED_ROWS, COPIED_BYTES = 64, 4 * LINE
"""The size of a unit whose rows are first copied to scratch."""

PER_ITEM, PER_HEIGHT, PER_WIDTH = 128, 32, 4
"""A tile's variant counts these for each byte of an item, each lane of height and of width.

The variants before the first tile's walk a job's units. That of an item's size has its largest
tile in line, which is a few percent faster, and 0 calls any tile.
"""


class Stores(enum.IntEnum):
    """How a tile writes its columns. This is the rest of its variant."""

    PLAIN = 0
    SPLICED = 1
    """As whole lines, each begun by the end of the column before."""
    STREAMED = 2
    """Spliced, and past the cache."""
    SHIFTED = 3
    """As whole lines past the cache, each begun by the same column of the tile above."""


class Tile(NamedTuple):
    """`rows` runs of `columns` items each, read from the source and written transposed."""

    item: int
    rows: int
    columns: int
    register: int

    @property
    def slot(self) -> int:
        """Bytes that an item takes in a register."""
        return 1 << (self.item - 1).bit_length()


class Transposition(Proposal):
    """The loops dense in the destination, those dense in the source, and the rest."""

    item: int
    slot: int
    rows: int
    row_loops: Words
    """(extent, source stride) pairs, innermost first, of the loops dense in the destination."""
    row_depth: int
    row_index: int
    """If it is not 0, the rows are instead picked, by indices this far apart."""
    columns: int
    column_loops: Words
    """(extent, destination stride) pairs of the loops dense in the source."""
    column_depth: int
    src_start: int
    dst_start: int
    outer: NativeMove
    tile_rows: int
    tile_columns: int
    register: int


class StripsJob(Job):
    """A unit is a strip of rows across a band of columns. The levels are the loops outside them."""

    found: Transposition
    transpose: int
    """The code of a tile with plain stores."""
    strips: int
    strip_rows: int
    last_row: int
    """Where the last strip starts at the latest."""
    bands: int
    band_columns: int
    last_column: int
    panel_bands: int
    """Units go along a strip for so many bands, and then on to the strip below."""


class TilesJob(StripsJob):
    write_lines: int
    """The code of a tile that writes whole lines, or 0 if columns are written as they lie."""
    shifts: bool
    """Whether its stores are shifted, because columns start at different places in a line."""
    copies_rows: bool
    """Whether a unit's rows are first copied to scratch, since in place they evict each other."""
    rows_ahead: int
    """Plain stores prefetch the destination so far down. With 0, tiles go along their rows."""
    prefetches: bool
    step_rows: int
    step_columns: int
    """This block is transposed between two looks at what to prefetch, unless it is streamed."""


def tiles(host: Host) -> Iterator[Tile]:
    """A tile is one, two or four lanes high, and as wide as a lane or a register."""
    for item in TILE_ITEMS:
        slot = Tile(item, 0, 0, 0).slot
        widest = host.vector_bytes if item == slot else host.shuffle_bytes(1)
        for height in (LANE, 2 * LANE, LINE):
            wide = widest if height == LANE and item == slot else min(height, widest)
            for width in sorted({LANE, wide}):
                tile = Tile(item, height // slot, width // slot, max(width, min(height, widest)))
                if height == LINE or tile.rows * tile.columns >= LEAST_TILE_ITEMS:
                    yield tile


def largest_tiles(host: Host) -> list[Tile]:
    """Return the tiles that write whole lines and read whole registers."""
    whole = LINE, host.vector_bytes
    return [
        tile for tile in tiles(host) if (tile.rows * tile.item, tile.columns * tile.item) == whole
    ]


def variants(host: Host) -> dict[int, Kernel]:
    kernels = {
        FINDER: Kernel("cpu.families.tiles.find"),
        SCHEDULER: Kernel("cpu.families.tiles.schedule"),
        0: Kernel("cpu.families.tiles.kernel", (None,)),
        **{tile.item: Kernel("cpu.families.tiles.kernel", (tile,)) for tile in largest_tiles(host)},
    }
    for tile in tiles(host):
        height, width = (count * tile.slot // LANE for count in (tile.rows, tile.columns))
        first = tile.item * PER_ITEM + (height - 1) * PER_HEIGHT + (width - 1) * PER_WIDTH
        for stores in Stores if tile.rows * tile.item == LINE else [Stores.PLAIN]:
            kernels[first + stores] = Kernel("cpu.families.tiles.ladder", (tile, stores.value))
    return kernels


def explain(address: int) -> tuple[str, dict[str, Job]]:
    found, copied = TilesJob(address).found, ", from copied rows" * TilesJob(address).copies_rows
    tile = f"{found.tile_rows} x {found.tile_columns}"
    return f"{found.rows} x {found.columns} items in tiles of {tile}{copied}", {}
