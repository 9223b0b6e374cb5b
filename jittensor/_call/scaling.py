"""`scale` and `bias`: a table of pairs, and which of them each item takes.

A coefficient index is a view with the input's shape, whose offset at each item is the index of that
item's pair. The recipe transforms it like the input, so each pair stays with its items.
"""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jittensor._arrays.operand import new_tuple
from jittensor._arrays.transfer import argument_values
from jittensor._call.exact import table_for, with_integers_kept
from jittensor._call.operation import Operation
from jittensor._checks import SYMBOLS, Shape, brief, integer, per_axis
from jittensor._dtypes import as_dtype
from jittensor._geometry.axes import Dim, axis_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor_kernels import entry
from jittensor_kernels.conversions import is_number
from jittensor_kernels.memory_views import ORIGIN, opaque

_NO_ITERATORS = frozenset({int, str, bool, tuple, list, dict, np.ndarray, type(None)})
_NO_NUMBERS = (str, bytes, type(None))
_BYTE, _FLOAT64 = np.dtype(np.uint8), np.dtype(np.float64)
_HIGHEST_FLOAT = sys.float_info.max


class Scaling(NamedTuple):
    pairs: NDArray[Any]
    """Our own copy of one (scale, bias), or of one for each index of `dim`.

    They are float64, or Python's own numbers if float64 would round an integer among them.
    """
    dim: Dim | None = None

    @property
    def length(self) -> int | None:
        return len(self.pairs) if self.pairs.ndim > 1 else None

    def coefficient_index(self, shape: Shape, tag: Tag | None) -> View:
        strides = [0] * len(shape)
        for axis, weight in scaled_axes(self.dim, self.length, shape, tag):
            strides[axis] = weight
        return opaque(ORIGIN, shape, tuple(strides), _BYTE)


class Shift(Scaling):
    """A bias with no scale, which remembers the caller's object since that may have a unit."""

    bias: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Scaling, tuple(self)


class TrackedScaling(NamedTuple):
    """A scale and a bias of which PyTorch or JAX tracks one or both, so they cannot be read."""

    scale: Any
    bias: Any
    dim: Dim | None
    normalization: tuple[float, float, bool] | None = None
    """The ends of a value range and `swap_rb`, if the two are really a mean and a deviation."""


def is_tracked(values: Any) -> bool:
    """Say whether `real_values` has left its argument unread."""
    return type(values) is not float and type(values) is not np.ndarray


def scaled_axes(
    dim: Dim | None, length: int | None, shape: Shape, tag: Tag | None
) -> list[tuple[int, int]]:
    """Return the axes that `length` pairs lie along, each with the pairs that one step passes."""
    if isinstance(dim, str) and tag:
        tag.layout.axis(dim)
        size, axes = tag.sizes(shape)[dim.upper()], tag.layout._digits(dim.upper())
    else:
        axis = axis_of(dim, len(shape))
        size, axes = shape[axis], [(axis, 1)]
    if length is not None and length != size:
        raise ValueError(
            f"scale and bias need {size} values along axis {dim!r} of shape {shape}, not {length}"
        )
    return axes


def scaling_of(scale: Any, bias: Any, scale_dim: Any) -> Scaling | TrackedScaling | None:
    if scale is None and bias is None:
        if scale_dim is not None:
            raise ValueError(f"scale_dim={brief(scale_dim)} needs scale= or bias=")
        return None
    shift = bias if scale is None else None
    # Adding -0.0 changes nothing, not even the sign of a zero.
    scale, bias = 1.0 if scale is None else scale, -0.0 if bias is None else bias
    pairs = entry.pairs(scale, bias)
    if pairs is None:
        given = _real_numbers(scale, "scale"), _real_numbers(bias, "bias")
        scale, bias = map(_as_floats, given)
        if (pairs := entry.pairs(scale, bias)) is None:
            check_same_length(scale, bias, "scale and bias")
            if scale_dim is None and (lengths := _lengths(scale, bias)):
                raise _no_axis_error(lengths[0])
            return TrackedScaling(scale, bias, scale_dim)
        pairs = with_integers_kept(pairs, *given)
    else:
        shift = None
    if scale_dim is None:
        if pairs.ndim > 1:
            raise _no_axis_error(len(pairs))
    elif not isinstance(scale_dim, str):
        scale_dim = integer(scale_dim, "scale_dim")
    if shift is None:
        return new_tuple(Scaling, (pairs, scale_dim))
    shifting = Shift(pairs, scale_dim)
    shifting.bias = shift
    return shifting


