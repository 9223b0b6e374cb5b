"""xarray's arrays: a call is made on the array inside, with each dimension's name as its axis."""

import itertools
from collections.abc import Mapping
from typing import Any

import xarray
from numpy.exceptions import AxisError

from jittensor._arrays.kind import LITERALS, Kind
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.meanings import check_dims_order, check_same_dims
from jittensor._arrays.operand import Operand
from jittensor._call.call import Request, call
from jittensor._checks import SETS, brief, per_axis
from jittensor._elementwise.function import elementwise, outs_of
from jittensor._geometry.axes import permutation

_OWN_NAMES = frozenset({"normalize", "rearrange", "repeat", "to_layout"})
"""The operations that name axes by a pattern or a layout."""

_OTHER_TEXT = frozenset({"pad", "pad_stack", "stack"})
"""Those whose text is a mode, a side or a value, but for the keys of a mapping."""


class XarrayKind(Kind):
    has_metadata = is_wrapper = True

    def read(self, x: Any) -> None:
        return None

    def describe(self, x: Any) -> Operand:
        return kind_of(data := x.data).describe(data)

    def outline(self, x: Any) -> Operand:
        return kind_of(data := _inside(x)).outline(data)

    def destination(self, x: Any) -> Operand:
        return kind_of(data := _inside(x)).destination(data)

    def defer(self, request: Request) -> Any:
        operation, x, args, out, dtype, scaling = request
        arrays = x if operation.takes_list else (x,)
        first = next(filter(_is_named, arrays))
        if operation.updates:
            check_dims_order(arrays, first.dims)
        else:
            check_same_dims(arrays)
        dims, has_layout = first.dims, any(operation.fixed_tag or ())
        if operation.name not in _OWN_NAMES and not has_layout:
            check_dims_order(args if isinstance(args, tuple) else (), dims)
            args = _numbered(args, dims, operation.name not in _OTHER_TEXT)
            if scaling is not None and isinstance(scaling.dim, str):
                scaling = scaling._replace(dim=_axis(scaling.dim, arrays[-1], dims))
        if operation.name == "permute":
            args = permutation(args, first.shape, *operation.fixed_tag or ())
            dims = tuple([dims[axis] for axis in args])
        if operation.name not in _OWN_NAMES:
            check_dims_order((out,), dims)

        # Dask would refuse `out` or a plan's layout, so there its array is read as a dataset is.
        reads_now = has_layout or (out is not None and not operation.updates)
        inner = tuple([_inside(each, reads_now) for each in arrays])
        target = _inside(out)
        if operation.updates and out is not None:
            inner = (target, *inner[1:])
            target = target if kind_of(target).is_mutable else None
        result = call(
            operation, inner if operation.takes_list else inner[0], args, target, dtype, scaling
        )
        if target is not None:
            return out
        if operation.name not in ("copy", "permute"):
            return result
        named = (first if dims == first.dims else first.transpose(*dims)).copy(False, result)
        if scaling is not None or named.dtype != first.dtype:
            named.encoding = {}  # It says how the old values were stored.
        return named

    def defer_elementwise(self, function: Any, arrays: Any, out: Any, dtype: Any) -> Any:
        outs = outs_of(out)
        widest = _widest([x for x in (*arrays, *outs) if _is_named(x)])
        inner = [_inside(x, bool(outs)) for x in arrays]
        targets = tuple(map(_inside, outs)) or None
        results = elementwise(function, *inner, out=targets, dtype=dtype)
        is_wrapped = _is_named(next((x for x in arrays if not isinstance(x, LITERALS)), None))
        named = []
        for result, target in itertools.zip_longest(outs_of(results), outs):
            if target is None and is_wrapped and result.shape == widest.shape:
                target = widest.copy(False, result)
                target.attrs, target.encoding = {}, {}  # They describe the old values.
            named.append(result if target is None else target)
        return tuple(named) if type(results) is tuple else named[0]


class _Unread:
    """A variable of an open file as a dataset, so that a selection reads only what it needs."""

    def __init__(self, x: Any) -> None:
        self._x, self.shape, self.dtype = x, x.shape, x.dtype

    def __getitem__(self, key: Any) -> Any:
        return self._x[key].data


def _is_named(x: Any) -> bool:
    return isinstance(kind_of(x), XarrayKind)


def _inside(x: Any, reads_now: bool = False) -> Any:
    if not _is_named(x):
        return x
    is_unread = reads_now if x.chunks else not getattr(x, "_in_memory", True)
    return _Unread(x) if is_unread and x.ndim and x.size else x.data


def _widest(arrays: list[Any]) -> Any:
    """Return the array with the most dimensions, if items at one position have the same labels."""
    widest = max(arrays, key=lambda x: x.ndim)
    for x in arrays:
        if x.dims != widest.dims[widest.ndim - x.ndim :]:
            check_same_dims((widest, x))
    xarray.align(*[x for x in arrays if isinstance(x, xarray.DataArray)], join="exact", copy=False)
    return widest


def _axis(name: str, x: Any, dims: tuple[Any, ...]) -> int:
    dims = x.dims if _is_named(x) else dims
    if name not in dims:
        raise AxisError(f"{brief(name)} is not among the dimensions {dims}")
    return dims.index(name)


def _numbered(value: Any, dims: tuple[Any, ...], text_is_axis: bool, depth: int = 0) -> Any:
    """Return a call's arguments with numbers for names, and bare arrays for xarray's."""
    if isinstance(value, str):
        return _axis(value, None, dims) if text_is_axis else value
    if _is_named(value):
        return value.data
    if isinstance(value, Mapping):
        return {_numbered(key, dims, True): entry for key, entry in value.items()}
    if isinstance(value, SETS):
        return {_numbered(entry, dims, text_is_axis) for entry in value}
    if hasattr(value, "__next__"):
        value = per_axis(value, "an argument")
    if isinstance(value, list | tuple) and depth < 2:
        return tuple([_numbered(entry, dims, text_is_axis, depth + 1) for entry in value])
    return value
