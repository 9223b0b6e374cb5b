"""Describes the cell of a narrow move, and estimates how fast it would be moved."""

from collections.abc import Callable

from jittensor_kernels.cpu.emit import I64, Builder, Value
from jittensor_kernels.cpu.engine.boxes import source_order
from jittensor_kernels.cpu.engine.cells import MOST_GRAINS, narrow_loop
from jittensor_kernels.cpu.engine.nests import add_loop, positions
from jittensor_kernels.cpu.engine.sizes import streams_collide
from jittensor_kernels.cpu.engine.walk import divide, divide_up, log2, picked
from jittensor_kernels.cpu.engine.workspace import new_move, new_record, take
from jittensor_kernels.cpu.families.narrow.job import COMPILED, NarrowProposal, Pick
from jittensor_kernels.cpu.families.narrow.shuffles import KEY_BASE, MOST_OFFSETS, SHUFFLES
from jittensor_kernels.cpu.host import LANE, LINE, Host
from jittensor_kernels.cpu.jit import intrinsic, njit_inline
from jittensor_kernels.cpu.moves import NativeLoop, NativeMove
from jittensor_kernels.cpu.records import Family, Purpose, State, Workspace
from jittensor_kernels.record import WORD, Words


@intrinsic
def _variant_of(builder: Builder, key: Value) -> Value:
    """Return the variant of the compiled shuffle with a key, or 0."""
    before, after = builder.block, builder.append_basic_block()
    switch = builder.switch(key, after)
    builder.position_at_end(after)
    variant = builder.phi(I64)
    variant.add_incoming(I64(0), before)
    for number, shuffle in enumerate(SHUFFLES, COMPILED + 1):
        case = builder.append_basic_block()
        switch.add_case(I64(shuffle.key), case)
        variant.add_incoming(I64(number), case)
        with builder.goto_block(case):
            builder.branch(after)
    return variant


@njit_inline
def _is_near(found: NarrowProposal, loop: NativeLoop) -> bool:
    """Whether a loop stays among the bytes that one step passes over."""
    return abs(loop.src) * (loop.extent - 1) < (abs(found.step) or MOST_GRAINS * found.grain)


@njit_inline
def _extend(table: Words, count: int, extent: int, stride: int) -> None:
    """Repeat the first `count` offsets of a table at each position of a loop."""
    for number in range(count * (extent - 1)):
        table[number + count] = table[number] + stride


@njit_inline
def _picked_offset(work: Workspace, move: NativeMove, loop: NativeLoop, position: int) -> int:
    """Only a run has buffers. For an explanation, any indices will do."""
    if not loop.index or work.state.purpose != Purpose.RUN:
        return position % move.bound * move.pick_src if loop.index else 0
    return picked(move, move.indices + position * loop.index) * move.pick_src


@njit_inline
def _list_picks(work: Workspace, found: NarrowProposal, move: NativeMove, along: int) -> None:
    """Describe the loops inside `along`. One that steps far in the source makes planes there."""
    picks, count = found.picks, divide(move.itemsize, found.grain)
    for number in range(count):
        picks[number].plane, picks[number].offset = 0, number * found.grain
    found.planes[0], found.src_planes = 0, 1
    for turn in range(move.depth - 1, along, -1):
        loop = move.loops[turn]
        near = loop.src if _is_near(found, loop) else 0
        planes = found.src_planes if near != loop.src else 0
        for position in range(loop.extent - 1, -1, -1):
            offset = position * near + _picked_offset(work, move, loop, position)
            for number in range(count):
                old, new = picks[number], picks[position * count + number]
                new.plane, new.offset = old.plane + position * planes, old.offset + offset
        _extend(found.planes, planes, loop.extent, loop.src)
        found.src_planes += planes * (loop.extent - 1)
        count *= loop.extent
    lowest = highest = picks.offset
    for number in range(count):
        offset = picks[number].offset
        lowest, highest = min(lowest, offset), max(highest, offset)
    found.pick_count, found.reach = count, highest - lowest + found.grain
    for number in range(count):
        picks[number].offset -= lowest
    for number in range(found.src_planes):
        found.planes[number] += lowest


@njit_inline
def _list_splits(work: Workspace, found: NarrowProposal, move: NativeMove, along: int) -> None:
    """Describe the loops outside `along`. One that stays near in the source makes planes."""
    targets, order = Words(found.planes.address + found.src_planes * WORD), source_order(work, move)
    targets[0], found.shifts[0], count, splits = 0, 0, 1, 0
    for turn in range(move.depth):
        loop = move.loops[order[turn]]
        fits = found.pick_count * count * loop.extent <= MOST_GRAINS
        if order[turn] < along and fits and loop.src and found.step and _is_near(found, loop):
            # Planes are listed by their place in the source, so that BGR splits as RGB does.
            last = loop.extent - 1 if loop.src < 0 else 0
            for number in range(found.src_planes + count):
                found.planes[number] += last * (loop.src if number < found.src_planes else loop.dst)
            _extend(targets, count, loop.extent, -loop.dst if last else loop.dst)
            _extend(found.shifts, count, loop.extent, abs(loop.src))
            found.reach += abs(loop.src) * (loop.extent - 1)
            count, splits = count * loop.extent, splits | 1 << order[turn]
    found.dst_planes, found.outer = count, new_move(work, move.itemsize, along + 1)
    for number in range(along):
        loop = move.loops[number]
        if not splits >> number & 1:
            add_loop(found.outer, loop.extent, loop.src, loop.dst, 0, 0)


