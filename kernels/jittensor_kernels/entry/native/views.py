"""`views(x, exchange, is_tuple)`: arrays as NumPy's, or None if one needs a closer look.

`exchange` is the address of an `Exchange`. With 0, only a tuple is taken: of NumPy's own arrays,
or else of flat lists of Python's integers, which become int64.
"""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.cpython import c_function, decref, integer_value, vectorcall
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.entry.native.objects import (
    array,
    as_tuple,
    call_for_int,
    clear_error,
    count_of,
    dict_entry,
    entries,
    kept,
    known_of,
    length,
    new_array,
    new_tuple,
    new_view,
    span,
    type_of,
)
from jittensor_kernels.record import WORD, Words
from jittensor_kernels.structs import MAX_RANK, WRITEABLE, DLTensorStruct, Exchange, Known

DLPACK_CPU = DLPACK_UNSIGNED = 1

attribute = c_function("PyObject_GetAttr")
checked_value = c_function("PyLong_AsLongLongAndOverflow")
tensor_space = stack_space(DLTensorStruct.nbytes)
axis_space, word_space = stack_space(MAX_RANK * WORD), stack_space(WORD)


@njit
def _view(known: Known, exchange: Exchange, x: int) -> int:
    """Return a plain tensor on the CPU as a NumPy array, or 0."""
    if type_of(x) != exchange.tensor_type and type_of(x) != exchange.parameter_type:
        return 0
    body = Words(x + exchange.body_at)[0]
    if Words(body + exchange.keys_at)[0] | exchange.optional_keys != exchange.plain_keys:
        return 0
    if Words(body + exchange.history_at)[0]:
        requires_grad = attribute(x, exchange.requires_grad)
        decref(requires_grad)
        if requires_grad != known.false:
            is_recording = vectorcall(exchange.is_recording, 0, 0, 0) if requires_grad else 0
            decref(is_recording)
            if is_recording != known.false:
                return 0
    tensor = DLTensorStruct(tensor_space())
    if call_for_int(exchange.describe, x, tensor):
        return 0
    rank, code = tensor.rank_and_type & 0xFFFF_FFFF, tensor.rank_and_type >> 32 & 0xFF
    bits, lanes = tensor.rank_and_type >> 40 & 0xFF, tensor.rank_and_type >> 48
    if rank > MAX_RANK or code > 31 or lanes != 1 or tensor.device & 0xFFFF_FFFF != DLPACK_CPU:
        return 0
    dtype, storage = exchange.dtypes[32 * code + (bits >> 3)], Words(body + exchange.storage_at)[0]
    if not dtype or not storage:
        return 0
    if bits == 8 and code <= DLPACK_UNSIGNED:
        # Integers of under 8 bits are described as bytes.
        own = attribute(x, exchange.dtype)
        decref(own)
        if own != dict_entry(exchange.own_dtypes, dtype):
            return 0
    data, strides = tensor.data + tensor.byte_offset, Words(axis_space())
    for axis in range(rank):
        strides[axis] = tensor.strides[axis] * (bits >> 3)
    if count_of(rank, tensor.shape):
        # A storage can be shrunk or freed under its tensors.
        low, high = span(data, rank, tensor.shape, strides, bits >> 3)
        start = Words(storage + exchange.start_at)[0]
        if not start or low < start or high > start + Words(storage + exchange.nbytes_at)[0]:
            return 0
    else:
        data = x  # At a null address NumPy would allocate.
    return new_view(
        known, known.ndarray_type, dtype, rank, tensor.shape, strides, data, WRITEABLE, x
    )


@njit
def _integers(known: Known, x: int) -> int:
    """Return a list of integers as a new array, or 0. NumPy takes several times as long."""
    items = as_tuple(x) if type_of(x) == known.list_type else 0
    if not items:
        return 0
    shape, failed = Words(word_space()), Words(word_space())
    shape[0], failed[0] = length(items), 0
    # An empty list has no dtype of its own.
    result = new_array(known, known.int64, 1, shape) if length(items) else 0
    for number in range(length(items) if result else 0):
        item = entries(items)[number]
        if type_of(item) == known.int_type:
            Words(array(result).data)[number] = checked_value(item, failed)
        if type_of(item) != known.int_type or failed[0]:
            decref(result)
            result = 0
            break
    decref(items)
    return result


@njit_inline
def _is_watched(exchange: Exchange) -> bool:
    for number in range(length(exchange.watches)):
        watch = entries(entries(exchange.watches)[number])
        seen = vectorcall(watch[0], 0, 0, 0)
        decref(seen)
        if seen != watch[1]:
            return True
    return False


@njit_inline
def _views(known: Known, exchange: Exchange, arrays: int) -> int:
    result = new_tuple(length(arrays))
    for number in range(length(arrays) if result else 0):
        x = entries(arrays)[number]
        view = _view(known, exchange, x) if exchange.address else _integers(known, x)
        entries(result)[number] = view
        if not view:
            decref(result)
            return 0
    return result


@njit_inline
def views(bound: int, arguments: Words, _: int) -> int:
    known, x, exchange = known_of(bound), arguments[0], Exchange(integer_value(arguments[1]))
    is_tuple, result = arguments[2] != known.false, 0
    if not exchange.address:
        are_arrays = True
        for number in range(length(x) if is_tuple else 0):
            are_arrays &= type_of(entries(x)[number]) == known.ndarray_type
        if are_arrays:
            return kept(x if is_tuple else known.none)
        result = _views(known, exchange, x)
    elif not _is_watched(exchange):
        result = _views(known, exchange, x) if is_tuple else _view(known, exchange, x)
    if result:
        return result
    clear_error()
    return kept(known.none)


def build(host: Host) -> Callable[..., object]:
    return views
