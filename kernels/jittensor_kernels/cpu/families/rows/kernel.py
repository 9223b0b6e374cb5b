"""The rows family's kernel."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.walk import locate, look_ahead, picked
from jittensor_kernels.cpu.families.rows.job import RowsJob
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import njit_inline, specialize
from jittensor_kernels.cpu.simd.items import LONG_ITEM, copy_long
from jittensor_kernels.cpu.simd.memory import (
    copy_line,
    copy_short,
    prefetch_for_write,
    splice_line,
    stack_space,
)
from jittensor_kernels.cpu.tuning import NEAR_AHEAD
from jittensor_kernels.record import PAGE

BURST = 8 * LINE
"""Bytes copied between two looks at what to prefetch."""

_line_space = stack_space(LINE)


@njit_inline
def _rows(
    job: RowsJob,
    src: int,
    dst: int,
    indices: int,
    _: int,
    __: int,
    start: int,
    stop: int,
    stream: bool,
    prefetches: bool,
) -> None:
    nbytes, move = job.run_bytes, job.move
    tail = tail_src = tail_dst = 0
    next_src, next_dst, _, next_index = locate(job.levels, job.depth, start)
    for unit in range(start, stop):
        box_src, box_dst, box_indices = src + next_src, dst + next_dst, indices + next_index
        next_src, next_dst, _, next_index = locate(job.levels, job.depth, unit + 1)
        later, later_indices, fetched = src + next_src, indices + next_index, 0
        for number in range(job.run_count):
            run = job.runs[number]
            source = box_src + run.src + picked(move, box_indices + run.index) * move.pick_src
            target = box_dst + run.dst

            if not stream and not prefetches and nbytes >= LONG_ITEM:
                if number + 1 < job.run_count:
                    after = job.runs[number + 1]
                    copy_long(target, source, nbytes, box_dst + after.dst, box_src + after.src)
                else:
                    copy_long(target, source, nbytes, dst + next_dst, later)
                continue
            done = -target % LINE
            if not stream:
                copy_line(target, source, False)
            elif tail and tail_dst + tail == target:
                # The splice reads past both runs, which is safe only within their pages.
                if tail_src % PAGE <= PAGE - LINE and source % PAGE >= tail:
                    splice_line(tail_dst, tail_src, source - tail, tail, True)
                else:
                    line = _line_space()
                    copy_short(line, tail_src, tail)
                    copy_short(line + tail, source, done)
                    copy_line(tail_dst, line, True)
            else:
                copy_short(tail_dst, tail_src, tail)
                copy_short(target, source, done)

            while True:
                limit = nbytes
                if prefetches:
                    written, limit = number * nbytes + done, min(done + BURST, nbytes)
                    fetched = look_ahead(job.lookahead, later, later_indices, fetched, written)
                while done + LINE <= limit:
                    if not stream:
                        prefetch_for_write(target + done + NEAR_AHEAD)
                    copy_line(target + done, source + done, stream)
                    done += LINE
                if limit == nbytes:
                    break

            if stream:
                tail, tail_src, tail_dst = nbytes - done, source + done, target + done
            else:
                copy_line(target + nbytes - LINE, source + nbytes - LINE, False)
    if stream:
        copy_short(tail_dst, tail_src, tail)


def build(host: Host, streams: bool, prefetches: bool) -> Callable[..., object]:
    return specialize(_rows, stream=streams, prefetches=prefetches)
