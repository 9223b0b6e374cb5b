"""Lists what a box reads, in memory order, so that a kernel can prefetch the next one.

The processor's own prefetcher follows a few long streams only, and a core that waits for each
line in turn reaches a fraction of memory speed.
"""

from jittensor_kernels.cpu.host import LINE
from jittensor_kernels.cpu.records import Lookahead
from jittensor_kernels.cpu.schedule.boxes import offset_table, source_runs
from jittensor_kernels.cpu.schedule.job import Job, Traffic
from jittensor_kernels.move import Loop, Move

PIECE_BYTES = 8 * LINE


def lookahead(job: Job, box: Move, traffic: Traffic, written: int = 0) -> int:
    """Add to `job` the `Lookahead` of one box, and return its address.

    The prefetches are spread over `written` bytes of output, by default the box's own.
    """
    if traffic is Traffic.NEAR:
        return job.table(Lookahead(0, 0, 0, 0, 0))
    low, span, moving = source_runs(box.loops, box.itemsize, LINE)
    gathered = [loop for loop in box.loops if loop.index and not loop.src]
    count = -(-span // PIECE_BYTES)
    piece_bytes = -(-span // count)
    pieces = offset_table([*gathered, *moving, Loop(count, piece_bytes, 0)])
    pieces[:, 0] += low
    pace = (written or box.size * box.dst_itemsize) // (len(pieces) + 1)
    gather_stride = box.gather.src if box.gather else 0
    return job.table(Lookahead(job.table(pieces), len(pieces), piece_bytes, pace, gather_stride))
