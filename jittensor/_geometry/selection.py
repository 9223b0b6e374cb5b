"""Index arrays and masks by NumPy's rules, as indices along one axis that stands for several."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from jittensor._checks import Shape, check_size, position
from jittensor._geometry.indexing import is_basic_entry, one_per_axis
from jittensor._geometry.views import ALL, BEFORE, View, dense_strides, span, unrepeated
from jittensor_kernels import entry as native
from jittensor_kernels.cpu.host import LINE

_BATCH = 2**17
"""About the most indices in one table."""

LONGEST_MASK = 2**31 - 1
"""The positions of so many items fit in int32."""

Box = tuple[Any, ...]
"""A slice for each of some axes."""
Batch = tuple[View, NDArray[Any], Box]
"""A view with one axis for all the indexed ones, indices along it, and their place among all."""


class Selection(NamedTuple):
    """What a key with arrays picks: `arrays` index the neighbouring axes of `view` from `axis`."""

    basic: tuple[Any, ...]
    """The key with a whole slice for each axis that an array indexes."""
    order: Shape
    """The permutation of what `basic` gives that brings those axes together."""
    axis: int
    arrays: tuple[Any, ...]
    """One mask for all those axes, or else an array of integers for each."""
    numbers: Shape
    """The position of each in the caller's array, for messages."""
    index_shape: Shape

    def view(self, x: View) -> View:
        view = x[(*self.basic, ...)]
        return view if self.is_in_order else view.transpose(self.order)

    @property
    def is_in_order(self) -> bool:
        return self.order == tuple(range(len(self.order)))

    def extents(self, view: View) -> Shape:
        return view.shape[self.axis : self.axis + len(self.numbers)]

    def with_axes(self, view: View, shape: Shape) -> Shape:
        """Return the shape of `view` with `shape` in the place of the indexed axes."""
        return (*view.shape[: self.axis], *shape, *view.shape[self.axis + len(self.numbers) :])

    @property
    def is_one_table(self) -> bool:
        """Whether a kernel can take the caller's indices as they are, and check them."""
        return len(self.arrays) == 1 and not is_mask(self.arrays[0])

    def rows_and_rest(self) -> tuple[NDArray[Any], "Selection"] | None:
        """Split off the first array if each of its entries goes with all of the others' entries.

        That is how `np.ix_` arranges them. The rest applies to the rows that the first one picks.
        """
        first, *others = self.arrays
        rank = len(self.index_shape)
        if not others or not first.ndim == rank > 1 or first.size != self.index_shape[0]:
            return None
        if len(first) != first.size or any(x.ndim == rank and len(x) != 1 for x in others):
            return None
        return first.reshape(-1), self._replace(
            axis=self.axis + 1,
            arrays=tuple([x.reshape((1,) * (rank - x.ndim) + x.shape)[0] for x in others]),
            numbers=self.numbers[1:],
            index_shape=self.index_shape[1:],
        )

    def check(self, view: View) -> None:
        """Refuse an index that is out of range. A traced one is left to its graph."""
        if is_mask(self.arrays[0]) or 0 in self.index_shape:
            return
        for array, extent, number in zip(
            self.arrays, self.extents(view), self.numbers, strict=True
        ):
            if isinstance(array, ndarray):
                once = unrepeated(array)
                position(int(once.max()), extent, number), position(int(once.min()), extent, number)

    def batches(self, view: View) -> Iterator[Batch]:
        """Yield the selection in row-major order, by tables of bounded size."""
        axis, count = self.axis, len(self.numbers)
        if self.is_one_table:
            yield view, self.arrays[0], ()
        elif is_mask(mask := self.arrays[0]):
            done = 0
            for line, indices in _mask_tables(view, axis, mask) if view.size else ():
                yield line, indices, (slice(done, done := done + len(indices)),)
        elif view.size and 0 not in self.index_shape:
            line, steps, first = _as_one_axis(view, axis, count)
            for box in _boxes(self.index_shape):
                parts = [_broadcast_part(array, box) for array in self.arrays]
                yield line, _offsets(parts, self.extents(view), steps, first, line.shape[axis]), box


