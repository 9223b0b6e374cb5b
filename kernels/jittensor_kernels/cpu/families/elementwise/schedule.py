"""Chooses one box for all the operands of a function, and makes a job for each region."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.boxes import offset_table, set_level, source_order
from jittensor_kernels.cpu.engine.lookahead import lookahead
from jittensor_kernels.cpu.engine.nests import add_loop, drop_loop, positions
from jittensor_kernels.cpu.engine.phases import add_task, chunk_cost_for, new_phase
from jittensor_kernels.cpu.engine.sizes import expected_traffic
from jittensor_kernels.cpu.engine.walk import divide, divide_up
from jittensor_kernels.cpu.engine.workspace import (
    copy_move,
    new_job,
    new_move,
    new_record,
    reserve,
    schedule,
    take,
)
from jittensor_kernels.cpu.families.elementwise.job import (
    Access,
    ElementwiseJob,
    ElementwiseMove,
    Operand,
)
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import njit
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Family, Level, Phase, Traffic, Workspace
from jittensor_kernels.record import WORD, Record, Words

MOST_BOX_BYTES = 384 << 10
"""Of all the operands together, which must fit in half of scratch."""

LEAST_RUN_ITEMS = 32
"""The loop takes as long to start as to do so many."""

STREAMED_RUN_BYTES = 16 * LINE

BLOCK_STEP = 16
"""Blocks are multiples of this where they can be, which suits tiles and vectors."""


class Nests(Record):
    """A nest for each operand. They have the same extents, and the operand's strides as `src`."""

    call: ElementwiseMove
    moves: Words
    depth: int
    blocks: Words
    value_bytes: int
    """Of one item of every operand."""


@njit
def _operand(call: ElementwiseMove, number: int) -> Operand:
    first = call[1].address + call.rank * WORD
    return Operand(first + number * (Operand.nbytes + call.rank * WORD))


@njit
def _is_one_loop(nests: Nests, outer: int) -> bool:
    """Say whether a loop continues the one inside it in every operand."""
    for number in range(nests.call.operand_count):
        loops = NativeMove(nests.moves[number]).loops
        if loops[outer].src != loops[outer + 1].src * loops[outer + 1].extent:
            return False
    return True


@njit
def _nests_of(work: Workspace, call: ElementwiseMove) -> Nests:
    """Put the axes in the first output's order, and merge those that all the operands allow."""
    nests, shape = Nests(new_record(work, Nests.nbytes)), Words(call[1].address)
    nests.call, nests.moves = call, Words(take(work, call.operand_count * WORD))
    first = new_move(work, 0, call.rank)
    for axis in range(call.rank):
        add_loop(first, shape[axis], Words(_operand(call, 0)[1].address)[axis], 0, 0, 0)
    order = source_order(work, first)
    for number in range(call.operand_count):
        if not reserve(work, 0):
            return nests
        operand = _operand(call, number)
        nest, strides = new_move(work, operand.itemsize, call.rank), Words(operand[1].address)
        for turn in range(call.rank - 1, -1, -1):
            if shape[order[turn]] > 1:
                add_loop(nest, shape[order[turn]], strides[order[turn]], 0, 0, 0)
        nests.moves[number], nests.depth = nest.address, nest.depth
        nests.value_bytes += max(operand.value_bytes, operand.itemsize * (operand.value_bytes > 0))
    for outer in range(nests.depth - 2, -1, -1):
        if _is_one_loop(nests, outer):
            for number in range(call.operand_count):
                nest = NativeMove(nests.moves[number])
                nest.loops[outer + 1].extent *= nest.loops[outer].extent
                drop_loop(nest, outer)
            nests.depth -= 1
    return nests


@njit
def _block(extent: int, wanted: int) -> int:
    """Return about `wanted` positions of a loop, so that the leftover end is nearly a block too."""
    block = divide_up(extent, max(divide(extent + (wanted >> 1), wanted), 1))
    return min(block + BLOCK_STEP - 1 & -BLOCK_STEP, extent) if block >= BLOCK_STEP else block


