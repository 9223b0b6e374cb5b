"""For a bare array, a join and pieces: the shape of the result, and then the moves."""

from jittensor_kernels.cpu.engine.cpython import decref, integer_value, vectorcall
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.entry.native.binding import (
    Binding,
    Part,
    bind,
    coef_index_at,
    expect_moves,
    meets_result,
    new_move,
    set_loop,
    shrink_last,
)
from jittensor_kernels.entry.native.objects import (
    array,
    as_tuple,
    count_of,
    entries,
    length,
    rank_of,
    type_of,
)
from jittensor_kernels.record import WORD, Words
from jittensor_kernels.structs import MAX_RANK, ArrayStruct, Reason, Role

FLATTENED = -1

axis_space = stack_space((MAX_RANK + 1) * WORD)
part_space = stack_space(Part.nbytes)
argument_space = stack_space(WORD)


@njit
def bind_whole(
    binding: Binding, x: ArrayStruct, coef_index: ArrayStruct, result: ArrayStruct, is_input: bool
) -> Reason:
    part = Part(part_space())
    part.data, part.rank = result.data, rank_of(result)
    part.shape, part.strides = result.shape, result.strides
    return bind(binding, x, coef_index, part, is_input)


@njit_inline
def _fits(x: ArrayStruct, first: ArrayStruct, joined: int) -> bool:
    fits = rank_of(x) == rank_of(first)
    for axis in range(rank_of(x) if fits else 0):
        fits &= axis == joined or x.shape[axis] == first.shape[axis]
    return fits


@njit_inline
def measure_join(binding: Binding, arrays: int, axis: int, stacks: bool, result: Part) -> Reason:
    first, total = array(entries(arrays)[0]), 0
    for number in range(length(arrays)):
        x, binding.culprit = array(entries(arrays)[number]), number
        if axis != FLATTENED and not _fits(x, first, -1 if stacks else axis):
            return Reason.MIXED_SHAPES
        total += 1 if stacks else count_of(rank_of(x), x.shape) if axis < 0 else x.shape[axis]
        if total < 0:
            return Reason.TOO_BIG
    result.rank = 1 if axis == FLATTENED else rank_of(first) + stacks
    for number in range(rank_of(first)):
        result.shape[number + (stacks and number >= axis)] = first.shape[number]
    result.shape[0 if axis == FLATTENED else axis] = total
    return Reason.NONE


@njit_inline
def bind_join(
    binding: Binding, arrays: int, coef_indices: int, axis: int, stacks: bool, result: ArrayStruct
) -> Reason:
    part, joined = Part(part_space()), 0 if axis == FLATTENED else axis
    part.rank, part.shape, part.strides = 0, Words(axis_space()), Words(axis_space())
    for number in range(rank_of(result)):
        if number != joined or not stacks:
            part.shape[part.rank], part.strides[part.rank] = (
                result.shape[number],
                result.strides[number],
            )
            part.rank += 1
    done = 0
    expect_moves(binding, length(arrays))
    for number in range(length(arrays)):
        x, extent = array(entries(arrays)[number]), 1
        if not stacks:
            if axis >= rank_of(x):
                return Reason.CHANGED
            extent = count_of(rank_of(x), x.shape) if axis == FLATTENED else x.shape[axis]
            part.shape[joined] = extent
        part.data = result.data + done * result.strides[joined]
        done += extent
        if done > result.shape[joined]:
            return Reason.CHANGED
        coef_index = coef_index_at(entries(coef_indices)[number] if coef_indices else 0)
        before, reason = binding.last.address, bind(binding, x, coef_index, part, True)
        if reason != Reason.NONE:
            return reason
        if binding.last.address != before:
            shrink_last(binding)
    return Reason.NONE if done == result.shape[joined] else Reason.CHANGED


@njit
def pieces_of(list_pieces: int, result: int) -> int:
    arguments = Words(argument_space())
    arguments[0] = result
    listed = vectorcall(list_pieces, arguments, 1, 0)
    pieces = as_tuple(listed) if listed else 0
    decref(listed)
    return pieces


@njit_inline
def _bind_quantized(binding: Binding, piece: Words) -> Reason:
    x, part, pairs = array(piece[1]), array(piece[2]), array(piece[3])
    if meets_result(binding, x):
        return Reason.MAY_OVERLAP
    move = new_move(binding, x, part.data, rank_of(x), False)
    if not move.address:
        return Reason.RAISED
    move.conversion, move.coefs = integer_value(piece[4]), pairs.data
    move.indices = array(piece[5]).data
    move.coefs_on_device = type_of(piece[3]) != binding.known.ndarray_type
    for n in range(rank_of(x)):
        set_loop(move.loops[n], x.shape[n], x.strides[n], part.strides[n], pairs.strides[n], 0)
    move.packed_loop, move.loops, move.depth = move.loops, move.loops[1], rank_of(x) - 1
    return Reason.NONE


@njit_inline
def bind_pieces(binding: Binding, pieces: int, indexed: int) -> Reason:
    """`indexed` is the same pieces of the coefficient indices, or 0."""
    if indexed and length(indexed) != length(pieces):
        return Reason.CHANGED
    for number in range(length(pieces)):
        piece, before = entries(entries(pieces)[number]), binding.last.address
        role = integer_value(piece[0])
        if role == Role.QUANTIZED:
            reason = _bind_quantized(binding, piece)
            if reason != Reason.NONE:
                return reason
            continue
        has_coef_index = indexed != 0 and role == Role.INPUT
        coef_index = coef_index_at(entries(entries(indexed)[number])[1] if has_coef_index else 0)
        reason = bind_whole(
            binding, array(piece[1]), coef_index, array(piece[2]), role == Role.INPUT
        )
        if reason != Reason.NONE:
            return reason
        if binding.last.address != before:
            binding.last.is_constant = role == Role.CONSTANT
    return Reason.NONE
