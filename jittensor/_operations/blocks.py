"""Cuts the indices of a letter into runs that are evenly spaced in two layouts at once.

With blocks of 16, index `c` lies at `(c // 16) * outer + (c % 16) * inner`. That is linear inside a
block and from block to block, so 50 channels are two runs: 3 blocks of 16, and a tail of 2. Blocks
that do not divide one another repeat with their least common multiple. From 48 to 32:

    source       |       48        |       48        |
    destination  |    32     |    32     |    32     |
    runs         |    32     | 16  | 16  |    32     |   each looped over the periods of 96
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jittensor._geometry.layout import Layout
from jittensor._geometry.tags import Tag, capacities
from jittensor._geometry.view import View
from jittensor._operations.recipe import ZERO, Piece

MAX_PIECES = 2**14


class Run(NamedTuple):
    """The indices `start + sum(i * step)`, over loops of (count, step)."""

    start: int
    loops: tuple[tuple[int, int], ...] = ()

    def mirrored(self, last: int) -> "Run":
        return Run(last - self.start, tuple((count, -step) for count, step in self.loops))


def periods(letter: str, *layouts: Layout) -> set[int]:
    """Return the numbers of indices after which a block of the letter ends."""
    return {weight for layout in layouts for _, weight in layout._digits(letter) if weight > 1}


def runs(start: int, stop: int, blocks: set[int]) -> Iterator[Run]:
    if start >= stop:
        return
    crossed = {block for block in blocks if start // block != (stop - 1) // block}
    if not crossed:
        yield Run(start, ((stop - start, 1),))
        return
    period = math.lcm(*crossed)
    first = start + -start % period
    count = (stop - first) // period
    if count > 1:
        yield from runs(start, first, crossed)
        for run in runs(first, first + period, crossed):
            yield Run(run.start, ((count, period), *run.loops))
        yield from runs(first + count * period, stop, crossed)
    else:
        block = max(crossed)
        for edge in range(start - start % block, stop, block):
            yield from runs(max(edge, start), min(edge + block, stop), crossed)


def within_limit(per_letter: Iterable[Iterable[Run]], what: str) -> list[list[Run]]:
    """List each letter's runs. Every combination of them becomes a piece."""
    listed, total = [], 1
    for letter_runs in per_letter:
        listed.append(list(itertools.islice(letter_runs, MAX_PIECES + 1)))
        total *= len(listed[-1]) or 1
        if total > MAX_PIECES:
            raise ValueError(
                f"{what} takes more than {MAX_PIECES} separate copies: "
                "use fewer blocks, or go through a layout without any"
            )
    return listed


def views(
    view: View, layout: Layout, letters: Iterable[str], per_letter: Sequence[Sequence[Run]]
) -> list[View]:
    """Return the part of `view` that each combination of runs covers."""
    combined = [View((), (), view.offset)]
    for letter, letter_runs in zip(letters, per_letter, strict=True):
        digits = [(weight, view.strides[axis]) for axis, weight in layout._digits(letter)]
        parts = [_part(run, digits) for run in letter_runs]
        combined = [
            View(outer.shape + part.shape, outer.strides + part.strides, outer.offset + part.offset)
            for outer in combined
            for part in parts
        ]
    return combined


def _part(run: Run, digits: list[tuple[int, int]]) -> View:
    def place(index: int) -> int:
        offset = 0
        for weight, stride in digits:
            digit, index = divmod(index, weight)
            offset += digit * stride
        return offset

    origin = place(run.start)
    return View(
        tuple([count for count, _ in run.loops]),
        tuple([place(run.start + step) - origin for _, step in run.loops]),
        origin,
    )


def zero_padding(dst: View, tag: Tag) -> list[Piece]:
    """Return pieces that zero each item of block padding once."""
    layout, true = tag.layout, tag.sizes(dst.shape)
    ranges = {letter: (0, size) for letter, size in capacities(layout, dst.shape).items()}
    pieces = []
    for padded, size in tag.blocked_sizes:
        ranges[padded] = size, ranges[padded][1]
        per_letter = within_limit(
            (runs(*ranges[letter], periods(letter, layout)) for letter in true), f"padding {layout}"
        )
        for view in views(dst, layout, true, per_letter):
            pieces.append(Piece(View.repeated(view.shape), view, ZERO))
        ranges[padded] = 0, size
    return pieces