def lone_scaling(scale: Any, bias: Any) -> Scaling | TrackedScaling | None:
    """Return the scaling of a function that has no `scale_dim`."""
    for value in scale, bias:
        if isinstance(value, list | tuple) or _lengths(value):
            raise ValueError(f"this function takes one scale and one bias, not {brief(value)}")
    return scaling_of(scale, bias, None)


def _no_axis_error(length: int) -> ValueError:
    return ValueError(
        f"a scale or bias of {length} values needs scale_dim=, the input's axis that they lie along"
    )


def real_values(value: Any, what: str) -> Any:
    """Return a float, a 1-D array of float64, or the value itself if it is tracked."""
    return _as_floats(_real_numbers(value, what))


def _as_floats(values: Any) -> Any:
    if type(values) is not np.ndarray:
        return values
    return values.astype(np.float64) if values.ndim else float(values)


def _real_numbers(value: Any, what: str) -> Any:
    """Return what `real_values` does, but with every bit of any integer."""
    if type(value) is float or type(value).__name__ in SYMBOLS:
        return value
    if isinstance(value, np.floating):
        return float(value)
    entries = value if type(value) in (list, tuple) else [value]
    if all(type(n) is float or (type(n) is int and abs(n) <= _HIGHEST_FLOAT) for n in entries):
        return np.array(value, object)
    array: Any = None if isinstance(value, _NO_NUMBERS) else argument_values(value)
    is_read = type(array) is np.ndarray
    dtype = None if array is None else array.dtype if is_read else as_dtype(array.dtype)
    if dtype is None or not is_number(dtype) or dtype.kind == "c":
        raise TypeError(f"{what} must be a real number or a 1-D array of them, not {brief(value)}")
    if array.ndim > 1:
        raise ValueError(f"{what} must be a number or 1-D, not of shape {array.shape}")
    return array


def _lengths(*both: Any) -> list[int]:
    return [values.shape[0] for values in both if getattr(values, "ndim", 0)]


def check_same_length(first: Any, second: Any, what: str) -> None:
    lengths = _lengths(first, second)
    if len(lengths) > 1 and lengths[0] != lengths[1]:
        raise ValueError(f"{what} must have the same length, not {lengths[0]} and {lengths[1]}")


def scaling_table(
    scaling: Scaling, operation: Operation, view: Any, tag: Any, args: Any, dtype: Any, out: Any
) -> Any:
    """Return the arguments for the recipe, and the scaling as the entry point takes it."""
    pairs, dim = scaling
    if pairs.dtype is not _FLOAT64 or (pairs.size and not pairs.item(0) % 1):
        if operation.updates:
            dtype, inputs = view[0].dtype, view[1:]
        else:
            inputs = view if operation.takes_list else (view,)
        pairs = table_for(pairs, inputs, dtype, out)
    if dim is None:
        return args, (pairs, None, ORIGIN)
    args = _repeatable(args)
    if operation.coefficient_index:
        index = operation.coefficient_index(view, tag, args, scaling)
    else:
        index = scaling.coefficient_index(view.shape, tag)
    source = index if type(index) is int else operation.recipe(index, tag, args)[0]
    if pairs.ndim == 1:
        return args, (pairs, None, ORIGIN)
    if tag and isinstance(dim, str) and type(source) is not int:
        # The padding of a last block is numbered too.
        tags = tag if operation.takes_list else [tag]
        spare = max(each.layout._blocks.get(dim.upper(), 0) for each in tags if each)
        pairs = (
            np.concatenate([pairs, np.zeros((spare, pairs.shape[1]), pairs.dtype)])
            if spare
            else pairs
        )
    return args, (pairs, source, ORIGIN)


def _repeatable(args: Any) -> Any:
    """Read any iterator among the arguments, since a recipe will go through them twice."""
    if type(args) is not tuple:
        return per_axis(args, "an argument") if isinstance(args, Iterator) else args
    return args if _NO_ITERATORS.issuperset(map(type, args)) else tuple(map(_repeatable, args))
