"""Splits a move into steps on a box that stays in cache: fill it, convert it, write it out."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I8, I64, Builder, Value
from jittensor_kernels.cpu.engine.boxes import (
    Boxes,
    cover_destination,
    cover_source,
    fill,
    new_boxes,
    offset_table,
    set_levels,
)
from jittensor_kernels.cpu.engine.lookahead import lookahead
from jittensor_kernels.cpu.engine.nests import add_loop, dst_itemsize, merge, pair_bytes, positions
from jittensor_kernels.cpu.engine.walk import divide, divide_up
from jittensor_kernels.cpu.engine.workspace import (
    copy_move,
    kernel_of,
    new_job,
    new_move,
    schedule,
    take,
)
from jittensor_kernels.cpu.families.staged.job import BURST_ITEMS, StagedJob
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import intrinsic, njit, njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import SCRATCH_BYTES, Family, Job, Traffic, Workspace
from jittensor_kernels.cpu.simd.steps import LEAST_ITEMS, leaves, route
from jittensor_kernels.move import NUMBERS, Conversion, Formula
from jittensor_kernels.record import WORD, Words

LONG_RUN_BYTES = 4 * LINE
"""A side is used in place if its runs give this much. Calls on shorter ones are all overhead."""

_BYTES = Conversion("uint8", "uint8").code


@intrinsic
def _route(builder: Builder, code: Value, pair_each: Value) -> Value:
    """Return a word whose bytes, up to the first 0, are the variants of a conversion's leaves."""
    variants = {leaf: number for number, leaf in enumerate(leaves(), 1)}
    either, scalings = (False, True), [(), (True, Formula.AFFINE), (True, Formula.EXACT)]
    axes: list[Sequence[Any]] = [NUMBERS, NUMBERS, either, either, scalings, either]
    words = bytearray()
    for *fields, scaling, each in itertools.product(*axes):
        numbers = bytes(variants[leaf] for leaf in route(Conversion(*fields, *scaling), each))
        words += numbers + bytes(WORD - len(numbers))
    table = cgutils.global_constant(builder, "routes", ir.ArrayType(I8, len(words))(words))
    digits = [builder.and_(builder.lshr(code, I64(8 * n)), I64(255)) for n in range(len(axes) - 1)]
    offset = I64(0)
    for axis, digit in zip(axes, [*digits, pair_each], strict=True):
        offset = builder.add(builder.mul(offset, I64(len(axis))), builder.mul(digit, I64(WORD)))
    return emit.load(builder, builder.add(builder.ptrtoint(table, I64), offset), I64)


@njit_inline
def _choose_blocks(work: Workspace, move: NativeMove) -> Boxes:
    dst_item = dst_itemsize(move)
    wanted = divide(work.state.staged_box_bytes, max(move.itemsize, dst_item))
    scratch_item = move.itemsize + pair_bytes(move) + (dst_item if move.conversion else 0)
    stretch = divide(work.state.staged_stretch_bytes, dst_item)
    while True:
        boxes = new_boxes(work, move)
        if positions(move.loops, move.depth) > wanted:
            cover_destination(boxes, stretch)
            cover_source(boxes, divide(work.state.staged_source_bytes, move.itemsize))
        fill(boxes, wanted)
        if boxes.items * scratch_item <= SCRATCH_BYTES // 4:
            return boxes
        stretch >>= 1


@njit
def _to_scratch(
    work: Workspace, box: NativeMove, first: int, of_pairs: bool, traffic: Traffic
) -> Job:
    """Schedule a dense copy of the items or of the pairs of a box, from its loop `first` in."""
    step = new_move(work, pair_bytes(box) if of_pairs else box.itemsize, box.depth)
    step.pick_src = box.pick_coef if of_pairs else box.pick_src
    if step.pick_src:
        step.bound, step.indices, step.index_number = box.bound, box.indices, box.index_number
    dense = step.itemsize
    for number in range(box.depth - 1, first - 1, -1):
        loop = box.loops[number]
        index = loop.index if step.pick_src else 0
        add_loop(step, loop.extent, loop.coef if of_pairs else loop.src, dense, 0, index)
        dense *= loop.extent
    return schedule(work, step, traffic)


