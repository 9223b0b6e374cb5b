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

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Emitter, Routine, Value
from jittensor_kernels.cpu.families.tiles.job import Stores, Tile
from jittensor_kernels.cpu.host import LANE, LINE, Host
from jittensor_kernels.cpu.simd.memory import counting, early_mask, emit_splice
from jittensor_kernels.record import WORD

REGISTERS = 32
"""Of a processor whose vectors are a line wide."""

_ELEMENT_NAMES = {1: "qi", 2: "hi", 4: "d", 8: "q"}


def build(host: Host, tile: Tile, stores: int) -> Routine:
    arguments = {Stores.PLAIN: 7, Stores.SHIFTED: 5}.get(Stores(stores), 6)
    return Routine(_emitter(host, tile, stores), arguments)


def _emitter(host: Host, tile: Tile, stores: int) -> Emitter:
    """Row `i` is read from `src + rows[i]`, and column `j` is written to `dst + columns[j]`."""

    def transpose(builder: Builder, src: Value, rows: Value, dst: Value, *more: Value) -> None:
        """Transpose `count` rows of `width` columns. Each is at least a tile's.

        Tiles go down their columns and prefetch `ahead` of each store, since a store that misses
        the cache holds up all that follow. If `ahead` is 0, they go along their rows instead.
        """
        columns, count, width, ahead = more

        def one_tile(row: Value, first: Value, prefetches: bool) -> None:
            offsets = builder.add(rows, builder.mul(row, I64(WORD)))
            places = builder.add(columns, builder.mul(first, I64(WORD)))
            top = builder.add(dst, builder.mul(row, I64(tile.item)))
            left = builder.add(src, builder.mul(first, I64(tile.item)))
            for column, parts in _transposed(builder, tile, left, offsets):
                start = builder.add(top, emit.entry(builder, places, column))
                if prefetches:
                    emit.prefetch(builder, builder.add(start, ahead), write=True)
                for at, part in enumerate(parts):
                    _store_part(
                        builder, tile, part, start, at * tile.register // tile.slot * tile.item
                    )

        with builder.if_else(builder.icmp_signed("!=", ahead, I64(0))) as (down, along):
            with (
                down,
                emit.stepped_loop(builder, width, tile.columns) as first,
                emit.stepped_loop(builder, count, tile.rows) as row,
            ):
                one_tile(row, first, True)
            with (
                along,
                emit.stepped_loop(builder, count, tile.rows) as row,
                emit.stepped_loop(builder, width, tile.columns) as first,
            ):
                one_tile(row, first, False)

    def write_lines(builder: Builder, src: Value, rows: Value, dst: Value, *more: Value) -> None:
        """Transpose one tile into whole lines, whose first `cut` bytes come from the column before.

        The line at `carry` is the column before the first, and receives the last.
        """
        columns, carry, cut = more
        kind, offsets = emit.vector(8, tile.register), range(0, LINE, tile.register)
        mask = early_mask(builder, cut)
        masks = [emit.load(builder, mask, kind, offset) for offset in offsets]
        before = [emit.load(builder, carry, kind, offset) for offset in offsets]
        for column, parts in _transposed(builder, tile, src, rows):
            parts = [builder.bitcast(part, kind) for part in parts]
            line = builder.add(dst, emit.entry(builder, columns, column))
            for offset, *operands in zip(offsets, before, parts, masks, strict=True):
                value = emit_splice(builder, *operands)
                emit.store(builder, value, line, offset, stores == Stores.STREAMED)
            before = parts
        for offset, part in zip(offsets, before, strict=True):
            emit.store(builder, part, carry, offset)

    def shift_lines(builder: Builder, src: Value, rows: Value, dst: Value, *more: Value) -> None:
        """Stream the line in which each column of one tile starts, and keep the rest for the next.

        `above` holds a line for each column: that of the tile above, and then this one's.
        """
        columns, above = more
        element = min(tile.item, WORD)
        kind, ramp = emit.vector(element, LINE), counting(builder, element)
        for column, (part,) in _transposed(builder, tile, src, rows):
            start = builder.add(dst, emit.entry(builder, columns, column))
            picks = emit.load(
                builder, builder.sub(ramp, builder.and_(start, I64(LINE - 1))), kind, LINE
            )
            earlier, part = (
                emit.load(builder, above, kind, column * LINE),
                builder.bitcast(part, kind),
            )
            name = f"llvm.x86.avx512.vpermi2var.{_ELEMENT_NAMES[element]}.512"
            line = emit.call(builder, name, kind, earlier, picks, part)
            emit.store(builder, part, above, column * LINE)
            emit.store(builder, line, builder.and_(start, I64(-LINE)), stream=True)

    def shift_on_stack(builder: Builder, src: Value, rows: Value, dst: Value, *more: Value) -> None:
        """The same, where no instruction picks from two lines: both are stored, and read askew."""
        columns, above = more
        kind, offsets = emit.vector(8, tile.register), range(0, LINE, tile.register)
        with builder.goto_entry_block():
            space = builder.alloca(emit.vector(8, 2 * LINE), tile.columns)
        pairs = builder.ptrtoint(space, I64)
        for column, parts in _transposed(builder, tile, src, rows):
            for offset, part in zip(offsets, parts, strict=True):
                earlier = emit.load(builder, above, kind, column * LINE + offset)
                emit.store(builder, earlier, pairs, 2 * column * LINE + offset)
                emit.store(builder, part, pairs, (2 * column + 1) * LINE + offset)
                emit.store(builder, part, above, column * LINE + offset)
        # A load that spans two stores waits for them, so all the stores come first.
        for column in range(tile.columns):
            start = builder.add(dst, emit.entry(builder, columns, column))
            line = builder.and_(start, I64(-LINE))
            askew = builder.sub(pairs, builder.sub(start, line))
            for offset in offsets:
                part = emit.load(builder, askew, kind, (2 * column + 1) * LINE + offset)
                emit.store(builder, part, line, offset, stream=True)

    shift = shift_lines if host.shuffle_bytes(tile.item) == LINE else shift_on_stack
    return {Stores.PLAIN: transpose, Stores.SHIFTED: shift}.get(Stores(stores), write_lines)


