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
from jittensor_kernels.cuda.tile_layout import Layout, Rows, Table, choose_layout
from jittensor_kernels.cuda.tile_shape import choose_tile, sides_of
from jittensor_kernels.move import Loop, Move

RANKS = (12, 35)

_PACKED_ITEMS = 8
"""The places of this many items are one 16-byte load."""

_SHORT_ROW_ITEMS = 128


def plan_staged(move: Move, src: int, dst: int) -> Launch:
    """Plan a move of aligned items of 1 to 16 bytes."""
    box, tables = _Box(move), _Tables()
    size, dst_size = move.itemsize, move.dst_itemsize
    read_width = box.read_width(src)
    layout = choose_layout(box.rows, size, dst_size, read_width, box.most_items(dst))
    items, count = layout.items, math.prod(box.sizes)
    packed = box.sizes[box.write.order[0]] % items != 0

    places = box.rows.column + layout.place(box.rows.inner_count, box.rows.outer, box.rows.inner)
    scaled = move.conversion and move.conversion.scaled
    coefs = box.as_written([loop.coef for loop in move.loops])
    length = _repeating_length(box.write_run_items, items, places, coefs)
    # Column places are unsigned, so each row's place is that of its lowest item.
    columns = places[:length] - places[:length].min()
    row_places = places[::length] - columns[0]
    tile = Tile(
        read=Side(
            words=count * size // read_width,
            row_words=Divisor.of(box.rows.row_bytes // read_width),
            step=box.read.step * read_width // size,
            rows=tables.add((box.read_offsets << PLACE_BITS) + box.read_places(layout)),
        ),
        write=Side(
            words=count // items,
            row_words=Divisor.of(length // items),
            step=box.write.step * items,
            rows=tables.add((box.write_offsets[::length] << PLACE_BITS) + row_places),
        ),
        item_step=int(places[1] - places[0]),
        column_places=tables.add(columns if packed else columns[::items], "<u2"),
        row_coefs=tables.add(coefs[::length]) if scaled else 0,
        column_coefs=tables.add(coefs[:length]) if scaled else 0,
    )
    grid = padded(box.levels, TileLevel(Divisor.of(1)), RANKS)
    coef_per_item = bool(np.ptp(coefs[:length].reshape(-1, items), axis=1).any())
    variant = Staged(size, items, read_width, len(grid), packed, move.conversion, coef_per_item)
    shape = " x ".join(str(n) for n in box.sizes if n > 1)
    return Launch(
        family="packed" if packed else "tiles",
        variant=variant,
        blocks=math.prod(level.tiles.value for level in box.levels),
        threads=threads_for(max(tile.read.words, tile.write.words), variant.reads_per_round),
        arguments=(tile, grid),
        detail=f"tiles of {shape}, {read_width}-byte reads and {items * dst_size}-byte writes",
        shared_bytes=layout.span(box.rows.inner_count) * box.rows.outer_count,
        tables=bytes(tables.data),
    )


class _Box:
    """The geometry of one tile. Loops go by their position in the move, innermost first."""

    def __init__(self, move: Move) -> None:
        self._move = move
        self.sizes = sizes = choose_tile(move)
        self.levels = _tile_levels(move.loops, sizes)
        self.read, self.write = sides_of(move)
        row, write_run = self._row_loops(), self.write.run(sizes)
        self._others = [i for i in self.read.order if i not in row]
        self._inner = [i for i in write_run if i in self._others]
        self._outer = [i for i in self._others if i not in write_run]
        self.write_run_items = self._count(write_run)
        self.write_offsets = self.as_written([loop.dst for loop in move.loops])

        # Rows are read from their lowest address up, so reversed loops start at their far end.
        src = [loop.src for loop in move.loops]
        along_row = self.as_written([step if i in row else 0 for i, step in enumerate(src)])
        lowest = along_row.min()
        self.read_offsets = lowest + _spread(sizes, self._others, src)
        self.rows = Rows(
            column=(along_row - lowest) // self.read.step * move.itemsize,
            inner=self.as_written(_numbering(sizes, self._inner)),
            outer=self.as_written(_numbering(sizes, self._outer)),
            inner_count=self._count(self._inner),
            outer_count=self._count(self._outer),
            row_bytes=self._count(row) * move.itemsize,
        )

    def as_written(self, strides: Sequence[int]) -> Table:
        return _spread(self.sizes, self.write.order, strides)

    def read_places(self, layout: Layout) -> Table:
        outer, inner = (
            _spread(self.sizes, self._others, _numbering(self.sizes, loops))
            for loops in (self._outer, self._inner)
        )
        return layout.place(self.rows.inner_count, outer, inner)

    def read_width(self, src: int) -> int:
        if self.read.step != self._move.itemsize:
            return self._move.itemsize
        return self._word_width(src + self.read_offsets, self.rows.row_bytes, "src")

    def most_items(self, dst: int) -> int:
        """Return how many items the widest aligned word of the destination holds."""
        size, run = self._move.dst_itemsize, self.write_run_items
        if self.write.step != size:
            return 1
        items = self._word_width(dst + self.write_offsets[::run], run * size, "dst") // size
        return min(items, _PACKED_ITEMS) if self.sizes[self.write.order[0]] % items else items

    def _word_width(self, row_addresses: Table, row_bytes: int, side: str) -> int:
        starts = [n * getattr(each, side) for each in self.levels for n in (each.size, each.last)]
        return math.gcd(WIDEST, int(np.bitwise_or.reduce(row_addresses)), row_bytes, *starts)

    def _row_loops(self) -> list[int]:
        """Padding goes only between rows, so end them where the destination's words cross them."""
        run, crossing = self.read.run(self.sizes), self.write.order[0]
        shorter = run[: run.index(crossing)] if crossing in run else []
        keeps_wide_reads = self._count(shorter) * self._move.itemsize % WIDEST == 0
        return shorter if shorter and keeps_wide_reads else run

    def _count(self, loops: Sequence[int]) -> int:
        return math.prod(self.sizes[i] for i in loops)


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


def _repeating_length(run_items: int, items: int, *tables: Table) -> int:
    """Cut a long run into rows with one pattern, so that the columns' tables stay in L1."""
    for length in range(_SHORT_ROW_ITEMS, run_items // 2 + 1, items):
        if run_items % length == 0:
            rows = (table[:run_items].reshape(-1, length) for table in tables)
            if all((each - each[:, :1] == each[0] - each[0, 0]).all() for each in rows):
                return length
    return run_items
