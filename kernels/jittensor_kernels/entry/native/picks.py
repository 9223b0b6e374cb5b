"""For the forms of source that have indices: the shape of the result, and then its move."""

from jittensor_kernels.cpu.engine.bounds import are_within, type_is_within
from jittensor_kernels.cpu.engine.workspace import clear
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeLoop, NativeMove
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.entry.native.binding import (
    Binding,
    Part,
    add_loop,
    attach_pairs,
    coef_step,
    execute,
    meets_result,
    new_move,
    split_items,
)
from jittensor_kernels.entry.native.objects import (
    count_of,
    dtype_struct,
    rank_of,
)
from jittensor_kernels.move import NUMBERS
from jittensor_kernels.record import WORD, Words
from jittensor_kernels.structs import MAX_RANK, ArrayStruct, Reason, SourceForm

SIGNED, UNSIGNED, BIG_ENDIAN = b"iu>"
# The positions in `NUMBERS` of the integers of 1, 2, 4 and 8 bytes, at the nibble of that size.
SIGNED_NUMBERS, UNSIGNED_NUMBERS = (
    sum(NUMBERS.index(f"{prefix}int{8 * size}") << 4 * size for size in (1, 2, 4, 8))
    for prefix in ("", "u")
)

LONG_RUN = 16
SHARED_CHECK_BYTES = 256 << 10
"""From this size, checking indices on one thread would be much of the time of their gather."""

axis_space = stack_space((MAX_RANK + 1) * WORD)
check_space = stack_space(NativeMove.nbytes + 2 * NativeLoop.nbytes + WORD)


@njit_inline
def _index_number(indices: ArrayStruct) -> int:
    """Return the position of the indices' type in `NUMBERS`, or 0 if no kernel reads it."""
    dtype = dtype_struct(indices.dtype)
    kind, order = dtype.letters & 0xFF, dtype.letters >> 16 & 0xFF
    if order == BIG_ENDIAN or (kind != SIGNED and kind != UNSIGNED):
        return 0
    return (SIGNED_NUMBERS if kind == SIGNED else UNSIGNED_NUMBERS) >> 4 * dtype.itemsize & 0xF


@njit_inline
def _check_in_engine(
    binding: Binding, indices: ArrayStruct, count: int, step: int, bound: int
) -> Reason:
    move = NativeMove(check_space())
    clear(move.address, NativeMove.nbytes)
    move.loops = NativeLoop(move[1].address)
    verdict = Words(move.loops[2].address)
    move.only_checks, move.src, move.dst, verdict[0] = True, indices.data, verdict.address, 0
    move.itemsize = dtype_struct(indices.dtype).itemsize
    move.index_number, move.bound = _index_number(indices), bound
    add_loop(move, count, step, 0, 0, 0)
    if not execute(binding, move):
        return Reason.RAISED
    return Reason.INDEX if verdict[0] else Reason.NONE


@njit_inline
def _check_indices(binding: Binding, indices: ArrayStruct, bound: int, is_readable: bool) -> Reason:
    number, rank = _index_number(indices), rank_of(indices)
    if not count_of(rank, indices.shape):
        return Reason.NONE
    if not number:
        return Reason.INDEX_TYPE
    size = dtype_struct(indices.dtype).itemsize
    if not is_readable or type_is_within(size, number, bound):
        return Reason.NONE
    if not bound:
        return Reason.INDEX
    # The runs lie along the densest long axis, and an axis that repeats an index is read once.
    extents, places, along = Words(axis_space()), Words(axis_space()), rank
    extents[rank] = 1
    closest = 0
    for axis in range(rank):
        extents[axis], places[axis] = indices.shape[axis] if indices.strides[axis] else 1, 0
        if axis and indices.strides[axis - 1] == extents[axis] * indices.strides[axis]:
            extents[axis], extents[axis - 1] = extents[axis] * extents[axis - 1], 1
            closest = 0 if along == axis - 1 else closest
        if extents[axis] >= LONG_RUN and (not closest or abs(indices.strides[axis]) < closest):
            along, closest = axis, abs(indices.strides[axis])
        elif not closest and extents[axis] >= extents[along]:
            along = axis
    start, count, step = indices.data, extents[along], indices.strides[along] if rank else 0
    extents[along] = 1
    if count * size >= SHARED_CHECK_BYTES and count_of(rank, extents) == 1:
        return _check_in_engine(binding, indices, count, step, bound)
    while True:
        if not are_within(start, count, step, size, number, bound):
            return Reason.INDEX
        axis = rank - 1
        while axis >= 0 and places[axis] + 1 == extents[axis]:
            start -= places[axis] * indices.strides[axis]
            places[axis] = 0
            axis -= 1
        if axis < 0:
            return Reason.NONE
        places[axis] += 1
        start += indices.strides[axis]


