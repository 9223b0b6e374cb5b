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
from jittensor._geometry.views import BEFORE, dense_strides
from jittensor.numpy._casts import may_overflow, run_narrowing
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
from jittensor_kernels import entry

Arrays = tuple[Array, ...]


def _listed(arrays: Any) -> Arrays:
    """Return a sequence as plain arrays."""
    if type(arrays) not in (list, tuple, ndarray):
        raise UnsupportedError
    given = tuple(arrays)
    return entry.views(given, 0, True) or tuple(map(plain, given))


def _at_least(arrays: Arrays, ndim: int, raised: Callable[[Array], Array]) -> Arrays:
    return tuple([x if x.ndim >= ndim else raised(x) for x in arrays])


def _are_vectors(arrays: Arrays) -> bool:
    """Vectors are stacked as they are, which saves making a view of each."""
    return arrays[0].ndim == 1 and {x.ndim for x in arrays} == {1}


def _joined(form: int, arrays: Arrays, axis: Any, out: Any, dtype: Any, casting: Any) -> Any:
    own, ndim = arrays[0].dtype, arrays[0].ndim
    converts = not (out is dtype is None and casting == "same_kind" and own.isbuiltin)
    if axis is not None and not (type(axis) is int and 0 <= axis < ndim):
        axis = axis_number(axis, ndim + (form == STACK))
    for x in arrays:
        if x.dtype is not own:
            converts = True
            break
    allocate: Allocator = ROW_MAJOR
    for x in arrays if ndim > 1 and axis is not None else ():
        if not x.flags.c_contiguous:
            alike = [x[(*BEFORE[axis], None)] for x in arrays] if form == STACK else arrays
            allocate = functools.partial(_empty_like_all, alike)
            break
    if converts:
        dtype = _result_dtype(arrays, out, dtype)
        if sum(may_overflow(each, dtype, casting) for each in {x.dtype for x in arrays}):
            return run_narrowing((form, arrays, axis), out, dtype, allocate, arrays)
    return run((form, arrays, axis), None, out, dtype, allocate)


def _result_dtype(arrays: Arrays, out: Any, dtype: Any) -> DType:
    if out is None:
        return np.result_type(*arrays) if dtype is None else np.dtype(dtype)
    if dtype is not None:
        raise UnsupportedError
    return destination(out).dtype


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
    arrays = _at_least(_listed(tup), 1, np.ravel)
    return _joined(JOIN, arrays, 0 if arrays[0].ndim == 1 else 1, None, dtype, casting)


@replaces(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    if _are_vectors(arrays := _listed(tup)):
        return _joined(STACK, arrays, 0, None, dtype, casting)
    return _joined(JOIN, _at_least(arrays, 2, _as_row), 0, None, dtype, casting)


@replaces(np.dstack)
def dstack(tup: Any) -> Any:
    return _joined(JOIN, _at_least(_listed(tup), 3, _as_plane), 2, None, None, "same_kind")


@replaces(np.column_stack)
def column_stack(tup: Any) -> Any:
    if _are_vectors(arrays := _listed(tup)):
        return _joined(STACK, arrays, 1, None, None, "same_kind")
    return _joined(JOIN, _at_least(arrays, 2, _as_column), 1, None, None, "same_kind")


def _as_row(x: Array) -> Array:
    return x[None] if x.ndim else x[None, None]


def _as_column(x: Array) -> Array:
    return x[:, None] if x.ndim else x[None, None]


def _as_plane(x: Array) -> Array:
    return (x if x.ndim == 2 else _as_row(x))[..., None]