def is_mask(entry: Any) -> bool:
    return isinstance(entry, ndarray) and entry.dtype.kind == "b"


def true_positions(mask: NDArray[Any], most: int) -> NDArray[np.int32]:
    """Return the start of what `np.flatnonzero` does: all of it, or at least `most` positions."""
    # The last positions that fit are found one by one, so the table has room to spare.
    table = np.empty(most + LINE, np.int32)
    return table[: native.true_positions(mask.ravel()[:LONGEST_MASK], table)]


def _mask_tables(view: View, axis: int, mask: NDArray[Any]) -> Iterator[tuple[View, NDArray[Any]]]:
    """Yield views with one axis for those that a mask covers, and its true items along that."""
    line, steps, _ = _as_one_axis(view, axis, mask.ndim)
    if mask.flags.c_contiguous and steps == dense_strides(mask.shape, 1):
        flat, start = mask.ravel(), 0
        while start < len(flat):
            indices = true_positions(flat[start:], min(_BATCH, len(flat)))
            yield line[(*BEFORE[axis], slice(start, None))], indices
            start += int(indices[-1]) + 1 if len(indices) > _BATCH else LONGEST_MASK
        return
    offsets: NDArray[Any] = np.empty(0)
    for box in _boxes(mask.shape):
        line, steps, first = _as_one_axis(view[(*BEFORE[axis], *box)], axis, mask.ndim)
        if (own := mask[box]).shape != offsets.shape:  # Boxes of one shape share their offsets.
            every = np.indices(own.shape, sparse=True)
            offsets = _offsets(every, own.shape, steps, first, line.shape[axis])
        yield line, offsets.take(true_positions(own, own.size))


def selection_of(shape: Shape, key: tuple[Any, ...]) -> Selection:
    """Read a key that has an array, and otherwise only integers, slices, None and an ellipsis."""
    basic: list[Any] = []
    arrays: list[Any] = []
    indexed: list[int] = []
    numbers: list[int] = []
    axis = kept = 0
    start = None
    for entry in one_per_axis(key, len(shape), axes_taken):
        if entry is None or isinstance(entry, slice):
            basic.append(entry)
            axis, kept = axis + (entry is not None), kept + 1
            continue
        start = kept if start is None else start
        if is_basic_entry(entry):
            basic.append(position(entry, shape[axis], axis))
            axis += 1
            continue
        count = axes_taken(entry)
        if is_mask(entry) and entry.shape != tuple(shape[axis : axis + count]):
            raise IndexError(
                f"a mask of shape {entry.shape} does not match the axes of shape {tuple(shape)} "
                f"from axis {axis}"
            )
        # A mask of shape () indexes a new axis of size 1.
        basic += [ALL] * count or [None]
        arrays.append(entry if count else entry[None])
        indexed += range(kept, kept := kept + (count or 1))
        numbers += range(axis, axis + (count or 1))
        axis += count
    check_size((1,) * kept, 1)

    # The index's axes go first if anything but an integer lies between two arrays or integers.
    places = [n for n, e in enumerate(key) if not (e is None or e is ... or isinstance(e, slice))]
    at = (start or 0) if places[-1] - places[0] < len(places) else 0
    others = [each for each in range(kept) if each not in indexed]
    if len(arrays) == 1 and is_mask(arrays[0]):
        index_shape: Shape = (int(np.count_nonzero(arrays[0])),)
    else:
        arrays = [own for each in arrays for own in (_true_at(each) if is_mask(each) else [each])]
        index_shape = _broadcast_shape([tuple(each.shape) for each in arrays])
    order = (*others[:at], *indexed, *others[at:])
    return Selection(tuple(basic), order, at, tuple(arrays), tuple(numbers), index_shape)


