"""Cuts the indices of a letter into runs that are evenly spaced in two layouts at once.

With blocks of 16, index `c` lies at `(c // 16) * outer + (c % 16) * inner`. That is linear inside a
block and from block to block, so 50 channels are two runs: 3 blocks of 16, and a tail of 2. Blocks
that do not divide one another repeat with their least common multiple. From 48 to 32:

    source       |       48        |       48        |
    destination  |    32     |    32     |    32     |
    runs         |    32     | 16  | 16  |    32     |   each looped over the periods of 96

So the pieces depend on a size only by what is left of it after the whole periods.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jittensor._geometry.layout import Layout
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor_kernels import entry
from jittensor_kernels.structs import Role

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


class Stretch(NamedTuple):
    """Indices of a letter: some whole periods, whose number a call supplies, and then a tail."""

    letter: str
    period: int
    has_periods: bool
    tail: range
    """Counted from the end of the whole periods."""
    swaps: bool = False
    """Whether indices 0 and 2 are exchanged in the source."""


Cutter = Callable[[View | None, View, Sequence[int]], list[tuple[int, View, View]]]
"""Takes the input, the result, and each letter's number of whole periods, and returns pieces."""


def cutter_for(
    source: Layout | None, target: Layout, sizes: Mapping[str, int], swap_rb: bool = False
) -> tuple[Cutter, list[int]]:
    """Return what cuts a change of layout, and its numbers. With no source it zeroes padding."""
    tails, counts = [], []
    old, new = source._text if source else None, target._text
    for letter, period in _periods_of(old, new):
        size = sizes.get(letter, 1)
        count = 0 if swap_rb and letter == "C" else size // period
        tails.append((count > 0, size - count * period))
        counts.append(count)
    return _cutter(old, new, swap_rb, *tails), counts


@functools.lru_cache(maxsize=256)
def _periods_of(source: str | None, target: str) -> list[tuple[str, int]]:
    layouts = [Layout(text) for text in (source, target) if text]
    return [(letter, math.lcm(*periods(letter, *layouts))) for letter in layouts[-1]._blocks]


@functools.lru_cache(maxsize=256)
def _cutter(
    source_text: str | None, target_text: str, swap_rb: bool, *tails: tuple[bool, int]
) -> Cutter:
    """Write the pieces out as a function, so that a call only multiplies strides."""
    source, target = Layout(source_text) if source_text else None, Layout(target_text)
    data = [
        Stretch(letter, period, has_periods, range(tail), swap_rb and letter == "C")
        for (letter, period), (has_periods, tail) in zip(
            _periods_of(source_text, target_text), tails, strict=True
        )
    ]
    lines = [
        f"{_names('q', len(data))} = counts",
        f"{_names('b', len(target._axes))} = dst.strides",
    ]
    pieces = []
    if source:
        lines.append(f"{_names('a', len(source._axes))} = x.strides")
        for parts in _combinations(data, source, target):
            views = _view("x", "a", source, parts, True), _view("dst", "b", target, parts, False)
            pieces.append(f"({Role.INPUT:d}, {', '.join(views)})")

    # Each item of padding is zeroed once, by the first letter in which it lies past the data.
    stored = [
        each._replace(
            tail=range(len(each.tail) + -len(each.tail) % (target._blocks[each.letter] or 1)),
            swaps=False,
        )
        for each in data
    ]
    for number, own in enumerate(data):
        if padding := range(own.tail.stop, stored[number].tail.stop):
            stored[number] = stored[number]._replace(has_periods=False, tail=padding)
            for parts in _combinations(stored, target):
                pieces.append(
                    f"({Role.CONSTANT:d}, zero, {_view('dst', 'b', target, parts, False)})"
                )
            stored[number] = own._replace(swaps=False)
            lines.append("zero = zeros((), dst.dtype)")
    namespace: dict[str, Any] = {"entry": entry, "zeros": np.zeros}
    body = [*dict.fromkeys(lines), f"return [{', '.join(pieces)}]"]
    exec("\n    ".join(["def cut(x, dst, counts):", *body]), namespace)
    cut: Cutter = namespace["cut"]
    return cut


def _names(prefix: str, count: int) -> str:
    return "".join(f"{prefix}{number}, " for number in range(count))


Placed = tuple[Stretch, Run, bool]
"""A run, and whether it is repeated in each whole period."""


def _combinations(stretches: Sequence[Stretch], *layouts: Layout) -> Iterator[tuple[Placed, ...]]:
    """Yield a run of each letter, in every way. Each combination becomes a piece."""
    listed, total = [], 1
    for stretch in stretches:
        listed.append(list(itertools.islice(_placed_runs(stretch, layouts), MAX_PIECES + 1)))
        total *= len(listed[-1]) or 1
        if total > MAX_PIECES:
            what = "going from {} to {}" if len(layouts) > 1 else "padding {}"
            raise ValueError(
                f"{what.format(*layouts)} takes more than {MAX_PIECES} separate copies: "
                "use fewer blocks, or go through a layout without any"
            )
    return itertools.product(*listed)


def _placed_runs(stretch: Stretch, layouts: Sequence[Layout]) -> Iterator[Placed]:
    blocks, start = periods(stretch.letter, *layouts), stretch.tail.start
    if stretch.has_periods:
        yield from ((stretch, run, True) for run in runs(0, stretch.period, blocks))
    if stretch.swaps:
        # Read backwards, the colours are evenly spaced only where one block holds all three.
        colours = [Run(0), Run(1), Run(2)] if 2 in blocks else [Run(0, ((3, 1),))]
        yield from ((stretch, run, False) for run in colours)
        start = 3
    yield from ((stretch, run, False) for run in runs(start, stretch.tail.stop, blocks))


def _view(array: str, prefix: str, layout: Layout, parts: Sequence[Placed], is_read: bool) -> str:
    """Return the expression for the part of an array that a combination of runs covers."""
    offset, shape, strides = [], [], []
    for number, (stretch, run, repeats) in enumerate(parts):
        digits = layout._digits(stretch.letter)
        if is_read and stretch.swaps and run.start < 3:
            run = run.mirrored(2)
        period = _distance(0, stretch.period, digits, prefix)
        offset.append(_distance(0, run.start, digits, prefix))
        if repeats:
            shape.append(f"q{number}")
            strides.append(period)
        else:
            offset.append(f"q{number} * ({period})")
        for count, step in run.loops:
            if count > 1:
                shape.append(str(count))
                strides.append(_distance(run.start, run.start + step, digits, prefix))
    start = " + ".join(term for term in offset if term != "0") or "0"
    tuples = (f"({''.join(f'{entry}, ' for entry in entries)})" for entries in (shape, strides))
    return f"entry.strided({array}, {start}, {', '.join(tuples)})"


def _distance(first: int, second: int, digits: list[tuple[int, int]], prefix: str) -> str:
    """Return the expression for the bytes from one index of a letter to another."""
    terms = []
    for axis, weight in digits:
        if steps := second // weight - first // weight:
            terms.append(f"{prefix}{axis}" if steps == 1 else f"{steps} * {prefix}{axis}")
        first, second = first % weight, second % weight
    return " + ".join(terms) or "0"


def zero_padding(dst: View, tag: Tag) -> list[tuple[int, View, View]]:
    """Return pieces that zero each item of block padding once."""
    cut, counts = cutter_for(None, tag.layout, tag.sizes(dst.shape))
    return cut(None, dst, counts)
