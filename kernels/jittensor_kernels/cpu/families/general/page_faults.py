"""A phase that writes a byte of each huge page. Threads that met on one would all zero it."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.boxes import new_boxes, offset_table, set_levels
from jittensor_kernels.cpu.engine.nests import (
    add_loop,
    dense_bytes,
    dst_itemsize,
    positions,
    transposes,
)
from jittensor_kernels.cpu.engine.phases import add_task, chunk_cost_for, new_phase
from jittensor_kernels.cpu.engine.walk import divide_up
from jittensor_kernels.cpu.engine.workspace import new_job, new_move
from jittensor_kernels.cpu.families.general.job import GeneralJob, InnerLoop
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Family, Phase, Workspace


@njit_inline
def _touching_pages(work: Workspace, move: NativeMove, later: Phase) -> Phase:
    """Put the phase before `later`, if a move fills a dense destination of many pages unordered."""
    nbytes, page = positions(move.loops, move.depth) * dst_itemsize(move), work.state.huge_page
    if nbytes < 8 * page or move.bound or dense_bytes(move) != nbytes or not transposes(move):
        return later
    phase, touch = new_phase(work, 1), new_move(work, 1, 1)
    touch.src, touch.dst, phase.next = move.src, move.dst, later
    add_loop(touch, divide_up(nbytes, page), 0, page, 0, 0)
    # Each byte is a unit, since a fault is slow enough to share among threads.
    boxes = new_boxes(work, touch)
    job = GeneralJob(
        new_job(work, GeneralJob.nbytes, touch, Family.GENERAL, InnerLoop.COPIES).address
    )
    set_levels(work, job, boxes)
    job.runs, job.run_count = offset_table(work, touch.loops, 0), 1
    job.run, job.item, job.faults_pages = boxes.box.loops, 1, True
    if not work.failed:
        add_task(phase, job, touch, nbytes, chunk_cost_for(work, nbytes))
    return phase


def build(host: Host) -> Callable[..., object]:
    return _touching_pages
