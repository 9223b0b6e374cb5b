"""Blocking for a narrow move."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.boxes import fill, new_boxes, offset_table, set_levels
from jittensor_kernels.cpu.engine.nests import add_loop, positions
from jittensor_kernels.cpu.engine.walk import call_function, divide, log2
from jittensor_kernels.cpu.engine.workspace import kernel_of, new_job
from jittensor_kernels.cpu.families.narrow.job import (
    COMPILED,
    MASK_MAKER,
    SLIDING,
    NarrowJob,
    NarrowProposal,
    Sum,
)
from jittensor_kernels.cpu.host import LANE, Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Family, Job, Traffic, Workspace


@njit_inline
def _narrow_job(work: Workspace, move: NativeMove, traffic: Traffic, proposal: int) -> Job:
    found = NarrowProposal(proposal)
    load_bytes = LANE if found.step else min(1 << log2(found.reach), LANE)
    variant = COMPILED if found.shuffle else log2(load_bytes)
    variant = SLIDING - found.slide_part if found.slide_cells else variant
    job = NarrowJob(new_job(work, NarrowJob.nbytes, move, Family.NARROW, variant).address)
    job.found, depth, cell_bytes = found, found.outer.depth, found.pick_count * found.grain
    add_loop(found.outer, found.cells, found.step, cell_bytes, 0, 0)
    boxes = new_boxes(work, found.outer)
    fill(boxes, divide(work.state.narrow_box_bytes, cell_bytes * found.dst_planes))
    set_levels(work, job, boxes)
    loops = boxes.box.loops
    job.runs, job.run_count = offset_table(work, loops, depth), positions(loops, depth)
    job.run_cells = loops[depth].extent
    if found.shuffle:
        job.shuffle = kernel_of(work, Family.NARROW, found.shuffle)
        job.streams = traffic == Traffic.STREAMED and found.whole_lines
    elif not found.slide_cells:
        maker = kernel_of(work, Family.NARROW, MASK_MAKER)
        job.sums = Sum(call_function(maker, work, found, load_bytes) if maker else 0)
        job.prefetches = traffic != Traffic.NEAR and found.step != 0
    return job


def build(host: Host) -> Callable[..., object]:
    return _narrow_job
