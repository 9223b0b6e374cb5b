"""Checks of the arguments that many calls share."""

import itertools
import math
import operator
import reprlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from jittensor_kernels.structs import MAX_BYTES as MAX_BYTES
from jittensor_kernels.structs import MAX_RANK as MAX_RANK

Shape = tuple[int, ...]

SYMBOLS = frozenset({"SymInt", "SymFloat", "TracedSize"})
"""The types that stand for a number while PyTorch traces. Reading one would fix it in the graph."""

MAX_PARTS = 2**24
"""The most arrays that an iterator may give, or a split may make."""

SETS = (set, frozenset)

_TEXT, _BOOLS, _WHOLE = (str, bytes), (bool, np.bool_), (int, np.bool_, np.integer)
_MAX_SHOWN = 200


class MismatchError(TypeError, ValueError):
    """An argument that is as fairly called the wrong type as the wrong value."""


def brief(value: object) -> str:
    """Return a repr that is short enough for a message, whatever the value."""
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    text = reprlib.repr(value)
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."


def integer(value: Any, what: str) -> int:
    if type(value) is int:
        return value
    if type(value).__name__ in SYMBOLS and hasattr(value, "__index__"):
        return value  # type: ignore[no-any-return]
    if not isinstance(value, _BOOLS):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{what} must be an integer, not {brief(value)}")


def flag(value: Any, what: str) -> bool:
    if not isinstance(value, _WHOLE) or value not in (0, 1):
        raise TypeError(f"{what} must be True or False, not {brief(value)}")
    return bool(value)


def is_sequence(value: Any) -> bool:
    """Say whether a value has entries, which a 0-d array only claims to."""
    return isinstance(value, Iterable) and getattr(value, "ndim", None) != 0


def check_ordered(value: Any, what: str) -> None:
    if isinstance(value, SETS) and len(value) > 1:
        raise TypeError(f"{what} cannot be a set, which has no order: pass a tuple or a list")


def per_axis(value: Any, what: str) -> tuple[Any, ...]:
    """Return the entries of an argument with one per axis. A lone value counts as one entry."""
    if type(value) is tuple and len(value) <= MAX_RANK:
        return value
    if type(value) is list and len(value) <= MAX_RANK:
        return tuple(value)
    if type(value) is int or not is_sequence(value):
        return (value,)
    check_ordered(value, what)
    entries = tuple(itertools.islice(value, MAX_RANK + 1))
    if len(entries) > MAX_RANK:
        raise ValueError(f"{what} has more than {MAX_RANK} entries, which is the highest rank")
    return entries


def integers(value: Any, what: str) -> Shape:
    if isinstance(value, _TEXT):
        raise TypeError(f"{what} must be integers, not {brief(value)}")
    entries = per_axis(value, what)
    for entry in entries:
        if type(entry) is not int:
            return tuple([integer(entry, f"each entry of {what}") for entry in entries])
    return entries


def as_shape(value: Any, itemsize: int) -> Shape:
    shape = integers(value, "the shape")
    if shape and min(shape) < 0:
        raise ValueError(f"the sizes in a shape must be 0 or more, not {brief(shape)}")
    check_size(shape, itemsize)
    return shape


def as_strides(value: Any, shape: Shape) -> Shape:
    strides = integers(value, "the strides")
    if len(strides) != len(shape):
        raise ValueError(f"shape {shape} needs {len(shape)} strides, not {brief(strides)}")
    if sum(abs(step) * max(n - 1, 1) for n, step in zip(shape, strides, strict=True)) > MAX_BYTES:
        raise ValueError(f"strides {brief(strides)} of shape {shape} overflow 64 bits")
    return strides


def check_size(shape: Shape, itemsize: int) -> None:
    if len(shape) > MAX_RANK:
        raise ValueError(f"a rank of {len(shape)} is past the limit of {MAX_RANK}")
    # An empty array still has strides, so its other axes count.
    if math.prod(filter(None, shape)) * (itemsize or 1) > MAX_BYTES:
        raise ValueError(
            f"shape {brief(shape)} of {itemsize}-byte items is too big: its size overflows 64 bits"
        )


def position(index: Any, extent: int, axis: int) -> int:
    """Return an index along an axis, counted from its start."""
    at = integer(index, "an index")
    if not -extent <= at < extent:
        raise index_error(at, extent, axis)
    return at + extent if at < 0 else at


def index_error(index: int, extent: int, axis: int) -> IndexError:
    allowed = f"use {-extent} to {extent - 1}" if extent else "it has no valid index"
    return IndexError(
        f"index {brief(index)} is out of range for axis {axis} of size {extent}: {allowed}"
    )


def as_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a name must be a string, not {brief(name)}")
    return name
