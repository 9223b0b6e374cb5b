"""Rows: runs of a cache line or more that are dense on both sides.

A streamed run is written as whole lines. Where the next run continues it in the destination, the
line that they share is spliced from both, so only the ends of a stretch pass through the cache.
"""

from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.native.memory import (
    copy_line,
    copy_short,
    peek,
    splice_line,
)
from jittensor_kernels.cpu.native.walk import (
    Family,
    job_reader,
    locate,
    look_ahead,
    read_offsets,
    smaller,
)
from jittensor_kernels.cpu.records import Rows

PAGE = 4096
BURST = 8 * LINE
"""Bytes copied between two looks at what to prefetch."""

read_job = job_reader(Rows)


def build(host: Host, stream: bool, prefetches: bool) -> Family:
    def rows(
        record: int, src: int, dst: int, indices: int, _: int, __: int, start: int, stop: int
    ) -> None:
        job = read_job(record, 0)
        nbytes = job.run_bytes
        tail = tail_src = tail_dst = 0
        next_box = locate(job.levels, job.depth, start)
        for unit in range(start, stop):
            box = next_box
            next_box = locate(job.levels, job.depth, unit + 1)
            later, later_indices, fetched = src + next_box.src, indices + next_box.indices, 0
            for number in range(job.run_count):
                run = read_offsets(job.runs, number)
                source, target = src + box.src + run.src, dst + box.dst + run.dst
                if job.gather_stride:
                    source += peek(indices + box.indices + run.indices, 0) * job.gather_stride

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

                while True:
                    limit = nbytes
                    if prefetches:
                        written, limit = number * nbytes + done, smaller(done + BURST, nbytes)
                        fetched = look_ahead(job.lookahead, later, later_indices, fetched, written)
                    while done + LINE <= limit:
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

    return rows
