"""Finds a small cell that repeats along a long loop, for the narrow kernel."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from jittensor_kernels.cpu.host import LANE, LINE, Host
from jittensor_kernels.cpu.loader import Kernel
from jittensor_kernels.cpu.records import Narrow
from jittensor_kernels.cpu.schedule.boxes import Boxes, box_count, offset_table
from jittensor_kernels.cpu.schedule.job import Job, Traffic, stores
from jittensor_kernels.cpu.variants import Cell
from jittensor_kernels.move import Loop, Move, positions

MAX_GRAINS = 16
"""In a cell, on either side. The shuffles of a step grow with the square of this."""

BOX_BYTES = 64 << 10
PLANE_RUN_BYTES = 4 << 10
"""Of one destination plane. The first and last step of a run go through the cache."""

MAX_CELLS = 512
"""Each is a kernel that is never freed. A process that has met this many does without more."""

_cells_in_use: set[Cell] = set()


class Repetition(NamedTuple):
    move: Move
    cell: Cell
    along: Loop
    outer: list[Loop]
    src_planes: list[int]
    dst_planes: list[int]

    @property
    def grains(self) -> int:
        return len(self.cell.picks) * len(self.dst_planes)

    @property
    def whole_lines(self) -> bool:
        """Whether the runs are long, and one step can start on a line in every plane."""
        return (
            self.cell.per_step * self.cell.grain == LINE
            and self.along.extent * self.along.dst >= PLANE_RUN_BYTES
            and not any(offset % LINE for offset in self.dst_planes)
        )

    @property
    def cycles(self) -> float:
        """A rough time per item, from the shuffles, loads and stores of a step and of a run."""
        cell, grains = self.cell, self.grains
        shuffles = 2 * math.sqrt(max(grains, abs(cell.src_step))) - 1
        each = 4 + grains * cell.per_step * cell.grain // (cell.register * cell.lanes) * shuffles
        runs = positions(self.outer)
        return runs * (15 + each * -(-self.along.extent // cell.per_step)) / self.move.size

    def job(self, traffic: Traffic) -> Job:
        return _narrow_job(self, traffic)


def find_repetition(move: Move, host: Host) -> Repetition | None:
    if move.gather:
        return None
    grain = math.gcd(8, move.itemsize, *(loop.src for loop in move.loops))
    outer = list(move.loops)
    inside = [Loop(move.itemsize // grain, grain, grain)]
    while outer and (grains := positions(inside)) <= MAX_GRAINS and outer[-1].dst == grains * grain:
        along = outer.pop()
        if along.extent * grain >= LANE and abs(along.src) <= min(MAX_GRAINS * grain, 2 * LINE):
            found = _repetition(move, grain, inside, along, outer, host)
            # A loop of a few positions may do better inside the cell of the next one.
            if along.extent * grains > MAX_GRAINS or not outer:
                is_allowed = found.cell in _cells_in_use or len(_cells_in_use) < MAX_CELLS
                return found if is_allowed else None
        inside.insert(0, along)
    return None


def _narrow_job(found: Repetition, traffic: Traffic) -> Job:
    move, cell = found.move, found.cell
    _cells_in_use.add(cell)
    boxes = Boxes([*found.outer, found.along])
    boxes.fill(BOX_BYTES // (found.grains * cell.grain))
    *inside, run = boxes.inside
    levels, runs = boxes.levels(), offset_table(inside)
    stream = traffic is Traffic.STREAMED and found.whole_lines
    job = Job(move)
    record = Narrow(
        levels=job.table(levels),
        depth=len(levels),
        runs=job.table(runs),
        run_count=len(runs),
        run_cells=run.extent,
        planes=job.table(found.src_planes + found.dst_planes),
        whole_lines=found.whole_lines,
    )
    words = (
        f"{cell.per_step} cells of {found.grains * cell.grain} bytes a step, "
        f"from {cell.src_planes} to {len(cell.shifts)} planes{stores(stream)}"
    )
    return job.finish(Kernel("narrow", (cell, stream)), box_count(levels), record, words)


def _repetition(
    move: Move, grain: int, inside: list[Loop], along: Loop, outer: list[Loop], host: Host
) -> Repetition:
    def is_near(loop: Loop) -> bool:
        """Whether the loop stays among the bytes that one step of `along` passes over."""
        return abs(loop.src) * (loop.extent - 1) < (abs(along.src) or MAX_GRAINS * grain)

    far = _offsets((0 if is_near(loop) else loop.src, loop.extent) for loop in inside)
    near = _offsets((loop.src if is_near(loop) else 0, loop.extent) for loop in inside)
    src_planes = list(dict.fromkeys(far))
    picks = tuple((src_planes.index(a), b // grain) for a, b in zip(far, near, strict=True))

    split: list[Loop] = []
    for loop in sorted(outer, key=lambda loop: abs(loop.src)):
        fits = positions([*inside, *split, loop]) <= MAX_GRAINS
        if fits and loop.src and along.src and is_near(loop):
            split.insert(0, loop)
    shifts = tuple(_offsets((loop.src // grain, loop.extent) for loop in split))
    dst_planes = _offsets((loop.dst, loop.extent) for loop in split)

    step_bytes = min(LINE, 1 << (along.extent * grain).bit_length() - 1)
    register = min(step_bytes, host.shuffle_bytes(grain))
    lanes = min(step_bytes, host.vector_bytes) // register
    cell = Cell(grain, along.src // grain, picks, shifts, step_bytes // grain, register, lanes)
    rest = [loop for loop in outer if loop not in split]
    return Repetition(move, cell, along, rest, src_planes, dst_planes)


def _offsets(steps: Iterable[tuple[int, int]]) -> list[int]:
    ranges = ([stride * i for i in range(extent)] for stride, extent in steps)
    return [sum(position) for position in itertools.product(*ranges)]
