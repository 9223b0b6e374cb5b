"""Narrow: a few grains repeat along a run, so wide loads and constant shuffles move many cells.

    split    r0 g0 b0 r1 g1 b1 ...  ->  r0 r1 ... | g0 g1 ... | b0 b1 ...
    merge    the same, backwards
    in cell  b0 g0 r0 b1 g1 r1 ...  ->  r0 g0 b0 r1 g1 b1 ...

Every n-th item, a reversal and a fill are the same thing with other steps.
"""

from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.native import emit
from jittensor_kernels.cpu.native.assemble import Place, assemble
from jittensor_kernels.cpu.native.emit import Builder, Value, instructions
from jittensor_kernels.cpu.native.walk import Family, job_reader, locate, read_offsets, smaller
from jittensor_kernels.cpu.records import Narrow
from jittensor_kernels.cpu.variants import Cell

BYTES_AHEAD = 2048

read_job = job_reader(Narrow)


def build(host: Host, cell: Cell, stream: bool) -> Family:
    per_step = cell.per_step
    src_step, dst_step = cell.src_step * cell.grain, len(cell.picks) * cell.grain

    @instructions
    def move_cells(builder: Builder, src: Value, dst: Value, planes: Value) -> None:
        _emit_step(builder, cell, src, dst, planes, False)

    @instructions
    def stream_cells(builder: Builder, src: Value, dst: Value, planes: Value) -> None:
        _emit_step(builder, cell, src, dst, planes, stream)

    def narrow(
        record: int, src: int, dst: int, _: int, __: int, ___: int, start: int, stop: int
    ) -> None:
        job = read_job(record, 0)
        last = job.run_cells - per_step
        for unit in range(start, stop):
            box = locate(job.levels, job.depth, unit)
            for number in range(job.run_count):
                run = read_offsets(job.runs, number)
                source, target = src + box.src + run.src, dst + box.dst + run.dst
                # The first step is where it must be; the second starts on a line if a cell does.
                second = 0
                if job.whole_lines:
                    while second < per_step and (target + second * dst_step) % LINE:
                        second += 1
                aligned = stream and second < per_step
                done = 0
                while done < job.run_cells:
                    at = smaller(done, last)
                    if aligned and second <= done <= last:
                        stream_cells(source + at * src_step, target + at * dst_step, job.planes)
                    else:
                        move_cells(source + at * src_step, target + at * dst_step, job.planes)
                    done = second if done < second else done + per_step

    return narrow


def _emit_step(
    builder: Builder, cell: Cell, src: Value, dst: Value, planes: Value, stream: bool
) -> None:
    wanted = [
        [
            (plane, number * cell.src_step + offset + shift)
            for number in range(cell.per_step)
            for plane, offset in cell.picks
        ]
        for shift in cell.shifts
    ]
    count = cell.register // cell.grain
    found: dict[tuple[int, int], Place] = {}
    for plane in range(cell.src_planes):
        start = builder.add(src, emit.entry(builder, planes, plane))
        grains = sorted({at for picks in wanted for source, at in picks if source == plane})
        _prefetch(builder, cell, start)
        for at, place in _load_grains(builder, cell, start, grains).items():
            found[plane, at] = place
    per_plane = len(wanted[0]) // count
    outputs = [
        [found[pick] for pick in picks[first : first + count]]
        for picks in wanted
        for first in range(0, len(picks), count)
    ]
    for number, value in enumerate(assemble(builder, outputs)):
        plane, part = divmod(number, per_plane)
        start = builder.add(dst, emit.entry(builder, planes, cell.src_planes + plane))
        emit.store(builder, value, start, part * cell.register, stream)


def _prefetch(builder: Builder, cell: Cell, start: Value) -> None:
    nbytes = cell.src_step * cell.grain * cell.per_step
    sign = 1 if nbytes > 0 else -1
    for offset in range(0, abs(nbytes), LINE):
        emit.prefetch(builder, start, sign * (BYTES_AHEAD + offset))


def _load_grains(builder: Builder, cell: Cell, start: Value, grains: list[int]) -> dict[int, Place]:
    """Return the register and element of each grain, reading nothing beyond the first and last."""
    count = cell.register // cell.grain
    span = min(count, grains[-1] - grains[0] + 1)
    places: dict[int, Place] = {}
    for grain in grains:
        if grain in places:
            continue
        first = min(grain, grains[-1] - span + 1)
        kind = emit.vector(cell.grain, span * cell.grain)
        value = emit.load(builder, start, kind, first * cell.grain)
        if span < count:
            value = emit.shuffle(builder, value, value, [*range(span), *[None] * (count - span)])
        for element in range(span):
            places.setdefault(first + element, (value, element))
    return places
