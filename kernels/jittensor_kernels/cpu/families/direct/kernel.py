"""The direct family's kernel."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.nests import is_fill, run_loop
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.records import MAX_DEPTH, Job
from jittensor_kernels.cpu.simd.items import copy_items, fill_items
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.record import WORD, Words

_counter_space = stack_space(MAX_DEPTH * WORD)


@njit_inline
def _direct(job: Job, src: int, dst: int) -> None:
    move = job.move
    loops, depth, item, value_bytes = move.loops, move.depth, move.itemsize, 0
    if is_fill(move):
        depth -= 1
        item, value_bytes = item * loops[depth].extent, item
    run, count, dst_step, src_step = 0, 1, 0, 0
    if depth:
        run = run_loop(loops, depth)
        count, dst_step, src_step = loops[run].extent, loops[run].dst, loops[run].src
    # The other loops count down like an odometer. Those above `started` have not yet stepped.
    left, started = Words(_counter_space()), depth
    while True:
        if value_bytes:
            fill_items(dst, src, count, dst_step, src_step, item, value_bytes)
        else:
            copy_items(dst, src, count, dst_step, src_step, item)
        number = depth
        while True:
            number -= 1 + (number - 1 == run)
            if number < 0:
                return
            loop = loops[number]
            if number < started:
                started, left[number] = number, loop.extent - 1
            if left[number]:
                break
            left[number] = loop.extent - 1
            src, dst = src - left[number] * loop.src, dst - left[number] * loop.dst
        left[number] -= 1
        src, dst = src + loop.src, dst + loop.dst


def build(host: Host) -> Callable[..., object]:
    return _direct