def axes_taken(entry: Any) -> int:
    return int(entry.ndim) if is_mask(entry) else 1


def _broadcast_shape(shapes: list[Shape]) -> Shape:
    """Unlike NumPy's, this leaves a size that is a symbol as it is."""
    found = []
    for extents in itertools.zip_longest(*[shape[::-1] for shape in shapes], fillvalue=1):
        long = [extent for extent in extents if extent != 1]
        if any(extent != long[0] for extent in long[1:]):
            raise IndexError(
                f"index arrays of shapes {', '.join(map(str, shapes))} do not broadcast together: "
                "np.ix_ makes arrays that pick every combination"
            )
        found.append(long[0] if long else 1)
    return tuple(found[::-1])


def _true_at(mask: NDArray[np.bool_]) -> list[NDArray[Any]]:
    """Return what `nonzero` does, each in the narrowest type that will do."""
    count, done = np.count_nonzero(mask), 0
    tables = [np.zeros(count, np.min_scalar_type(extent)) for extent in mask.shape]
    for box in _boxes(mask.shape):
        found = mask[box].nonzero()
        place = slice(done, done := done + len(found[0]))
        for table, indices, edge in zip(tables, found, box, strict=True):
            table[place] = indices + edge.start
    return tables


def _boxes(shape: Shape) -> Iterator[Box]:
    """Cut a shape in row-major order into boxes of a batch's size."""
    if 0 in shape:
        return
    sides, room = [], _BATCH
    for extent in reversed(shape):
        sides.append(min(extent, room))
        room = max(room // extent, 1)
    yield from itertools.product(
        *[
            [slice(start, start + side) for start in range(0, extent, side)]
            for extent, side in zip(shape, reversed(sides), strict=True)
        ]
    )


def _broadcast_part(array: NDArray[Any], box: Box) -> NDArray[Any]:
    edges = zip(array.shape, box[len(box) - array.ndim :], strict=True)
    key: Any = (*[ALL if extent == 1 else edge for extent, edge in edges], ...)
    return array[key]  # type: ignore[no-any-return]


def _as_one_axis(x: View, axis: int, count: int) -> tuple[View, Shape, int]:
    """Replace some axes with one that passes through all of their items, and any gaps.

    Also return how many indices of it each old axis steps by, and the index of the first item.
    """
    extents, stop = x.shape[axis : axis + count], axis + count
    strides = [s if n > 1 else 0 for n, s in zip(extents, x.strides[axis:stop], strict=True)]
    unit = math.gcd(*strides) or 1
    low, high = span(extents, tuple(strides), unit)
    shape = (*x.shape[:axis], (high - low) // unit, *x.shape[stop:])
    line = native.strided(x, low, shape, (*x.strides[:axis], unit, *x.strides[stop:]))
    # An axis of one item may have any step, so it gets the one that a dense array would have.
    axes = zip(extents, strides, dense_strides(extents, 1), strict=True)
    return line, tuple([s // unit if n > 1 else dense for n, s, dense in axes]), -low // unit


def _offsets(
    arrays: Sequence[NDArray[Any]], extents: Shape, steps: Shape, first: int, bound: int
) -> NDArray[Any]:
    is_short = max(bound, *extents, *map(abs, steps)) < 2**31
    return raveled(arrays, extents, steps, first, np.int32 if is_short else np.int64)


def raveled(
    arrays: Sequence[NDArray[Any]], extents: Shape, steps: Shape, first: int, dtype: Any
) -> NDArray[Any]:
    """Return the sum of checked indices times their steps, counted from `first`."""
    total = np.array(first, dtype)
    for array, extent, step in zip(arrays, extents, steps, strict=True):
        term = array.astype(dtype)
        if term.size and term.min() < 0:
            term += (term < 0) * dtype(extent)
        term *= step
        total = total + term
    return np.asarray(total)
