"""`pairs(scale, bias)` and `pairs(mean, std, low, high, swap_rb)`: a table of (scale, bias).

Values are Python's floats and integers, or tuples, lists or 1-D float arrays of them. The table is
float64, of shape (2,) for lone numbers and else (n, 2). The result is None for any other values,
for integers that float64 may round, and for values that normalize nothing.
"""

from collections.abc import Callable

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Value
from jittensor_kernels.cpu.engine.cpython import c_function, decref
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import intrinsic, njit, njit_inline
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.entry.native.objects import (
    array,
    as_tuple,
    clear_error,
    entries,
    kept,
    known_of,
    length,
    new_array,
    rank_of,
    type_of,
)
from jittensor_kernels.record import WORD, Words
from jittensor_kernels.structs import HEADER, Known

DOUBLE = ir.DoubleType()
LONE, UNREADABLE = -1, -2
ONE, EXPONENT = 0x3FF << 52, 0x7FF << 52
ROUNDED_INTEGERS = 0x3FF + 53 << 52
"""From this exponent on, a double may have lost some of an integer's bits."""

error_is_set = c_function("PyErr_Occurred")
shape_space = stack_space(2 * WORD)


def _arithmetic(name: str) -> Callable[..., int]:
    """Return an operation on doubles, which travel as their bits."""

    def emitter(builder: Builder, *words: Value) -> Value:
        doubles = [builder.bitcast(word, DOUBLE) for word in words]
        return builder.bitcast(getattr(builder, name)(*doubles), I64)

    return intrinsic(emitter)


minus, times, over = map(_arithmetic, ("fsub", "fmul", "fdiv"))


@intrinsic
def _integer_as_double(builder: Builder, number: Value) -> Value:
    return builder.bitcast(emit.call(builder, "PyLong_AsDouble", DOUBLE, number), I64)


@intrinsic
def _double_at(builder: Builder, address: Value) -> Value:
    return emit.load(builder, address, I64)


@intrinsic
def _float_at(builder: Builder, address: Value) -> Value:
    return builder.bitcast(builder.fpext(emit.load(builder, address, ir.FloatType()), DOUBLE), I64)


@njit
def _count(known: Known, values: int) -> int:
    if type_of(values) == known.float_type or type_of(values) == known.int_type:
        return LONE
    if type_of(values) == known.tuple_type:
        return length(values)
    if type_of(values) == known.ndarray_type and rank_of(array(values)) == 1:
        x = array(values)
        if x.dtype == known.float32 or x.dtype == known.float64:
            return x.shape[0]
    return UNREADABLE


@njit
def _read(known: Known, values: int, count: int, column: Words, rows: int) -> bool:
    """Fill one column of the table. A single value is repeated."""
    for row in range(rows):
        number = row if count > 1 else 0
        value = entries(values)[number] if type_of(values) == known.tuple_type else values
        if type_of(value) == known.float_type:
            column[2 * row] = Words(value + HEADER)[0]
        elif type_of(value) == known.int_type:
            column[2 * row] = _integer_as_double(value)
            if column[2 * row] & EXPONENT >= ROUNDED_INTEGERS:
                return False
        elif value == values:
            x = array(values)
            at = x.data + number * x.strides[0]
            column[2 * row] = _float_at(at) if x.dtype == known.float32 else _double_at(at)
        else:
            return False
    return not error_is_set()


@njit_inline
def _normalize(table: Words, rows: int, low: int, high: int, swaps: bool) -> bool:
    """Turn (mean, std) into the scale and bias of `((x - low) / (high - low) - mean) / std`."""
    for row in range(rows):
        mean, std = table[2 * row], table[2 * row + 1]
        if mean & EXPONENT == EXPONENT or std & EXPONENT == EXPONENT or not std << 1:
            return False
        table[2 * row] = over(ONE, times(minus(high, low), std))
        table[2 * row + 1] = over(minus(over(low, minus(low, high)), mean), std)
    if swaps and rows >= 3:
        table[0], table[1], table[4], table[5] = table[4], table[5], table[0], table[1]
    return True


@njit_inline
def _table(known: Known, first: int, second: int, arguments: Words, normalizes: bool) -> int:
    one, other = _count(known, first), _count(known, second)
    if normalizes:
        one, other = LONE if one == 1 else one, LONE if other == 1 else other
    if one == UNREADABLE or other == UNREADABLE or (one != other and one >= 0 and other >= 0):
        return kept(known.none)
    shape = Words(shape_space())
    shape[0], shape[1] = one if one > other else other, 2
    rows = abs(shape[0])
    rank = 1 if shape[0] == LONE else 2
    result = new_array(known, known.float64, rank, Words(shape.address + (2 - rank) * WORD))
    if not result:
        return 0
    table = Words(array(result).data)
    is_read = _read(known, first, one, table, rows)
    is_read = is_read and _read(known, second, other, Words(table.address + WORD), rows)
    if is_read and normalizes:
        low, high = Words(arguments[2] + HEADER)[0], Words(arguments[3] + HEADER)[0]
        is_read = _normalize(table, rows, low, high, arguments[4] != known.false)
    if is_read:
        return result
    clear_error()
    decref(result)
    return kept(known.none)


@njit
def _unchanging(known: Known, values: int) -> int:
    return as_tuple(values) if type_of(values) == known.list_type else kept(values)


@njit_inline
def pairs(bound: int, arguments: Words, count: int) -> int:
    known = known_of(bound)
    first = _unchanging(known, arguments[0])
    second = _unchanging(known, arguments[1]) if first else 0
    result = _table(known, first, second, arguments, count > 2) if second else 0
    decref(first)
    decref(second)
    return result


def build(host: Host) -> Callable[..., object]:
    return pairs
