"""Fill values, converted on the host to the dtype that they fill."""

import functools
import marshal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor._arrays.meanings import bare
from jittensor._checks import brief
from jittensor._dtypes import DType, number_of
from jittensor_kernels.conversions import is_number


def as_constant(value: Any, dtype: DType) -> NDArray[Any]:
    """Return a scalar, nested lists or a NumPy array as a new C-contiguous array of `dtype`."""
    if type(value) is int or type(value) is float:
        return _remembered(marshal.dumps(value), dtype).copy()
    return _converted(value, dtype)


@functools.lru_cache(maxsize=64)
def _remembered(number: bytes, dtype: DType) -> NDArray[Any]:
    """Take a number as bytes, since -0.0 equals 0 as a key, and NaN nothing."""
    return _converted(marshal.loads(number), dtype)


def _converted(value: Any, dtype: DType) -> NDArray[Any]:
    if type(value) is int and value == 0 and dtype.kind not in "SU":
        return np.zeros((), dtype)
    if value is None:
        raise TypeError(f"None is not a value of dtype {dtype}")
    if not dtype.itemsize:  # NumPy would widen such a dtype to fit the value.
        return np.ndarray(np.shape(value), dtype)
    if not is_number(dtype):
        return np.array(value, dtype, order="C")
    given = bare(value)
    if dtype.kind in "iu" and given.dtype.kind == "f" and type(value) in (list, tuple):
        # One float in a list makes NumPy round the integers beside it.
        entries = np.array(value, object)
        if any(type(entry) is int and abs(entry) > 2**53 for entry in entries.flat):
            constants = [_converted(entry, dtype) for entry in entries.flat]
            return np.array(constants, dtype).reshape(given.shape)
    if isinstance(value, int) and given.dtype.hasobject:
        raise ValueError(f"{brief(value)} does not fit in 64 bits: pass a float")
    if not is_number(given.dtype) or (given.dtype.kind == "c" and dtype.kind != "c"):
        raise TypeError(f"{brief(value)} is not a value of dtype {dtype}")
    if dtype.kind not in "fc" and given.dtype.kind not in "biu" and _loses_nan(given, dtype):
        raise ValueError(f"{dtype} has no NaN: choose another value, or a dtype that has one")
    if (number := number_of(dtype)) and number.is_integer and given.size:
        low, high = number.limits
        if given.dtype.kind not in "biu":
            return _saturated(given.astype(np.float64), dtype, low, high)
        if int(given.min()) < low or int(given.max()) > high:
            raise ValueError(f"{brief(value)} does not fit in {dtype}, which holds {low} to {high}")
    with np.errstate(all="ignore"):
        if dtype.itemsize == 1 and _lacks_infinity(dtype):
            import ml_dtypes  # The dtype is one of its own, so it is loaded already.

            highest = float(ml_dtypes.finfo(dtype).max)
            given = np.array(given.astype(np.float64).clip(-highest, highest))
        return given.astype(dtype, order="C")


def _lacks_infinity(dtype: DType) -> bool:
    is_float8 = dtype.type.__name__.startswith("float8")
    return is_float8 and not np.isinf(np.float32("inf").astype(dtype))


def _loses_nan(values: NDArray[Any], dtype: DType) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.isnan(values).any() and not np.isnan(np.float32("nan").astype(dtype)))


def _saturated(values: NDArray[np.float64], dtype: DType, low: int, high: int) -> NDArray[Any]:
    inside = (values > low) & (values < high)
    result = np.where(inside, values, 0).astype(dtype, order="C")
    result[values <= low] = low
    result[values >= high] = high
    return result
