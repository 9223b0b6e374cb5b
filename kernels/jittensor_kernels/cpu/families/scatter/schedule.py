"""Divides a scatter so that whatever writes one place is in one unit, and in order."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.boxes import set_level
from jittensor_kernels.cpu.engine.nests import add_loop, dst_itemsize, positions
from jittensor_kernels.cpu.engine.walk import divide, divide_up
from jittensor_kernels.cpu.engine.workspace import copy_move, new_job, schedule, take
from jittensor_kernels.cpu.families.scatter.job import ScatterJob
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Family, Job, Level, Traffic, Workspace

SCAN_BYTES = 2 * LINE
"""A unit reads every index, so there is one unit for so many bytes that an index moves."""

MAX_RANGES = 32


@njit_inline
def _scatter_job(work: Workspace, move: NativeMove, traffic: Traffic, _: int) -> Job:
    job = ScatterJob(new_job(work, ScatterJob.nbytes, move, Family.SCATTER, 0).address)
    outer, inner = copy_move(work, move), copy_move(work, move)
    while (
        outer.depth and outer.loops[outer.depth - 1].dst and not outer.loops[outer.depth - 1].index
    ):
        outer.depth -= 1
    inner.loops, inner.depth = inner.loops[outer.depth], move.depth - outer.depth
    inner.bound = inner.pick_src = inner.pick_dst = inner.pick_coef = 0
    inner_bytes = positions(inner.loops, inner.depth) * dst_itemsize(move)
    if inner.depth or move.conversion:
        job.each = schedule(work, inner, Traffic.NEAR)
    job.streams = traffic == Traffic.STREAMED and move.itemsize >= 2 * LINE
    if not outer.depth:
        add_loop(outer, 1, 0, 0, 0, 0)
    job.depth, job.levels = outer.depth - 1, Level(take(work, outer.depth * Level.nbytes))
    job.run, job.runs = outer.loops[job.depth], positions(outer.loops, job.depth)
    for number in range(job.depth):
        set_level(job.levels[number], outer.loops[job.depth - 1 - number], 1)
    apart = 0
    while apart < job.depth and outer.loops[apart].dst:
        apart += 1
    if apart:
        job.units = positions(outer.loops, apart)
        job.unit_runs = divide(job.runs, job.units)
    else:
        ranges = min(max(1, divide(inner_bytes, SCAN_BYTES)), MAX_RANGES)
        job.unit_picks = divide_up(move.bound, ranges)
        job.units = divide_up(move.bound, job.unit_picks)
    return job


def build(host: Host) -> Callable[..., object]:
    return _scatter_job
