"""Steps on views that NumPy lacks or takes slowly. They trust their arguments, and read nothing."""

from collections.abc import Sequence
from typing import Any

from numpy import ndarray
from numpy.typing import NDArray

from jittensor._checks import MAX_RANK, Shape, check_size
from jittensor._dtypes import DType
from jittensor_kernels import entry
from jittensor_kernels.memory_views import ORIGIN, opaque

View = NDArray[Any]
"""A NumPy array used for its geometry. It may be `Opaque`, so take only views of it.

While PyTorch traces, a stand-in takes its place. That has no strides, and a method for each step
here that needs them.
"""

ALL, BACKWARDS = slice(None), slice(None, None, -1)
BEFORE = [(ALL,) * axis for axis in range(MAX_RANK + 1)]
"""What goes before an index to apply it to each axis."""


def narrowed(x: View, axis: int, start: int, stop: int) -> View:
    return x[(*BEFORE[axis], slice(start, stop))]


def flipped(x: View, axes: Sequence[int]) -> View:
    for axis in axes:
        x = x[(*BEFORE[axis], BACKWARDS)]
    return x


def broadcast(x: View, shape: Shape) -> View:
    if not isinstance(x, ndarray):
        return x.broadcast(shape)
    added = len(shape) - x.ndim
    steps = zip(x.shape, shape[added:], x.strides, strict=True)
    strides = (0,) * added + tuple([step if old == new else 0 for old, new, step in steps])
    view: View = entry.strided(x, 0, shape, strides)
    return view


def unrepeated(x: View) -> View:
    """Return `x` with one position of each axis that only repeats its items."""
    return x[(*[ALL if stride else slice(1) for stride in x.strides], ...)]


def repeated(x: View, axis: int, count: int) -> View:
    """Return `x` several times over, on a new axis at position `axis`."""
    if not isinstance(x, ndarray):
        return x.repeated(axis, count)
    shape, strides = [*x.shape], [*x.strides]
    shape.insert(axis, count)
    strides.insert(axis, 0)
    try:
        view: View = entry.strided(x, 0, tuple(shape), tuple(strides))
    except ValueError:
        check_size(tuple(shape), x.itemsize)
        raise
    return view


def windows(x: View, axis: int, size: int, step: int, inner: int) -> View:
    """Make `axis` count the whole windows along it. Their items get a new axis, at `inner`."""
    if not isinstance(x, ndarray):
        return x.windows(axis, size, step, inner)
    shape, strides = [*x.shape], [*x.strides]
    count, stride = (shape[axis] - size) // step + 1, strides[axis]
    shape[axis], strides[axis] = count, stride * step if count > 1 else stride
    shape.insert(inner, size)
    strides.insert(inner, stride)
    view: View = entry.strided(x, 0, tuple(shape), tuple(strides))
    return view


def dense_strides(shape: Shape, itemsize: int, order: Sequence[int] | None = None) -> Shape:
    """Return strides with no gaps, for axes that lie in `order` from the outermost."""
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return tuple(strides)


def has_strides(x: View, strides: Shape) -> bool:
    """Compare strides, ignoring those that never step."""
    axes = zip(x.shape, x.strides, strides, strict=True)
    return not x.size or all(extent == 1 or own == other for extent, own, other in axes)


def span(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int]:
    """Return the first byte touched and the one past the last, counted from the first item."""
    if 0 in shape:
        return 0, 0
    low, high = 0, itemsize
    for extent, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (extent - 1) * stride
        else:
            high += (extent - 1) * stride
    return low, high


def shape_only(shape: Shape, dtype: DType, strides: Shape | None = None, low: int = ORIGIN) -> View:
    """Return an array with no memory, from the address `low` on. It is row-major by default."""
    if strides is None:
        strides = dense_strides(shape, dtype.itemsize)
    return opaque(low - span(shape, strides, 0)[0], shape, strides, dtype)
