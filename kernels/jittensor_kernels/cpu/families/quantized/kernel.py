"""The quantized family's kernel."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.walk import call_function, locate, look_ahead, run_job
from jittensor_kernels.cpu.families.quantized.job import BURST_VALUES, QuantizedJob
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.records import SCRATCH_BYTES, TABLE_BYTES
from jittensor_kernels.cpu.simd.steps import LEAST_VALUES, WIDEST_ITEM
from jittensor_kernels.record import Words

PASSED_BYTES = (BURST_VALUES + LEAST_VALUES) * WIDEST_ITEM
"""Scratch starts with two buffers of this size, which leaves write in turn."""


@njit_inline
def _quantized(
    record: int,
    src: int,
    dst: int,
    codebook: int,
    coefs: int,
    scratch: int,
    start: int,
    stop: int,
    upcoming: int,
) -> None:
    job = QuantizedJob(record)
    filled, spread_coef, last = scratch + 2 * PASSED_BYTES, 0, job.leaf_count - 1
    tables = scratch + SCRATCH_BYTES - TABLE_BYTES
    # A shorter run is alone in scratch, where what follows it does no harm.
    end, shift = max(job.run_values, LEAST_VALUES), job.shift
    next_src, next_dst, next_coef, _ = locate(job.levels, job.depth, start)
    for unit in range(start, stop):
        box_src, box_dst, coef = src + next_src, dst + next_dst, next_coef
        # The ranges family has just read all of this source, so the next one is fetched instead.
        later, fetched = upcoming + next_src, 0
        next_src, next_dst, next_coef, _ = locate(job.levels, job.depth, unit + 1)
        later = later if upcoming else src + next_src
        if job.fill.address:
            run_job(job.fill, box_src, filled, 0, 0, tables, later)
            box_src = filled
        box_pairs = filled + job.spread_at if job.spread.address else coefs + coef
        if job.spread.address and (unit == start or coef != spread_coef):
            run_job(job.spread, coefs + coef, box_pairs, 0, 0, tables, 0)
            spread_coef = coef
        results = filled + job.drain_at if job.drain.address else box_dst

        for number in range(job.run_count):
            run, done = job.runs[number], 0
            stream = job.streams and not (results + run.dst) % LINE
            while done < end:
                written = (number * end + done) * job.dst_bits >> 3
                fetched = look_ahead(job.lookahead, later, 0, fetched, written)
                count = job.burst if done + job.burst + LEAST_VALUES <= end else end - done
                source = box_src + run.src + (done * job.src_bits >> 3)
                pairs = box_pairs + run.coef + (done >> shift) * job.pair_bytes
                for leaf in range(last):
                    passed = scratch + (leaf & 1) * PASSED_BYTES
                    call_function(
                        job.leaves[leaf], passed, source, count, pairs, False, shift, codebook
                    )
                    source = passed
                target = results + run.dst + (done * job.dst_bits >> 3)
                call_function(
                    job.leaves[last], target, source, count, pairs, stream, shift, codebook
                )
                done += count

        if job.drain.address:
            for word in range(job.box_values * job.dst_bits + 63 >> 6 if job.mask else 0):
                Words(results)[word] &= job.mask
            run_job(job.drain, results + job.drain_src, box_dst + job.drain_dst, 0, 0, tables, 0)


def build(host: Host) -> Callable[..., object]:
    return _quantized
