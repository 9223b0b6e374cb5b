"""`elementwise(loop, inputs, outs, allocate, is_checked)`: applies a `CompiledLoop` to arrays.

`outs` has an array or None for each output, and `allocate` is as for `run`. It returns the outputs,
or the bytes of `ElementwiseMove.failure` if the user's function raised. Or it returns None and has
written nothing: the arguments are faulty, or an output may overlap another array. With
`is_checked`, the caller has made sure that only an input which is itself an output does.
"""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.cpython import c_function, decref, integer_value
from jittensor_kernels.cpu.engine.workspace import clear
from jittensor_kernels.cpu.families.elementwise.job import VALUE_BYTES, ElementwiseMove, Operand
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.entry.loops import CompiledLoop, Port
from jittensor_kernels.entry.native.allocation import allocate, use_library_of
from jittensor_kernels.entry.native.binding import (
    Binding,
    Part,
    execute,
    meets_result,
    reserve_bytes,
)
from jittensor_kernels.entry.native.lifetime import (
    STACK_BYTES,
    close_binding,
    open_binding,
    take_out,
)
from jittensor_kernels.entry.native.objects import (
    array,
    count_of,
    dtype_struct,
    entries,
    kept,
    known_of,
    length,
    new_tuple,
    rank_of,
    result_bytes,
)
from jittensor_kernels.record import WORD, Record, Words
from jittensor_kernels.structs import ALIGNED, MAX_RANK, ArrayStruct, Reason

new_bytes = c_function("PyBytes_FromStringAndSize")
binding_space, part_space = stack_space(Binding.nbytes), stack_space(Part.nbytes)
move_space, axis_space = stack_space(STACK_BYTES), stack_space(MAX_RANK * WORD)


class Arguments(Record):
    loop: int
    inputs: int
    outs: int
    allocate: int
    is_checked: int


@njit
def _broadcast(wanted: Part, x: ArrayStruct) -> bool:
    """Widen a shape, whose axes are lined up from the last, to that of one more array."""
    added = max(rank_of(x) - wanted.rank, 0)
    wanted.rank, wanted.shape = wanted.rank + added, Words(wanted.shape.address - added * WORD)
    for axis in range(rank_of(x)):
        at = axis + wanted.rank - rank_of(x)
        if axis < added or wanted.shape[at] == 1:
            wanted.shape[at] = x.shape[axis]
        elif x.shape[axis] != 1 and x.shape[axis] != wanted.shape[at]:
            return False
    return True


@njit
def _is_same(x: ArrayStruct, out: ArrayStruct) -> bool:
    """Say whether two arrays have the same bytes at each position."""
    is_same = x.data == out.data and rank_of(x) == rank_of(out)
    for axis in range(rank_of(x) if is_same else 0):
        is_same &= x.shape[axis] == out.shape[axis] and x.strides[axis] == out.strides[axis]
    return is_same and dtype_struct(x.dtype).itemsize == dtype_struct(out.dtype).itemsize


@njit
def _make_output(
    binding: Binding, given: Arguments, wanted: Part, outputs: int, number: int
) -> Reason:
    loop, out = CompiledLoop(integer_value(given.loop)), entries(given.outs)[number]
    binding.dtype = Port(loop[1].address)[number].dtype
    nbytes = result_bytes(wanted.rank, wanted.shape, dtype_struct(binding.dtype).itemsize)
    if nbytes < 0:
        return Reason.TOO_BIG
    if out == binding.known.none:
        entries(outputs)[number] = allocate(binding, wanted, given.allocate, nbytes)
        return Reason.NONE if entries(outputs)[number] else Reason.RAISED
    entries(outputs)[number], binding.out_may_be_mapped = kept(out), False
    reason = take_out(binding, array(out), wanted, nbytes * binding.minds_files)
    if reason != Reason.NONE or not binding.minds_files:
        return reason
    for earlier in range(number):
        if meets_result(binding, array(entries(outputs)[earlier])):
            return Reason.MAY_OVERLAP
    may_stay = not loop.may_raise and not binding.out_may_be_mapped
    for other in range(length(given.inputs)):
        x = array(entries(given.inputs)[other])
        if meets_result(binding, x) and not (may_stay and _is_same(x, array(out))):
            return Reason.MAY_OVERLAP
    return Reason.NONE


