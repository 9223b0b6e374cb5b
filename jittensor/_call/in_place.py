"""Permutes an array within its own memory, by copies through a small scratch buffer.

Cut the input's outermost axis into panels, and the result's likewise. A block is what two panels
share. Three passes then do it:

    1. each panel of the input is permuted so that its blocks are dense;
    2. the blocks change places, along the cycles of their permutation;
    3. each panel of the result is permuted from its blocks.

A panel that does not fit in the scratch is permuted the same way. What is left of an axis after
its whole panels is set aside first, and put back last.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

from jittensor._call.paging import bare_table
from jittensor._call.signals import uninterrupted
from jittensor._checks import MAX_RANK, Shape
from jittensor._dtypes import DType
from jittensor._geometry.axes import replaced
from jittensor._geometry.views import BEFORE, View, narrowed
from jittensor_kernels.address import address_of

_FEWEST_BYTES = 1 << 20
"""A smaller array goes through a whole copy, which is quicker."""

_PANELS, _MOST_PANELS = 16, 256
"""The scratch holds one of so many, or of more under a memory limit."""

_LINE = 64
"""Of an address, only its place in a cache line can decide a kernel, and none for a plain run."""

Allocate = Callable[[Shape, DType], View]
Copy = Callable[[View, View, Any], object]
"""Takes a source, a destination that is apart from it, and a scaling as `entry.run` does."""
Copies = Iterator[tuple[View, View]]
"""Sources and their destinations, which have one shape and do not overlap, in order."""


def permute_in_place(
    x: View, dst: View, table: Any, most: int, allocate: Allocate, load: Copy, copy: Copy
) -> bool:
    """Move `x` to `dst` if the two fill the same memory, and say whether they do.

    `load` makes ready for a copy, so that it cannot fail. The scratch should have `most` bytes.
    """
    if x.nbytes < _FEWEST_BYTES or x.ndim > MAX_RANK - 2 or x.itemsize != dst.itemsize:
        return False
    if dst.flags.c_contiguous:
        dst = dst.reshape(x.shape)
    if x.shape != dst.shape or address_of(x) != address_of(dst):
        return False
    old, new = _memory_order(x), _memory_order(dst)
    if not x.transpose(old).flags.c_contiguous or not dst.transpose(new).flags.c_contiguous:
        return False
    # `x` may be a read-only view, so the writes go through `dst`.
    moved = dst.transpose(new).view(x.dtype)
    panels = min(max(_PANELS, -(-x.nbytes // most)), _MOST_PANELS)
    permuter = _Permuter(lambda size: allocate((size,), x.dtype), -(-x.size // panels))

    def steps() -> Iterator[tuple[View, View, Any]]:
        order = tuple(map(old.index, new))
        for src, part in permuter.permute(moved.reshape(x.transpose(old).shape), order):
            yield src, part, None
        if table or x.dtype != dst.dtype:
            index = table and bare_table(table, x)[1]
            for key in permuter.parts(moved.shape):
                held = permuter.held(moved[key])
                own = table if index is None else (table[0], index.transpose(new)[key], table[2])
                yield from ((moved[key], held, None), (held, dst.transpose(new)[key], own))

    # A rehearsal allocates all memory and loads every kernel before the first write.
    seen = set()
    for src, part, own in steps():
        places = src.ndim > 1 and (address_of(src) % _LINE, address_of(part) % _LINE)
        kind = hash((src.shape, src.strides, part.strides, part.dtype, places, own is None))
        if kind not in seen:
            seen.add(kind)
            load(src, part, own)
    permuter.is_rehearsal = False
    with uninterrupted():
        for step in steps():
            copy(*step)
    return True


def _memory_order(x: View) -> list[int]:
    return sorted(range(x.ndim), key=lambda axis: -x.strides[axis])


class _Permuter:
    def __init__(self, allocate: Callable[[int], View], room: int) -> None:
        self._allocate, self._room, self._scratch = allocate, room, allocate(room)
        self._asides: dict[tuple[int, int], View] = {}
        self.is_rehearsal = True
        """Whether copies that are all alike may be left out."""

    def permute(self, x: View, order: Shape, depth: int = 0, least: int = 0) -> Copies:
        """Turn the dense `x` into the dense `x.transpose(order)`, by `least` panels or more."""
        x, order = _merged(x, order)
        if len(order) < 2:
            return
        moved, outer = x.transpose(order), order[0]
        dst = x.reshape(moved.shape)
        if x.size <= self._room or (outer == 0 and x[0].size <= self._room):
            yield from self._slide(moved, dst)
            return
        if outer == 0:
            for panel in x:
                yield from self.permute(panel, tuple([axis - 1 for axis in order[1:]]), depth + 1)
            return
        least = least or -(-x.size // self._room)
        rows, columns = _panels(len(x), least), _panels(len(dst), least)
        if len(x) % rows or len(dst) % columns:
            yield from self._ragged(x, order, len(x) % rows, len(dst) % columns, depth, least)
        else:
            yield from self._by_blocks(x, order, rows, columns, depth + 1)

    def _by_blocks(self, x: View, order: Shape, rows: int, columns: int, depth: int) -> Copies:
        outer, height, width = order[0], len(x) // rows, x.shape[order[0]] // columns
        panels = x.reshape(rows, height, *replaced(x.shape, outer, columns, width)[1:])
        # A block has the input's outermost axis, and then the others in the result's order.
        others = [axis + (axis > outer) for axis in order[1:] if axis]
        blocking = (outer, 0, outer + 1, *others)
        results = x.reshape(columns, len(x), *panels[0].transpose(blocking).shape[2:])
        rest = list(range(1, len(order)))
        rest.insert(order.index(0), 0)
        first, last = self._shift(panels[0], blocking), self._shift(results[0], tuple(rest))
        yield from self._each(panels, blocking, first, depth)

        def origin(place: int) -> int:
            column, row = divmod(place, rows)
            return (row - first) % rows * columns + (column - last) % columns

        yield from self._exchanged(x.reshape(rows * columns, -1), origin)
        yield from self._each(results, tuple(rest), last, depth)

    def _shift(self, panel: View, order: Shape) -> int:
        """A panel that fits in the scratch is best permuted into the place of the one before."""
        return int(panel.size <= self._room and len(_merged(panel, order)[1]) > 1)

    def _each(self, panels: View, order: Shape, shift: int, depth: int) -> Copies:
        if not shift:
            for panel in panels:
                yield from self.permute(panel, order, depth)
            return
        moved = panels.transpose(0, *[axis + 1 for axis in order])
        place = held = self.held(moved[0])
        for panel, freed in zip(moved, panels.reshape(moved.shape), strict=True):
            yield panel, place
            place = freed
        yield held, place

    def _exchanged(self, blocks: View, origin: Callable[[int], int]) -> Copies:
        """Give each place the dense block that is at its origin, one cycle at a time."""
        for start in range(0, blocks.shape[1], self._room):
            parts, is_filled = blocks[:, start : start + self._room], bytearray(len(blocks))
            held = self.held(parts[0])
            if self.is_rehearsal:
                yield parts[0], held
                continue
            for first in range(len(blocks)):
                if is_filled[first] or origin(first) == first:
                    continue
                at, place = first, held
                while not is_filled[at]:
                    yield (freed := parts[at]), place
                    is_filled[at], at, place = True, origin(at), freed
                yield held, place

    def _ragged(
        self, x: View, order: Shape, rows: int, columns: int, depth: int, least: int
    ) -> Copies:
        """Set aside the last `columns` of the result's outermost axis, or `rows` of the input's."""
        axis, line = order[0] if columns else 0, x.reshape(-1)
        kept, moved = x.shape[axis] - (columns or rows), x.transpose(order)
        dst, along = x.reshape(moved.shape), BEFORE[order.index(axis)]
        tail, head = moved[(*along, slice(kept, None))], narrowed(x, axis, 0, kept)
        aside = self._aside(depth, tail.size).reshape(tail.shape)
        dense = line[: head.size].reshape(head.shape)
        yield tail, aside
        if columns:
            yield from self._slide(head, dense)
        yield from self.permute(dense, order, depth + 1, least)
        if not columns:
            spread = dst[(*along, slice(kept))]
            yield from self._slide(dense.reshape(spread.shape), spread, backwards=True)
        yield aside, dst[(*along, slice(kept, None))]

    def _aside(self, depth: int, size: int) -> View:
        """Panels at one depth come one after another, so they share a buffer."""
        if (depth, size) not in self._asides:
            self._asides[depth, size] = self._allocate(size)
        return self._asides[depth, size]

    def _slide(self, x: View, dst: View, backwards: bool = False) -> Copies:
        """Copy by parts in row-major order, where no part overwrites one that is still to come."""
        for key in self.parts(x.shape)[:: -1 if backwards else 1]:
            held = self.held(x[key])
            yield from ((x[key], held), (held, dst[key]))

    def parts(self, shape: Shape) -> list[tuple[Any, ...]]:
        """Return keys that cut a shape in row-major order into parts that fit in the scratch."""
        if step := self._room // math.prod(shape[1:]):
            return [(slice(at, at + step),) for at in range(0, shape[0], step)]
        return [(at, *key) for at in range(shape[0]) for key in self.parts(shape[1:])]

    def held(self, x: View) -> View:
        return self._scratch[: x.size].reshape(x.shape)


def _panels(extent: int, least: int) -> int:
    """Return a number of panels from `least` on that leaves as little of an axis as may be."""
    return min(range(min(least, extent), min(4 * least, extent) + 1), key=extent.__mod__)


def _merged(x: View, order: Shape) -> tuple[View, Shape]:
    """Drop the axes of size 1, and join those that are neighbours before and after."""
    long = [axis for axis in range(x.ndim) if x.shape[axis] > 1]
    groups: list[list[int]] = []
    for axis in filter(long.__contains__, order):
        if not groups or long.index(axis) != long.index(groups[-1][-1]) + 1:
            groups.append([])
        groups[-1].append(axis)
    stored = sorted(groups)
    shape = [math.prod(x.shape[axis] for axis in group) for group in stored]
    return x.reshape(shape), tuple(map(stored.index, groups))
