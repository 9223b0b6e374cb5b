"""What some arrays say beyond their numbers, and a copy would lose: masks, units and the like."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor._arrays.encoded import check_not_encoded
from jittensor._checks import MAX_RANK, brief
from jittensor_kernels import entry as native

MASK_ERROR = "a masked array would lose its mask: pass its .filled() or its .data"

_PLAIN = frozenset({int, float, bool, complex, str, bytes, range, np.ndarray, *np.ScalarType})
_NESTED = frozenset({list, tuple})
_FLOAT64 = np.dtype(np.float64)
_NOT_NESTED = "__array__", "__array_interface__", "__dlpack__", "keys", "encode"
"""Attributes of arrays, mappings and text."""


def is_plain(x: Any) -> bool:
    """Say whether `x` is a number, a NumPy array or a flat list of those."""
    return type(x) in _PLAIN or (type(x) in _NESTED and _PLAIN.issuperset(map(type, x)))


def bare(x: Any) -> NDArray[Any]:
    """Return nested lists, or whatever else NumPy takes, as a plain array that means the same."""
    if type(x) is list and (integers := native.views((x,), 0, True)):
        return integers[0]  # type: ignore[no-any-return]
    if is_plain(x):
        return _with_every_bit(np.asarray(x), x)
    objects = list(leaves([x]))
    _check_units(objects)
    check_same_dims(objects)
    array = np.asanyarray(x)
    for each in (*objects, array):
        check_nothing_hidden(each)
    return _with_every_bit(np.asarray(array), x)


def _with_every_bit(array: NDArray[Any], given: Any) -> NDArray[Any]:
    """NumPy rounds a list of integers to floats when only some of them are past int64."""
    if array.dtype is not _FLOAT64 or not array.size or array is given or not _is_nested(given):
        return array
    first = given
    while type(first) in _NESTED:
        first = first[0]
    if np.asarray(first).dtype.kind not in "biu":
        return array
    entries = np.array(given, object).ravel().tolist()
    if not all(isinstance(entry, int | np.integer | np.bool_) for entry in entries):
        return array
    whole = list(map(int, entries))
    if min(whole) >= 0 or max(whole) < 2**63:
        return np.array(whole, np.uint64 if min(whole) >= 0 else np.int64).reshape(array.shape)
    if whole != array.ravel().tolist():
        raise ValueError(
            f"no integer type holds both {min(whole)} and {max(whole)}: pass floats, to round them"
        )
    return array


def check_same_dims(arrays: Iterable[Any]) -> None:
    """Refuse to join xarray's arrays if their axes have different names."""
    named = [x.dims for x in arrays if has_dims(x)]
    for dims in named[1:]:
        if dims != named[0]:
            raise ValueError(
                f"one array has the dimensions {named[0]} and another has {dims}: "
                "transpose or rename them to agree, or pass their .data"
            )


def check_dims_order(arrays: Iterable[Any], dims: tuple[Any, ...]) -> None:
    """Refuse an array of xarray's that has some of these dimensions in another order."""
    for x in filter(has_dims, arrays):
        if [name for name in x.dims if name in dims] != [name for name in dims if name in x.dims]:
            raise ValueError(
                f"an array has the dimensions {x.dims}, where the call has {dims}: "
                "transpose it to agree, or pass its .data"
            )


def has_dims(x: Any) -> bool:
    return hasattr(type(x), "get_axis_num")


def check_nothing_hidden(x: Any) -> None:
    for layer in _layers(x):
        # A table's column of that name is an attribute of the object, and not of its type.
        mask = layer.mask if hasattr(type(layer), "mask") else None
        if hasattr(type(mask), "__array__") and b"\1" in np.asarray(mask).tobytes():
            raise TypeError(MASK_ERROR)
        if isinstance(layer, np.ndarray):
            check_not_encoded(layer, np.asarray(layer))


def check_one_unit(*arguments: Any) -> None:
    """Refuse arguments with different units. Bare numbers go with any unit."""
    _check_units(leaves(arguments))


def check_no_palette(arrays: Iterable[Any]) -> None:
    for x in leaves(arrays):
        if hasattr(type(x), "getpalette") and x.mode in ("P", "PA"):
            raise TypeError(
                f"an image of mode {x.mode!r} holds palette numbers, which cannot be scaled as "
                "pixels: convert it first, as with image.convert('RGB')"
            )


def leaves(level: Iterable[Any]) -> Iterator[Any]:
    """Yield all but the plain numbers and arrays, at any depth of nested sequences."""
    rows: list[Any] = [level]
    for _ in range(MAX_RANK + 2):
        if _PLAIN.issuperset(map(type, itertools.chain.from_iterable(rows))):
            return
        entries = {id(x): x for row in rows for x in row if type(x) not in _PLAIN}.values()
        rows = []
        for x in entries:
            if _is_nested(x):
                rows.append(x)
            else:
                yield x


def _is_nested(x: Any) -> bool:
    """Say whether NumPy reads `x` entry by entry, as it does a list or a deque."""
    if isinstance(x, list | tuple):
        return True
    if not hasattr(type(x), "__len__") or any(hasattr(type(x), name) for name in _NOT_NESTED):
        return False
    with contextlib.suppress(TypeError, ValueError, BufferError), memoryview(x):
        return False
    return hasattr(type(x), "__getitem__") and not hasattr(x, "shape")


def _layers(x: Any) -> Iterator[Any]:
    """Yield an array, and then those that it wraps, as xarray, Dask and pint do."""
    yield x
    if hasattr(x, "_variable"):
        yield (x := getattr(x._variable, "_data", None))
    for name in "_magnitude", "_meta":
        if (inner := getattr(x, name, None)) is not None:
            yield (x := inner)


def _unit(x: Any) -> Any:
    for holder in (*_layers(x), getattr(x, "dtype", None)):
        for name in "units", "unit":
            unit = getattr(holder, name, None)
            # Text is only a label, and a number or an array is a table's entry of that name.
            if not (unit is None or np.isscalar(unit) or _has_axes(unit)):
                return unit
    return None


def _has_axes(value: Any) -> bool:
    return bool(getattr(value, "shape", ()))


def _check_units(objects: Iterable[Any]) -> None:
    units = [unit for unit in map(_unit, objects) if unit is not None]
    for unit in units[1:]:
        if not _are_equal(unit, units[0]):
            raise TypeError(
                f"one call mixes the units {brief(str(units[0]))} and {brief(str(unit))}, and only "
                "bare numbers are moved: convert them to one unit first"
            )


def _are_equal(unit: Any, other: Any) -> bool:
    with contextlib.suppress(TypeError, ValueError):  # two registries or libraries
        if unit is other or unit == other:
            return True
    return str(unit) == str(other)
