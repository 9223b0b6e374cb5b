"""NumPy's functions that join arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from jittensor._arrays.kind import Allocator
from jittensor._call.operation import JOIN, STACK
from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._geometry.views import dense_strides
from jittensor.numpy._casts import after_narrowing, before_narrowing, may_overflow
from jittensor.numpy._dispatch import (
    ROW_MAJOR,
    Array,
    UnsupportedError,
    axis_number,
    destination,
    plain,
    replaces,
    run,
)

Arrays = tuple[Array, ...]


def _listed(arrays: Any, ndim: int = 0, raised: Callable[[Array], Array] = plain) -> Arrays:
    """Return a sequence as plain arrays. Any with fewer than `ndim` axes goes through `raised`."""
    if type(arrays) not in (list, tuple, ndarray):
        raise UnsupportedError
    given = tuple(arrays)
    for x in given:
        if type(x) is not ndarray or x.ndim < ndim:
            return tuple([x if x.ndim >= ndim else raised(x) for x in map(plain, given)])
    return given


def _joined(form: int, arrays: Arrays, axis: Any, out: Any, dtype: Any, casting: Any) -> Any:
    if out is not None:
        if dtype is not None:
            raise UnsupportedError
        dtype = destination(out).dtype
    else:
        dtype = np.result_type(*arrays) if dtype is None else np.dtype(dtype)
    narrows, checked, allocate = False, None, ROW_MAJOR
    for x in arrays:
        if x.dtype is not checked:
            narrows |= may_overflow(checked := x.dtype, dtype, casting)
    if axis is not None:
        axis = axis_number(axis, ndim := arrays[0].ndim + (form == STACK))
        if out is None and ndim > 1:
            allocate = _allocator(form, arrays, axis)
    if not narrows:
        return run((form, arrays, axis), None, out, dtype, allocate)
    before_narrowing(arrays, out)
    return after_narrowing(run((form, arrays, axis), None, out, dtype, allocate))


def _allocator(form: int, arrays: Arrays, axis: int) -> Any:
    for x in arrays:
        if x.ndim > 1 and not x.flags.c_contiguous:
            new = (*[slice(None)] * axis, None)
            allocate: Allocator = functools.partial(
                _empty_like_all, [x[new] for x in arrays] if form == STACK else arrays
            )
            return allocate
    return ROW_MAJOR


def _empty_like_all(arrays: Sequence[Array], shape: Shape, dtype: DType) -> Array:
    """An axis moves outside another if every input that has both agrees, as in NumPy."""
    order: list[int] = []
    for axis in range(len(shape)):
        place = axis
        for at in reversed(range(axis)):
            other = order[at]
            votes = [
                abs(x.strides[axis]) > abs(x.strides[other])
                for x in arrays
                if x.shape[axis] != 1 and x.shape[other] != 1
            ]
            if not all(votes):
                break
            place = at if votes else place
        order.insert(place, axis)
    return ndarray(shape, dtype, strides=dense_strides(shape, dtype.itemsize, tuple(order)))


@replaces(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    listed = _listed(arrays)
    # A Python number takes the dtype of the arrays beside it.
    if axis is None and any(type(x) in (int, float, complex) for x in arrays):
        raise UnsupportedError
    return _joined(JOIN, listed, axis, out, dtype, casting)


@replaces(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if axis is None:
        raise UnsupportedError
    return _joined(STACK, _listed(arrays), axis, out, dtype, casting)


@replaces(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    arrays = _listed(tup, 1, np.atleast_1d)
    return _joined(JOIN, arrays, 0 if arrays[0].ndim == 1 else 1, None, dtype, casting)


@replaces(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return _joined(JOIN, _listed(tup, 2, _as_row), 0, None, dtype, casting)


@replaces(np.dstack)
def dstack(tup: Any) -> Any:
    return _joined(JOIN, _listed(tup, 3, _as_plane), 2, None, None, "same_kind")


@replaces(np.column_stack)
def column_stack(tup: Any) -> Any:
    return _joined(JOIN, _listed(tup, 2, _as_column), 1, None, None, "same_kind")


def _as_row(x: Array) -> Array:
    return x[None] if x.ndim else x[None, None]


def _as_column(x: Array) -> Array:
    return x[:, None] if x.ndim else x[None, None]


def _as_plane(x: Array) -> Array:
    return (x if x.ndim == 2 else _as_row(x))[:, :, None]
