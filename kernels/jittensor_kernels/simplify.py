"""Rewrites a move into the fewest loops that touch the same bytes. Every back end starts here."""

from collections.abc import Iterable

from jittensor_kernels.move import Loop, Move


def simplify(move: Move) -> Move:
    """Return `move` with no loop of extent 1, and its loops in destination order, merged.

    Destination strides become positive. The two nests of an irregular reshape are only merged,
    since their order is what pairs the items.
    """
    if move.dst_loops is not None:
        return move._replace(loops=merge(move.loops), dst_loops=merge(move.dst_loops))
    move = _write_forwards(move)
    # The loops that a scatter picks by take the place of the picked axis.
    picked = abs(move.gather.dst) if move.gather else 0
    return move._replace(loops=merge(sorted(move.loops, key=lambda loop: -(loop.dst or picked))))


def merge(loops: Iterable[Loop]) -> tuple[Loop, ...]:
    """Drop loops of extent 1, and join each loop that merely continues the one inside it."""
    merged: list[Loop] = []
    for loop in loops:
        extent, src, dst, coef, index = loop
        if extent == 1:
            continue
        if merged and merged[-1][1:] == (src * extent, dst * extent, coef * extent, index * extent):
            merged[-1] = Loop(merged[-1].extent * extent, src, dst, coef, index)
        else:
            merged.append(loop)
    return tuple(merged)


def _write_forwards(move: Move) -> Move:
    if all(loop.dst >= 0 for loop in move.loops):
        return move
    loops = []
    src, dst, coef, index = move.src_offset, move.dst_offset, move.coef_offset, move.index_offset
    for loop in move.loops:
        if loop.dst < 0:
            last = loop.extent - 1
            src += last * loop.src
            dst += last * loop.dst
            coef += last * loop.coef
            index += last * loop.index
            loop = Loop(loop.extent, -loop.src, -loop.dst, -loop.coef, -loop.index)
        loops.append(loop)
    return move._replace(
        loops=tuple(loops), src_offset=src, dst_offset=dst, coef_offset=coef, index_offset=index
    )
