"""Chooses the kernel family for a move, once the alignment of its addresses is known.

Threads of a warp take neighbouring words of the destination. If those are neighbours in the source
too, the move goes direct; if not, it is staged through shared memory so that both sides coalesce.
"""

import math

from jittensor_kernels.cuda.direct import plan_direct
from jittensor_kernels.cuda.launch import MAX_BLOCKS, WIDEST, Launch
from jittensor_kernels.cuda.staged import plan_staged
from jittensor_kernels.cuda.tile_shape import sides_of
from jittensor_kernels.move import Loop, Move
from jittensor_kernels.simplify import absorb_run, merge

SMALL_ITEMS = 1024
"""One block moves this many items in less time than a launch takes, whatever their order."""

LONG_RUN_BYTES = 512
"""Runs of this length keep DRAM efficient, even if they are read in a scattered order."""

PEEL_ITEMS = 2**20
"""From here on, wide stores save more time than the launches for the ragged ends cost."""


def schedule(move: Move, src: int = 0, dst: int = 0) -> list[Launch]:
    """Plan a simplified move whose first item goes from address `src` to address `dst`.

    Only the addresses' remainders by 16 matter. The move's own offsets are the caller's to add.
    """
    words = _in_words(move, src, dst)
    if _is_worth_staging(words) and _is_aligned(words, src, dst):
        launches = [plan_staged(words, src, dst)]
    else:
        launches = [_plan_part(move, part, src, dst) for part in _peel(move, dst)]
    if (blocks := max(launch.blocks for launch in launches)) > MAX_BLOCKS:
        raise ValueError(f"this copy needs {blocks} blocks, and a GPU grid holds {MAX_BLOCKS}")
    return launches


def _in_words(move: Move, src: int, dst: int) -> Move:
    """Recut the items of a plain copy into the widest words that are always aligned."""
    if move.conversion:
        return move
    move = absorb_run(move)
    width = math.gcd(_src_alignment(move, src), _dst_alignment(move, dst), move.itemsize)
    count = move.itemsize // width
    if move.dst_loops is None:
        return move._replace(loops=merge((*move.loops, Loop(count, width, width))), itemsize=width)
    return move._replace(
        loops=merge((*move.loops, Loop(count, width, 0))),
        dst_loops=merge((*move.dst_loops, Loop(count, 0, width))),
        itemsize=width,
    )


def _src_alignment(move: Move, src: int) -> int:
    gathered = move.gather.src if move.gather else 0
    return math.gcd(WIDEST, src, gathered, *(loop.src for loop in move.loops))


def _dst_alignment(move: Move, dst: int) -> int:
    return math.gcd(WIDEST, dst, *(loop.dst for loop in move.dst_loops or move.loops))


def _is_aligned(move: Move, src: int, dst: int) -> bool:
    return (
        _src_alignment(move, src) >= move.itemsize
        and _dst_alignment(move, dst) >= move.dst_itemsize
    )


def _is_worth_staging(move: Move) -> bool:
    if move.gather or move.dst_loops is not None or move.size <= SMALL_ITEMS:
        return False
    inner = move.loops[-1]
    strides = [abs(loop.src) for loop in move.loops if loop.src]
    if not strides:
        return False
    run_bytes = inner.extent * move.wider_itemsize
    if abs(inner.src) <= min(strides) and run_bytes >= LONG_RUN_BYTES:
        return False
    if strides != sorted(strides, reverse=True):
        return True
    # Short loops that only a flip or a scale keeps from merging can still share wide words.
    extents = [loop.extent for loop in move.loops]
    return all(len(side.run(extents)) > 1 for side in sides_of(move))


def _peel(move: Move, dst: int) -> list[range]:
    """Cut a long innermost loop so that its middle part is whole, aligned words."""
    if not move.loops:
        return [range(1)]
    *outer, inner = move.loops
    size = move.dst_itemsize
    if (
        move.size < PEEL_ITEMS
        or inner.extent < LONG_RUN_BYTES
        or inner.dst != size
        or WIDEST % size
        or dst % size
        or any(loop.dst % WIDEST for loop in outer)
    ):
        return [range(inner.extent)]
    start = -dst % WIDEST // size
    stop = inner.extent - (inner.extent - start) % (WIDEST // size)
    return [part for part in (range(start), range(start, stop), range(stop, inner.extent)) if part]


def _plan_part(move: Move, part: range, src: int, dst: int) -> Launch:
    """Plan the direct kernel for `part` of the innermost loop."""
    *outer, inner = move.loops or (Loop(1, 0, 0),)
    skipped = Loop(len(part), *(part.start * stride for stride in inner[1:]))
    src, dst = src + skipped.src, dst + skipped.dst
    move = move._replace(loops=merge((*outer, inner._replace(extent=len(part)))))
    move = _in_words(move, src, dst)
    launch = plan_direct(
        move, src, dst, aligned=_is_aligned(move, src, dst), small=move.size <= SMALL_ITEMS
    )
    return launch._replace(
        src_offset=skipped.src,
        dst_offset=skipped.dst,
        coef_offset=skipped.coef,
        index_offset=skipped.index,
    )
