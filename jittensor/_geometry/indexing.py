"""Basic indexing by integers, slices, None and an ellipsis, and the parts of a split."""

from collections.abc import Callable
from typing import Any

from jittensor._checks import (
    MAX_PARTS,
    SYMBOLS,
    brief,
    check_ordered,
    check_size,
    integer,
    is_sequence,
    position,
)
from jittensor._geometry import tags
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View

_MAX_EMPTY = 2**20

BASIC_TYPES = frozenset({int, slice, type(None), type(...)})


class IndexTypeError(IndexError, TypeError):
    """A key of the wrong type, which is an `IndexError` to NumPy and a `TypeError` to Python."""


def indexed(x: View, tag: Tag | None, key: tuple[Any, ...]) -> tuple[View, Tag | None]:
    checked: list[Any] = []
    axis = 0
    dropped, changed = [], []
    for entry in one_per_axis(key, x.ndim):
        if entry is None:
            checked.append(None)
            tag = None
            continue
        extent = x.shape[axis]
        if isinstance(entry, slice):
            checked.append(entry)
            if tag and range(*entry.indices(extent)) != range(extent):
                changed.append(axis)
        else:
            checked.append(position(entry, extent, axis))
            dropped.append(axis)
        axis += 1
    check_size((1,) * (len(checked) - len(dropped)), 1)
    view = x[(*checked, ...)]
    return view, tag and tags.after_dropping(tags.after_changing(tag, changed), tuple(dropped))


def one_per_axis(
    key: tuple[Any, ...], ndim: int, axes_taken: Callable[[Any], int] | None = None
) -> tuple[Any, ...]:
    """Replace the ellipsis, written or implied, with whole slices."""
    ellipsis, named = None, 0
    for at, entry in enumerate(key):
        if entry is Ellipsis:
            if ellipsis is not None:
                raise IndexError("an index can have only one ellipsis")
            ellipsis = at
        elif entry is not None:
            named += axes_taken(entry) if axes_taken else 1
    if named > ndim:
        raise IndexError(f"too many indices: {named} for an array of {ndim} axes")
    at = len(key) if ellipsis is None else ellipsis
    return key[:at] + (slice(None),) * (ndim - named) + key[at + 1 :]


def is_basic_entry(entry: Any) -> bool:
    return type(entry) in BASIC_TYPES or type(entry).__name__ in SYMBOLS


def part_lengths(size_or_sizes: Any, extent: int) -> list[int]:
    if is_sequence(size_or_sizes):
        check_ordered(size_or_sizes, "the sizes")
        lengths, left = [], extent
        for length in size_or_sizes:
            lengths.append(length := integer(length, "each size"))
            left -= length
            if length < 0 or left < 0:
                break
            _check_count(len(lengths), min(extent - left + _MAX_EMPTY, MAX_PARTS))
        if left or min(lengths, default=0) < 0:
            raise ValueError(f"sizes {brief(lengths)} must be 0 or more, and add up to {extent}")
        return lengths
    size = integer(size_or_sizes, "the size")
    if size < (1 if extent else 0):
        raise ValueError(
            f"cannot split {extent} indices into parts of {brief(size)}: use 1 or more"
        )
    starts = range(0, extent, size or 1)
    _check_count(len(starts), MAX_PARTS)
    return [min(size, extent - start) for start in starts] or [0]


def _check_count(count: int, limit: int) -> None:
    if count > limit:
        raise ValueError(f"a split makes at most {MAX_PARTS} parts, and {_MAX_EMPTY} empty ones")
