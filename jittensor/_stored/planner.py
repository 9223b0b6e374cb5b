"""Cuts a copy between two stores into blocks that fit in a memory limit.

A block holds whole chunks of both sides, so that each is read once and written once, and has long
runs on a side that has no chunks. Where no such block fits, the copy takes two passes through a
temporary file, as in the `rechunker` package: the first is cut to suit the source, and the second
to suit the target.
"""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jittensor._checks import Shape
from jittensor._geometry.axes import replaced
from jittensor._stored.limit import MemoryLimitError
from jittensor._stored.stores import Box, InMemory, Store, Threads, longest_gap

_ENOUGH_BYTES = 32 << 20
"""A larger block gains nothing unless runs are short, and delays the start of the overlap."""

_LONG_RUN = 64
"""So many times a store's least run are as good as any more."""

_CELL_BYTES = 256 << 10
"""The least that a block of the first pass should share with one of the second."""


class Pass(NamedTuple):
    edges: list[list[int]]
    """For each axis, where the blocks start, and then its size."""
    order: Shape
    """The axes along which blocks follow one another, from the slowest."""
    overlaps: bool
    """Whether there is room to read one block and write another while a third is copied."""

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(len(edges) - 1 for edges in self.edges)

    @property
    def block(self) -> Shape:
        return tuple([longest_gap(edges[:-1], edges[-1]) for edges in self.edges])

    def boxes(self) -> Iterator[Box]:
        ranges = [[slice(*pair) for pair in itertools.pairwise(self.edges[n])] for n in self.order]
        places = [self.order.index(axis) for axis in range(len(self.order))]
        for box in itertools.product(*ranges):
            yield tuple([box[place] for place in places])


def plan(source: Store, target: Store, limit: int, reads_first: bool = False) -> list[Pass]:
    """Return one pass or two. With `reads_first`, nothing is written until all has been read."""
    direct = one_pass(source, target, limit, _ENOUGH_BYTES if not reads_first else limit)
    if direct and (direct.count == 1 or (suits(direct, source, target) and not reads_first)):
        return [direct]
    between = Store(target.shape, target.dtype)
    nbytes = between.block_bytes(target.shape)
    enough = max(_ENOUGH_BYTES, math.isqrt(nbytes * _CELL_BYTES))
    first, second = (
        one_pass(source, between, limit, enough),
        one_pass(between, target, limit, enough),
    )
    if first and second:
        cell = between.block_bytes(tuple(map(min, first.block, second.block)))
        if reads_first or not direct or cell > _shortest_run(direct.block, source, target):
            return [first, second]
    if direct and not reads_first:
        return [direct]
    raise too_small(limit, needed_bytes(source, target, reads_first))


def needed_bytes(source: Store, target: Store, reads_first: bool = False) -> int:
    """Return the least limit for which there is a plan."""
    between = Store(target.shape, target.dtype)
    needed = max(_least_bytes(source, between), _least_bytes(between, target))
    return needed if reads_first else min(needed, _least_bytes(source, target))


def too_small(limit: int, needed: int) -> MemoryLimitError:
    return MemoryLimitError(
        f"the memory limit of {limit} bytes is too small to move one stored chunk, which needs "
        f"{needed} bytes ({needed / 2**20:.1f} MiB): raise it with jt.set_memory_limit, or store "
        "smaller chunks"
    )


def one_pass(source: Store, target: Store, limit: int, enough: int = _ENOUGH_BYTES) -> Pass | None:
    """Return the pass that suits both sides best, or None if no block of whole chunks fits."""
    shape, sides = target.shape, (source, target)
    if _item_bytes(shape, sides) <= enough and _bytes(shape, sides, False) <= limit:
        return Pass([[0, extent] for extent in shape], source.order, False)
    cuts = list(map(_common, source.cuts, target.cuts))
    least = tuple(map(longest_gap, cuts, shape))
    if _bytes(least, sides, False) > limit:
        return None
    overlaps = min(source.threads, target.threads) > Threads.NONE
    overlaps = overlaps and _bytes(least, sides, True) <= limit
    block = _grown(least, sides, overlaps, limit, enough)
    # Runs of the more demanding side join up from one block to the next.
    leading = target if target.least_run > source.least_run else source
    return Pass(list(map(_edges, cuts, block, shape)), leading.order, overlaps)


def suits(planned: Pass, source: Store, target: Store) -> bool:
    """Say whether a second pass could not pay for itself by longer runs."""
    if isinstance(source, InMemory) or isinstance(target, InMemory):
        return True
    return all(_run_score(side, planned.block) >= 1 for side in (source, target))


def _common(first: Sequence[int], second: Sequence[int]) -> Sequence[int]:
    if isinstance(first, range) and isinstance(second, range):
        return range(0, first.stop, math.lcm(first.step, second.step))
    if isinstance(first, range):
        first, second = second, first
    return (
        [cut for cut in first if cut in second]
        if isinstance(second, range)
        else (np.intersect1d(first, second).tolist())
    )


def _bytes(block: Shape, sides: tuple[Store, Store], overlaps: bool) -> int:
    held = sum(side.block_bytes(block) for side in sides)
    working = [side.working_bytes(block) for side in sides]
    planned = 2 * held + sum(working) if overlaps else held + max(working)
    return planned + planned // 8  # For threads, the kernels' scratch and the allocator's waste.


def _least_bytes(source: Store, target: Store) -> int:
    least = tuple(map(longest_gap, map(_common, source.cuts, target.cuts), target.shape))
    return _bytes(least, (source, target), False)


def _item_bytes(block: Shape, sides: tuple[Store, Store]) -> int:
    return math.prod(block) * max(side.dtype.itemsize for side in sides)


def _run_score(side: Store, block: Shape) -> float:
    """Return a block's run in units of the side's least, or infinity if it cannot be better."""
    run = side.run_bytes(block)
    return run / side.least_run if side.least_run and run < side.run_bytes(side.shape) else math.inf


def _shortest_run(block: Shape, *sides: Store) -> int:
    return min(side.run_bytes(block) for side in sides if side.least_run)


def _grown(
    least: Shape, sides: tuple[Store, Store], overlaps: bool, limit: int, enough: int
) -> Shape:
    """Lengthen the innermost unfinished axis of the side with the worst runs, while that fits."""
    block, shape = least, sides[0].shape
    while block != shape:
        for side in sorted(sides, key=lambda side: _run_score(side, block)):
            axis = next(n for n in reversed(side.order) if block[n] < shape[n])
            step = max(block[axis] // 4 // least[axis], 1) * least[axis]
            larger = replaced(block, axis, min(block[axis] + step, shape[axis]))
            is_wanted = _item_bytes(larger, sides) <= enough or _run_score(side, block) < _LONG_RUN
            if is_wanted and _bytes(larger, sides, overlaps) <= limit:
                block = larger
                break
        else:
            break
    return block


def _edges(cuts: Sequence[int], most: int, extent: int) -> list[int]:
    """Return the fewest of the cuts that leave no gap longer than `most`."""
    if isinstance(cuts, range) and most < extent:  # Blocks of equal size need the least memory.
        most = math.ceil(len(cuts) / math.ceil(extent / most)) * cuts.step
    edges = [0]
    while extent - edges[-1] > most:
        edges.append(int(cuts[bisect.bisect_right(cuts, edges[-1] + most) - 1]))
    return [*edges, extent]
