"""Splits a move with lanes into steps on a box: fill it, lay out its pairs, convert it, write it.

In scratch the loops of a box keep their order, and the lanes go inside them all.
"""

import itertools
from collections.abc import Callable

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
from jittensor_kernels.cpu.engine.nests import (
    add_loop,
    dst_itemsize,
    pair_bytes,
    positions,
    simplify,
    transposes,
)
from jittensor_kernels.cpu.engine.walk import divide, log2
from jittensor_kernels.cpu.engine.workspace import (
    copy_move,
    kernel_of,
    new_job,
    new_move,
    schedule,
    take,
)
from jittensor_kernels.cpu.families.quantized.job import BURST_VALUES, WHOLE_RUN, QuantizedJob
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import intrinsic, njit, njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import SCRATCH_BYTES, Family, Job, Traffic, Workspace
from jittensor_kernels.cpu.simd.steps import LEAST_GROUP, LEAST_VALUES, WIDEST_ITEM, leaves, route
from jittensor_kernels.move import ITEMSIZES, Formula, quantized_conversions
from jittensor_kernels.record import WORD, Words

SPLICED_RUN_BYTES = 8 * LINE
"""From here the rows kernel streams a drain. Other kernels would want the scratch for that."""

HIGH_FIRST_SHIFT, PACKS_SHIFT, BITS_SHIFT = 56, 58, 60
"""Where a conversion's code has those fields."""

SPARE_BYTES = Formula.DEQUANTIZE_BIASED.columns * WIDEST_ITEM * LEAST_VALUES + LINE
"""After each part of scratch, for a run that is too short for a leaf."""

_EVERY_BYTE = 0x0101_0101_0101_0101


@intrinsic
def _route(builder: Builder, code: Value, pair_each: Value) -> Value:
    """Return a word whose bytes, up to the first 0, are the variants of a conversion's leaves."""
    variants = {leaf: number for number, leaf in enumerate(leaves(), 1)}
    either, routes = (False, True), {}
    for native in quantized_conversions():
        orders = (either[: ITEMSIZES[name]] for name in native[:2])
        for swap_src, swap_dst in itertools.product(*orders):
            conversion = native._replace(swap_src=swap_src, swap_dst=swap_dst)
            routes[conversion.code] = [
                int.from_bytes([variants[leaf] for leaf in route(conversion, each)], "little")
                for each in either
            ]
    # A binary search of a sorted table, whose length is made a power of two.
    rows = [[key, *routes[key]] for key in sorted(routes)]
    rows += rows[-1:] * ((1 << len(rows).bit_length()) - len(rows))
    words = bytearray(b"".join(word.to_bytes(WORD, "little") for row in rows for word in row))
    table = cgutils.global_constant(builder, "routes", ir.ArrayType(I8, len(words))(words))
    row = builder.ptrtoint(table, I64)
    for power in reversed(range(len(rows).bit_length() - 1)):
        later = builder.add(row, I64(3 * WORD << power))
        row = builder.select(
            builder.icmp_signed("<=", emit.entry(builder, later, 0), code), later, row
        )
    return emit.entry(builder, builder.add(row, builder.mul(pair_each, I64(WORD))), 1)


@njit_inline
def _choose_blocks(work: Workspace, job: QuantizedJob, move: NativeMove, lanes: int) -> Boxes:
    src_item, dst_item = job.src_bits * lanes >> 3, job.dst_bits * lanes >> 3
    wanted = divide(work.state.quantized_box_bytes, max(src_item, dst_item))
    stretch = divide(work.state.quantized_stretch_bytes, dst_item)
    while True:
        boxes = new_boxes(work, move)
        if positions(move.loops, move.depth) > wanted:
            cover_destination(boxes, min(stretch, wanted))
            cover_source(boxes, divide(work.state.quantized_source_bytes, move.itemsize))
        fill(boxes, wanted)
        if boxes.items * (src_item + dst_item + lanes * job.pair_bytes) <= SCRATCH_BYTES * 3 // 4:
            break
        stretch >>= 1
    # The innermost loop that is cut should leave whole lines and groups.
    number, inner = move.depth - 1, 1
    while number >= 0 and boxes.box.loops[number].extent == move.loops[number].extent:
        number, inner = number - 1, inner * move.loops[number].extent
    unit = divide(LINE, min(inner & -inner, LINE))
    if number >= 0 and boxes.box.loops[number].extent > unit:
        boxes.box.loops[number].extent &= -unit
    return boxes