@njit
def _box_items(nests: Nests) -> int:
    items = 1
    for number in range(nests.depth):
        items *= nests.blocks[number]
    return items


@njit
def _cover(nests: Nests, nest: NativeMove, order: Words, nbytes: int) -> None:
    """Grow the box until it has about `nbytes` of one operand in one piece."""
    span = nest.itemsize
    for turn in range(nests.depth):
        number = order[turn]
        loop = nest.loops[number]
        step = abs(loop.src)
        if not step or step >= span + LINE or span >= nbytes:
            return
        block = max(nests.blocks[number], _block(loop.extent, divide_up(nbytes, step)))
        nests.blocks[number], span = block, span + (block - 1) * step
        if block < loop.extent:
            return


@njit
def _choose_blocks(work: Workspace, nests: Nests) -> None:
    call, first = nests.call, NativeMove(nests.moves[0])
    nests.blocks, orders = (
        Words(take(work, nests.depth * WORD)),
        Words(take(work, call.operand_count * WORD)),
    )
    for number in range(call.operand_count):
        orders[number] = source_order(work, NativeMove(nests.moves[number])).address
    # The next box is prefetched while this one is in use, and both should stay in L2.
    output_bytes = work.state.elementwise_stretch_bytes
    input_bytes = work.state.elementwise_source_bytes
    most, shift = min(work.state.l2_bytes >> 1, MOST_BOX_BYTES), 0
    while shift == 0 or _box_items(nests) * nests.value_bytes > most:
        for number in range(nests.depth):
            nests.blocks[number] = 1
        for number in range(call.operand_count):
            nbytes = output_bytes if number < call.output_count else input_bytes
            _cover(nests, NativeMove(nests.moves[number]), Words(orders[number]), nbytes >> shift)
        shift += 1
    for number in range(nests.depth - 1, -1, -1):
        times = divide(work.state.elementwise_box_bytes, _box_items(nests) * nests.value_bytes)
        if times > 1:
            nests.blocks[number] = _block(first.loops[number].extent, times * nests.blocks[number])


@njit
def _dense_loops(box: NativeMove) -> int:
    """Count the innermost loops of a box along which its operand is dense."""
    dense, count = box.itemsize, 0
    while count < box.depth:
        loop = box.loops[box.depth - 1 - count]
        if loop.extent > 1 and loop.src != dense:
            break
        dense, count = dense * loop.extent, count + 1
    return count


@njit
def _copy_step(work: Workspace, operand: Operand, box: NativeMove, is_output: bool) -> NativeMove:
    """Return the move between an operand's box and dense values in scratch."""
    dense = operand.value_bytes
    step = new_move(work, dense if is_output else operand.itemsize, box.depth)
    step.conversion = operand.conversion
    for number in range(box.depth - 1, -1, -1):
        loop = box.loops[number]
        src, dst = (dense, loop.src) if is_output else (loop.src, dense)
        add_loop(step, loop.extent, src, dst, 0, 0)
        dense *= loop.extent
    return step


@njit
def _box_in_region(
    work: Workspace, nests: Nests, job: ElementwiseJob, number: int, region: int
) -> NativeMove:
    """Give an operand its start and levels in a region, and return its box there.

    A region has a bit for each loop that its block does not divide, which is set for the leftover.
    """
    access, nest = job.accesses[number], NativeMove(nests.moves[number])
    access.operand, box = _operand(nests.call, number), copy_move(work, nest)
    access.data, access.levels = access.operand.data, Level(take(work, nest.depth * Level.nbytes))
    job.units, job.depth = 1, 0
    for axis in range(nest.depth - 1, -1, -1):
        loop, block = box.loops[axis], nests.blocks[axis]
        whole, is_leftover = divide(loop.extent, block) * block, False
        if whole < loop.extent:
            is_leftover, region = region & 1 == 1, region >> 1
        if is_leftover:
            access.data, loop.extent = access.data + whole * loop.src, loop.extent - whole
        else:
            loop.extent = whole
            job.units *= set_level(access.levels[job.depth], loop, block)
            job.depth, loop.extent = job.depth + (whole > block), block
    return box


