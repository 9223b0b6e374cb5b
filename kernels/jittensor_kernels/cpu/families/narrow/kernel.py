"""Hands each run to a compiled shuffle, so that it writes whole lines where it can."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.walk import call_function, divide, locate, log2
from jittensor_kernels.cpu.families.narrow.job import NarrowJob
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import njit_inline


@njit_inline
def _cells_before_line(target: int, cell_bytes: int) -> int:
    """Return how many cells precede the first that starts on a line, or -1 if none does."""
    gap, twos = -target % LINE, log2(cell_bytes & -cell_bytes)
    odd = cell_bytes >> twos
    inverse = odd * (2 - odd * odd)  # Modulo 64, by one step of Newton's method.
    return -1 if gap & (1 << twos) - 1 else (gap * inverse % LINE) >> twos


@njit_inline
def _narrow(
    record: int, src: int, dst: int, _: int, __: int, ___: int, start: int, stop: int, ____: int
) -> None:
    job = NarrowJob(record)
    shuffle, cells, planes, step = job.shuffle, job.run_cells, job.found.planes, job.found.step
    per_batch, cell_bytes = divide(LINE, job.found.grain), job.found.pick_count * job.found.grain
    for unit in range(start, stop):
        box = locate(job.levels, job.depth, unit)
        for number in range(job.run_count):
            source, target = (
                src + box[0] + job.runs[number].src,
                dst + box[1] + job.runs[number].dst,
            )
            head = _cells_before_line(target, cell_bytes) if job.found.whole_lines else -1
            if head < 0:
                call_function(shuffle, target, source, cells, planes, False)
                continue
            if head:
                call_function(shuffle, target, source, per_batch, planes, False)
            body, last = cells - head & -per_batch, cells - per_batch
            to, of = target + head * cell_bytes, source + head * step
            call_function(shuffle, to, of, body, planes, job.streams)
            if head + body < cells:
                to, of = target + last * cell_bytes, source + last * step
                call_function(shuffle, to, of, per_batch, planes, False)


def build(host: Host) -> Callable[..., object]:
    return _narrow
