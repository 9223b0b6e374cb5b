"""Chooses the box of a nest that one block stages in shared memory.

The box takes the source's innermost loops and the destination's, so that both sides see long
runs. With two long loops it is the classic square; with short ones it spans as many as it needs.
"""

import math
from collections.abc import Sequence

from jittensor_kernels.move import Loop, Move

TILE_BYTES = 16384
"""Enough loads under way to hide DRAM's latency, with room for 8 blocks on a multiprocessor."""

_BURST_BYTES = 64
"""What DRAM moves at a time, and so about what starting a new run costs."""

_BLOCK_BYTES = 2048
"""About what starting a block costs, in bytes that it could have moved instead."""


class Runs:
    """The loops in the order that one side stores them, innermost first."""

    def __init__(self, loops: Sequence[Loop], strides: Sequence[int], itemsize: int) -> None:
        self.extents = [loop.extent for loop in loops]
        self.strides = [abs(stride) for stride in strides]
        self.order = sorted(range(len(loops)), key=lambda i: self.strides[i] or math.inf)
        self.step = self.strides[self.order[0]]
        self.itemsize = itemsize

    def run(self, sizes: Sequence[int]) -> list[int]:
        """Return the innermost loops that together step evenly through a tile of `sizes`."""
        run: list[int] = []
        span = self.step
        for i in self.order:
            if self.strides[i] != span or (run and sizes[i] == 1):
                break
            run.append(i)
            span *= sizes[i]
        return run

    def cost(self, sizes: Sequence[int]) -> float:
        """Estimate the traffic for each item, in bytes."""
        run = self.run(sizes)
        items = math.prod(sizes[i] for i in run)
        ragged = items * self.step % (_BURST_BYTES // 2) != 0
        return self.itemsize + _BURST_BYTES * (1 + ragged) / items


def sides_of(move: Move) -> tuple[Runs, Runs]:
    return (
        Runs(move.loops, [loop.src for loop in move.loops], move.itemsize),
        Runs(move.loops, [loop.dst for loop in move.loops], move.dst_itemsize),
    )


def choose_tile(move: Move) -> list[int]:
    """Return the tile's size along each loop."""
    read, write = sides = sides_of(move)
    capacity = TILE_BYTES // max(move.itemsize, move.dst_itemsize // 2)

    def cost(sizes: list[int]) -> float:
        covered = math.prod(
            -(-n // size) * size for n, size in zip(read.extents, sizes, strict=True)
        )
        return covered * (read.cost(sizes) + write.cost(sizes) + _BLOCK_BYTES / math.prod(sizes))

    candidates = []
    square = math.isqrt(capacity)
    for first, second in ((read, write), (write, read)):
        for share in (
            square // 2,
            square * 3 // 4,
            square,
            square * 3 // 2,
            square * 2,
            square * 4,
        ):
            sizes = [1] * len(move.loops)
            _grow(sizes, first, share, sides)
            _grow(sizes, second, capacity, sides)
            _grow(sizes, first, capacity, sides)
            candidates.append(sizes)
    return min(candidates, key=cost)


def _grow(sizes: list[int], side: Runs, capacity: int, sides: tuple[Runs, Runs]) -> None:
    """Lengthen one side's runs until the tile holds nearly `capacity` items."""
    for i in side.order:
        room = capacity * sizes[i] // math.prod(sizes)
        if room < side.extents[i]:
            stride = min(each.strides[i] or _BURST_BYTES for each in sides)
            sizes[i] = max(sizes[i], _even_share(side.extents[i], room, stride))
            return
        sizes[i] = side.extents[i]


def _even_share(extent: int, room: int, stride: int) -> int:
    """Split a loop into tiles that overlap little, and start at round addresses if they can."""
    size = 1
    for boundary in (1, 16, 32, 128):
        quantum = boundary // math.gcd(boundary, stride)
        if quantum > room:
            break
        tiles = -(-extent // (room // quantum * quantum))
        rounded = -(-extent // (tiles * quantum)) * quantum
        cheap = tiles * rounded <= extent * 1.04 and rounded >= size * 0.8
        if boundary <= 16 or cheap:
            size = rounded
    return size
