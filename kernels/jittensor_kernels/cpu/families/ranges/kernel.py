"""The ranges family's kernel."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.walk import call_function, locate, run_job
from jittensor_kernels.cpu.families.ranges.job import RangesJob
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.records import SCRATCH_BYTES


@njit_inline
def _ranges(
    record: int,
    src: int,
    dst: int,
    rule: int,
    coefs: int,
    scratch: int,
    start: int,
    stop: int,
    upcoming: int,
) -> None:
    # A fill may use the first half of scratch, and the conversion, which comes last, all of it.
    job, filled = RangesJob(record), scratch + SCRATCH_BYTES // 2
    next_src, next_dst, next_coef, _ = locate(job.levels, job.depth, start)
    for unit in range(start, stop):
        box_src, box_dst, table = src + next_src, dst + next_dst, coefs + next_coef
        next_src, next_dst, next_coef, _ = locate(job.levels, job.depth, unit + 1)
        values, pairs = box_src, filled + job.pairs_at
        if job.fill.address:
            run_job(job.fill, box_src, filled, 0, 0, scratch, src + next_src)
            values = filled
        call_function(job.leaf, pairs, values, job.blocks, job.block_values, rule)
        run_job(job.drain, pairs, table, 0, 0, scratch, 0)
        if job.convert.address:
            run_job(job.convert, box_src, box_dst, 0, table, scratch, src + next_src)


def build(host: Host) -> Callable[..., object]:
    return _ranges