def _transposed(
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

    if tile.register == LANE and tile.rows > LANE:
        yield from _transposed_in_squares(builder, tile, src, rows)
        return

    # Halves take twice the loads. They pay where the whole would fill every register and spill,
    # and where a half is one lane wide, since it then has no lanes to exchange.
    width = tile.columns * tile.slot
    would_spill = width == LINE and tile.columns >= REGISTERS
    if tile.item == tile.slot and (would_spill or width == tile.register == 2 * LANE):
        half = tile._replace(columns=tile.columns // 2)
        for first in (0, half.columns):
            start = builder.add(src, I64(first * tile.item))
            for column, halves in _transposed(builder, half, start, rows):
                yield first + column, halves
        return

    def exchanged(first_row: int) -> list[Value]:
        numbers = range(first_row, first_row + per_register, per_lane)
        starts = [builder.add(src, emit.entry(builder, rows, number)) for number in numbers]
        loaded = [_load_row(builder, tile, start) for start in starts]
        each = per_register // tile.columns
        joined = [emit.join(builder, loaded[at : at + each]) for at in range(0, len(loaded), each)]
        return _exchange(builder, joined, tile.register // LANE)

    groups = [
        [exchanged(first + row) for row in range(per_lane)]
        for first in range(0, tile.rows, per_register)
    ]
    for lane in range(tile.columns // per_lane):
        zipped = [_zip(builder, [row[lane] for row in group], tile) for group in groups]
        for column, parts in enumerate(zip(*zipped, strict=True), lane * per_lane):
            yield column, list(parts)


def _transposed_in_squares(
    builder: Builder, tile: Tile, src: Value, rows: Value
) -> Iterator[tuple[int, list[Value]]]:
    """A tile with more rows than there are registers waits on the stack, a square at a time.

    Left to itself, LLVM loads every row first, and spills three times as much.
    """
    square, kind = tile._replace(rows=tile.columns), emit.vector(tile.slot, LANE)
    height = tile.rows * tile.slot
    with builder.goto_entry_block():
        space = builder.ptrtoint(builder.alloca(kind, tile.rows), I64)
    with emit.counted_loop(builder, I64(height // LANE), unroll=1) as number:
        own_rows = builder.add(rows, builder.mul(number, I64(square.rows * WORD)))
        top = builder.add(space, builder.mul(number, I64(LANE)))
        for column, (part,) in _transposed(builder, square, src, own_rows):
            emit.store(builder, part, top, column * height)
    for column in range(tile.columns):
        offsets = range(column * height, (column + 1) * height, LANE)
        yield column, [emit.load(builder, space, kind, offset) for offset in offsets]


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


def _exchange(builder: Builder, rows: list[Value], lanes: int) -> list[Value]:
    """Transpose registers of `lanes`, by taking the even lanes and then the odd, repeatedly."""
    masks = [
        [2 * lane + half for lane in range(parity, 2 * lanes, 2) for half in (0, 1)]
        for parity in (0, 1)
    ]
    for _ in range(len(rows).bit_length() - 1):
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