@njit
def _dense_copy(work: Workspace, box: NativeMove, of_source: bool, lanes: int) -> NativeMove:
    """Return the move that fills or drains scratch. `lanes` is 1 for a side that is packed."""
    item = box.itemsize if of_source else dst_itemsize(box)
    step, dense = new_move(work, item, box.depth + 1), item
    for number in range(box.depth - (lanes == 1), -1, -1):
        loop = box.packed_loop if number == box.depth else box.loops[number]
        add_loop(
            step,
            loop.extent,
            loop.src if of_source else dense,
            dense if of_source else loop.dst,
            0,
            0,
        )
        dense *= lanes if number == box.depth else loop.extent
    return step


@njit_inline
def _spread(
    work: Workspace, job: QuantizedJob, runs: NativeMove, box: NativeMove, shared: int, lanes: int
) -> None:
    """Lay out a pair for each group. The loops of the box from number `shared` on have one pair."""
    step, dense = new_move(work, job.pair_bytes, box.depth + 1), job.pair_bytes
    if box.packed_loop.coef:
        add_loop(step, box.packed_loop.extent, box.packed_loop.coef, dense, 0, 0)
        dense *= lanes
    else:
        repeats = max(1, lanes * positions(box.loops[shared], box.depth - shared) >> job.shift)
        add_loop(step, repeats, 0, dense, 0, 0)
        dense *= repeats
    is_needed = step.loops.extent > 1 and step.loops.src != job.pair_bytes
    for number in range(shared - 1, -1, -1):
        loop = box.loops[number]
        if loop.coef or number >= runs.depth:
            add_loop(step, loop.extent, loop.coef, dense, 0, 0)
            is_needed |= number >= runs.depth and loop.extent > 1 and loop.coef != dense
            runs.loops[number].index, dense = dense, dense * loop.extent
    # A leaf reads the pairs of a short run's padding too, which only scratch has.
    is_padded = job.run_values < LEAST_VALUES or box.packed_loop.extent < lanes
    if is_needed or (is_padded and job.shift != WHOLE_RUN):
        job.spread = schedule(work, step, Traffic.NEAR)
        for number in range(runs.depth):
            runs.loops[number].coef = runs.loops[number].index