@njit
def _describe(operand: Operand, port: Port, x: ArrayStruct, wanted: Part) -> bool:
    """Say too whether the array still fits, since another thread may have reshaped it."""
    operand.data, operand.itemsize = x.data, dtype_struct(x.dtype).itemsize
    operand.value_bytes, operand.conversion = port.value_bytes, port.conversion
    operand.needs_scratch = not x.flags & ALIGNED
    strides, skipped = Words(operand[1].address), wanted.rank - rank_of(x)
    fits = skipped >= 0 and operand.itemsize == dtype_struct(port.dtype).itemsize
    for axis in range(rank_of(x) if fits else 0):
        fits &= x.shape[axis] == 1 or x.shape[axis] == wanted.shape[skipped + axis]
        strides[skipped + axis] = 0 if x.shape[axis] == 1 else x.strides[axis]
    return fits


@njit
def _bind(binding: Binding, given: Arguments, wanted: Part, outputs: int) -> Reason:
    loop, count = CompiledLoop(integer_value(given.loop)), length(outputs) + length(given.inputs)
    head, each = ElementwiseMove.nbytes + wanted.rank * WORD, Operand.nbytes + wanted.rank * WORD
    nbytes = head + count * (each + VALUE_BYTES) + WORD
    call = ElementwiseMove(reserve_bytes(binding, nbytes))
    if not call.address:
        return Reason.RAISED
    clear(call, nbytes)
    binding.first, call.function, call.rank = call, loop.function, wanted.rank
    call.operand_count, call.output_count = count, length(outputs)
    call.failure = Words(call.address + head + count * each)
    for axis in range(wanted.rank):
        Words(call[1].address)[axis] = wanted.shape[axis]
    for number in range(count):
        operand, own = Operand(call.address + head + number * each), number - length(outputs)
        x = array(entries(outputs)[number] if own < 0 else entries(given.inputs)[own])
        if not _describe(operand, Port(loop[1].address)[number], x, wanted):
            return Reason.CHANGED
        # LLVM would find that the two overlap, and leave its vector loop.
        for output in range(0 if own < 0 else length(outputs)):
            if x.data == array(entries(outputs)[output]).data:
                operand.needs_scratch = call.rereads = True
    return Reason.NONE


@njit
def _attempt(binding: Binding, given: Arguments, outputs: int) -> Reason:
    wanted = Part(part_space())
    wanted.rank, wanted.shape = 0, Words(axis_space() + MAX_RANK * WORD)
    for number in range(length(given.inputs) + length(given.outs)):
        own = number - length(given.inputs)
        x = entries(given.inputs)[number] if own < 0 else entries(given.outs)[own]
        if x != binding.known.none and not _broadcast(wanted, array(x)):
            return Reason.MIXED_SHAPES
    for number in range(length(outputs)):
        reason = _make_output(binding, given, wanted, outputs, number)
        if reason != Reason.NONE:
            return reason
    if not count_of(wanted.rank, wanted.shape):
        return Reason.NONE
    reason = _bind(binding, given, wanted, outputs)
    return (
        Reason.RAISED if reason == Reason.NONE and not execute(binding, binding.first) else reason
    )


@njit
def elementwise(bound: int, given: Arguments, _: int) -> int:
    binding, outputs = Binding(binding_space()), new_tuple(length(given.outs))
    if not outputs:
        return 0
    clear(binding.address, Binding.nbytes)
    open_binding(binding, known_of(bound), move_space())
    use_library_of(binding, given.allocate)
    binding.minds_files = given.is_checked == binding.known.false
    reason, call = _attempt(binding, given, outputs), ElementwiseMove(binding.first.address)
    if reason != Reason.NONE:
        result = 0 if reason == Reason.RAISED else kept(binding.known.none)
    elif call.address and call.failure[0]:
        result = new_bytes(call.failure.address + WORD, call.operand_count * VALUE_BYTES)
    else:
        result = kept(outputs)
    decref(outputs)
    close_binding(binding)
    return result


def build(host: Host) -> Callable[..., object]:
    return elementwise
