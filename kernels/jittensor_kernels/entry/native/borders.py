"""The forms of source that have a border: one padded array, and a ragged stack."""

from jittensor_kernels.cpu.engine.cpython import integer_value
from jittensor_kernels.cpu.engine.walk import divide
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.entry.native.binding import (
    Binding,
    Part,
    add_loop,
    bind,
    coef_index_at,
    new_move,
)
from jittensor_kernels.entry.native.objects import (
    array,
    count_of,
    dtype_struct,
    entries,
    length,
    rank_of,
)
from jittensor_kernels.record import WORD, Words
from jittensor_kernels.structs import MAX_RANK, ArrayStruct, PadMode, Reason

axis_space = stack_space(MAX_RANK * WORD)
part_space = stack_space(Part.nbytes)


@njit_inline
def measure_ragged(
    binding: Binding, arrays: int, multiples: int, is_given: bool, result: Part
) -> Reason:
    rank, sizes = length(multiples), Words(result.shape.address + WORD)
    for axis in range(0 if is_given else rank):
        sizes[axis] = 0
    result.rank, result.shape[0] = rank + 1, length(arrays)
    for number in range(length(arrays)):
        x, binding.culprit = array(entries(arrays)[number]), number
        if rank_of(x) != rank:
            return Reason.MIXED_SHAPES
        for axis in range(rank):
            if x.shape[axis] > sizes[axis]:
                if is_given:
                    return Reason.MIXED_SHAPES
                sizes[axis] = x.shape[axis]
    for axis in range(rank):
        multiple = integer_value(entries(multiples)[axis])
        whole = divide(sizes[axis], multiple) * multiple
        sizes[axis] = whole + multiple if whole < sizes[axis] else whole
    return Reason.NONE


@njit
def _bind_slab(binding: Binding, like: ArrayStruct, data: int, steps: Words, part: Part) -> bool:
    """Fill a part with items of the result's dtype. False means that an exception is set."""
    move = new_move(binding, like, part.data, part.rank, False)
    if move.address:
        move.src = data
        for axis in range(part.rank):
            step = steps[axis] if steps.address else 0
            add_loop(move, part.shape[axis], step, part.strides[axis], 0, 0)
    return move.address != 0


@njit
def _bind_inside(
    binding: Binding,
    x: ArrayStruct,
    coef_index: ArrayStruct,
    starts: Words,
    border: ArrayStruct,
    part: Part,
) -> Reason:
    """Put `x` at `starts` in a part, and the border, unless that is null, around it.

    Each axis gives up a slab at either end, and the part is left as what `x` fills.
    """
    fills = border.address != 0 and dtype_struct(border.dtype).itemsize != 0
    data = border.data if fills else 0
    steps = border.strides if fills and rank_of(border) else Words(0)
    for axis in range(part.rank):
        before, first, step = starts[axis], part.data, steps[axis] if steps.address else 0
        after = part.shape[axis] - before - x.shape[axis]
        if before < 0 or after < 0:
            return Reason.CHANGED
        for side in range(2 if fills else 0):
            skipped = side * (before + x.shape[axis])
            part.shape[axis] = after if side else before
            part.data = first + skipped * part.strides[axis]
            if count_of(part.rank, part.shape):
                if not _bind_slab(binding, border, data + skipped * step, steps, part):
                    return Reason.RAISED
                binding.last.is_constant = True
        part.data, part.shape[axis] = first + before * part.strides[axis], x.shape[axis]
        data += before * step
    return bind(binding, x, coef_index, part, True)


@njit_inline
def bind_ragged(
    binding: Binding,
    arrays: int,
    coef_indices: int,
    halves: int,
    border: ArrayStruct,
    result: ArrayStruct,
) -> Reason:
    part, starts = Part(part_space()), Words(axis_space())
    part.rank, part.shape = rank_of(result) - 1, Words(axis_space())
    part.strides = Words(result.strides.address + WORD)
    if part.rank < 0 or result.shape[0] != length(arrays):
        return Reason.CHANGED
    for number in range(length(arrays)):
        x = array(entries(arrays)[number])
        if rank_of(x) != part.rank:
            return Reason.CHANGED
        part.data = result.data + number * result.strides[0]
        for axis in range(part.rank):
            part.shape[axis] = result.shape[axis + 1]
            spare = part.shape[axis] - x.shape[axis]
            starts[axis] = spare if halves == 2 else spare * halves >> 1
        coef_index = coef_index_at(entries(coef_indices)[number] if coef_indices else 0)
        reason = _bind_inside(binding, x, coef_index, starts, border, part)
        if reason != Reason.NONE:
            return reason
    return Reason.NONE


@njit_inline
def _continue_axis(
    binding: Binding, result: ArrayStruct, part: Part, axis: int, start: int, mode: int
) -> bool:
    """Fill both ends of an axis from the part between them, which then covers the whole axis.

    A wide border doubles at each phase. False means that an exception is set.
    """
    stride, end, stop = part.strides[axis], result.shape[axis], start + part.shape[axis]
    origin, steps = part.data - start * stride, Words(axis_space())
    repeats = mode == PadMode.EDGE or stop - start == 1
    skip = 1 if mode == PadMode.REFLECT else 0
    for other in range(part.rank):
        steps[other] = part.strides[other]
    steps[axis] = 0 if repeats else stride if mode == PadMode.WRAP else -stride
    low, high = start, stop
    while low or high < end:
        waits = True
        for side in range(2):
            width, room = (end - high, high - start) if side else (low, stop - low)
            width = width if repeats else min(width, room - skip)
            if repeats:
                read = stop - 1 if side else start
            elif mode == PadMode.WRAP:
                read = start if side else stop - width
            else:
                read = high - skip - 1 if side else low + skip + width - 1
            part.data, part.shape[axis] = origin + (high if side else low - width) * stride, width
            low, high = (low, high + width) if side else (low - width, high)
            if width:
                if not _bind_slab(binding, result, origin + read * stride, steps, part):
                    return False
                binding.last.rereads, binding.last.starts_phase, waits = True, waits, False
    part.data, part.shape[axis] = origin, end
    return True


@njit_inline
def bind_padded(
    binding: Binding,
    x: ArrayStruct,
    coef_index: ArrayStruct,
    widths: int,
    mode: int,
    border: ArrayStruct,
    result: ArrayStruct,
) -> Reason:
    part, starts = Part(part_space()), Words(axis_space())
    part.data, part.rank, part.shape = result.data, rank_of(result), Words(axis_space())
    part.strides = result.strides
    if rank_of(x) != part.rank or length(widths) != part.rank:
        return Reason.CHANGED
    for axis in range(part.rank):
        part.shape[axis] = result.shape[axis]
        starts[axis] = integer_value(entries(entries(widths)[axis])[0])
    reason = _bind_inside(binding, x, coef_index, starts, border, part)
    if reason != Reason.NONE or mode == PadMode.CONSTANT or not binding.first.address:
        return reason
    # Inner axes come first, so that an outer slab takes its corners from rows that are whole.
    for axis in range(part.rank - 1, -1, -1):
        if not _continue_axis(binding, result, part, axis, starts[axis], mode):
            return Reason.RAISED
    return Reason.NONE
