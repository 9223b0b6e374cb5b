"""The general family's kernel."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.walk import call_function, locate, picked
from jittensor_kernels.cpu.families.general.job import GeneralJob, InnerLoop
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit_inline, specialize
from jittensor_kernels.cpu.simd.items import copy_items, fetch_items, fill_items
from jittensor_kernels.cpu.simd.memory import prefetch


@njit_inline
def _gather(job: GeneralJob, dst: int, src: int, indices: int) -> None:
    run, ahead, left = job.run, src + job.next_row, job.run.extent
    while left:
        count = min(left, job.piece_items)
        if job.piece_bytes:
            prefetch(ahead, job.piece_bytes)
        call_function(job.lookup, dst, src, indices, count, run, job.move)
        dst, src, indices = (
            dst + count * run.dst,
            src + count * run.src,
            indices + count * run.index,
        )
        ahead, left = ahead + job.piece_bytes, left - count


@njit_inline
def _general(
    job: GeneralJob,
    src: int,
    dst: int,
    indices: int,
    _: int,
    __: int,
    start: int,
    stop: int,
    kind: InnerLoop,
) -> None:
    move, item = job.move, job.item
    count, dst_step, src_step = job.run.extent, job.run.dst, job.run.src
    for unit in range(start, stop):
        box_src, box_dst, _, box_index = locate(job.levels, job.depth, unit)
        for number in range(job.run_count):
            run = job.runs[number]
            source, target = src + box_src + run.src, dst + box_dst + run.dst
            first_index = indices + box_index + run.index
            if kind == InnerLoop.FILLS:
                fill_items(target, source, count, dst_step, src_step, item, move.itemsize)
            elif kind == InnerLoop.GATHERS:
                _gather(job, target, source, first_index)
            else:
                source += picked(move, first_index) * move.pick_src
                if kind == InnerLoop.FETCHES:
                    fetch_items(target, source, count, dst_step, src_step, item)
                else:
                    copy_items(target, source, count, dst_step, src_step, item)


def build(host: Host, kind: int) -> Callable[..., object]:
    return specialize(_general, kind=kind)