@njit
def _region_job(work: Workspace, nests: Nests, region: int, traffic: Traffic) -> ElementwiseJob:
    call = nests.call
    job = ElementwiseJob(new_job(work, ElementwiseJob.nbytes, call, Family.ELEMENTWISE, 0).address)
    job.accesses = Access(new_record(work, call.operand_count * Access.nbytes))
    boxes = Words(take(work, call.operand_count * WORD))
    # A run is the innermost loops of a box, as many as the operands that stay in place allow.
    run_depth = nests.depth
    for number in range(call.operand_count):
        if not reserve(work, 0):
            return job
        box = _box_in_region(work, nests, job, number, region)
        access, dense = job.accesses[number], _dense_loops(box)
        is_long = positions(box.loops[box.depth - dense], dense) >= LEAST_RUN_ITEMS
        operand, boxes[number] = access.operand, box.address
        if not operand.value_bytes:
            continue
        if operand.conversion or operand.needs_scratch or not (is_long or dense == box.depth):
            access.scratch_at = -1
        else:
            run_depth = min(run_depth, dense)

    outer, first = nests.depth - run_depth, NativeMove(boxes[0])
    job.run_count = positions(first.loops, outer)
    job.run_items = job.burst = positions(first.loops[outer], run_depth)
    items, used = job.run_count * job.run_items, 0
    for number in range(call.operand_count):
        if not reserve(work, 0):
            return job
        access, box = job.accesses[number], NativeMove(boxes[number])
        is_output = number < call.output_count
        ahead = Traffic.NEAR if traffic == Traffic.NEAR else Traffic.SHARED
        # Streaming an output from scratch saves reading it first. That pays only for runs that lie
        # apart, which the processor cannot read ahead. The rows family then needs no more scratch.
        is_apart = _dense_loops(box) < box.depth
        is_long = job.run_items * box.itemsize >= STREAMED_RUN_BYTES
        streams = work.streams and is_output and is_apart and is_long and not access.scratch_at
        if access.scratch_at or streams:
            access.step, access.scratch_at = _copy_step(work, access.operand, box, is_output), used
            used += items * access.operand.value_bytes + LINE - 1 & -LINE
            unstreamed = Traffic.NEAR if is_output else ahead
            access.copy = schedule(work, access.step, traffic if streams else unstreamed)
            # Tiles prefetch as they go, which hides their shuffles behind the reads.
            if streams or (access.copy.family == Family.TILES and not is_output):
                ahead = Traffic.NEAR
        else:
            access.runs = offset_table(work, box.loops, outer)
        access.lookahead = lookahead(work, box, ahead, items * WORD)
        if access.lookahead.piece_count:
            burst = divide(work.state.elementwise_burst_bytes, nests.value_bytes)
            job.burst = max(burst & -LEAST_RUN_ITEMS, LINE)
    return job


@njit
def _elementwise_phase(work: Workspace, call: ElementwiseMove) -> Phase:
    nests = _nests_of(work, call)
    if work.failed:
        return Phase(0)
    _choose_blocks(work, nests)
    loops, regions = NativeMove(nests.moves[0]).loops, 1
    for number in range(nests.depth):
        regions <<= loops[number].extent % nests.blocks[number] != 0
    touched = positions(loops, nests.depth) * nests.value_bytes
    traffic, phase = expected_traffic(work.state, touched, 1), new_phase(work, regions)
    work.streams = traffic == Traffic.STREAMED and not call.rereads
    for region in range(regions):
        if reserve(work, 0):
            job = _region_job(work, nests, region, traffic)
            cost = job.units * job.run_count * job.run_items * nests.value_bytes
            add_task(phase, job, call, cost, chunk_cost_for(work, touched))
    phase.is_unbroken = call.rereads
    return phase


def build(host: Host) -> Callable[..., object]:
    return _elementwise_phase
