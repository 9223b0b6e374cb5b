"""Blocking for the two families that need no shuffles: rows and general."""

from jittensor_kernels.cpu.host import LINE
from jittensor_kernels.cpu.loader import Kernel
from jittensor_kernels.cpu.records import WORD, General, Rows
from jittensor_kernels.cpu.schedule.boxes import Boxes, box_count, offset_table
from jittensor_kernels.cpu.schedule.job import Job, Traffic, stores
from jittensor_kernels.cpu.schedule.lookahead import lookahead
from jittensor_kernels.move import Loop, Move

ROW_BOX_BYTES = 16 << 10
ROW_STRETCH_BYTES = 4 << 10
"""Of the destination, per box: each stretch has a partial line at both ends."""
ROW_SOURCE_BYTES = 1024

GENERAL_ITEM_BYTES = 4 * LINE - 1
GENERAL_BOX_ITEMS = 2048
SHORT_LOOP = 8


def rows_job(move: Move, traffic: Traffic) -> Job:
    """Schedule a move whose items are at least a line long."""
    boxes = Boxes([*move.loops, Loop(move.itemsize, 1, 1)])
    boxes.cover_destination(max(ROW_STRETCH_BYTES, min(move.itemsize, ROW_BOX_BYTES)))
    boxes.cover_source(ROW_SOURCE_BYTES)
    boxes.fill(ROW_BOX_BYTES)
    *inside, run = boxes.inside
    levels, runs = boxes.levels(), offset_table(inside)
    stream = traffic is Traffic.STREAMED
    # The processor follows a long run by itself, which is fast enough for the shared cache.
    if traffic is Traffic.SHARED and run.extent >= ROW_STRETCH_BYTES:
        traffic = Traffic.NEAR
    job = Job(move)
    record = Rows(
        levels=job.table(levels),
        depth=len(levels),
        runs=job.table(runs),
        run_count=len(runs),
        run_bytes=run.extent,
        gather_stride=move.gather.src if move.gather else 0,
        lookahead=lookahead(job, move._replace(loops=tuple(inside), itemsize=run.extent), traffic),
    )
    words = f"runs of {run.extent} bytes{stores(stream)}"
    kernel = Kernel("rows", (stream, traffic is not Traffic.NEAR))
    return job.finish(kernel, box_count(levels), record, words)


def general_job(move: Move) -> Job:
    """Schedule a move whose items are at most `GENERAL_ITEM_BYTES` long."""
    item, loops, repeats = move.itemsize, move.loops, 0
    if is_short_fill(move):
        item, loops, repeats = item * loops[-1].extent, loops[:-1], item
    boxes = Boxes(loops or [Loop(1, 0, 0)])
    boxes.cover_destination(max(LINE // item, min(32, 8 * LINE // item)))
    boxes.cover_source(max(LINE // item, 8))
    boxes.fill(min(GENERAL_BOX_ITEMS, ROW_BOX_BYTES // item))
    return _general_job(move, boxes, item, repeats, f"blocks of {boxes.items} items")


def itemwise_job(move: Move, words: str) -> Job:
    """Schedule each item as a unit, for items that are slow enough to share among threads."""
    return _general_job(move, Boxes(move.loops), move.itemsize, 0, words)


def _general_job(move: Move, boxes: Boxes, item: int, repeats: int, words: str) -> Job:
    inside = boxes.inside
    # The box is in cache, so any loop can be the inner one. A short one would be all overhead.
    run = (
        inside[-1] if inside[-1].extent >= SHORT_LOOP else max(inside[::-1], key=lambda x: x.extent)
    )
    inside.remove(run)
    levels, runs = boxes.levels(), offset_table(inside)
    job = Job(move)
    record = General(
        levels=job.table(levels),
        depth=len(levels),
        runs=job.table(runs),
        run_count=len(runs),
        run_items=run.extent,
        src_step=run.src,
        dst_step=run.dst,
        index_step=run.index * WORD,
        gather_stride=move.gather.src if move.gather else 0,
        item=item,
    )
    width = 1 << item.bit_length() - 1
    kernel = Kernel("general", (width, width == item, move.gather is not None, repeats))
    return job.finish(kernel, box_count(levels), record, words)


def is_short_fill(move: Move) -> bool:
    """Whether the inner loop repeats one value a few times, as in a border or a block's tail."""
    item = move.itemsize
    if item not in (1, 2, 4, 8) or not move.loops or move.loops[-1][1:] != (0, item, 0, 0):
        return False
    return item * move.loops[-1].extent <= GENERAL_ITEM_BYTES
