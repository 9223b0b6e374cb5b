"""Makes a result, in any of the ways that `run` lists for its `allocate`."""

from jittensor_kernels.cpu.engine.cpython import decref, integer_value, vectorcall
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.entry.native.binding import Binding, Part
from jittensor_kernels.entry.native.objects import (
    array,
    clear_error,
    dict_entry,
    dtype_struct,
    entries,
    new_array,
    new_view,
    tuple_of,
    type_of,
)
from jittensor_kernels.record import WORD, Words
from jittensor_kernels.structs import LARGE_TENSOR_BYTES, MAX_RANK, WRITEABLE, Exchange, room_for

argument_space, axis_space = stack_space(3 * WORD), stack_space(MAX_RANK * WORD)
_room_for = njit_inline(room_for)


@njit_inline
def use_library_of(binding: Binding, allocator: int) -> None:
    """An allocator of another library's tensors also names its memory and its threads."""
    if type_of(allocator) == binding.known.tuple_type:
        binding.exchange = Exchange(integer_value(entries(allocator)[0]))
        binding.openmp = binding.exchange.openmp


@njit_inline
def _new_tensor(binding: Binding, wanted: Part, exchange: Exchange) -> int:
    """Return a view whose base is a new tensor of another library's, or 0."""
    known, words = binding.known, Words(argument_space())
    words[2], steps, step = dict_entry(exchange.own_dtypes, binding.dtype), Words(axis_space()), 1
    for axis in range(wanted.rank - 1, -1, -1):
        steps[axis], step = step, step * wanted.shape[axis]
    words[0] = tuple_of(wanted.rank, wanted.shape) if words[2] else 0
    words[1] = tuple_of(wanted.rank, steps) if words[0] else 0
    tensor = vectorcall(exchange.empty, words, 3, 0) if words[1] else 0
    decref(words[0])
    decref(words[1])
    if not tensor:
        return 0
    storage = Words(Words(tensor + exchange.body_at)[0] + exchange.storage_at)[0]
    data, rank, shape = Words(storage + exchange.start_at)[0], wanted.rank, wanted.shape
    view = new_view(
        known, known.ndarray_type, binding.dtype, rank, shape, Words(0), data, WRITEABLE, tensor
    )
    decref(tensor)
    return view


@njit_inline
def allocate(binding: Binding, wanted: Part, allocator: int, nbytes: int) -> int:
    known, words = binding.known, Words(argument_space())
    if type_of(allocator) == known.tuple_type:
        exchange, allocator = Exchange(integer_value(entries(allocator)[0])), entries(allocator)[1]
        result = _new_tensor(binding, wanted, exchange) if 0 < nbytes < LARGE_TENSOR_BYTES else 0
        if result:
            return result
        clear_error()
    if type_of(allocator) != known.int_type:
        words[0], words[1] = tuple_of(wanted.rank, wanted.shape), binding.dtype
        result = vectorcall(allocator, words, 2, 0) if words[0] else 0
        decref(words[0])
        return result
    # NumPy would give strings of no length one character, unless they are a view.
    if nbytes < integer_value(allocator) and dtype_struct(binding.dtype).itemsize:
        return new_array(known, binding.dtype, wanted.rank, wanted.shape)
    words[0], alignment = _room_for(nbytes)
    raw = new_array(known, known.uint8, 1, words)
    if not raw:
        return 0
    data = (array(raw).data + alignment - 1) & -alignment
    result = new_view(
        known,
        known.ndarray_type,
        binding.dtype,
        wanted.rank,
        wanted.shape,
        Words(0),
        data,
        WRITEABLE,
        raw,
    )
    decref(raw)
    return result
