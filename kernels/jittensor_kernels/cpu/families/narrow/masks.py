"""Narrow, by a table: each lane of the result is a sum of loads, each shuffled by a mask.

The table describes one group, which is as many cells as a lane has grains. Four groups go through
it together, from the same run or from several, so short runs waste nothing.
"""

from collections.abc import Callable, Sequence

from numba.core import cgutils

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Routine, Value
from jittensor_kernels.cpu.engine.walk import call_function, divide, divide_up, locate
from jittensor_kernels.cpu.families.narrow.job import NarrowJob, Sum, Term
from jittensor_kernels.cpu.host import LANE, Host
from jittensor_kernels.cpu.jit import njit_inline, specialize
from jittensor_kernels.cpu.simd.memory import prefetch
from jittensor_kernels.cpu.tuning import BYTES_AHEAD
from jittensor_kernels.record import RecordClass, fields

GROUPS = 4


@njit_inline
def _masks(
    record: int, src: int, dst: int, _: int, __: int, ___: int, start: int, stop: int, write: int
) -> None:
    job = NarrowJob(record)
    found, sums = job.found, job.sums
    lanes, cell_bytes = found.pick_count * found.dst_planes, found.pick_count * found.grain
    count = divide(LANE, found.grain)
    read, written = count * found.step, count * cell_bytes
    whole = divide(job.run_cells, GROUPS * count)
    spare = divide_up(job.run_cells - whole * GROUPS * count, count)
    prefetched = found.src_planes if job.prefetches else 0
    ahead = BYTES_AHEAD if read > 0 else -BYTES_AHEAD
    last_src, last_dst = (job.run_cells - count) * found.step, (job.run_cells - count) * cell_bytes
    # Groups that are left over wait here. Those that were there before may be written again.
    box = locate(job.levels, job.depth, start)
    src0 = src1 = src2 = src3 = src + box[0]
    dst0 = dst1 = dst2 = dst3 = dst + box[1]
    waiting = 0
    for unit in range(start, stop):
        box = locate(job.levels, job.depth, unit)
        for number in range(job.run_count):
            of, to = src + box[0] + job.runs[number].src, dst + box[1] + job.runs[number].dst
            final_src, final_dst = of + last_src, to + last_dst
            for _ in range(whole):
                for plane in range(prefetched):
                    prefetch(of + found.planes[plane] + ahead, GROUPS * abs(read))
                of1, of2, of3 = of + read, of + 2 * read, of + 3 * read
                to1, to2, to3 = to + written, to + 2 * written, to + 3 * written
                call_function(write, sums, lanes, of, of1, of2, of3, to, to1, to2, to3)
                of, to = of3 + read, to3 + written
            for _ in range(spare):
                src0, src1, src2, src3 = src1, src2, src3, of if to < final_dst else final_src
                dst0, dst1, dst2, dst3 = dst1, dst2, dst3, to if to < final_dst else final_dst
                of, to, waiting = of + read, to + written, waiting + 1 & GROUPS - 1
                if not waiting:
                    call_function(
                        write, sums, lanes, src0, src1, src2, src3, dst0, dst1, dst2, dst3
                    )
    if waiting:
        call_function(write, sums, lanes, src0, src1, src2, src3, dst0, dst1, dst2, dst3)


def build(host: Host, load_bytes: int) -> Callable[..., object]:
    """Loads are shorter than a lane only for a fill, whose source may be all of one cell."""
    # Wider vectors would gain nothing, since each lane is loaded and stored apart.
    lanes, shuffler = (
        (2, "llvm.x86.avx2.pshuf.b") if host.is_x86 else (1, "llvm.aarch64.neon.tbl1.v16i8")
    )
    lane, kind = emit.vector(1, LANE), emit.vector(1, lanes * LANE)

    def emit_sum(
        builder: Builder, total: Value, sources: Sequence[Value], targets: Sequence[Value]
    ) -> None:
        def field(address: Value, record: RecordClass, name: str) -> Value:
            return emit.load(builder, address, I64, fields(record)[name][0])

        def load(address: Value) -> Value:
            value = emit.load(builder, address, emit.vector(1, load_bytes))
            picks = [n if n < load_bytes else None for n in range(LANE)]
            return emit.shuffle(builder, value, value, picks)

        terms, dst = field(total, Sum, "terms"), field(total, Sum, "dst")
        sums = [cgutils.alloca_once_value(builder, kind(None)) for _ in range(GROUPS // lanes)]
        with emit.counted_loop(builder, field(total, Sum, "term_count"), unroll=1) as number:
            term = builder.add(terms, builder.mul(number, I64(Term.nbytes)))
            mask, src = emit.load(builder, term, lane), field(term, Term, "src")
            mask = emit.join(builder, [mask] * lanes)
            loaded = [load(builder.add(source, src)) for source in sources]
            for first, slot in zip(range(0, GROUPS, lanes), sums, strict=True):
                value = emit.join(builder, loaded[first : first + lanes])
                placed = emit.call(builder, shuffler, kind, value, mask)
                builder.store(builder.or_(builder.load(slot), placed), slot)
        for group, target in enumerate(targets):
            value, first = builder.load(sums[group // lanes]), group % lanes * LANE
            part = emit.shuffle(builder, value, value, range(first, first + LANE))
            emit.store(builder, part, builder.add(target, dst))

    def emit_sums(builder: Builder, sums: Value, count: Value, *groups: Value) -> None:
        with emit.counted_loop(builder, count, unroll=1) as number:
            total = builder.add(sums, builder.mul(number, I64(Sum.nbytes)))
            emit_sum(builder, total, groups[:GROUPS], groups[GROUPS:])

    return specialize(_masks, write=Routine(emit_sums, 2 + 2 * GROUPS))
