"""The scatter family's kernel."""

from collections.abc import Callable
from functools import partial

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Value
from jittensor_kernels.cpu.engine.walk import as_int64, divide, locate, picked, run_job
from jittensor_kernels.cpu.families.scatter.job import ScatterJob
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import intrinsic, njit_inline
from jittensor_kernels.cpu.simd.items import emit_copies, scatter_items
from jittensor_kernels.cpu.simd.memory import (
    copy_line,
    copy_short,
    prefetch,
    prefetch_for_write,
    stack_space,
)
from jittensor_kernels.cpu.tuning import BYTES_AHEAD
from jittensor_kernels.record import Record, Words

PIECE_ITEMS = 256
"""Indices that are read at a time."""

MOST_AHEAD = BYTES_AHEAD // LINE + 1


class _Pick(Record):
    dst: int
    src: int
    coef: int


_pick_space = stack_space((PIECE_ITEMS + MOST_AHEAD) * _Pick.nbytes)


@intrinsic
def _copy_picks(builder: Builder, picks: Value, later: Value, count: Value, item: Value) -> None:
    def places(first: Value, number: Value) -> list[Value]:
        pick = builder.add(first, builder.mul(number, I64(_Pick.nbytes)))
        return [emit.entry(builder, pick, side) for side in (0, 1)]

    emit_copies(builder, partial(places, picks), count, item, partial(places, later), far_sides=2)


@njit_inline
def _stream_picks(picks: _Pick, later: _Pick, count: int, item: int) -> None:
    """Only the lines at an item's ends, which it shares, are fetched before they are written."""
    for number in range(count):
        dst, src, coming = picks[number].dst, picks[number].src, later[number].dst
        if coming % LINE:
            prefetch_for_write(coming)
        if (coming + item) % LINE:
            prefetch_for_write(coming + item)
        done = -dst % LINE
        copy_short(dst, src, done)
        while done + LINE <= item:
            prefetch(later[number].src + done, 1)
            copy_line(dst + done, src + done, True)
            done += LINE
        prefetch(later[number].src, 1)
        prefetch(later[number].src + item - 1, 1)
        copy_short(dst + done, src + done, item - done)


@njit_inline
def _move_picks(job: ScatterJob, picks: _Pick, count: int, scratch: int) -> None:
    if job.each.address:
        for number in range(count):
            pick = picks[number]
            run_job(job.each, pick.src, pick.dst, 0, pick.coef, scratch, 0)
        return
    item = job.move.itemsize
    ahead = min(divide(BYTES_AHEAD, item) + 1, MOST_AHEAD)
    for number in range(count, count + ahead):
        picks[number].dst, picks[number].src = picks[count - 1].dst, picks[count - 1].src
    if job.streams:
        _stream_picks(picks, picks[ahead], count, item)
    else:
        _copy_picks(picks, picks[ahead], count, item)


@njit_inline
def _scatter_short(job: ScatterJob, src: int, dst: int, indices: int, scratch: int) -> None:
    """Copy all the items of a run, which are too short to be worth listing."""
    move, run = job.move, job.run
    item, bound, pitch = move.itemsize, move.bound, move.pick_dst
    for done in range(0, run.extent, PIECE_ITEMS):
        count = min(PIECE_ITEMS, run.extent - done)
        wide, step = as_int64(move, indices + done * run.index, run.index, count, Words(scratch))
        target, source = dst + done * run.dst, src + done * run.src
        scatter_items(target, source, count, run.dst, run.src, item, wide, step, bound, pitch)


@njit_inline
def _scatter(
    job: ScatterJob,
    src: int,
    dst: int,
    indices: int,
    coefs: int,
    scratch: int,
    start: int,
    stop: int,
) -> None:
    move, run, picks, count = job.move, job.run, _Pick(_pick_space()), 0
    first, last, low, high = start * job.unit_runs, stop * job.unit_runs, 0, move.bound
    if not job.unit_runs:
        last, low, high = job.runs, start * job.unit_picks, stop * job.unit_picks
    is_whole = not job.each.address | move.pick_src | low and high >= move.bound
    for number in range(first, last):
        run_src, run_dst, run_coef, run_index = locate(job.levels, job.depth, number)
        if is_whole and move.itemsize < LINE:
            _scatter_short(job, src + run_src, dst + run_dst, indices + run_index, scratch)
            continue
        for i in range(run.extent):
            n, pick = picked(move, indices + run_index + i * run.index), picks[count]
            pick.dst = dst + run_dst + i * run.dst + n * move.pick_dst
            pick.src = src + run_src + i * run.src + n * move.pick_src
            pick.coef = coefs + run_coef + i * run.coef + n * move.pick_coef
            count += (low <= n) & (n < high)  # A branch would be mispredicted half of the time.
            if count == PIECE_ITEMS:
                _move_picks(job, picks, count, scratch)
                count = 0
    if count:
        _move_picks(job, picks, count, scratch)


def build(host: Host) -> Callable[..., object]:
    return _scatter
