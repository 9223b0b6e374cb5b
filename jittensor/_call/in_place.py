"""Permutes an array within its own memory, by copies through a small scratch buffer.

Cut the input's outermost axis into panels, and the result's likewise. A block is what two panels
share. Three passes then do it:

    1. each panel of the input is permuted so that its blocks are dense;
    2. the blocks change places, along the cycles of their permutation;
    3. each panel of the result is permuted from its blocks.

A panel that does not fit in the scratch is permuted the same way. What is left of an axis after
its whole panels is set aside first, and put back last.
"""

import contextlib
import math
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

from jittensor._call.scaling import Scaling
from jittensor._checks import MAX_RANK, Shape
from jittensor._dtypes import DType
from jittensor._geometry.axes import replaced
from jittensor._geometry.views import BEFORE, View, narrowed
from jittensor_kernels.address import address_of

_FEWEST_BYTES = 1 << 20
"""A smaller array goes through a whole copy, which is quicker."""

_PANELS = 16
"""The scratch holds one of so many."""

Allocate = Callable[[Shape, DType], View]
Copies = Iterator[tuple[View, View]]
"""Sources and their destinations, which have one shape and do not overlap, in order."""


def permute_in_place(
    x: View, dst: View, table: Any, allocate: Allocate, copy: Callable[[View, View, Any], object]
) -> bool:
    """Move `x` to `dst` if the two fill the same memory, and say whether they do.

    `copy` takes a source, a destination that is apart from it, and a scaling as the engine does.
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
    permuter = _Permuter(lambda size: allocate((size,), x.dtype), -(-x.size // _PANELS))
    # All memory is allocated before the first write.
    copies = permuter.permute(moved.reshape(x.transpose(old).shape), tuple(map(old.index, new)))
    steps: list[tuple[View, View, Any]] = [(*pair, None) for pair in copies]
    if table or x.dtype != dst.dtype:
        numbering = _numbering(table, x.shape)
        for key in permuter.parts(moved.shape):
            held = permuter.held(moved[key])
            own = (
                table if numbering is None else (table[0], numbering.transpose(new)[key], table[2])
            )
            steps += [(moved[key], held, None), (held, dst.transpose(new)[key], own)]
    with _uninterrupted():
        for step in steps:
            copy(*step)
    return True


def _memory_order(x: View) -> list[int]:
    return sorted(range(x.ndim), key=lambda axis: -x.strides[axis])


def _numbering(table: Any, shape: Shape) -> View | None:
    numbering: View | int | None = table and table[1]
    if isinstance(numbering, int):
        return Scaling(table[0], numbering).coefficient_index(shape, None)
    return numbering


class _Permuter:
    def __init__(self, allocate: Callable[[int], View], room: int) -> None:
        self._allocate, self._room, self._scratch = allocate, room, allocate(room)
        self._asides: dict[tuple[int, int], View] = {}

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
        origins = [
            (row - first) % rows * columns + (column - last) % columns
            for column in range(columns)
            for row in range(rows)
        ]
        yield from self._exchanged(x.reshape(rows * columns, -1), origins)
        yield from self._each(results, tuple(rest), last, depth)

    def _shift(self, panel: View, order: Shape) -> int:
        """A panel that fits in the scratch is best permuted into the place of the one before."""
        return int(panel.size <= self._room and len(_merged(panel, order)[1]) > 1)

    def _each(self, panels: View, order: Shape, shift: int, depth: int) -> Copies:
        if not shift:
            for panel in panels:
                yield from self.permute(panel, order, depth)
            return
        moved = [panel.transpose(order) for panel in panels]
        held, places = self.held(moved[0]), panels.reshape(len(panels), *moved[0].shape)
        yield from zip([*moved, held], [held, *places], strict=True)

    def _exchanged(self, blocks: View, origins: list[int]) -> Copies:
        """Give each place the dense block that is at its origin, one cycle at a time."""
        waiting = {at: origin for at, origin in enumerate(origins) if at != origin}
        while waiting:
            cycle = [waiting.popitem()[1]]
            while cycle[-1] in waiting:
                cycle.append(waiting.pop(cycle[-1]))
            for start in range(0, blocks.shape[1], self._room):
                parts = [blocks[at, start : start + self._room] for at in cycle]
                held = self.held(parts[0])
                yield from zip([*parts, held], [held, *parts], strict=True)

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


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Python's signal handlers, any of which may raise, until the end."""
    caught: list[tuple[Any, ...]] = []
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            handlers = {
                n: own for n in signal.valid_signals() if callable(own := signal.getsignal(n))
            }
            stack.callback(lambda: [handlers[number](number, frame) for number, frame in caught])
            for number, handler in handlers.items():
                stack.callback(signal.signal, number, handler)
                signal.signal(number, lambda *details: caught.append(details))
        yield