@njit_inline
def measure_pick(x: ArrayStruct, picked: int, indices: ArrayStruct, result: Part) -> None:
    """The shape must have room for twice the highest rank."""
    result.rank = rank_of(x) - 1 + rank_of(indices)
    for axis in range(rank_of(x)):
        if axis != picked:
            result.shape[axis if axis < picked else axis - 1 + rank_of(indices)] = x.shape[axis]
    for axis in range(rank_of(indices)):
        result.shape[picked + axis] = indices.shape[axis]


@njit_inline
def measure_along(x: ArrayStruct, picked: int, indices: ArrayStruct, result: Part) -> Reason:
    result.rank = rank_of(x)
    fits = rank_of(indices) == result.rank
    for axis in range(result.rank if fits else 0):
        own, asked = x.shape[axis], indices.shape[axis]
        result.shape[axis] = own if axis != picked and asked == 1 else asked
        fits &= axis == picked or own == 1 or own == result.shape[axis]
    return Reason.NONE if fits else Reason.MIXED_SHAPES


@njit_inline
def _bind_move(
    binding: Binding,
    form: int,
    x: ArrayStruct,
    coef_index: ArrayStruct,
    picked: int,
    indices: ArrayStruct,
    on_host: bool,
    result: ArrayStruct,
) -> Reason:
    """The move walks one array in order, and the indices lead through an axis of the other."""
    puts, is_along = form == SourceForm.PUT, form == SourceForm.ALONG
    walked, indexed = (x, result) if puts else (result, x)
    rank, added = rank_of(walked), 1 if is_along else rank_of(indices)
    if rank != rank_of(indexed) - 1 + added:
        return Reason.CHANGED
    if is_along and rank != rank_of(indices):
        return Reason.CHANGED
    if not count_of(rank, walked.shape) or not dtype_struct(x.dtype).itemsize:
        return Reason.NONE
    if meets_result(binding, x) or meets_result(binding, indices):
        return Reason.MAY_OVERLAP
    move = new_move(binding, x, result.data, rank, True)
    if not move.address:
        return Reason.RAISED
    is_sound = not binding.pairs.address or attach_pairs(binding, move, x, coef_index)
    move.indices, move.index_number = indices.data, _index_number(indices)
    move.bound, move.indices_on_host = indexed.shape[picked], on_host
    if puts:
        # An axis of one item may have any stride, and only a scatter writes it in order.
        move.pick_dst = result.strides[picked] if move.bound > 1 else 1
        move.starts_phase = binding.first.address != move.address
    else:
        move.pick_src, move.pick_coef = x.strides[picked], coef_step(move, coef_index, picked)
    for axis in range(rank):
        extent, is_picked = walked.shape[axis], picked <= axis < picked + added
        index, at = 0, axis if is_along else axis - picked
        if is_picked or (is_along and indices.shape[at] != 1):
            is_sound &= extent == indices.shape[at]
            index = indices.strides[at]
        other, own = 0, axis if axis < picked else axis - added + 1
        steps = not is_picked and indexed.shape[own] != 1
        if steps:
            is_sound &= extent == indexed.shape[own]
            other = indexed.strides[own]
        if puts:
            add_loop(move, extent, x.strides[axis], other, coef_step(move, coef_index, axis), index)
        else:
            coef = coef_step(move, coef_index, own) if steps else 0
            add_loop(move, extent, other, result.strides[axis], coef, index)
    if move.parts:
        split_items(move)
    return Reason.NONE if is_sound and move.bound else Reason.CHANGED


@njit_inline
def bind_pick(
    binding: Binding,
    form: int,
    x: ArrayStruct,
    coef_index: ArrayStruct,
    picked: int,
    indices: ArrayStruct,
    on_host: bool,
    result: ArrayStruct,
) -> Reason:
    """Bind the move and then check its indices, during which other threads may reshape arrays."""
    indexed = result if form == SourceForm.PUT else x
    if picked >= rank_of(indexed):
        return Reason.CHANGED
    bound = indexed.shape[picked]
    reason = _bind_move(binding, form, x, coef_index, picked, indices, on_host, result)
    if reason == Reason.RAISED or reason == Reason.MAY_OVERLAP:
        return reason
    verdict = _check_indices(binding, indices, bound, on_host)
    return reason if verdict == Reason.NONE else verdict
