"""Rows: runs of a cache line or more that are dense on both sides.

A streamed run is written as whole lines. Where the next run continues it in the destination, the
line that they share is spliced from both, so only the ends of a stretch pass through the cache.
"""

from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.native.memory import (
    copy_line,
    copy_short,
    peek,
    prefetch,
    splice_line,
)
from jittensor_kernels.cpu.native.walk import (
    Family,
    job_reader,
    locate,
    read_offsets,
    smaller,
)
from jittensor_kernels.cpu.records import Rows

PAGE = 4096
BYTES_AHEAD = 2048

read_job = job_reader(Rows)


def build(host: Host, stream: bool) -> Family:
    def rows(
        record: int, src: int, dst: int, indices: int, _: int, __: int, start: int, stop: int
    ) -> None:
        job = read_job(record, 0)
        nbytes = job.run_bytes
        lead = smaller(nbytes, BYTES_AHEAD)
        tail = tail_src = tail_dst = 0
        next_box = locate(job.levels, job.depth, start)
        for unit in range(start, stop):
            box = next_box
            next_box = locate(job.levels, job.depth, unit + 1)
            for number in range(job.run_count):
                run = read_offsets(job.runs, number)
                source, target = src + box.src + run.src, dst + box.dst + run.dst
                later_box, later_number = box, number + job.runs_ahead
                if later_number >= job.run_count:
                    later_box, later_number = next_box, later_number - job.run_count
                later_run = read_offsets(job.runs, later_number)
                later = src + later_box.src + later_run.src
                if job.gather_stride:
                    source += peek(indices + box.indices + run.indices, 0) * job.gather_stride
                    picked = peek(indices + later_box.indices + later_run.indices, 0)
                    later += picked * job.gather_stride

                done = -target % LINE
                if not stream:
                    copy_line(target, source, False)
                elif (
                    tail
                    and tail_dst + tail == target
                    # The splice reads past both runs, which is safe within their pages.
                    and tail_src % PAGE <= PAGE - LINE
                    and source % PAGE >= tail
                ):
                    splice_line(tail_dst, tail_src, source - tail, tail, True)
                else:
                    copy_short(tail_dst, tail_src, tail)
                    copy_short(target, source, done)

                prefetch(later)
                while done + LINE <= nbytes:
                    ahead = done + lead
                    prefetch(source + ahead if ahead < nbytes else later + ahead - nbytes + LINE)
                    copy_line(target + done, source + done, stream)
                    done += LINE
                prefetch(later + lead - 1)

                if stream:
                    tail, tail_src, tail_dst = nbytes - done, source + done, target + done
                else:
                    copy_line(target + nbytes - LINE, source + nbytes - LINE, False)
        if stream:
            copy_short(tail_dst, tail_src, tail)

    return rows
