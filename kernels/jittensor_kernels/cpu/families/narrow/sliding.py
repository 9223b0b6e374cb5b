"""Narrow, sliding: one load, one shuffle and one store move as many cells as fit in a vector.

A store starts with the results of whole cells, and the next one writes over the rest of it. The
last cells of a run, where a vector would reach past its end, move a grain at a time.
"""

from collections.abc import Callable

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Routine, Value
from jittensor_kernels.cpu.engine.walk import call_function, divide, locate
from jittensor_kernels.cpu.families.narrow.job import NarrowJob
from jittensor_kernels.cpu.host import LANE, LINE, Host
from jittensor_kernels.cpu.jit import njit_inline, specialize
from jittensor_kernels.cpu.simd.items import copy_items
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.cpu.tuning import BYTES_AHEAD, NEAR_AHEAD
from jittensor_kernels.record import WORD, Words

_mask_space = stack_space(LINE)


@njit_inline
def _sliding(
    record: int,
    src: int,
    dst: int,
    _: int,
    __: int,
    ___: int,
    start: int,
    stop: int,
    slide: int,
    width: int,
    part: int,
) -> None:
    job = NarrowJob(record)
    found, cells = job.found, job.run_cells
    step, grain, cell_bytes = found.step, found.grain, found.pick_count * found.grain
    src, dst = src + found.planes[0], dst + found.planes[1]
    first = found.reach - width if step < 0 else 0
    room = min(
        divide(cells * cell_bytes - width, cell_bytes),
        divide((cells - 1) * abs(step) + found.reach - width, abs(step)),
    )
    steps = divide(room, found.slide_cells) + 1
    left = cells - steps * found.slide_cells
    read, written = found.slide_cells * step, found.slide_cells * cell_bytes

    mask, place = Words(_mask_space()), 0
    for number in range(LINE // WORD):
        mask[number] = 0
    for cell in range(found.slide_cells):
        for number in range(found.pick_count):
            offset = cell * step + found.picks[number].offset - first
            for at in range(0, grain, part):
                mask[place // WORD] |= divide(offset + at, part) << 8 * (place % WORD)
                place += part

    for unit in range(start, stop):
        box = locate(job.levels, job.depth, unit)
        for run in range(job.run_count):
            of, to = src + box[0] + job.runs[run].src, dst + box[1] + job.runs[run].dst
            call_function(slide, to, of + first, steps, written, read, mask)
            of, to = of + steps * read, to + steps * written
            for number in range(found.pick_count if left else 0):
                source = of + found.picks[number].offset
                copy_items(to + number * grain, source, left, cell_bytes, step, grain)


def build(host: Host, part: int) -> Callable[..., object]:
    """Vectors are shuffled in parts of so many bytes, since wider parts can cross more lanes."""
    width = host.shuffle_bytes(part)
    kind = emit.vector(part, width)
    if not host.is_x86:
        shuffler = "llvm.aarch64.neon.tbl1.v16i8"
    elif width == LANE:
        shuffler = "llvm.x86.ssse3.pshuf.b.128"
    elif width < LINE:
        shuffler = "llvm.x86.avx2.permd"
    else:
        shuffler = f"llvm.x86.avx512.permvar.{ {1: 'qi', 2: 'hi'}[part] }.512"

    def slide(builder: Builder, dst: Value, src: Value, *more: Value) -> None:
        steps, written, read, mask = more
        order = emit.load(builder, mask, kind)
        is_forward = builder.icmp_signed(">", read, I64(0))
        ahead = builder.select(is_forward, I64(BYTES_AHEAD), I64(-BYTES_AHEAD))
        with emit.counted_loop(builder, steps, unroll=2) as number:
            source = builder.add(src, builder.mul(number, read))
            emit.prefetch(builder, builder.add(source, ahead))
            value = emit.call(builder, shuffler, kind, emit.load(builder, source, kind), order)
            target = builder.add(dst, builder.mul(number, written))
            emit.prefetch(builder, target, NEAR_AHEAD)
            emit.store(builder, value, target)

    return specialize(_sliding, slide=Routine(slide, 6), width=width, part=part)
