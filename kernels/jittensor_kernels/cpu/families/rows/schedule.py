"""Blocking for a move whose items are at least a line long."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.boxes import (
    cover_destination,
    cover_source,
    fill,
    new_boxes,
    offset_table,
    set_levels,
)
from jittensor_kernels.cpu.engine.lookahead import lookahead
from jittensor_kernels.cpu.engine.nests import add_loop, positions
from jittensor_kernels.cpu.engine.workspace import copy_move, new_job
from jittensor_kernels.cpu.families.rows.job import RowsJob
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Family, Job, Traffic, Workspace


@njit_inline
def _rows_job(work: Workspace, move: NativeMove, traffic: Traffic, _: int) -> Job:
    bytewise = copy_move(work, move)
    add_loop(bytewise, move.itemsize, 1, 1, 0, 0)
    boxes = new_boxes(work, bytewise)
    whole_item = min(move.itemsize, work.state.rows_box_bytes)
    cover_destination(boxes, max(work.state.rows_stretch_bytes, whole_item))
    cover_source(boxes, work.state.rows_source_bytes)
    fill(boxes, work.state.rows_box_bytes)
    box = copy_move(work, boxes.box)
    run_bytes = box.loops[move.depth].extent
    box.depth, box.itemsize = move.depth, run_bytes
    plan = lookahead(work, box, traffic, 0)
    reading = traffic if plan.piece_count or traffic == Traffic.STREAMED else Traffic.NEAR
    job = RowsJob(new_job(work, RowsJob.nbytes, move, Family.ROWS, reading).address)
    set_levels(work, job, boxes)
    job.runs = offset_table(work, box.loops, box.depth)
    job.run_count, job.run_bytes = positions(box.loops, box.depth), run_bytes
    job.lookahead, job.streams = plan, traffic == Traffic.STREAMED
    return job


def build(host: Host) -> Callable[..., object]:
    return _rows_job
