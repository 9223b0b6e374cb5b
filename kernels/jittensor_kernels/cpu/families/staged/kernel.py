"""The staged family's kernel."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.walk import (
    call_function,
    divide,
    locate,
    log2,
    look_ahead,
    run_job,
)
from jittensor_kernels.cpu.families.staged.job import BURST_ITEMS, StagedJob
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.records import SCRATCH_BYTES, TABLE_BYTES
from jittensor_kernels.cpu.simd.memory import (
    copy_bytes,
    prefetch_for_write,
    stack_space,
)
from jittensor_kernels.cpu.simd.steps import LEAST_ITEMS, WIDEST_ITEM
from jittensor_kernels.record import Record

RUNS_AHEAD = 4
PASSED_BYTES = (BURST_ITEMS + 2 * LEAST_ITEMS) * WIDEST_ITEM
"""Scratch starts with two buffers of this size, which leaves write in turn."""


class _Run(Record):
    src: int
    dst: int
    pairs: int
    position: int
    """How many items of its box come before it."""
    passed: int


_run_space = stack_space(_Run.nbytes)
_short_space = stack_space(LEAST_ITEMS * WIDEST_ITEM)


@njit_inline
def _convert(job: StagedJob, run: _Run, dst: int, first: int, items: int, stream: bool) -> None:
    """Pass a burst of a run, from its item `first`, from leaf to leaf."""
    src, pairs, position = run.src + first * job.src_item, run.pairs, run.position + first
    if job.pair_step:
        pairs += (position - divide(position, job.period) * job.period) * job.pair_step
    for number in range(job.leaf_count - 1):
        result = run.passed + (number & 1) * PASSED_BYTES
        call_function(job.leaves[number], result, src, items, pairs, False)
        src = result
    call_function(job.leaves[job.leaf_count - 1], dst, src, items, pairs, stream)


@njit
def _convert_few(job: StagedJob, run: _Run, first: int, items: int) -> None:
    """Convert less than a line or less than a leaf takes, with its neighbours, and copy it out."""
    converted, count = _short_space(), max(items, LEAST_ITEMS)
    start = max(min(first, job.run_items - count), 0)
    _convert(job, run, converted, start, count, False)
    size = job.dst_item
    copy_bytes(run.dst + first * size, converted + (first - start) * size, items * size)


@njit_inline
def _convert_run(job: StagedJob, run: _Run, later: int, indices: int, fetched: int) -> int:
    """Convert a run while prefetching the box at `later`, and return the pieces now fetched."""
    size, done, end = job.dst_item, 0, job.run_items
    stream = job.streams and not run.dst & size - 1
    if stream:
        done = -run.dst % LINE >> log2(size)
        end -= (run.dst + end * size) % LINE >> log2(size)
    elif end < LEAST_ITEMS:
        padded = _short_space()
        copy_bytes(padded, run.src, end * job.src_item)
        run.src, end = padded, 0
    if done:
        _convert_few(job, run, 0, done)
    while done < end:
        fetched = look_ahead(job.lookahead, later, indices, fetched, (run.position + done) * size)
        items = job.burst if done + job.burst + LEAST_ITEMS <= end else end - done
        _convert(job, run, run.dst + done * size, done, items, stream)
        done += items
    if done < job.run_items:
        _convert_few(job, run, done, job.run_items - done)
    return fetched


@njit_inline
def _staged(
    record: int,
    src: int,
    dst: int,
    indices: int,
    coefs: int,
    scratch: int,
    start: int,
    stop: int,
    upcoming: int,
) -> None:
    job = StagedJob(record)
    run = _Run(_run_space())
    run.passed, filled = scratch, scratch + 2 * PASSED_BYTES
    tables = scratch + SCRATCH_BYTES // 2 - TABLE_BYTES
    run_bytes = job.run_items * job.dst_item
    spread_coef = spread_index = 0
    next_src, next_dst, next_coef, next_index = locate(job.levels, job.depth, start)
    for unit in range(start, stop):
        box_src, box_dst, coef, index = src + next_src, dst + next_dst, next_coef, next_index
        next_src, next_dst, next_coef, next_index = locate(job.levels, job.depth, unit + 1)
        later = (upcoming if upcoming and unit + 1 == job.units else src) + next_src
        if job.fill.address:
            run_job(job.fill, box_src, filled, indices + index, 0, tables, later)
            box_src = filled
        box_pairs = filled + job.spread_at if job.pair_step else coefs + coef
        if job.pair_step and (unit == start or coef != spread_coef or index != spread_index):
            run_job(job.spread, coefs + coef, box_pairs, indices + index, 0, tables, 0)
            spread_coef, spread_index = coef, index
        results = filled + job.drain_at if job.drain.address else box_dst

        fetched = 0
        for number in range(job.run_count):
            at, run.position = job.runs[number], number * job.run_items
            run.src, run.dst, run.pairs = box_src + at.src, results + at.dst, box_pairs + at.coef
            if job.is_far:
                # Lines that a run only partly fills go through the cache, so fetch them early.
                ahead, base = number + min(RUNS_AHEAD, job.run_count), box_dst
                if ahead >= job.run_count:
                    ahead, base = ahead - job.run_count, dst + next_dst
                edge = base + job.runs[ahead].dst
                if edge % LINE:
                    prefetch_for_write(edge)
                if (edge + run_bytes) % LINE:
                    prefetch_for_write(edge + run_bytes)
            fetched = _convert_run(job, run, later, indices + next_index, fetched)

        if job.drain.address:
            run_job(job.drain, results, box_dst, 0, 0, tables, 0)


def build(host: Host) -> Callable[..., object]:
    return _staged
