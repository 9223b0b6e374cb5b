"""Cuts a move into boxes that have long runs on both sides. Blocks are a box's extents."""

import itertools
import math
from collections.abc import Iterator

from jittensor_kernels.cpu.paging.pages import LONG_RUN_BYTES, written_pages
from jittensor_kernels.move import Move


def balanced_blocks(
    move: Move, nbytes: int, read_bytes: int, keeps_writes: bool = False
) -> list[int]:
    """Write long runs if those of the source can still be `read_bytes`, or else balance the two.

    Scattered writes cost a disk more than scattered reads.
    """
    items = max(1, nbytes // move.wider_itemsize)
    side = math.isqrt(items)
    blocks = grown_blocks(move, items, 1, min(side, read_bytes // move.itemsize))
    written = written_pages(next(parts(move, blocks)), 0)
    if keeps_writes or written.run_bytes >= LONG_RUN_BYTES:
        return blocks
    return grown_blocks(move, items, side, side)


def grown_blocks(move: Move, items: int, written: int, read: int) -> list[int]:
    """Take so many neighbours on each side, and then what is left along the destination."""
    loops, blocks = move.loops, [1] * len(move.loops)
    writing = list(reversed(range(len(loops))))
    reading = sorted((n for n in writing if loops[n].src), key=lambda n: abs(loops[n].src))

    def grow(number: int, wanted: int) -> None:
        count = max(1, round(loops[number].extent / max(1, wanted)))
        blocks[number] = max(blocks[number], -(-loops[number].extent // count))

    for order, wanted in (writing, written), (reading, read):
        for number in order:
            grow(number, wanted)
            if blocks[number] < loops[number].extent:
                break
            wanted //= blocks[number]
    for number in writing:
        if (times := items / math.prod(blocks)) > 1:
            grow(number, int(times * blocks[number]))
        if blocks[number] < loops[number].extent:
            break
    return blocks


def parts(move: Move, blocks: list[int]) -> Iterator[Move]:
    """Yield parts in destination order, so that the system can join their writes."""
    cuts = list(zip(move.loops, blocks, strict=True))
    for corner in itertools.product(*(range(0, loop.extent, block) for loop, block in cuts)):
        placed = list(zip(corner, cuts, strict=True))
        yield move._replace(
            loops=tuple(x._replace(extent=min(block, x.extent - at)) for at, (x, block) in placed),
            src_offset=move.src_offset + sum(at * loop.src for at, (loop, _) in placed),
            dst_offset=move.dst_offset + sum(at * loop.dst for at, (loop, _) in placed),
            coef_offset=move.coef_offset + sum(at * loop.coef for at, (loop, _) in placed),
        )


def shapes(move: Move, blocks: list[int]) -> Iterator[Move]:
    """Yield a part of each shape. Along each loop, the last may be short."""
    choices = [
        [loop._replace(extent=extent) for extent in {block, loop.extent % block or block}]
        for loop, block in zip(move.loops, blocks, strict=True)
    ]
    return (move._replace(loops=loops) for loops in itertools.product(*choices))
