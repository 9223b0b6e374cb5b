"""Woven: several moves whose bytes interleave fill a box of scratch, which is then written once.

The kernel's `src` is the call's table of buffers, since each move reads its own.
"""

from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.native.memory import (
    copy_line,
    copy_short,
    peek,
    poke,
    reader,
    stack_space,
)
from jittensor_kernels.cpu.native.walk import (
    Family,
    job_reader,
    locate,
    look_ahead,
    run_job,
    smaller,
)
from jittensor_kernels.cpu.records import MAX_LOOKAHEADS, SCRATCH_BYTES, WORD, Strand, Woven
from jittensor_kernels.move import DESTINATION

BURST = 16 * LINE
"""Bytes written between two looks at what to prefetch."""

word_space = stack_space(MAX_LOOKAHEADS * WORD)
read_job = job_reader(Woven)
read_strand = reader(Strand)


def build(host: Host) -> Family:
    def woven(
        record: int, buffers: int, dst: int, _: int, __: int, scratch: int, start: int, stop: int
    ) -> None:
        job = read_job(record, 0)
        box = scratch + SCRATCH_BYTES // 2
        sources, tables, fetched = word_space(), word_space(), word_space()
        for unit in range(start, stop):
            for number in range(job.strand_count):
                strand = read_strand(job.strands, number)
                at = locate(strand.levels, job.depth, unit)
                src = box if strand.source == DESTINATION else peek(buffers, strand.source) + at.src
                run_job(
                    strand.job,
                    src + strand.src_offset,
                    box + strand.dst_offset,
                    peek(buffers, strand.indices) + strand.index_offset + at.indices,
                    peek(buffers, strand.coefs) + strand.coef_offset + at.coef,
                    scratch,
                )

            # The next box is prefetched while this one is written.
            for number in range(job.lookahead_count):
                strand = read_strand(job.strands, number)
                at = locate(strand.levels, job.depth, unit + 1)
                poke(sources, number, peek(buffers, strand.source) + strand.src_offset + at.src)
                poke(
                    tables, number, peek(buffers, strand.indices) + strand.index_offset + at.indices
                )
                poke(fetched, number, 0)
            target = dst + locate(read_strand(job.strands, 0).levels, job.depth, unit).dst
            done = smaller(-target % LINE, job.box_bytes)
            copy_short(target, box, done)
            while done + LINE <= job.box_bytes:
                for number in range(job.lookahead_count):
                    plan, count = peek(job.lookaheads, number), peek(fetched, number)
                    count = look_ahead(
                        plan, peek(sources, number), peek(tables, number), count, done
                    )
                    poke(fetched, number, count)
                limit = smaller(done + BURST, job.box_bytes)
                while done + LINE <= limit:
                    copy_line(target + done, box + done, job.stream)
                    done += LINE
            copy_short(target + done, box + done, job.box_bytes - done)

    return woven
