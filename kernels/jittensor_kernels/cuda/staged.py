"""Plans the tiles and packed families, which reorder a box of the nest in shared memory.

Each side sees the box as rows of words, and small tables give where each row lies. In tiles, the
items of a written word are evenly spaced in shared memory, as in any plain transpose. In packed,
a word crosses short loops (3 channels, high rank), so the place of every item is tabled.
"""

import math
from collections.abc import Sequence

import numpy as np

from jittensor_kernels.cuda.launch import (
    PLACE_BITS,
    WIDEST,
    Divisor,
    Launch,
    Side,
    Staged,
    Tile,
    TileLevel,
    padded,
    threads_for,
)
from jittensor_kernels.cuda.tile_layout import Rows, Table, choose_layout
from jittensor_kernels.cuda.tile_shape import choose_tile, sides_of
from jittensor_kernels.move import Loop, Move

RANKS = (12, 35)

_PACKED_ITEMS = 8
"""The places of this many items are one 16-byte load."""

_SHORT_ROW_ITEMS = 128


def plan_staged(move: Move, src: int, dst: int) -> Launch:
    """Plan a move of aligned items of 1 to 16 bytes."""
    loops, size, dst_size = move.loops, move.itemsize, move.dst_itemsize
    sizes = choose_tile(move)
    levels = _tile_levels(loops, sizes)
    read, write = sides_of(move)
    read_run, write_run = read.run(sizes), write.run(sizes)
    first = write.order[0]
    if first in read_run:
        # Only between rows can there be padding, so end them here if that costs no wide reads.
        shorter = read_run[: read_run.index(first)]
        if shorter and math.prod(sizes[i] for i in shorter) * size % WIDEST == 0:
            read_run = shorter
    others = [i for i in read.order if i not in read_run]
    inner = [i for i in write_run if i in others]
    outer = [i for i in others if i not in inner]
    row_items, inner_count, outer_count = (
        math.prod(sizes[i] for i in group) for group in (read_run, inner, outer)
    )

    # Runs are read from their lowest address up, so reversed loops start at their far end.
    lowest = sum(min(loops[i].src, 0) * (sizes[i] - 1) for i in read_run)
    read_rows = lowest + _spread(sizes, others, [loop.src for loop in loops])
    starts = [start * level.src for level in levels for start in (level.size, level.last)]
    read_width = size
    if read.step == size:
        read_width = _word_width(src + read_rows, row_items * size, starts)

    def written(strides: Sequence[int]) -> Table:
        return _spread(sizes, write.order, strides)

    columns = [loop.src * size // read.step if i in read_run else 0 for i, loop in enumerate(loops)]
    rows = Rows(
        column=written(columns) - lowest * size // read.step,
        inner=written(_numbering(sizes, inner)),
        outer=written(_numbering(sizes, outer)),
        inner_count=inner_count,
        outer_count=outer_count,
        row_bytes=row_items * size,
    )
    offsets, coefs = written([loop.dst for loop in loops]), written([loop.coef for loop in loops])
    run_items = math.prod(sizes[i] for i in write_run)
    items = 1
    if write.step == dst_size:
        starts = [start * level.dst for level in levels for start in (level.size, level.last)]
        items = _word_width(dst + offsets[::run_items], run_items * dst_size, starts) // dst_size
    if sizes[first] % items:
        items = min(items, _PACKED_ITEMS)
    layout = choose_layout(rows, size, dst_size, read_width, items)
    items = layout.items
    places = rows.column + layout.place(inner_count, rows.outer, rows.inner)
    packed = sizes[first] % items != 0

    row_numbers = (_spread(sizes, others, _numbering(sizes, each)) for each in (outer, inner))
    read_places = layout.place(inner_count, *row_numbers)
    length = _repeating_length(run_items, items, places, coefs)
    column_places = places[: length : 1 if packed else items]
    tables = _Tables()
    tile = Tile(
        read=Side(
            words=len(places) * size // read_width,
            row_words=Divisor.of(row_items * size // read_width),
            step=read.step * read_width // size,
            rows=tables.add((read_rows << PLACE_BITS) + read_places),
        ),
        write=Side(
            words=len(places) // items,
            row_words=Divisor.of(length // items),
            step=write.step * items,
            rows=tables.add((offsets[::length] << PLACE_BITS) + _lowest(places, length)),
        ),
        item_step=int(places[1] - places[0]),
        column_places=tables.add(column_places - places[:length].min(), "<u2"),
        row_coefs=tables.add(coefs[::length]),
        column_coefs=tables.add(coefs[:length]),
    )
    grid = padded(levels, TileLevel(Divisor.of(1)), RANKS)
    coef_per_item = items > 1 and bool(np.ptp(coefs[:length].reshape(-1, items), axis=1).any())
    variant = Staged(size, items, read_width, len(grid), packed, move.conversion, coef_per_item)
    shape = " x ".join(str(n) for n in sizes if n > 1)
    return Launch(
        family="packed" if packed else "tiles",
        variant=variant,
        blocks=math.prod(level.tiles.value for level in levels),
        threads=threads_for(max(tile.read.words, tile.write.words), variant.reads_per_round),
        arguments=(tile, grid),
        detail=f"tiles of {shape}, {read_width}-byte reads and {items * dst_size}-byte writes",
        shared_bytes=layout.span(inner_count) * outer_count,
        tables=bytes(tables.data),
    )


class _Tables:
    def __init__(self) -> None:
        self.data = bytearray()

    def add(self, table: Table, dtype: str = "<i8") -> int:
        """Append a table at an offset that any access may use, and return the offset."""
        self.data += bytes(-len(self.data) % WIDEST)
        offset = len(self.data)
        self.data += table.astype(dtype).tobytes()
        return offset


def _tile_levels(loops: Sequence[Loop], sizes: Sequence[int]) -> list[TileLevel]:
    """Order the tiles so that blocks which run together are near each other on both sides."""
    levels = [
        TileLevel(Divisor.of(-(-loop.extent // size)), size, loop.extent - size, *loop[1:4])
        for loop, size in zip(loops, sizes, strict=True)
        if size < loop.extent
    ]
    levels.sort(key=lambda level: level.dst)
    levels[1:] = sorted(levels[1:], key=lambda level: min(abs(level.src), level.dst) * level.size)
    return levels


def _spread(sizes: Sequence[int], order: Sequence[int], strides: Sequence[int]) -> Table:
    """Sum `strides` at every position of the loops in `order`, the first changing fastest."""
    total = np.zeros(1, np.int64)
    for i in order:
        if sizes[i] > 1:
            total = np.add.outer(np.arange(sizes[i]) * strides[i], total).ravel()
    return total


def _numbering(sizes: Sequence[int], order: Sequence[int]) -> list[int]:
    """Return the strides that number the positions of the loops in `order`."""
    strides, count = [0] * len(sizes), 1
    for i in order:
        strides[i], count = count, count * sizes[i]
    return strides


def _word_width(row_addresses: Table, row_bytes: int, tile_starts: Sequence[int]) -> int:
    return math.gcd(WIDEST, int(np.bitwise_or.reduce(row_addresses)), row_bytes, *tile_starts)


def _lowest(places: Table, length: int) -> Table:
    lowest: Table = places[::length] + (places[:length].min() - places[0])
    return lowest


def _repeating_length(run_items: int, items: int, *tables: Table) -> int:
    """Cut a long run into rows with one pattern, so that the columns' tables stay in L1."""
    for length in range(_SHORT_ROW_ITEMS, run_items // 2 + 1, items):
        if run_items % length == 0:
            rows = (table[:run_items].reshape(-1, length) for table in tables)
            if all((each - each[:, :1] == each[0] - each[0, 0]).all() for each in rows):
                return length
    return run_items
