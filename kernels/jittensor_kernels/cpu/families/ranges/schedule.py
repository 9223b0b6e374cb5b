"""Cuts a move into boxes of whole blocks. The loops that take no step in the table span a block."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.boxes import (
    Boxes,
    cover_destination,
    cover_source,
    fill,
    new_boxes,
    set_levels,
    source_order,
)
from jittensor_kernels.cpu.engine.nests import add_loop, merge
from jittensor_kernels.cpu.engine.walk import divide
from jittensor_kernels.cpu.engine.workspace import (
    copy_move,
    kernel_of,
    new_job,
    new_move,
    schedule,
    schedule_as,
)
from jittensor_kernels.cpu.families.ranges.job import (
    LEAF_NUMBERS,
    PAIR_BYTES,
    RangesJob,
)
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import SCRATCH_BYTES, Family, Job, Traffic, Workspace
from jittensor_kernels.move import FINDS_RANGES, NUMBERS, RANGE_VALUES, Conversion, Formula

_SINGLE, _BRAIN, _HALF = (NUMBERS.index(number.name) for number in LEAF_NUMBERS)
_TO_SINGLE = Conversion("bool", "float32").code
_SOURCE_FIELDS = 0xFF00FF
"""A conversion's code has the source's type and its byte order here."""
_FORMULA_SHIFT, _ONLY_RANGES = 32, 1 + Formula.RANGES


@njit_inline
def _choose_boxes(work: Workspace, move: NativeMove) -> Boxes:
    per_byte, stretch = move.packed_loop.extent, work.state.ranges_stretch_values
    while True:
        boxes, block_values = new_boxes(work, move), 1 if move.packed_loop.coef else per_byte
        for number in range(move.depth):
            loop = move.loops[number]
            if not loop.coef:
                boxes.box.loops[number].extent = loop.extent
                boxes.items, block_values = boxes.items * loop.extent, block_values * loop.extent
        cover_source(boxes, divide(stretch, per_byte))
        cover_destination(boxes, divide(stretch, per_byte))
        fill(boxes, divide(work.state.ranges_box_values, per_byte))
        values = boxes.items * per_byte
        nbytes = 4 * values + PAIR_BYTES * divide(values, block_values) + 2 * LINE
        if not stretch or (values <= RANGE_VALUES and nbytes <= SCRATCH_BYTES // 2):
            return boxes
        stretch >>= 1


@njit_inline
def _ranges_job(work: Workspace, move: NativeMove, traffic: Traffic, _: int) -> Job:
    job = RangesJob(new_job(work, RangesJob.nbytes, move, Family.RANGES, 0).address)
    boxes = _choose_boxes(work, move)
    set_levels(work, job, boxes)
    box, source = boxes.box, move.conversion & _SOURCE_FIELDS
    converts = move.conversion >> _FORMULA_SHIFT & 0xFF != _ONLY_RANGES
    leaf = 2 if source == _BRAIN else 3 if source == _HALF else 1
    job.leaf, item = kernel_of(work, Family.RANGES, leaf), 4 if leaf == 1 else 2

    # In scratch, the loops within a block come innermost, and each set follows the source.
    nest = copy_move(work, box)
    add_loop(nest, box.packed_loop.extent, box.packed_loop.src, 0, box.packed_loop.coef, 0)
    order = source_order(work, nest)
    filling = new_move(work, move.itemsize, nest.depth)
    draining = new_move(work, PAIR_BYTES, nest.depth)
    if leaf == 1 and source != _SINGLE:
        filling.conversion = _TO_SINGLE | source
    fills, dense, job.blocks, job.block_values = filling.conversion != 0, item, 1, 1
    for turn in range(2 * nest.depth):
        is_across = turn >= nest.depth
        loop = nest.loops[order[turn - nest.depth * is_across]]
        if loop.extent > 1 and is_across == (loop.coef != 0):
            add_loop(filling, loop.extent, loop.src, dense, 0, 0)
            fills, dense = fills or loop.src != dense, dense * loop.extent
            if is_across:
                add_loop(draining, loop.extent, job.blocks * PAIR_BYTES, loop.coef, 0, 0)
                job.blocks *= loop.extent
            else:
                job.block_values *= loop.extent
    if fills:
        is_cached = converts or traffic == Traffic.NEAR
        job.fill = schedule(work, filling, Traffic.NEAR if is_cached else Traffic.SHARED)
    job.pairs_at = dense * fills + LINE - 1 & -LINE
    job.drain = schedule(work, draining, Traffic.NEAR)

    if converts:
        box.conversion ^= FINDS_RANGES
        box.depth = merge(box.loops, box.depth)
        job.convert = schedule_as(work, Family.QUANTIZED, box, traffic, 0)
    return job


def build(host: Host) -> Callable[..., object]:
    return _ranges_job
