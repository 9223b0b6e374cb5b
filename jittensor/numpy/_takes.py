"""NumPy's functions that pick items by index."""

import functools
from typing import Any

import numpy as np
from numpy import ndarray

from jittensor._call.operation import ALONG, PICK
from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._geometry.selection import LONGEST_MASK, true_positions
from jittensor.numpy._copies import flattened
from jittensor.numpy._dispatch import (
    Array,
    UnsupportedError,
    axis_number,
    destination,
    plain,
    replaces,
    run,
)
from jittensor_kernels.record import WORD


def _taken(x: Array, indices: Array, axis: Any, out: Any, mode: Any = "raise") -> Any:
    if indices.dtype.kind not in "iu" or (out is not None and destination(out).dtype != x.dtype):
        raise UnsupportedError
    x, axis = (flattened(x), 0) if axis is None else (x, axis_number(axis, x.ndim))
    if mode != "raise":
        indices = _in_range(indices, x, axis, mode)
    result = run((PICK, x, axis, indices), None, out)
    return result if result.ndim or out is not None else result[()]


def _in_range(indices: Array, x: Array, axis: int, mode: Any) -> Array:
    # The kernels need new indices. For entries no larger than one, that is the whole job.
    if mode not in ("wrap", "clip") or x.nbytes <= (extent := x.shape[axis]) * WORD:
        raise UnsupportedError
    indices = indices.astype(np.intp, copy=False)
    if mode == "clip":
        return np.asarray(np.minimum(np.maximum(indices, 0), extent - 1))
    # NumPy vectorizes a division by one number, but not a remainder.
    return np.asarray(indices - indices // extent * extent)


@replaces(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    return _taken(plain(a), plain(indices), axis, out, mode)


@replaces(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    mask = plain(condition)
    if mask.dtype.kind == "b" and mask.ndim == 1 and len(mask) <= LONGEST_MASK:
        indices: Array = true_positions(mask, int(np.count_nonzero(mask)))
    else:
        (indices,) = mask.nonzero()
    return _taken(plain(a), indices, axis, out)


@replaces(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if not (type(arr) is type(indices) is ndarray and indices.dtype.kind in "iu"):
        raise UnsupportedError
    x, axis = (flattened(arr), 0) if axis is None else (arr, axis_number(axis, arr.ndim))
    if indices.flags.c_contiguous:
        return run((ALONG, x, axis, indices))
    return run((ALONG, x, axis, indices), allocate=functools.partial(_empty_like, indices))


def _empty_like(indices: Array, shape: Shape, dtype: DType) -> Array:
    """Lay a result out as indexing does: by the order of the indices, once they are broadcast."""
    uses: Any = [["readonly"], ["writeonly", "allocate"]]
    both: Any = [indices, None]
    return np.nditer(both, ["zerosize_ok"], uses, [indices.dtype, dtype], itershape=shape).operands[
        1
    ]
