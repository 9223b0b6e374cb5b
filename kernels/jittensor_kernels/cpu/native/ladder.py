"""Transposes one tile in registers. One ladder of shuffles generates every size.

Shuffles inside a 16-byte lane are cheap on every processor, so the work is in two steps. With
4-byte items and two lanes, rows a to h become columns 0 to 7:

    lanes are exchanged   a0 a1 a2 a3 | a4 a5 a6 a7      a0 a1 a2 a3 | e0 e1 e2 e3
                          e0 e1 e2 e3 | e4 e5 e6 e7  ->  a4 a5 a6 a7 | e4 e5 e6 e7

    items are zipped      a0 a1 a2 a3 | e0 e1 e2 e3      a0 c0 a1 c1 | e0 g0 e1 g1
    (log2 of 4 times)     c0 c1 c2 c3 | g0 g1 g2 g3  ->  a2 c2 a3 c3 | e2 g2 e3 g3

A tile that is one lane wide loads each lane into place, and one that is one lane high stores each
lane apart; both skip the first step. An item of odd size, such as an RGB pixel, is widened to a
power of two while it is in registers.
"""

from collections.abc import Iterator

from jittensor_kernels.cpu.host import LANE
from jittensor_kernels.cpu.native import emit
from jittensor_kernels.cpu.native.emit import Builder, Value
from jittensor_kernels.cpu.variants import Tile


def emit_tile(
    builder: Builder, tile: Tile, src: Value, rows: Value, dst: Value, columns: Value
) -> None:
    """Row `i` is read from `src + rows[i]`, and column `j` is written to `dst + columns[j]`."""
    for column, parts in transposed(builder, tile, src, rows):
        start = builder.add(dst, emit.entry(builder, columns, column))
        for number, part in enumerate(parts):
            _store_part(builder, tile, part, start, number * tile.register // tile.slot * tile.item)


def transposed(
    builder: Builder, tile: Tile, src: Value, rows: Value
) -> Iterator[tuple[int, list[Value]]]:
    """Yield each column's number and registers, in order."""
    per_lane, per_register = LANE // tile.slot, tile.register // tile.slot
    if tile.rows < per_register:
        starts = [builder.add(src, emit.entry(builder, rows, row)) for row in range(tile.rows)]
        zipped = _zip(builder, [_load_row(builder, tile, start) for start in starts], tile)
        for column in range(tile.columns):
            first = column - column % per_lane
            value = zipped[column % per_lane]
            value = builder.bitcast(value, emit.vector(tile.slot, tile.register))
            yield column, [emit.shuffle(builder, value, value, range(first, first + per_lane))]
        return

    def exchanged(first_row: int) -> list[Value]:
        numbers = range(first_row, first_row + per_register, per_lane)
        starts = [builder.add(src, emit.entry(builder, rows, number)) for number in numbers]
        loaded = [_load_row(builder, tile, start) for start in starts]
        return (
            [emit.join(builder, loaded)] if tile.columns == per_lane else _exchange(builder, loaded)
        )

    groups = [
        [exchanged(first + row) for row in range(per_lane)]
        for first in range(0, tile.rows, per_register)
    ]
    for lane in range(tile.columns // per_lane):
        zipped = [_zip(builder, [row[lane] for row in group], tile) for group in groups]
        for column, parts in enumerate(zip(*zipped, strict=True), lane * per_lane):
            yield column, list(parts)


def _load_row(builder: Builder, tile: Tile, address: Value) -> Value:
    kind = emit.vector(8, tile.columns * tile.slot)
    if tile.item == tile.slot:
        return emit.load(builder, address, kind)
    # Two halves that overlap, since LLVM takes a vector of odd length apart byte by byte.
    half = tile.columns * tile.slot // 2
    second = tile.columns * tile.item - half
    halves = [emit.load(builder, address, emit.vector(1, half), at) for at in (0, second)]
    picks: list[int | None] = []
    for first in range(0, tile.columns * tile.item, tile.item):
        picks += [at if at < half else at - second + half for at in range(first, first + tile.item)]
        picks += [None] * (tile.slot - tile.item)
    return builder.bitcast(emit.shuffle(builder, halves[0], halves[1], picks), kind)


def _store_part(builder: Builder, tile: Tile, value: Value, address: Value, offset: int) -> None:
    if tile.item == tile.slot:
        emit.store(builder, value, address, offset)
        return
    value = builder.bitcast(value, emit.vector(1, tile.register))
    kept = [byte for byte in range(tile.register) if byte % tile.slot < tile.item]
    half = tile.register // 2
    for at in (0, len(kept) - half):
        part = emit.shuffle(builder, value, value, kept[at : at + half])
        emit.store(builder, part, address, offset + at)


def _exchange(builder: Builder, rows: list[Value]) -> list[Value]:
    """Transpose a square of lanes, by taking the even lanes and then the odd, repeatedly."""
    lanes = len(rows)
    masks = [
        [2 * lane + half for lane in range(parity, 2 * lanes, 2) for half in (0, 1)]
        for parity in (0, 1)
    ]
    for _ in range(lanes.bit_length() - 1):
        pairs = list(zip(rows[::2], rows[1::2], strict=True))
        rows = [emit.shuffle(builder, *pair, mask) for mask in masks for pair in pairs]
    return rows


def _zip(builder: Builder, rows: list[Value], tile: Tile) -> list[Value]:
    """Transpose a square of items inside every lane, by interleaving its halves, repeatedly."""
    side, half, count = len(rows), len(rows) // 2, tile.register // tile.slot
    if side == 1:
        return rows
    masks = [
        [lane + i + other for lane in range(0, count, side) for i in part for other in (0, count)]
        for part in (range(half), range(half, side))
    ]
    rows = [builder.bitcast(row, emit.vector(tile.slot, tile.register)) for row in rows]
    for _ in range(side.bit_length() - 1):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [emit.shuffle(builder, *pair, mask) for pair in pairs for mask in masks]
    return rows
