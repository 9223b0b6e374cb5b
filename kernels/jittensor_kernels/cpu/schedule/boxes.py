"""Cuts a loop nest into equal boxes, so that one table of offsets describes them all.

Where a block does not divide its loop, the last box steps back and writes some bytes again.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from jittensor_kernels.cpu.records import WORD, Level
from jittensor_kernels.move import Loop


class Boxes:
    """A box takes `blocks[i]` positions of `loops[i]`. Loops are in destination order."""

    def __init__(self, loops: Sequence[Loop]) -> None:
        self.loops = loops
        self.blocks = [1] * len(loops)

    @property
    def items(self) -> int:
        return math.prod(self.blocks)

    @property
    def inside(self) -> list[Loop]:
        """The nest of one box, with a loop for each of `loops`."""
        return [Loop(block, *loop[1:]) for loop, block in zip(self.loops, self.blocks, strict=True)]

    def cover_destination(self, items: int) -> None:
        """Grow until a box holds about `items` neighbours in the destination."""
        self._cover(reversed(range(len(self.loops))), items)

    def cover_source(self, items: int) -> None:
        self._cover(self._source_order(), items)

    def fill(self, items: int) -> None:
        """Grow along the destination until a box holds about `items` in all."""
        for number in reversed(range(len(self.loops))):
            wanted = items * self.blocks[number] // self.items
            if wanted < 2 * self.blocks[number] and wanted < self.loops[number].extent:
                return
            self._grow(number, wanted)

    def levels(self, pair_bytes: int = 0) -> list[Level]:
        """The loops over boxes. They follow the source, since reads are what a core waits for."""
        ordered = self._source_order()
        ordered += [number for number in reversed(range(len(self.loops))) if number not in ordered]
        return [
            level(self.loops[number], self.blocks[number], pair_bytes)
            for number in ordered
            if self.blocks[number] < self.loops[number].extent
        ]

    def _source_order(self) -> list[int]:
        moving = [number for number, loop in enumerate(self.loops) if loop.src]
        return sorted(moving, key=lambda number: abs(self.loops[number].src))

    def _cover(self, order: Iterable[int], items: int) -> None:
        for number in order:
            if items <= 1:
                return
            self._grow(number, items)
            if self.blocks[number] < self.loops[number].extent:
                return
            items = round(items / self.blocks[number])

    def _grow(self, number: int, wanted: int) -> None:
        if wanted > self.blocks[number]:
            block = even_block(self.loops[number].extent, wanted)
            self.blocks[number] = max(block, self.blocks[number])


def even_block(extent: int, wanted: int) -> int:
    """Return a block within half of `wanted` either way, that repeats few positions at the end."""
    if 2 * extent <= 3 * wanted:
        return extent
    count = round(extent / wanted)
    blocks = [-(-extent // n) for n in (count, count + 1, count - 1, count + 2) if n > 0]
    near = [block for block in blocks if wanted <= 2 * block <= 3 * wanted] or blocks[:1]
    return min(near, key=lambda block: 32 * (-extent % block) // extent)


def level(loop: Loop, block: int = 1, pair_bytes: int = 0) -> Level:
    extent, src, dst, coef, index = loop
    return Level(
        -(-extent // block), block, extent - block, src, dst, coef * pair_bytes, index * WORD
    )


def box_count(levels: Iterable[Level]) -> int:
    return math.prod(level.boxes for level in levels)


def offset_table(loops: Iterable[Loop], pair_bytes: int = 0) -> NDArray[np.int64]:
    """Return a row of `Offsets` for every position of a nest, in row-major order."""
    table = np.zeros((1, 4), np.int64)
    for extent, src, dst, coef, index in loops:
        if extent > 1:
            steps = np.arange(extent)[:, None] * (src, dst, coef * pair_bytes, index * WORD)
            table = (table[:, None] + steps).reshape(-1, 4)
    return table


def source_runs(loops: Iterable[Loop], item: int, gap: int) -> tuple[int, int, list[Loop]]:
    """Join the items that a nest reads into runs, across gaps of less than `gap` bytes.

    Return where a run starts relative to its first item, its length, and the loops over runs.
    """
    moving = [loop for loop in loops if loop.extent > 1 and loop.src]
    moving.sort(key=lambda loop: -abs(loop.src))
    start, nbytes = 0, item
    while moving and abs(moving[-1].src) < nbytes + gap:
        extent, stride = moving.pop()[:2]
        start += min(0, (extent - 1) * stride)
        nbytes += (extent - 1) * abs(stride)
    return start, nbytes, moving
