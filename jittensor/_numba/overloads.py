"""Tells Numba which arguments our functions take in `njit` code, and what they return."""

import zlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaNotImplementedError, TypingError
from numba.extending import overload, register_jitable
from numba.np.numpy_support import as_dtype

from jittensor._dtypes import DType
from jittensor._numba.call_sites import FUNCTIONS, KeptError, Types
from jittensor._numba.lowering import describe, entrance
from jittensor_kernels.entry.compiled_calls import DESCRIPTION_HEAD, VERSION, Function

_LISTS = (types.List, types.ListType)

Implementation = Callable[..., Any]

_jitable: Callable[[Implementation], Implementation] = register_jitable


def _copy(x: Any, out: Any = None, dtype: Any = None) -> Implementation:
    run = _runner("copy", x, _array(x).ndim, out, dtype)
    return lambda x, out=None, dtype=None: run((x,), None, (), None, out)


def _permute(x: Any, dims: Any, out: Any = None, dtype: Any = None) -> Implementation:
    run, axes = _runner("permute", x, _array(x).ndim, out, dtype), _integers(dims, "dims")
    return lambda x, dims, out=None, dtype=None: run((x,), None, axes(dims), None, out)


def _flip(x: Any, dims: Any, out: Any = None, dtype: Any = None) -> Implementation:
    run, axes = _runner("flip", x, _array(x).ndim, out, dtype), _integers(dims, "dims")
    return lambda x, dims, out=None, dtype=None: run((x,), None, axes(dims), None, out)


def _select(x: Any, dim: Any, index: Any, out: Any = None, dtype: Any = None) -> Implementation:
    _check_integer(dim, "dim")
    _check_integer(index, "index")
    run = _runner("select", x, max(_array(x).ndim - 1, 0), out, dtype)
    return lambda x, dim, index, out=None, dtype=None: run((x,), None, (dim, index), None, out)


def _reshape(x: Any, shape: Any, out: Any = None, dtype: Any = None) -> Implementation:
    if not isinstance(shape, types.BaseTuple | types.Integer):
        raise TypingError(f"the shape must be a tuple, which gives the result's rank, not {shape}")
    rank = len(shape) if isinstance(shape, types.BaseTuple) else 1
    run, sizes = _runner("reshape", _array(x), rank, out, dtype), _integers(shape, "the shape")
    return lambda x, shape, out=None, dtype=None: run((x,), None, sizes(shape), None, out)


def _index_select(
    x: Any, dim: Any, indices: Any, out: Any = None, dtype: Any = None
) -> Implementation:
    _check_integer(dim, "dim")
    table, as_array = indices, _same
    if not isinstance(indices, types.Array):
        _integers(indices, "indices")
        as_array = _as_int64(indices)
        is_one = isinstance(indices, types.Integer)
        table = types.Array(types.int64, 1 - is_one, "C")
    run = _runner("index_select", x, max(_array(x).ndim - 1, 0) + table.ndim, out, dtype, table)
    return lambda x, dim, indices, out=None, dtype=None: run(
        (x,), None, (dim,), as_array(indices), out
    )


def _concat(arrays: Any, dim: Any = 0, out: Any = None, dtype: Any = None) -> Implementation:
    inputs, table = _listed(arrays)
    if dim is None or dim == types.none:
        run = _runner("concat", inputs, 1, out, dtype)
        return lambda arrays, dim=0, out=None, dtype=None: run(arrays, table(arrays), (), None, out)
    _check_integer(dim, "dim")
    run = _runner("concat", inputs, inputs[0].ndim, out, dtype)
    return lambda arrays, dim=0, out=None, dtype=None: run(arrays, table(arrays), (dim,), None, out)


def _stack(arrays: Any, dim: Any = 0, out: Any = None, dtype: Any = None) -> Implementation:
    _check_integer(dim, "dim")
    inputs, table = _listed(arrays)
    run = _runner("stack", inputs, inputs[0].ndim + 1, out, dtype)
    return lambda arrays, dim=0, out=None, dtype=None: run(arrays, table(arrays), (dim,), None, out)