@njit_inline
def _quantized_job(work: Workspace, move: NativeMove, traffic: Traffic, _: int) -> Job:
    job = QuantizedJob(new_job(work, QuantizedJob.nbytes, move, Family.QUANTIZED, 0).address)
    bits, packs = move.conversion >> BITS_SHIFT, move.conversion >> PACKS_SHIFT & 1
    lanes, dst_item = divide(8, bits or 8), dst_itemsize(move)
    src_lanes, dst_lanes = lanes if packs else 1, 1 if packs else lanes
    src_bytes, dst_bytes = src_lanes * move.itemsize, dst_lanes * dst_item
    job.src_bits, job.dst_bits = divide(8 * src_bytes, lanes), divide(8 * dst_bytes, lanes)
    job.pair_bytes = pair_bytes(move)
    boxes = _choose_blocks(work, job, move, lanes)
    set_levels(work, job, boxes)
    box, runs = boxes.box, copy_move(work, boxes.box)
    items = positions(box.loops, box.depth)
    job.box_values = items * lanes

    # A side passes through scratch unless it is dense for as much as a leaf takes.
    is_short = move.packed_loop.extent < lanes or job.box_values < LEAST_VALUES
    fills = is_short or (src_lanes > 1 and move.packed_loop.src != move.itemsize)
    drains = is_short or (dst_lanes > 1 and move.packed_loop.dst != dst_item)
    # A leaf streams only from the start of a line, and scattered runs are slow through the cache.
    splices = traffic == Traffic.STREAMED and move.dst % LINE != 0 and transposes(move)
    drains |= splices
    dense, shared = 1, box.depth
    varies = move.packed_loop.coef != 0
    while runs.depth:
        loop = box.loops[runs.depth - 1]
        if loop.extent > 1:
            src_breaks, dst_breaks = loop.src != dense * src_bytes, loop.dst != dense * dst_bytes
            if dense * lanes < LEAST_VALUES:
                fills, drains = fills or src_breaks, drains or dst_breaks
            elif (src_breaks and not fills) or (dst_breaks and not drains):
                break
            elif loop.coef and not varies and dense * lanes & -dense * lanes != dense * lanes:
                break  # No shift would find a pair for each of these, but a run can have one.
            varies |= loop.coef != 0
        dense, runs.depth, shared = dense * loop.extent, runs.depth - 1, shared - (not varies)
    job.run_values, job.run_count = dense * lanes, positions(runs.loops, runs.depth)
    for number in range(runs.depth - 1, -1, -1):
        loop = runs.loops[number]
        loop.src = dense * src_bytes if fills else loop.src
        loop.dst = dense * dst_bytes if drains else loop.dst
        dense *= loop.extent

    group = 1 if move.packed_loop.coef else lanes * positions(box.loops[shared], box.depth - shared)
    job.shift = WHOLE_RUN if not varies else 0 if group % LEAST_GROUP else log2(group & -group)
    if job.pair_bytes:
        _spread(work, job, runs, box, shared, lanes)
    job.runs = offset_table(work, runs.loops, runs.depth)

    reading = traffic
    if fills:
        near = Traffic.NEAR if traffic == Traffic.NEAR else Traffic.SHARED
        job.fill = schedule(work, _dense_copy(work, box, True, src_lanes), near)
        reading = Traffic.NEAR if job.fill.family == Family.TILES else traffic
    if drains:
        written = _dense_copy(work, box, False, dst_lanes)
        simplify(written)
        is_long = splices and written.itemsize >= SPLICED_RUN_BYTES
        job.drain = schedule(work, written, traffic if is_long else Traffic.NEAR)
        job.drain_src, job.drain_dst = written.src, written.dst
    job.lookahead = lookahead(
        work, _dense_copy(work, box, True, src_lanes), reading, items * dst_bytes
    )
    job.spread_at = items * src_bytes + SPARE_BYTES & -LINE
    job.drain_at = job.spread_at + job.box_values * job.pair_bytes + SPARE_BYTES & -LINE
    if packs and move.packed_loop.extent < lanes:
        used = bits * move.packed_loop.extent
        lowest = 8 - used if move.conversion >> HIGH_FIRST_SHIFT & 1 else 0
        job.mask = ((1 << used) - 1 << lowest) * _EVERY_BYTE
    has_lines = not job.run_values * job.dst_bits % (8 * LINE)
    job.streams = traffic == Traffic.STREAMED and has_lines and not drains

    job.leaves = Words(take(work, WORD * WORD))
    variants = _route(move.conversion, not job.shift)
    while variants:
        job.leaves[job.leaf_count] = kernel_of(work, Family.STAGED, variants & 255)
        job.leaf_count, variants = job.leaf_count + 1, variants >> 8
    job.burst = BURST_VALUES
    if job.leaf_count == 1:
        job.burst = divide(8 * work.state.quantized_burst_bytes, max(job.src_bits, job.dst_bits))
    return job


def build(host: Host) -> Callable[..., object]:
    return _quantized_job
