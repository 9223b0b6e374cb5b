"""Lists what a box reads, in memory order, so that a kernel can prefetch the next one.

The processor's own prefetcher follows a few long streams only, and a core that waits for each
line in turn reaches a fraction of memory speed.
"""

from jittensor_kernels.cpu.engine.boxes import offset_table, source_order
from jittensor_kernels.cpu.engine.nests import add_loop, dst_itemsize, positions
from jittensor_kernels.cpu.engine.walk import divide, divide_up
from jittensor_kernels.cpu.engine.workspace import new_move, new_record
from jittensor_kernels.cpu.host import LINE
from jittensor_kernels.cpu.jit import njit
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Lookahead, Traffic, Workspace
from jittensor_kernels.record import PAGE


@njit
def lookahead(work: Workspace, box: NativeMove, traffic: Traffic, written: int) -> Lookahead:
    """Spread the prefetches of a box over `written` bytes of output, or if that is 0 its own."""
    plan = Lookahead(new_record(work, Lookahead.nbytes))
    if traffic == Traffic.NEAR:
        return plan
    # Items join into a run across gaps of less than a line.
    order, low, span, joined = source_order(work, box), 0, box.itemsize, 0
    while joined < box.depth:
        loop = box.loops[order[joined]]
        if not loop.src or (loop.extent > 1 and abs(loop.src) >= span + LINE):
            break
        low += min(0, (loop.extent - 1) * loop.src)
        span += (loop.extent - 1) * abs(loop.src)
        joined += 1
    pieces = new_move(work, 0, box.depth + 1)
    for turn in range(box.depth - 1, joined - 1, -1):
        loop = box.loops[order[turn]]
        # Short picks do not wait for each other, and listing them costs as much as reading them.
        if loop.index and span < LINE:
            return plan
        if loop.src | loop.index:
            add_loop(pieces, loop.extent, loop.src, 0, 0, loop.index)
    # The processor follows a long run by itself, which is fast enough for the shared cache.
    if traffic == Traffic.SHARED and (span >= PAGE or not pieces.depth):
        return plan
    count = divide_up(span, work.state.piece_bytes)
    plan.move, plan.piece_bytes = box, divide_up(span, count)
    add_loop(pieces, count, plan.piece_bytes, 0, 0, 0)
    plan.pieces = offset_table(work, pieces.loops, pieces.depth)
    plan.piece_count = 0 if work.failed else positions(pieces.loops, pieces.depth)
    for number in range(plan.piece_count):
        plan.pieces[number].src += low
    written = written or positions(box.loops, box.depth) * dst_itemsize(box)
    plan.pace = divide(written, plan.piece_count + 1)
    return plan
