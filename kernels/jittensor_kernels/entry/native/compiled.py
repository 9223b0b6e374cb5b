"""`enter(site, request)`: a call from a user's `njit` function, which may not hold the GIL.

It does what the recipes and `run` do for a plain call. Whatever else comes, be it an error or an
`out` that overlaps an input, goes to the Python function itself, before anything is written.
"""

from collections.abc import Callable

from jittensor_kernels.cpu.emit import I32
from jittensor_kernels.cpu.engine import cpython
from jittensor_kernels.cpu.engine.walk import divide
from jittensor_kernels.cpu.engine.workspace import clear
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit
from jittensor_kernels.cpu.records import Caller
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.entry.compiled_calls import DESCRIPTION_HEAD, CallSite, Function, Request
from jittensor_kernels.entry.native.binding import (
    Binding,
    Part,
    reserve_bytes,
)
from jittensor_kernels.entry.native.lifetime import (
    STACK_BYTES,
    close_binding,
    open_binding,
    start_engine,
    take_out,
)
from jittensor_kernels.entry.native.objects import (
    array,
    call_for_int,
    clear_error,
    count_of,
    dtype_struct,
    entries,
    product,
    result_bytes,
)
from jittensor_kernels.entry.native.picks import bind_pick, measure_pick
from jittensor_kernels.entry.native.sources import FLATTENED, bind_join, bind_whole, measure_join
from jittensor_kernels.record import PAGE, WORD, Words
from jittensor_kernels.structs import (
    HEADER,
    LARGE_TENSOR_BYTES,
    MAX_RANK,
    OWNS_DATA,
    TUPLE_HEADER,
    WRITEABLE,
    ArrayStruct,
    Reason,
    SourceForm,
)

NO_AXIS = -2
MADV_HUGEPAGE = 14

has_gil = cpython.c_function("PyGILState_Check", I32)
fetch_error = cpython.c_function("PyErr_Fetch", cpython.VOID)
binding_space, part_space = stack_space(Binding.nbytes), stack_space(Part.nbytes)
move_space, argument_space = stack_space(STACK_BYTES), stack_space(5 * WORD)
axis_space = stack_space(2 * MAX_RANK * WORD)
array_space = stack_space(ArrayStruct.nbytes)


@njit
def _describe(x: ArrayStruct, description: Words, dtype: int) -> ArrayStruct:
    """Fill in what the binding reads of a NumPy array."""
    x.rank, x.base, x.data, x.dtype = description[0], description[1], description[2], dtype
    x.shape = Words(description.address + DESCRIPTION_HEAD * WORD)
    x.strides = Words(x.shape.address + x.rank * WORD)
    x.flags = WRITEABLE if x.base else WRITEABLE | OWNS_DATA
    return x


@njit
def _as_tuple(binding: Binding, request: Request, dtype: int) -> int:
    """Lay the inputs out like a Python tuple of arrays, without the objects' headers, or give 0."""
    count, description = request.input_count, request.inputs
    arrays = reserve_bytes(binding, TUPLE_HEADER + count * (WORD + ArrayStruct.nbytes))
    if arrays:
        Words(arrays + HEADER)[0], structs = (
            count,
            ArrayStruct(arrays + TUPLE_HEADER + count * WORD),
        )
        for number in range(count):
            x = _describe(structs[number], description, dtype)
            entries(arrays)[number] = x.address - HEADER
            description = Words(x.strides.address + x.rank * WORD)
    return arrays


@njit
def _axis(dim: int, rank: int) -> int:
    return NO_AXIS if not -rank <= dim < rank else dim + rank if dim < 0 else dim


@njit
def _take_view(function: Function, request: Request, x: ArrayStruct, room: Words) -> bool:
    """Turn `x` into the view that a function copies, and say whether the arguments allow that."""
    rank, shape, strides, numbers = x.rank, x.shape, x.strides, request.numbers
    x.shape, x.strides = room, Words(room.address + MAX_RANK * WORD)
    for axis in range(rank):
        x.shape[axis], x.strides[axis] = shape[axis], strides[axis]
    if function == Function.select:
        axis = _axis(numbers[0], rank)
        index = NO_AXIS if axis == NO_AXIS else _axis(numbers[1], shape[axis])
        if index == NO_AXIS:
            return False
        x.rank, x.data = rank - 1, x.data + index * strides[axis]
        for later in range(axis, rank - 1):
            x.shape[later], x.strides[later] = shape[later + 1], strides[later + 1]
    elif function == Function.permute or function == Function.flip:
        seen = 0
        for number in range(request.number_count):
            axis = _axis(numbers[number], rank)
            if axis == NO_AXIS or seen >> axis & 1:
                return False
            seen |= 1 << axis
            if function == Function.permute:
                x.shape[number], x.strides[number] = shape[axis], strides[axis]
            else:
                x.data, x.strides[axis] = x.data + (shape[axis] - 1) * strides[axis], -strides[axis]
    return function != Function.permute or request.number_count == rank


