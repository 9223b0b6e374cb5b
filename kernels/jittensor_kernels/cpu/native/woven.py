"""Woven: several moves whose bytes interleave fill a box of scratch, which is then written once.

The kernel's `src` is the call's table of buffers, since each move reads its own.
"""

from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.native.memory import peek, reader
from jittensor_kernels.cpu.native.walk import Family, job_reader, locate, run_job
from jittensor_kernels.cpu.records import SCRATCH_BYTES, Strand, Woven
from jittensor_kernels.move import DESTINATION

read_job = job_reader(Woven)
read_strand = reader(Strand)


def build(host: Host) -> Family:
    def woven(
        record: int, buffers: int, dst: int, _: int, __: int, scratch: int, start: int, stop: int
    ) -> None:
        job = read_job(record, 0)
        box = scratch + SCRATCH_BYTES // 2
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
            at = locate(read_strand(job.strands, 0).levels, job.depth, unit)
            run_job(job.write, box, dst + at.dst, 0, 0, 0)

    return woven
