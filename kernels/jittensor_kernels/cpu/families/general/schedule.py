"""Blocking for the scalar nest."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.boxes import (
    Boxes,
    cover_destination,
    cover_source,
    fill,
    new_boxes,
    offset_table,
    set_levels,
)
from jittensor_kernels.cpu.engine.nests import add_loop, positions, run_loop
from jittensor_kernels.cpu.engine.sizes import is_short_fill
from jittensor_kernels.cpu.engine.walk import divide, divide_up
from jittensor_kernels.cpu.engine.workspace import copy_move, copy_record, kernel_of, new_job, take
from jittensor_kernels.cpu.families.general.job import LOOKUPS, GeneralJob, InnerLoop
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeLoop, NativeMove
from jittensor_kernels.cpu.records import Family, Job, Traffic, Workspace
from jittensor_kernels.cpu.tuning import ITEMS_AHEAD
from jittensor_kernels.move import ITEMSIZES, NUMBERS
from jittensor_kernels.record import WORD

_LOG_SIZES = sum(ITEMSIZES[name].bit_length() - 1 << 2 * n for n, name in enumerate(NUMBERS))
"""Two bits for each of `NUMBERS`."""


@njit_inline
def _finish_picks_first(boxes: Boxes) -> None:
    """Make outermost the loops that step past all that an index can reach.

    Every pick from one part of the source then comes while that part is in cache.
    """
    nest, order, kept = boxes.whole, boxes.order, 0
    for turn in range(nest.depth):
        number = order[turn]
        if abs(nest.loops[number].src) < nest.bound * abs(nest.pick_src):
            for place in range(turn, kept, -1):
                order[place] = order[place - 1]
            order[kept] = number
            kept += 1


@njit_inline
def _choose_blocks(work: Workspace, nest: NativeMove, item: int) -> Boxes:
    boxes, per_line = new_boxes(work, nest), divide(LINE, item)
    closest = nest.loops[boxes.order[0]].src
    if nest.loops[nest.depth - 1].index and not 0 < abs(closest) < LINE:
        # Rows that share no lines are finished one by one, so that each is fetched once.
        most = divide_up(work.state.general_picked_bytes, item)
        cover_destination(boxes, min(most, nest.loops[nest.depth - 1].extent))
        for turn in range(nest.depth):
            boxes.order[turn] = nest.depth - 1 - turn
    else:
        stretch = work.state.general_stretch_items * (16 if nest.loops[nest.depth - 1].index else 1)
        cover_destination(boxes, max(per_line, min(stretch, divide(16 * stretch, item))))
        cover_source(boxes, max(per_line, 8))
        if nest.bound:
            _finish_picks_first(boxes)
    fill(boxes, min(work.state.general_box_items, divide_up(work.state.general_box_bytes, item)))
    return boxes


@njit_inline
def _prefetch_rows(job: GeneralJob, nest: NativeMove, piece_bytes: int) -> None:
    """Where a run's picks reach most lines of a row, those come sooner if fetched in order."""
    count, row_bytes = job.run.extent, nest.bound * nest.pick_src
    if nest.depth < 2 or count != nest.loops[nest.depth - 1].extent or job.run.src:
        return
    job.next_row = nest.loops[nest.depth - 2].src
    if 4 * LINE <= row_bytes <= min(2 * LINE * count, abs(job.next_row)):
        pieces = divide_up(row_bytes, piece_bytes)
        job.piece_items, job.piece_bytes = divide_up(count, pieces), divide_up(row_bytes, pieces)


@njit_inline
def _lookup_variant(move: NativeMove, run: NativeLoop) -> int:
    """With constant strides, an item takes half the instructions."""
    item, size = move.itemsize, 1 << (_LOG_SIZES >> 2 * move.index_number & 3)
    gaps = run.src | run.dst ^ item | move.pick_src ^ item | run.index ^ size
    return LOOKUPS + 2 * move.index_number + (item <= WORD and not gaps | item & item - 1)


@njit_inline
def _general_job(work: Workspace, move: NativeMove, traffic: Traffic, _: int) -> Job:
    nest, item, fills = copy_move(work, move), move.itemsize, is_short_fill(work.state, move)
    if fills:
        nest.depth -= 1
        item *= nest.loops[nest.depth].extent
    if not nest.depth:
        add_loop(nest, 1, 0, 0, 0, 0)
    boxes = _choose_blocks(work, nest, item)
    box = boxes.box
    run = box.loops[run_loop(box.loops, box.depth)]
    kind = InnerLoop.FILLS if fills else InnerLoop.GATHERS if run.index else InnerLoop.COPIES
    # In a transposition the lines are still there from the run before.
    is_apart = abs(nest.loops[boxes.order[0]].src) >= LINE and abs(run.src) >= LINE
    if (
        kind == InnerLoop.COPIES
        and is_apart
        and run.extent * (item + LINE) >= 2 * ITEMS_AHEAD * LINE
    ):
        kind = InnerLoop.FETCHES
    job = GeneralJob(new_job(work, GeneralJob.nbytes, move, Family.GENERAL, kind).address)
    set_levels(work, job, boxes)
    job.run, job.item = NativeLoop(take(work, NativeLoop.nbytes)), item
    copy_record(job.run, run, NativeLoop.nbytes)
    if kind == InnerLoop.GATHERS:
        job.lookup = kernel_of(work, Family.GENERAL, _lookup_variant(move, run))
        job.piece_items = run.extent
        if traffic != Traffic.NEAR:
            _prefetch_rows(job, nest, work.state.general_piece_bytes)
    run.extent = 1
    job.runs = offset_table(work, box.loops, box.depth)
    job.run_count = positions(box.loops, box.depth)
    return job


def build(host: Host) -> Callable[..., object]:
    return _general_job