@njit
def _measure_reshape(request: Request, x: ArrayStruct, wanted: Part) -> bool:
    size, known, inferred = count_of(x.rank, x.shape), 1, -1
    wanted.rank = request.number_count
    for axis in range(wanted.rank):
        extent = request.numbers[axis]
        if extent == 0 and size and axis < x.rank:
            extent = x.shape[axis]
        if extent == -1 and inferred < 0:
            inferred = axis
        else:
            known = product(known, extent)
        wanted.shape[axis] = extent
    if inferred >= 0 and known > 0:
        wanted.shape[inferred] = divide(size, known)
        return wanted.shape[inferred] * known == size
    return inferred < 0 and known == size


@njit
def _attempt(site: CallSite, request: Request, binding: Binding) -> bool:
    """Do the half that is asked for, or return False with nothing written."""
    function, arrays = site.function, _as_tuple(binding, request, site.source_dtype)
    if not arrays or not request.input_count or not site.can_measure:
        return False
    x, indices, stacks = array(entries(arrays)[0]), ArrayStruct(0), function == Function.stack
    wanted, axis = Part(part_space()), FLATTENED
    wanted.shape = Words(axis_space())
    if function >= Function.index_select and request.number_count:
        axis = _axis(request.numbers[0], x.rank + stacks)
    if axis == NO_AXIS:
        return False
    if function >= Function.concat:
        is_sound = measure_join(binding, arrays, axis, stacks, wanted) == Reason.NONE
    elif function == Function.index_select:
        indices = _describe(ArrayStruct(array_space()), request.indices, site.index_dtype)
        measure_pick(x, axis, indices, wanted)
        is_sound = True
    elif function == Function.reshape:
        is_sound = _measure_reshape(request, x, wanted)
    else:
        is_sound = _take_view(function, request, x, Words(axis_space()))
        wanted.rank, wanted.shape = x.rank, x.shape
    nbytes = result_bytes(wanted.rank, wanted.shape, dtype_struct(site.dtype).itemsize)
    if not is_sound or nbytes < 0:
        return False
    if not request.out.address:
        for number in range(wanted.rank):
            request.shape[number] = wanted.shape[number]
        return True

    out = _describe(ArrayStruct(array_space()), request.out, site.dtype)
    if not site.can_bind or take_out(binding, out, wanted, nbytes) != Reason.NONE:
        return False
    if request.is_new and nbytes >= LARGE_TENSOR_BYTES and site.madvise:
        # NumPy asks for huge pages and Numba does not. Small ones would take longer than the copy.
        call_for_int(site.madvise, out.data + PAGE - 1 & -PAGE, nbytes - PAGE, MADV_HUGEPAGE)
    if function >= Function.concat:
        reason = bind_join(binding, arrays, 0, axis, stacks, out)
    elif function == Function.index_select:
        reason = bind_pick(binding, SourceForm.PICK, x, ArrayStruct(0), axis, indices, True, out)
    else:
        reason = bind_whole(binding, x, ArrayStruct(0), out, True)
    return reason == Reason.NONE and start_engine(binding) == Reason.NONE


@njit
def _leave_to_python(site: CallSite, request: Request, is_alone: bool) -> int:
    gil, words = cpython.ensure_gil(), Words(argument_space())
    fetch_error(words.address + 2 * WORD, words.address + 3 * WORD, words.address + 4 * WORD)
    words[0], words[1] = cpython.new_integer(request.address), cpython.new_integer(is_alone)
    count = 4 if words[3] else 3 if words[2] else 2
    outcome = cpython.vectorcall(site.in_python, words, count, 0) if words[0] else 0
    ticket = cpython.integer_value(outcome) if outcome else -1
    cpython.decref(outcome)
    for number in range(5):
        cpython.decref(words[number])
    clear_error()
    cpython.restore_gil(gil)
    return ticket


@njit
def enter(site: CallSite, request: Request) -> int:
    binding = Binding(binding_space())
    clear(binding.address, Binding.nbytes)
    open_binding(binding, site.known, move_space())
    # Without the GIL, the user is likely to be running a thread for each core already.
    binding.caller = Caller.COMPILED if has_gil() else Caller.COMPILED_ALONE
    binding.dtype, binding.passed_dtype = site.dtype, site.source_dtype
    binding.conversion, binding.parts, binding.minds_files = site.conversion, site.parts, True
    is_done = _attempt(site, request, binding)
    close_binding(binding)
    is_alone = binding.caller == Caller.COMPILED_ALONE
    return 0 if is_done else _leave_to_python(site, request, is_alone)


def build(host: Host) -> Callable[..., object]:
    return enter
