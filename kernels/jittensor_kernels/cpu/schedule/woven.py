"""Joins moves that interleave in the destination, as in a padded map or channels side by side.

Run one after another, each would pass over the whole destination and fill a part of every line.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from jittensor_kernels.cpu.loader import Kernel
from jittensor_kernels.cpu.records import MAX_LOOKAHEADS, SCRATCH_BYTES, Strand, Woven
from jittensor_kernels.cpu.schedule.boxes import box_count, even_block, level
from jittensor_kernels.cpu.schedule.job import Job, Traffic, operands, pair_bytes, stores
from jittensor_kernels.cpu.schedule.lookahead import lookahead
from jittensor_kernels.move import DESTINATION, Loop, Move

BOX_BYTES = 24 << 10
MAX_SLAB_BYTES = SCRATCH_BYTES // 4


def weave(
    moves: Sequence[Move], traffic: Traffic, schedule: Callable[[Move, Traffic], Job]
) -> Job | None:
    """Return one job that does `moves` in order, if they fill the same dense slabs between them."""
    if any(move.dst_loops is not None for move in moves):
        return None
    shared: list[tuple[Loop, ...]] = []
    while not shared or shared[-1][0].dst > BOX_BYTES:
        if not (peeled := _peel(moves)):
            break
        shared.append(peeled[0])
        moves = peeled[1]
    if not shared or (slab := shared[-1][0].dst) > MAX_SLAB_BYTES:
        return None
    start = min(move.dst_offset for move in moves)
    if not _fill_slab(moves, start, slab):
        return None

    block = even_block(shared[-1][0].extent, max(1, BOX_BYTES // slab))
    job = Job(Move(tuple(loops[0] for loops in shared), slab, dst_offset=start))
    stream = traffic is Traffic.STREAMED
    strands, lookaheads = [], []
    for number, move in enumerate(moves):
        *outer, cut = (loops[number] for loops in shared)
        pair = pair_bytes(move)
        levels = [level(cut, block, pair), *(level(loop, 1, pair) for loop in reversed(outer))]
        rereads = move.source == DESTINATION
        boxed = move._replace(
            loops=(cut._replace(extent=block), *move.loops),
            src_offset=move.src_offset - start * rereads,
            dst_offset=move.dst_offset - start,
        )
        child = schedule(boxed, Traffic.NEAR)
        address = job.child(f"part {number + 1}", child)
        strands.append(Strand(address, job.table(levels), *operands(boxed)))
        if stream and number < MAX_LOOKAHEADS:
            reading = Traffic.NEAR if rereads else traffic
            lookaheads.append(lookahead(job, boxed, reading, block * slab))
    record = Woven(
        strands=job.table(strands),
        strand_count=len(strands),
        depth=len(levels),
        box_bytes=block * slab,
        lookaheads=job.table(lookaheads),
        lookahead_count=len(lookaheads),
        stream=stream,
    )
    words = f"{len(moves)} moves fill boxes of {block * slab} bytes{stores(stream)}"
    return job.finish(Kernel("woven"), box_count(levels), record, words)


def _peel(moves: Sequence[Move]) -> tuple[tuple[Loop, ...], list[Move]] | None:
    """Split off an outermost loop that takes the same steps through every move's destination."""
    if not all(move.loops for move in moves):
        return None
    extent, _, pitch, _, _ = max((move.loops[0] for move in moves), key=lambda loop: loop.dst)
    peeled, rests = [], []
    for move in moves:
        loop = move.loops[0]
        inner = pitch // loop.dst
        if pitch % loop.dst or loop.extent != extent * inner:
            return None
        if move.source == DESTINATION and loop.src != loop.dst:
            return None
        peeled.append(Loop(extent, *(stride * inner for stride in loop[1:])))
        rest = (loop._replace(extent=inner),) if inner > 1 else ()
        rests.append(move._replace(loops=rest + move.loops[1:]))
    return tuple(peeled), rests


def _fill_slab(moves: Sequence[Move], start: int, nbytes: int) -> bool:
    """Whether the moves write every byte of one slab, and read back only what they wrote in it."""
    written = np.zeros(nbytes, bool)

    def touched(move: Move, offset: int, strides: list[int], item: int) -> NDArray[np.bool_]:
        shape = [loop.extent for loop in move.loops]
        return np.ndarray([*shape, item], bool, written, offset - start, [*strides, 1])

    try:
        for move in moves:
            if move.source == DESTINATION:
                strides = [loop.src for loop in move.loops]
                if move.gather or not touched(move, move.src_offset, strides, move.itemsize).all():
                    return False
            strides = [loop.dst for loop in move.loops]
            touched(move, move.dst_offset, strides, move.dst_itemsize)[...] = True
    except ValueError:
        return False  # NumPy found a move that leaves the slab.
    return bool(written.all())
