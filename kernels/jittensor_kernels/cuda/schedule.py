"""Chooses the kernel family for a move, once the alignment of its addresses is known.

Threads of a warp take neighbouring words of the destination. If those are neighbours in the source
too, the move goes direct; if not, it passes through shared memory so that both sides coalesce.
"""

from jittensor_kernels.cuda.arguments import Launch
from jittensor_kernels.cuda.direct import plan_direct
from jittensor_kernels.cuda.quantized import plan_quantized
from jittensor_kernels.cuda.shared import plan_shared
from jittensor_kernels.cuda.variants import WIDEST
from jittensor_kernels.move import Formula, Loop, Move
from jittensor_kernels.simplify import merge

SMALL_ITEMS = 2**18
"""Even at a sector each, L2 delivers this many items in about the time that a launch takes."""

LONG_RUN_BYTES = 512
"""Runs of this length keep DRAM efficient, even if they are read in a scattered order."""

_NARROW_RUN = 96
"""Longer runs of small items are quicker to read in scattered order than to collect."""

_SECTOR_BYTES = 32


def alignment(addresses: int) -> int:
    """Return the widest access that divides some addresses or steps, given their bitwise or."""
    addresses |= WIDEST
    return addresses & -addresses


def schedule(move: Move, src: int = 0, dst: int = 0) -> Launch:
    """Plan a simplified move whose first item goes from address `src` to address `dst`.

    Only the addresses' alignments matter. The move's own offsets are the caller's to add.
    """
    if move.packed_loop:
        return plan_quantized(move, src, dst)
    if move.gather:
        src, dst = src | move.gather.src, dst | move.gather.dst
    if not move.conversion:
        move = _in_words(move, src, dst)
    elif not move.loops:
        move = move._replace(loops=(Loop(1, move.itemsize, move.dst_itemsize),), dst_loops=None)
    row_src, row_dst, items = src, dst, move.loops[-1].extent
    for loop in move.loops[:-1]:
        row_src |= loop.src
        items *= loop.extent
    for loop in (move.dst_loops or move.loops)[:-1]:
        row_dst |= loop.dst
    if items > SMALL_ITEMS and _gains_from_shared_memory(move, row_src, row_dst):
        return plan_shared(move, src, dst)
    return plan_direct(move, alignment(row_src), alignment(row_dst))


def _in_words(move: Move, src: int, dst: int) -> Move:
    """Recut the items of a plain copy into the widest words that are always aligned."""
    loops, dst_loops, nbytes = move.loops, move.dst_loops, move.itemsize
    if loops and loops[-1][1:] == (nbytes, nbytes, 0, 0):
        loops, nbytes = loops[:-1], nbytes * loops[-1].extent
    steps = src | dst | nbytes
    for loop in loops + (dst_loops or ()):
        steps |= loop.src | loop.dst
    width = alignment(steps)
    count = nbytes // width
    if width == move.itemsize and len(move.loops) == len(loops) + (count > 1) > 0:
        return move
    if dst_loops and loops:
        loops = merge((*loops, Loop(count, width, 0)))
        dst_loops = merge((*dst_loops, Loop(count, 0, width)))
    elif count > 1 or not loops:
        loops, dst_loops = (*loops, Loop(count, width, width)), None
    return move._replace(loops=loops, itemsize=width, dst_loops=dst_loops)


def _gains_from_shared_memory(move: Move, row_src: int, row_dst: int) -> bool:
    *outer, inner = move.loops
    if move.gather or move.dst_loops or not outer:
        return False
    if move.conversion and move.conversion.formula is Formula.EXACT:
        return False
    if (row_src | inner.src) % move.itemsize or (row_dst | inner.dst) % move.dst_itemsize:
        return False
    strides = [abs(loop.src) for loop in move.loops if loop.src]
    if not strides or min(strides) >= _SECTOR_BYTES:
        return False
    is_long = inner.extent * move.wider_itemsize >= LONG_RUN_BYTES
    is_long |= 0 < inner.src <= 2 and inner.extent > _NARROW_RUN
    if abs(inner.src) <= min(strides) and is_long:
        return False
    if strides != sorted(strides, reverse=True):
        return True
    # Short loops that only a flip or a scale keeps from merging can still share wide words.
    around, extent = outer[-1], inner.extent
    return abs(around.src) == abs(inner.src) * extent and around.dst == inner.dst * extent