def _runner(
    name: str, x: Any, rank: int, out: Any, dtype: Any, indices: Any = None
) -> Implementation:
    """Return the `njit` function that makes a call, with the arguments of `entrance`."""
    has_out = not _is_none(out)
    site = Types(
        VERSION,
        name,
        tuple(_dtype(each.dtype) for each in (x if isinstance(x, list) else [x])),
        None if indices is None else _dtype(indices.dtype),
        None if _is_none(dtype) else _asked_dtype(dtype),
        _dtype(_array(out, "out").dtype) if has_out else None,
        not has_out or out.mutable,
    )
    enter, result_dtype = entrance(site, rank), site.result

    def into_out(arrays: Any, table: Any, numbers: Any, indices: Any, out: Any) -> Any:
        ticket, _ = enter(arrays, table, numbers, indices, out)
        if ticket:
            raise KeptError(ticket)
        return out

    def into_new(arrays: Any, table: Any, numbers: Any, indices: Any, out: Any) -> Any:
        ticket, shape = enter(arrays, table, numbers, indices, None)
        if not ticket:
            result = np.empty(shape, result_dtype)
            ticket, _ = enter(arrays, table, numbers, indices, result)
            if not ticket:
                return result
        raise KeptError(ticket)

    function = into_out if has_out else into_new
    # Functions that Numba has cached in different processes share any code that has one name.
    function.__qualname__ = f"{name}_{zlib.crc32(repr((site, rank)).encode())}"
    return _jitable(function)


def _is_none(argument: Any) -> bool:
    return argument is None or isinstance(argument, types.NoneType | types.Omitted)


def _array(x: Any, name: str = "the input") -> Any:
    if not isinstance(x, types.Array):
        raise TypingError(f"inside njit, {name} must be a NumPy array, not {x}")
    return x


def _check_integer(number: Any, name: str) -> None:
    if not isinstance(number, types.Integer | types.Omitted | int):
        raise TypingError(
            f"inside njit, {name} must be given by integers, not {number}: arrays have no layout "
            "there, so an axis has no letter"
        )


def _integers(numbers: Any, name: str) -> Implementation:
    """Return what turns one integer or several into a tuple or an array."""
    if isinstance(numbers, _LISTS) or (isinstance(numbers, types.Array) and numbers.ndim == 1):
        _check_integer(numbers.dtype, name)
        return _as_int64(numbers)
    for number in numbers if isinstance(numbers, types.BaseTuple) else [numbers]:
        _check_integer(number, name)
    return _same if isinstance(numbers, types.BaseTuple) else _one_tuple


def _as_int64(numbers: Any) -> Implementation:
    """Return what makes an array of integers. A huge uint64 must not come to count from the end."""
    kinds = (
        numbers if isinstance(numbers, types.BaseTuple) else [getattr(numbers, "dtype", numbers)]
    )
    return _saturated_array if set(kinds) == {types.uint64} else _int64_array


def _listed(arrays: Any) -> tuple[list[Any], Implementation]:
    """Return the types of some arrays, and what makes their table if they are a list."""
    if isinstance(arrays, _LISTS):
        return [_array(arrays.dtype, "each input")], _table
    if not isinstance(arrays, types.BaseTuple) or not len(arrays):
        raise TypingError(f"expected a list or a tuple of arrays, not {arrays}")
    return [_array(x, "each input") for x in arrays], _nothing


def _dtype(kind: Any) -> DType:
    try:
        dtype: DType = np.dtype(as_dtype(kind))
    except NumbaNotImplementedError:
        raise TypingError(f"{kind} is not a dtype of fixed size") from None
    return dtype


def _asked_dtype(dtype: Any) -> DType:
    if isinstance(dtype, types.DTypeSpec):
        return _dtype(dtype.dtype)
    name = dtype.literal_value if isinstance(dtype, types.StringLiteral) else None
    name = name or getattr(dtype, "typing_key", None)  # `float`, `int` and their like
    if not isinstance(name, str | type):
        raise TypingError(f"dtype must be known when the function compiles, not a {dtype}")
    try:
        return _dtype(numba.from_dtype(np.dtype(name)))
    except (TypeError, NumbaNotImplementedError):
        raise TypingError(f"Numba has no arrays of {name}") from None


@_jitable
def _same(value: Any) -> Any:
    return value


@_jitable
def _nothing(value: Any) -> None:
    return None


@_jitable
def _one_tuple(value: Any) -> Any:
    return (value,)


@_jitable
def _int64_array(values: Any) -> Any:
    return np.asarray(values).astype(np.int64)


@_jitable
def _saturated_array(values: Any) -> Any:
    result = _int64_array(values)
    for number in range(result.size):
        if result.flat[number] < 0:
            result.flat[number] = 2**63 - 1
    return result


@_jitable
def _table(arrays: Any) -> Any:
    rank = arrays[0].ndim if len(arrays) else 0
    table = np.empty((len(arrays), DESCRIPTION_HEAD + 2 * rank), np.int64)
    for number in range(len(arrays)):
        describe(arrays[number], table[number])
    return table


for _typer in _copy, _permute, _flip, _select, _reshape, _index_select, _concat, _stack:
    # Numba would compare the annotations of a typer with those of its implementation.
    overload(FUNCTIONS[Function[_typer.__name__[1:]]], strict=False)(_typer)