@njit_inline
def _batch(found: NarrowProposal) -> int:
    return min(1 << log2(found.cells * found.grain), LINE)


@njit_inline
def _compiled_variant(found: NarrowProposal) -> int:
    offsets = divide(found.pick_count, found.src_planes)
    most = MOST_OFFSETS if found.src_planes == 1 else 1
    if offsets > most:
        return 0
    for number in range(found.dst_planes):
        if found.shifts[number] != number * found.grain:
            return 0
    key = (_batch(found) * KEY_BASE + found.grain) * KEY_BASE + found.step // found.grain % KEY_BASE
    key = (key * KEY_BASE + found.src_planes) * KEY_BASE + found.dst_planes
    for number in range(offsets):
        key = key * KEY_BASE + divide(found.picks[number].offset, found.grain)
    return _variant_of(key)


@njit_inline
def _try_sliding(state: State, found: NarrowProposal) -> None:
    """Slide if that is estimated to be faster than a table of masks."""
    part = 4 if state.vector_bytes < LINE else 2
    is_wide = found.grain >= part and state.vector_bytes > state.byte_shuffle_bytes
    width = state.vector_bytes if is_wide else state.byte_shuffle_bytes
    cell_bytes, step = found.pick_count * found.grain, abs(found.step)
    if found.src_planes + found.dst_planes > 2 or not step or max(cell_bytes, found.reach) > width:
        return
    # Each box of a run must hold a vector on both sides.
    if found.cells * min(step, cell_bytes) < 2 * width:
        return
    count = min(divide(width, cell_bytes), divide(width - found.reach, step) + 1)
    last = found.pick_count * (4 + divide(width, min(step, cell_bytes)))
    runs = positions(found.outer.loops, found.outer.depth)
    cycles = 2 * width + runs * (10 + last + divide(2 * found.cells, count))
    if cycles < found.cycles:
        found.slide_cells, found.slide_part, found.cycles = count, part if is_wide else 1, cycles


@njit_inline
def _estimate(work: Workspace, found: NarrowProposal) -> None:
    runs, grain = positions(found.outer.loops, found.outer.depth), found.grain
    lanes, step = found.pick_count * found.dst_planes, divide(abs(found.step), grain)
    found.streamer = Family.STAGED
    if not found.shuffle:
        per_lane = divide(LANE, grain)
        loads = found.src_planes * divide_up(max(step, 1), found.pick_count)
        groups = runs * divide_up(found.cells, per_lane)
        each = 8 + lanes * (4 + 4 * min(loads, per_lane))
        found.cycles = 8 * lanes * per_lane + (groups + 3 >> 2) * each
        _try_sliding(work.state, found)
        return
    vectors = lanes * divide_up(_batch(found), work.state.vector_bytes)
    each = 4 + (vectors * (log2(max(lanes, step)) + 2) >> 1)
    found.cycles = runs * (15 + each * divide_up(found.cells * grain, _batch(found)))
    pitches = 0
    for number in range(found.src_planes + 1, found.src_planes + found.dst_planes):
        pitches |= found.planes[number] - found.planes[found.src_planes]
    is_long = found.cells * found.pick_count * grain >= work.state.narrow_plane_bytes
    found.whole_lines = is_long and not (pitches | found.planes[found.src_planes]) % LINE
    if found.whole_lines and not (pitches and streams_collide(work.state, pitches)):
        found.streamer = Family.NARROW


@njit_inline
def _proposal(work: Workspace, move: NativeMove) -> int:
    along, grain = narrow_loop(move)
    if along < 0:
        return 0
    found = NarrowProposal(new_record(work, NarrowProposal.nbytes))
    found.family, found.grain = Family.NARROW, grain
    found.step, found.cells = move.loops[along].src, move.loops[along].extent
    found.picks = Pick(take(work, MOST_GRAINS * Pick.nbytes))
    found.planes = Words(take(work, 2 * MOST_GRAINS * WORD))
    found.shifts = Words(take(work, MOST_GRAINS * WORD))
    _list_picks(work, found, move, along)
    _list_splits(work, found, move, along)
    found.shuffle = _compiled_variant(found)
    _estimate(work, found)
    follows_masks = work.state.vector_bytes > LANE or not work.state.is_x86
    return found.address if found.shuffle or follows_masks else 0


def build(host: Host) -> Callable[..., object]:
    return _proposal
