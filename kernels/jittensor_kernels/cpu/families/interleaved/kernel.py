"""The interleaved family's kernel."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.walk import locate, look_ahead, run_job
from jittensor_kernels.cpu.families.interleaved.job import MAX_LOOKAHEADS, InterleavedJob
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.records import SCRATCH_BYTES
from jittensor_kernels.cpu.simd.memory import copy_line, copy_short, stack_space
from jittensor_kernels.record import WORD, Words

BURST = 16 * LINE
"""Bytes written between two looks at what to prefetch."""

_word_space = stack_space(MAX_LOOKAHEADS * WORD)


@njit_inline
def _interleaved(
    job: InterleavedJob, _: int, dst: int, __: int, ___: int, scratch: int, start: int, stop: int
) -> None:
    box, box_dst = scratch + SCRATCH_BYTES // 2, 0
    sources, fetched = Words(_word_space()), Words(_word_space())
    for unit in range(start, stop):
        for number in range(job.strand_count):
            strand = job.strands[number]
            part = strand.part
            src, box_dst, coef, _ = locate(strand.levels, job.depth, unit)
            src = part.src + (box if part.rereads else src)
            run_job(strand.job, src, box + part.dst, 0, part.coefs + coef, scratch, 0)

        # The next box is prefetched while this one is written.
        for number in range(job.lookahead_count):
            strand = job.strands[number]
            sources[number] = strand.part.src + locate(strand.levels, job.depth, unit + 1)[0]
            fetched[number] = 0
        target = dst + box_dst
        done = min(-target % LINE, job.box_bytes)
        copy_short(target, box, done)
        while done + LINE <= job.box_bytes:
            for number in range(job.lookahead_count):
                plan, count = job.strands[number].lookahead, fetched[number]
                fetched[number] = look_ahead(plan, sources[number], 0, count, done)
            limit = min(done + BURST, job.box_bytes)
            while done + LINE <= limit:
                copy_line(target + done, box + done, job.streams)
                done += LINE
        copy_short(target + done, box + done, job.box_bytes - done)


def build(host: Host) -> Callable[..., object]:
    return _interleaved