@njit_inline
def _spread(work: Workspace, job: StagedJob, box: NativeMove) -> None:
    """Lay out the pairs of a box, but where they repeat only as far as a burst can reach."""
    pairs, first = copy_move(work, box), 0
    while first < box.depth and not box.loops[first].coef | box.loops[first].index * box.pick_coef:
        first += 1
    period, job.pair_step = positions(box.loops[first], box.depth - first), pair_bytes(box)
    # Stepping back by whole lines keeps the loads of pairs aligned.
    job.period = period * divide(LINE, min(LINE, (period & -period) * job.pair_step))
    if first:
        first -= 1
        reach = divide_up(job.period + BURST_ITEMS + LEAST_ITEMS, period)
        pairs.loops[first].extent = min(reach, divide(job.box_items, period))
    job.spread = _to_scratch(work, pairs, first, True, Traffic.NEAR)


@njit_inline
def _staged_job(work: Workspace, move: NativeMove, traffic: Traffic, _: int) -> Job:
    job = StagedJob(new_job(work, StagedJob.nbytes, move, Family.STAGED, 0).address)
    boxes = _choose_blocks(work, move)
    set_levels(work, job, boxes)
    box, dst_item, job.box_items = boxes.box, dst_itemsize(move), boxes.items
    box.depth = merge(box.loops, box.depth)
    for number in range(job.depth):
        box.indices = 0 if job.levels[number].index else box.indices

    # A side passes through scratch unless it is dense for a long run. Pairs must stay the same.
    fills, spreads, drains, dense = move.bound != 0, move.pick_coef != 0, False, 1
    for number in range(box.depth - 1, -1, -1):
        loop = box.loops[number]
        if dense * dst_item < LONG_RUN_BYTES:
            fills |= loop.src != dense * move.itemsize
            spreads |= loop.coef != 0
            drains |= loop.dst != dense * dst_item
        dense *= loop.extent
    spreads &= pair_bytes(move) != 0

    runs, written = copy_move(work, box), new_move(work, dst_item, box.depth * drains)
    dense = 1
    for number in range(box.depth - 1, -1, -1):
        loop = runs.loops[number]
        if drains:
            add_loop(written, loop.extent, dense * dst_item, loop.dst, 0, 0)
            loop.dst = dense * dst_item
        loop.src = dense * move.itemsize if fills else loop.src
        loop.coef, loop.index = 0 if spreads else loop.coef, 0
        dense *= loop.extent
    depth = merge(runs.loops, runs.depth)
    job.run_items = runs.loops[depth - 1].extent if depth else 1
    depth = max(depth - 1, 0)
    job.runs, job.run_count = offset_table(work, runs.loops, depth), positions(runs.loops, depth)

    reading = traffic
    if fills:
        unstreamed = Traffic.NEAR if traffic == Traffic.NEAR else Traffic.SHARED
        job.fill = _to_scratch(work, box, 0, False, unstreamed)
        # Tiles prefetch as they go, which hides their shuffles behind the reads.
        reading = Traffic.NEAR if job.fill.family == Family.TILES else traffic
    job.spread_at = job.box_items * move.itemsize + LINE - 1 & -LINE
    job.drain_at = job.spread_at + job.box_items * pair_bytes(move) + LINE - 1 & -LINE
    if spreads:
        _spread(work, job, box)
    if drains:
        job.drain = schedule(work, written, Traffic.NEAR)
    job.lookahead = lookahead(work, box, reading, 0)

    job.src_item, job.dst_item = move.itemsize, dst_item
    if not move.conversion:
        job.run_items, job.src_item, job.dst_item = job.run_items * move.itemsize, 1, 1
    job.leaves = Words(take(work, WORD * WORD))
    variants = _route(move.conversion or _BYTES, spreads)
    while variants:
        job.leaves[job.leaf_count] = kernel_of(work, Family.STAGED, variants & 255)
        job.leaf_count, variants = job.leaf_count + 1, variants >> 8

    job.burst = BURST_ITEMS if spreads or job.leaf_count > 1 else job.run_items
    if job.lookahead.piece_count:
        paced = divide(work.state.staged_burst_bytes, max(job.src_item, job.dst_item))
        job.burst = min(job.burst, paced)
    job.is_far = traffic != Traffic.NEAR and not drains
    has_lines = (job.run_items - LEAST_ITEMS) * job.dst_item >= 2 * LINE
    job.streams = traffic == Traffic.STREAMED and has_lines and not drains
    return job


def build(host: Host) -> Callable[..., object]:
    return _staged_job
