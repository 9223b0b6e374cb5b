"""Arrays that are read on demand, such as h5py's and Zarr's: a shape, a dtype and slicing."""

import contextlib
import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor._arrays.kind import LITERALS, UnknownKind
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.meanings import bare
from jittensor._arrays.operand import Operand, of_ndarray
from jittensor._call.call import Request, call
from jittensor._call.inference import infer
from jittensor._call.scaling import Scaling
from jittensor._checks import as_shape, integer
from jittensor._devices.device import CPU
from jittensor._dtypes import movable
from jittensor._geometry.axes import axis_of, replaced
from jittensor._geometry.views import ALL, View, imagined, narrowed
from jittensor._ops.index_select import INDEX_SELECT

_PROTOCOLS = ("__array_interface__", "__dlpack__", "__cuda_array_interface__", "__buffer__")
_RESCALED_BY = ("scale_factor", "add_offset", "slope")
"""With one of these, netCDF4 and NiBabel give another dtype than the stored one that they name."""

_FEW_READS = 64
_WORTH_A_READ = 64 << 10
"""Past a few reads, so many unwanted bytes cost less than one read more."""
_MAX_READ = 8 << 20


def is_dataset(x: Any) -> bool:
    # pandas has its values in memory, and may take a slice for one of labels.
    if isinstance(x, LITERALS) or any(hasattr(type(x), name) for name in (*_PROTOCOLS, "iloc")):
        return False
    return hasattr(type(x), "__getitem__") and hasattr(x, "shape") and hasattr(x, "dtype")


class DatasetKind(UnknownKind):
    def read(self, x: Any) -> Operand | None:
        return self.describe(x) if _has_memory(x) else None

    def describe(self, x: Any) -> Operand:
        if hasattr(x, "__array__") or _has_memory(x) or _declared(x) is None:
            return super().describe(x)
        return of_ndarray(bare(x[(ALL,) * len(x.shape)]))

    def outline(self, x: Any) -> Operand:
        view = _declared(x)
        return self.describe(x) if view is None else Operand(view, None, CPU, None)

    def defer(self, request: Request) -> Any:
        """Read what the call needs, and make it on that."""
        operation, x, args, out, dtype, scaling = request
        if operation.takes_list:
            x = tuple([self._whole(each) if kind_of(each) is self else each for each in x])
        elif operation.name in ("select", "index_select") and (part := _needed(request)):
            operation, x, args, out, dtype, scaling = part
        else:
            x = self._whole(x)
        return call(operation, x, args, out, dtype, scaling)

    def _whole(self, x: Any) -> Any:
        return x if _has_memory(x) else self.describe(x).view


def _has_memory(x: Any) -> bool:
    with contextlib.suppress(TypeError), memoryview(x):
        return True
    return any(hasattr(x, name) for name in _PROTOCOLS)


def _declared(x: Any) -> View | None:
    """Return the geometry that `x` says it has, if that is an array's."""
    try:
        dtype = movable(np.dtype(x.dtype))
        shape = as_shape(x.shape, dtype.itemsize)
    except (TypeError, ValueError, AttributeError):
        return None
    if not shape or 0 in shape or not dtype.itemsize or _has_memory(x):
        return None
    if any(hasattr(x, name) for name in _RESCALED_BY):
        dtype = np.asarray(x[(slice(0, 1),) * len(shape)]).dtype
    return imagined(shape, dtype)


def _needed(request: Request) -> Request | None:
    """Return the same selection from only the planes that it names, if that saves any reading."""
    operation, x, (dim, given), _, _, scaling = request
    (tag,) = operation.fixed_tag or (None,)
    if (whole := _declared(x)) is None or (tag and tag.blocked_sizes):
        return None
    infer(
        request._replace(out=None, dtype=_result_dtype(request)), [Operand(whole, tag, CPU, None)]
    )
    axis, is_one = axis_of(dim, whole.ndim, tag), operation.name == "select"
    indices, extent = np.asarray(integer(given, "an index") if is_one else given), whole.shape[axis]
    if indices.size >= extent:
        return None
    wanted, places = np.unique(indices.astype(np.int64) % extent, return_inverse=True)
    if (
        isinstance(scaling, Scaling)
        and scaling.length
        and axis_of(scaling.dim, whole.ndim, tag) == axis
    ):
        scaling = scaling._replace(pairs=scaling.pairs[wanted])
    args = dim, 0 if is_one else places.reshape(indices.shape)
    return request._replace(x=_planes(x, whole, axis, wanted), args=args, scaling=scaling)


def _result_dtype(request: Request) -> Any:
    out = request.out
    return request.dtype if out is None else kind_of(out).destination(out).view.dtype


def _planes(x: Any, whole: View, axis: int, wanted: NDArray[np.int64]) -> NDArray[Any]:
    """Read increasing indices of an axis. Slices are all that every library takes."""
    shape, planes = replaced(whole.shape, axis, len(wanted)), None
    for first, last in itertools.pairwise(_read_edges(x, whole, axis, wanted)):
        start, stop = int(wanted[first]), int(wanted[last - 1]) + 1
        key = [ALL] * whole.ndim
        key[axis] = slice(start, stop)
        slab = bare(x[tuple(key)])
        if slab.shape != replaced(whole.shape, axis, stop - start):
            raise TypeError(f"a slice of this {type(x).__name__} is not a dense array")
        if slab.shape == shape:
            return slab
        planes = np.empty(shape, slab.dtype) if planes is None else planes
        part = narrowed(planes, axis, first, last)
        call(INDEX_SELECT, slab, (axis, wanted[first:last] - start), part, None, None)
    return np.empty(shape, whole.dtype) if planes is None else planes


def _read_edges(x: Any, whole: View, axis: int, wanted: NDArray[np.int64]) -> list[int]:
    """Divide the indices among reads. Those in one stored chunk share a read, to decode it once."""
    plane = whole.itemsize * math.prod(replaced(whole.shape, axis))
    chunks: Any = getattr(x, "chunks", None)
    has_gap = np.diff(wanted) > 1
    is_chunked = isinstance(chunks, tuple) and len(chunks) == whole.ndim
    near = chunks[axis] if is_chunked and isinstance(chunks[axis], int) else 1
    if has_gap.sum() >= _FEW_READS:
        near *= max(_WORTH_A_READ // plane // near, 1)
    most = near * max(_MAX_READ // plane // near, 1)
    is_cut = (has_gap & (np.diff(wanted // near) > 0)) | (np.diff(wanted // most) > 0)
    return [0, *(np.flatnonzero(is_cut) + 1).tolist(), len(wanted)] if len(wanted) else []
