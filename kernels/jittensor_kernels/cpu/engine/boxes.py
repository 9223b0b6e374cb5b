"""Cuts a loop nest into equal boxes, so that one table of offsets describes them all.

Where a block does not divide its loop, the last box steps back and writes some bytes again.
"""

from jittensor_kernels.cpu.engine.nests import positions
from jittensor_kernels.cpu.engine.walk import divide, divide_up
from jittensor_kernels.cpu.engine.workspace import clear, copy_move, reserve, take
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.moves import NativeLoop, NativeMove
from jittensor_kernels.cpu.records import Job, Level, Offsets, Workspace
from jittensor_kernels.record import WORD, Record, Words


class Boxes(Record):
    """The nest of one box has a loop for each of the whole move's, in destination order."""

    whole: NativeMove
    box: NativeMove
    items: int
    order: Words
    """The numbers of the loops by their step in the source, and then of those that take none."""


@njit
def source_order(work: Workspace, move: NativeMove) -> Words:
    """Return the numbers of the loops by their step in the source, those that take none last."""
    order = Words(take(work, move.depth * WORD))
    for count in range(move.depth):
        number, place = move.depth - 1 - count, count
        step = abs(move.loops[number].src)
        while place and step and not 0 < abs(move.loops[order[place - 1]].src) <= step:
            order[place] = order[place - 1]
            place -= 1
        order[place] = number
    return order


@njit
def new_boxes(work: Workspace, move: NativeMove) -> Boxes:
    """Return boxes of one item each."""
    boxes = Boxes(take(work, Boxes.nbytes))
    boxes.whole, boxes.box, boxes.items = move, copy_move(work, move), 1
    boxes.order = source_order(work, move)
    for number in range(move.depth):
        boxes.box.loops[number].extent = 1
    return boxes


@njit
def even_block(extent: int, wanted: int) -> int:
    """Return a block within half of `wanted` either way, that repeats few positions at the end."""
    if 2 * extent <= 3 * wanted:
        return extent
    count = divide(extent + (wanted >> 1), wanted)
    best, least = divide_up(extent, count), 33
    for turn in range(4):
        boxes = count + (turn + 1 >> 1 if turn & 1 else -(turn >> 1))
        block = divide_up(extent, boxes)
        waste = divide(32 * (divide_up(extent, block) * block - extent), extent)
        if waste < least and wanted <= 2 * block <= 3 * wanted:
            best, least = block, waste
        if not least:
            break
    return best


@njit
def _grow(boxes: Boxes, number: int, wanted: int) -> bool:
    """Take about `wanted` positions of a loop, and say whether that is all of it."""
    extent, loop = boxes.whole.loops[number].extent, boxes.box.loops[number]
    if wanted > loop.extent:
        block = max(even_block(extent, wanted), loop.extent)
        boxes.items = divide(boxes.items, loop.extent) * block
        loop.extent = block
    return loop.extent == extent


@njit
def _cover(boxes: Boxes, items: int, of_source: bool) -> None:
    for turn in range(boxes.box.depth):
        number = boxes.order[turn] if of_source else boxes.box.depth - 1 - turn
        loop = boxes.box.loops[number]
        if items <= 1 or (of_source and not loop.src) or not _grow(boxes, number, items):
            return
        items = divide(items + (loop.extent >> 1), loop.extent)


@njit_inline
def cover_destination(boxes: Boxes, items: int) -> None:
    """Grow until a box holds about `items` neighbours in the destination."""
    _cover(boxes, items, False)


@njit_inline
def cover_source(boxes: Boxes, items: int) -> None:
    _cover(boxes, items, True)


@njit
def fill(boxes: Boxes, items: int) -> None:
    """Grow along the destination until a box holds about `items` in all."""
    for number in range(boxes.box.depth - 1, -1, -1):
        block = boxes.box.loops[number].extent
        wanted = divide(items * block, boxes.items)
        if wanted < min(2 * block, boxes.whole.loops[number].extent):
            return
        _grow(boxes, number, wanted)


@njit_inline
def set_level(level: Level, loop: NativeLoop, block: int) -> int:
    """Make a level step along a loop in blocks, and return how many there are."""
    level.src, level.dst, level.coef, level.index = loop.src, loop.dst, loop.coef, loop.index
    level.boxes, level.block, level.last = divide_up(loop.extent, block), block, loop.extent - block
    return level.boxes


@njit
def set_levels(work: Workspace, job: Job, boxes: Boxes) -> None:
    """Make each box a unit. They follow the source, since reads are what a core waits for."""
    job.levels = Level(take(work, boxes.box.depth * Level.nbytes))
    for turn in range(boxes.box.depth):
        number = boxes.order[turn]
        loop, block = boxes.whole.loops[number], boxes.box.loops[number].extent
        if block < loop.extent:
            job.units *= set_level(job.levels[job.depth], loop, block)
            job.depth += 1


@njit
def offset_table(work: Workspace, loops: NativeLoop, depth: int) -> Offsets:
    """List every position of a nest in row-major order. The table is null after a failure."""
    table = Offsets(reserve(work, positions(loops, depth) * Offsets.nbytes))
    if table.address:
        clear(table, Offsets.nbytes)
        count = 1
        for number in range(depth - 1, -1, -1):
            loop = loops[number]
            for position in range(count * (loop.extent - 1)):
                old, new = table[position], table[position + count]
                new.src, new.dst = old.src + loop.src, old.dst + loop.dst
                new.coef, new.index = old.coef + loop.coef, old.index + loop.index
            count *= loop.extent
    return table
