"""Plans the rows and general families, which go straight from source to destination.

A thread works out where a group of items lies from the group's number, reads it, and writes it as
one word. In rows the group is one word of the source too. The general family reads it piece by
piece, which covers stepped, broadcast and misaligned sources.
"""

import math
from collections.abc import Sequence

from jittensor_kernels.cuda.launch import (
    GROUPS_PER_THREAD,
    NARROW_LIMIT,
    WIDEST,
    Direct,
    Divisor,
    Launch,
    Level,
    Walk,
    padded,
    threads_for,
)
from jittensor_kernels.move import Gather, Loop, Move
from jittensor_kernels.simplify import merge

RANKS = (2, 3, 5, 12, 35)
"""Two nests of the last rank fill the 4 KiB that a kernel's arguments may take."""


def plan_direct(move: Move, src: int, dst: int, *, aligned: bool, small: bool) -> Launch:
    """Plan a move of items of 1 to 16 bytes. Small moves share the fewest variants."""
    *outer, inner = move.loops or (Loop(1, move.itemsize, move.dst_itemsize),)
    gather = move.gather or Gather(0, 0, 0)
    items = _group_size(move, dst) if aligned and not small else 1
    loops = merge((*outer, Loop(inner.extent // items, *(items * step for step in inner[1:]))))
    dense = aligned and inner.src == move.itemsize
    read_width = move.itemsize if aligned else 1
    if dense:
        read_width = math.gcd(items * read_width, src, gather.src, *(loop.src for loop in loops))

    groups = move.size // items
    wide = groups > NARROW_LIMIT
    ranks = RANKS[2:] if small or move.dst_loops is not None else RANKS
    levels = _levels(loops, wide, ranks)
    dst_levels = () if move.dst_loops is None else _levels(move.dst_loops, wide, ranks)
    variant = Direct(
        itemsize=move.itemsize,
        items=items,
        read_width=read_width,
        write_width=items * move.dst_itemsize if aligned else 1,
        rank=len(levels),
        dst_rank=len(dst_levels),
        conversion=move.conversion,
        coef_per_item=items > 1 and inner.coef != 0,
        gathers=move.gather is not None,
        wide=wide,
    )
    src_step = inner.src if aligned and not dense else read_width
    walk = Walk(groups, src_step, inner.coef, gather.src, gather.coef)
    threads = threads_for(groups, GROUPS_PER_THREAD)
    contiguous = dense and inner.dst == move.dst_itemsize
    return Launch(
        family="rows" if contiguous or variant.itemsize == WIDEST else "general",
        variant=variant,
        blocks=-(-groups // (threads * GROUPS_PER_THREAD)),
        threads=threads,
        arguments=(walk, levels, dst_levels or levels[:1]),
        detail=f"{read_width}-byte reads and {variant.write_width}-byte writes",
    )


def _group_size(move: Move, dst: int) -> int:
    """Return how many items of the innermost loop make one aligned word of the destination."""
    *outer, inner = move.loops
    if inner.dst != move.dst_itemsize or inner.index:
        return 1
    width = math.gcd(WIDEST, dst, inner.extent * inner.dst, *(loop.dst for loop in outer))
    return min(width // move.dst_itemsize, WIDEST // move.itemsize)


def _levels(loops: Sequence[Loop], wide: bool, ranks: tuple[int, ...]) -> tuple[Level, ...]:
    levels = [Level(Divisor.of(loop.extent, wide), *loop[1:]) for loop in reversed(loops)]
    return padded(levels, Level(Divisor.of(1, wide)), ranks)
