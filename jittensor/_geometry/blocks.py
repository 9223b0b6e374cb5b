"""Cuts the indices of a letter into runs that are evenly spaced in two layouts at once.

With blocks of 16, index `c` lies at `(c // 16) * outer + (c % 16) * inner`. That is linear inside a
block and from block to block, so 50 channels are two runs: 3 blocks of 16, and a tail of 2. Blocks
that do not divide one another repeat with their least common multiple. From 48 to 32:

    source       |       48        |       48        |
    destination  |    32     |    32     |    32     |
    runs         |    32     | 16  | 16  |    32     |   each looped over the periods of 96
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jittensor._checks import Shape
from jittensor._geometry.layout import Layout
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor_kernels import entry
from jittensor_kernels.structs import Role

MAX_PIECES = 2**14

Run = tuple[int, tuple[tuple[int, int], ...]]
"""A start, and loops of (count, step): the indices `start + sum(i * step)`."""

_Part = tuple[Shape, int, Shape, int, Shape]
"""A shape, its offset and strides in the source, and its offset and strides in the result."""

_Piece = tuple[int, View, View]
_INPUT, _CONSTANT = int(Role.INPUT), int(Role.CONSTANT)


class _TooManyPieces(Exception):
    pass


def periods(letter: str, *layouts: Layout) -> set[int]:
    """Return the numbers of indices after which a block of the letter ends."""
    return {weight for layout in layouts for _, weight in layout._digits(letter) if weight > 1}


def _runs(start: int, stop: int, blocks: Sequence[int]) -> list[Run]:
    """Cut the indices from `start` to `stop`, given the block sizes from the largest down."""
    if start == stop:
        return []
    crossed = [block for block in blocks if start // block != (stop - 1) // block]
    if not crossed:
        return [(start, ((stop - start, 1),))]
    period = math.lcm(*crossed)
    first = start + -start % period
    count = (stop - first) // period
    if count > 1:
        each = _runs(first, first + period, crossed)
        whole = [(at, ((count, period), *loops)) for at, loops in each]
        return _runs(start, first, crossed) + whole + _runs(first + count * period, stop, crossed)
    runs, block = [], crossed[0]
    for edge in range(start - start % block, stop, block):
        runs += _runs(max(edge, start), min(edge + block, stop), crossed[1:])
        if len(runs) > MAX_PIECES:
            raise _TooManyPieces
    return runs


class _Letter(NamedTuple):
    name: str
    source: list[tuple[int, int]]
    """Its axes in the source, each with the indices that one step covers."""
    target: list[tuple[int, int]]
    blocks: list[int]
    is_swapped: bool
    """Whether indices 0 and 2 are exchanged in the source."""


@functools.lru_cache(maxsize=256)
def _letters(source_text: str, target_text: str, swap_rb: bool) -> tuple[list[_Letter], ...]:
    """Return the target's letters that are one axis on each side, and then the others."""
    source, target = Layout(source_text), Layout(target_text)
    plain: list[_Letter] = []
    others: list[_Letter] = []
    for name in target._blocks:
        blocks = sorted(periods(name, source, target), reverse=True)
        is_swapped = swap_rb and name == "C"
        letter = _Letter(name, source._digits(name), target._digits(name), blocks, is_swapped)
        if blocks or is_swapped:
            others.append(letter)
        elif letter.source:  # A letter that is added has size 1.
            plain.append(letter)
    return plain, others


def layout_pieces(
    x: View, dst: View, source: Layout, target: Layout, sizes: Mapping[str, int], swap_rb: bool
) -> list[_Piece]:
    """Return the pieces of a change of layout: the data, and then zeros for the padding."""
    try:
        data, padding = _parts(x.strides, dst, source, target, sizes, swap_rb)
    except _TooManyPieces:
        what = f"padding {target}" if x is dst else f"going from {source} to {target}"
        raise ValueError(
            f"{what} takes more than {MAX_PIECES} separate copies: "
            "use fewer blocks, or go through a layout without any"
        ) from None
    pieces, zero = [], np.zeros((), dst.dtype)
    for shape, src_offset, src_strides, offset, strides in data:
        part = entry.strided(dst, offset, shape, strides)
        pieces.append((_INPUT, entry.strided(x, src_offset, shape, src_strides), part))
    for shape, _, _, offset, strides in padding:
        pieces.append((_CONSTANT, zero, entry.strided(dst, offset, shape, strides)))
    return pieces


def zero_padding(dst: View, tag: Tag) -> list[_Piece]:
    """Return pieces that zero each item of block padding once."""
    pieces = layout_pieces(dst, dst, tag.layout, tag.layout, tag.sizes(dst.shape), False)
    return [piece for piece in pieces if piece[0] == _CONSTANT]


def _parts(
    src: Shape, dst: View, source: Layout, target: Layout, sizes: Mapping[str, int], swap_rb: bool
) -> tuple[list[_Part], list[_Part]]:
    """Return the data and the padding. Each part has one run of every letter."""
    plain, others = _letters(source._text, target._text, swap_rb)
    strides, shape, src_steps, steps = dst.strides, [], [], []
    for letter in plain:
        shape.append(sizes[letter.name])
        src_steps.append(src[letter.source[0][0]])
        steps.append(strides[letter.target[0][0]])
    data: list[_Part] = [(tuple(shape), 0, tuple(src_steps), 0, tuple(steps))]
    padding: list[_Part] = []
    for letter in others:
        size, blocks = sizes[letter.name], letter.blocks
        stored = size + -size % letter.target[0][1]
        if padding:  # An item is zeroed with the first letter in which it lies past the data.
            everything = tuple([(dst.shape[axis], weight) for axis, weight in letter.target])
            padding = _narrowed(padding, [(0, everything)], letter, src, strides)
        if size < stored:
            padding += _narrowed(data, _runs(size, stored, blocks), letter, src, strides)
        runs = _runs(3 if letter.is_swapped else 0, size, blocks)
        if letter.is_swapped:
            # Read backwards, the colours are evenly spaced only where one block holds all three.
            runs += [(0, ()), (1, ()), (2, ())] if 2 in blocks else [(0, ((3, 1),))]
        data = _narrowed(data, runs, letter, src, strides)
    return data, padding


def _narrowed(
    parts: list[_Part], runs: list[Run], letter: _Letter, src: Shape, dst: Shape
) -> list[_Part]:
    """Narrow each part to each run of one more letter, given the strides of both arrays."""
    if len(parts) * len(runs) > MAX_PIECES:
        raise _TooManyPieces
    narrowed = []
    for start, loops in runs:
        read, written = _offsets(start, letter, src, dst)
        counts: Shape = ()
        src_steps: Shape = ()
        steps: Shape = ()
        for count, step in loops:
            if count != 1:
                next_read, next_written = _offsets(start + step, letter, src, dst)
                counts += (count,)
                src_steps += (next_read - read,)
                steps += (next_written - written,)
        for shape, src_offset, src_strides, offset, strides in parts:
            narrowed.append(
                (
                    shape + counts,
                    src_offset + read,
                    src_strides + src_steps,
                    offset + written,
                    strides + steps,
                )
            )
    return narrowed


def _offsets(index: int, letter: _Letter, src: Shape, dst: Shape) -> tuple[int, int]:
    """Return where an index of a letter is read and where it is written, in bytes."""
    read = written = 0
    rest = 2 - index if letter.is_swapped and index < 3 else index
    for axis, weight in letter.source:
        read += rest // weight * src[axis]
        rest %= weight
    for axis, weight in letter.target:
        written += index // weight * dst[axis]
        index %= weight
    return read, written
