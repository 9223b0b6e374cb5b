"""Reading and making Python's and NumPy's objects."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I32, I64, Builder, Value
from jittensor_kernels.cpu.engine.cpython import (
    VOID,
    c_function,
    decref,
    incref,
    integer_value,
    new_integer,
)
from jittensor_kernels.cpu.jit import intrinsic, njit, njit_inline
from jittensor_kernels.record import WORD, Words
from jittensor_kernels.structs import (
    HEADER,
    MAX_BYTES,
    MAX_RANK,
    TUPLE_HEADER,
    ArrayStruct,
    DtypeStruct,
    Known,
)

new_tuple = c_function("PyTuple_New")
as_tuple = c_function("PySequence_Tuple")
dict_entry = c_function("PyDict_GetItem")
clear_error = c_function("PyErr_Clear", VOID)


def by_address(result: Any) -> Callable[..., int]:
    """Return `call(function, *words)` for C functions whose result has this type."""

    def emitter(builder: Builder, function: Value, *arguments: Value) -> Value:
        kind = ir.FunctionType(result, [I64] * len(arguments))
        return builder.sext(
            builder.call(builder.inttoptr(function, kind.as_pointer()), arguments), I64
        )

    return intrinsic(emitter)


call_for_word, call_for_int, call_for_byte = map(by_address, (I64, I32, emit.I8))


@njit_inline
def known_of(bound: int) -> Known:
    """Return what a builtin's `self` holds, which is an array of the record's words."""
    return Known(ArrayStruct(bound + HEADER).data)


@njit_inline
def type_of(thing: int) -> int:
    return Words(thing + HEADER - WORD)[0]


@njit_inline
def length(items: int) -> int:
    return Words(items + HEADER)[0]


@njit_inline
def entries(items: int) -> Words:
    """Return the entries of a tuple."""
    return Words(items + TUPLE_HEADER)


@njit_inline
def array(thing: int) -> ArrayStruct:
    return ArrayStruct(thing + HEADER)


@njit_inline
def rank_of(x: ArrayStruct) -> int:
    return x.rank & 0xFF


@njit_inline
def dtype_struct(dtype: int) -> DtypeStruct:
    return DtypeStruct(dtype + HEADER)


@njit_inline
def kept(thing: int) -> int:
    incref(thing)
    return thing


@njit
def span(data: int, rank: int, shape: Words, strides: Words, itemsize: int) -> tuple[int, int]:
    """Return the first byte of an array that is not empty, and the one past its last."""
    low, high = data, data + itemsize
    for axis in range(rank):
        reach = (shape[axis] - 1) * strides[axis]
        if reach < 0:
            low += reach
        else:
            high += reach
    return low, high


@njit_inline
def count_of(rank: int, shape: Words) -> int:
    count = 1
    for axis in range(rank):
        count *= shape[axis]
    return count


@njit
def integers_of(items: int, values: Words) -> None:
    """Copy a tuple's integers. One that does not fit gives -1, and leaves an error set."""
    for number in range(length(items)):
        values[number] = integer_value(entries(items)[number])


@njit
def tuple_of(count: int, values: Words) -> int:
    items = new_tuple(count)
    for number in range(count if items else 0):
        entries(items)[number] = new_integer(values[number])
        if not entries(items)[number]:
            decref(items)
            return 0
    return items


@njit_inline
def new_array(known: Known, dtype: int, rank: int, shape: Words) -> int:
    return call_for_word(known.new_array, known.ndarray_type, kept(dtype), rank, shape, 0, 0, 0, 0)


@njit
def new_view(
    known: Known,
    array_type: int,
    dtype: int,
    rank: int,
    shape: Words,
    strides: Words,
    data: int,
    flags: int,
    owner: int,
) -> int:
    """Return an array at `data` that keeps `owner` alive. Null strides mean row-major."""
    view = call_for_word(
        known.new_array, array_type, kept(dtype), rank, shape, strides, data, flags, 0
    )
    if view and call_for_int(known.set_base, view, kept(owner)) < 0:
        decref(view)
        return 0
    return view


@intrinsic
def product(builder: Builder, first: Value, second: Value) -> Value:
    """Multiply two sizes. The product is negative if one is, or if it overflows."""
    outcome = builder.smul_with_overflow(first, second)
    is_negative = builder.icmp_signed("<", builder.or_(first, second), I64(0))
    is_bad = builder.or_(builder.extract_value(outcome, 1), is_negative)
    return builder.select(is_bad, I64(-1), builder.extract_value(outcome, 0))


@njit_inline
def result_bytes(rank: int, shape: Words, itemsize: int) -> int:
    """Return the size of an array, or -1 if NumPy could not make it."""
    # An empty array still has strides, so its other axes count.
    most, is_empty = itemsize if itemsize else 1, itemsize == 0
    for axis in range(rank if rank <= MAX_RANK else 0):
        most = product(most, shape[axis] if shape[axis] else 1)
        is_empty |= shape[axis] == 0
    return -1 if rank > MAX_RANK or not 0 <= most <= MAX_BYTES else 0 if is_empty else most
