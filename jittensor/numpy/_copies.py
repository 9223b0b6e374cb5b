"""NumPy's functions that copy one array whole."""

from typing import Any

import numpy as np
from numpy import empty_like, ndarray

from jittensor._geometry.axes import reshaped
from jittensor._ops.assign import assigned
from jittensor.numpy._casts import is_one_loop, may_overflow, run_narrowing
from jittensor.numpy._dispatch import Array, UnsupportedError, destination, plain, replaces, run

_ORDERS = {spelling: order for order in "CFAK" for spelling in (order, order.lower())} | {None: "C"}


def _copied(x: Any, dtype: Any, order: Any) -> Any:
    # From a list, NumPy has to build the array anyway, and that is the copy.
    if type(x) is not ndarray or x.dtype.hasobject:
        raise UnsupportedError
    if dtype is None:
        dtype, narrows = x.dtype, False
    else:
        dtype = np.dtype(dtype)
        narrows = may_overflow(x.dtype, dtype, "unsafe")
    is_row_major = order == "C" or (order == "K" and x.flags.c_contiguous)
    out = None if is_row_major else empty_like(x, dtype, order)
    if not narrows:
        return run(x, None, out, dtype)
    return x.astype(dtype, order) if is_one_loop(x, out, dtype) else run_narrowing(x, out, dtype)


@replaces(np.copy)
def copy(a: Any, order: Any = "K", subok: bool = False) -> Any:
    return _copied(a, None, order)


@replaces(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: Any = True, device: Any = None) -> Any:
    if dtype is None or type(copy) is not bool or device not in (None, "cpu"):
        raise UnsupportedError
    if not copy and type(x) is ndarray and x.dtype == np.dtype(dtype):
        return x.astype(dtype, copy=False)
    return _copied(x, dtype, "K")


@replaces(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    if type(a) is ndarray and a.flags.c_contiguous and _keeps_dtype(a, dtype):
        return np.ascontiguousarray(a, dtype)
    return _dense(a, dtype, "C")


@replaces(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    if type(a) is ndarray and a.flags.f_contiguous and _keeps_dtype(a, dtype):
        return np.asfortranarray(a, dtype)
    return _dense(a, dtype, "F")


def _dense(x: Any, dtype: Any, order: str) -> Any:
    result = _copied(x, dtype, order)
    return result if result.ndim else result[None]


def _keeps_dtype(x: Array, dtype: Any) -> bool:
    return dtype is None or x.dtype == np.dtype(dtype)


@replaces(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if where is not True:
        raise UnsupportedError
    dst = destination(dst)
    if type(src) in (int, float, complex):  # These take the dtype of `dst` if they fit in it.
        np.copyto(item := np.empty((), dst.dtype), src, casting)
        src = item
    src = plain(src)
    if src.ndim and src.shape != dst.shape:
        src = assigned(src, dst.shape)
    if not may_overflow(src.dtype, dst.dtype, casting):
        run(src, dst.shape, dst)
    elif is_one_loop(src, dst, dst.dtype):
        raise UnsupportedError
    else:
        run_narrowing(src, dst, dst.dtype, inputs=(src,))


@replaces(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: Any = None) -> Any:
    x, order = plain(a), _ORDERS[order]
    if copy is not None and copy is not True:
        raise UnsupportedError
    if not copy and order == "C" and x.flags.c_contiguous:
        return x.reshape(shape)
    try:
        view = x.reshape(shape, order=order, copy=False)
    except ValueError:
        if order == "K":
            raise
    else:
        if not copy:
            return view
    shape = reshaped(x.shape, x.size, shape, True)
    if order == "F" or (order == "A" and x.flags.fnc):
        return run(x.T, shape[::-1]).T
    return run(x, shape)


def flattened(x: Array) -> Any:
    return x.ravel() if x.flags.c_contiguous else run(x, (x.size,))


@replaces(np.ravel)
def ravel(a: Any, order: Any = "C") -> Any:
    x, order = plain(a), _ORDERS[order]
    if order == "C":
        return flattened(x)
    if order == "F" or x.flags.fnc:
        return flattened(x.T)
    if order == "A" or x.flags.c_contiguous:
        return flattened(x)
    if 0 in x.strides:  # Such an axis has no place in memory, and NumPy's iterator picks one.
        raise UnsupportedError
    return flattened(x.transpose(sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))))
