"""The finite set of GPU kernels. Shapes, strides and number types are all run-time arguments."""

import dataclasses
import enum
import functools
import itertools
from typing import NamedTuple

from jittensor_kernels.move import NUMBERS, Conversion, Formula
from jittensor_kernels.number import MINIFLOATS, Number

WIDEST = 16
"""The bytes of the widest access that a thread can make."""

THREADS = 128
"""The most threads of a block."""

RESIDENT_BLOCKS = 8
"""The compiler must leave a multiprocessor registers for this many blocks."""

_NUMBER_SIZES = (1, 2, 4, 8)


class GpuFamily(enum.StrEnum):
    ROWS = "rows"
    """Rows that are dense on both sides, a word of the destination at a time."""
    STEPPED = "stepped"
    """Rows that are dense in the destination alone, a word of it at a time."""
    GENERAL = "general"
    """Any nest, an item at a time."""
    SHARED = "shared"
    """A box of the nest is reordered in shared memory, so that both sides coalesce."""
    QUANTIZED = "quantized"
    """Any nest that quantizes or packs, a packed byte or a value at a time."""
    QUANTIZED_WORDS = "quantized words"
    """The same for dense and aligned rows, a word of the wider side at a time."""
    RANGES = "ranges"
    """A thread finds the range of one block, and from it a scale."""
    INDEX_CHECK = "index check"
    ELEMENTWISE = "elementwise"
    """A user's function. Its kernels are made for one process, and are none of the finite set."""


class Pivot(enum.StrEnum):
    """The type that a conversion passes through, which makes its code a sum and not a product."""

    INTEGER = "int64"
    SINGLE = "float32"
    DOUBLE = "float64"
    EXACT = "int128"
    """Only the general family has it, for `Formula.EXACT`."""


@dataclasses.dataclass(frozen=True, eq=False)
class GpuVariant:
    """One kernel, which converts if it has a pivot. Get it from `variant_of`."""

    family: GpuFamily
    itemsize: int
    dst_itemsize: int
    pivot: Pivot | None
    items: int
    """The number of items in a word of the destination."""
    words_per_thread: int
    """A thread starts to read this many words before it writes any."""


@functools.cache
def variant_of(family: GpuFamily, size: int, dst_size: int, pivot: Pivot | None, /) -> GpuVariant:
    """Return the one object that stands for a kernel."""
    items, words = WIDEST // max(size, dst_size), 4
    if family in (GpuFamily.GENERAL, GpuFamily.QUANTIZED, GpuFamily.RANGES):
        items = 1
    elif pivot and family in (GpuFamily.ROWS, GpuFamily.QUANTIZED_WORDS):
        words = 2  # More words, or more than 8 converted items, would not fit in registers.
    elif family is GpuFamily.STEPPED:
        words = 3
    return GpuVariant(family, size, dst_size, pivot, min(items, 8) if pivot else items, words)


BYTE_ROWS = variant_of(GpuFamily.ROWS, 1, 1, None)
"""Rows that are not converted are just bytes."""

INDEX_CHECK = variant_of(GpuFamily.INDEX_CHECK, 1, 8, None)

ANY_SIZE = GpuFamily.QUANTIZED, GpuFamily.RANGES
"""The families whose item sizes are arguments too."""

QUANTIZED = {
    pivot: variant_of(GpuFamily.QUANTIZED, 8, 8, pivot)
    for pivot in (Pivot.INTEGER, Pivot.SINGLE, Pivot.DOUBLE)
}
RANGES = {
    pivot: variant_of(GpuFamily.RANGES, 8, 8, pivot) for pivot in (Pivot.SINGLE, Pivot.DOUBLE)
}
QUANTIZED_WORDS = {
    cast: variant_of(GpuFamily.QUANTIZED_WORDS, *cast)
    for cast in [
        (1, 1, Pivot.INTEGER),
        *[(*sizes, Pivot.SINGLE) for sizes in ((1, 2), (1, 4), (2, 1), (4, 1))],
    ]
}
"""By their item sizes and pivot."""


class Cast(NamedTuple):
    """A conversion as a kernel's arguments. Types are positions in `NUMBERS`.

    `rounds` means to a whole number, after scaling.
    """

    src: int = 0
    dst: int = 0
    swap_src: int = 0
    swap_dst: int = 0
    scaled: int = 0
    rounds: int = 0


@functools.cache
def cast_of(conversion: Conversion | None) -> tuple[Pivot | None, Cast]:
    if conversion is None:
        return None, Cast()
    src, dst = Number[conversion.src], Number[conversion.dst]
    if conversion.formula is Formula.EXACT:
        pivot = Pivot.EXACT
    elif conversion.finds_ranges:
        pivot = Pivot.DOUBLE if src is Number.float64 else Pivot.SINGLE
    elif conversion.scaled:
        pivot = Pivot(conversion.arithmetic)
    elif src is dst:  # Only the byte order changes, so even a NaN keeps its bits.
        pivot, src = Pivot.INTEGER, src.unsigned
        dst = src
    elif not src.is_float and not dst.is_float:
        pivot = Pivot.INTEGER
    elif src is Number.float64:
        pivot = Pivot.DOUBLE
    else:
        # An integer that float32 must round is far past the range of float16 and the minifloats.
        is_bounded = dst in (Number.float16, Number.float32, *MINIFLOATS)
        exact = src.is_float or src.size < 4 or is_bounded
        pivot = Pivot.SINGLE if exact else Pivot.DOUBLE
    rounds = conversion.scaled and dst.is_integer
    flags = (conversion.swap_src, conversion.swap_dst, conversion.scaled, rounds)
    return pivot, Cast(NUMBERS.index(src.name), NUMBERS.index(dst.name), *map(int, flags))


def every_variant() -> list[GpuVariant]:
    """Return all kernels that any move can need, those of plain copies first."""
    plain = [BYTE_ROWS, INDEX_CHECK]
    plain += [variant_of(GpuFamily.STEPPED, size, size, None) for size in _NUMBER_SIZES]
    for family in (GpuFamily.GENERAL, GpuFamily.SHARED):
        plain += [variant_of(family, size, size, None) for size in (*_NUMBER_SIZES, WIDEST)]
    casts = dict.fromkeys(
        (src.size, dst.size, cast_of(Conversion(src.name, dst.name, scaled=scaled))[0])
        for src, dst, scaled in itertools.product(Number, Number, (False, True))
    )
    converting = (GpuFamily.ROWS, GpuFamily.GENERAL, GpuFamily.SHARED)
    plain += [*QUANTIZED.values(), *QUANTIZED_WORDS.values(), *RANGES.values()]
    for size, dst_size in itertools.product(_NUMBER_SIZES, _NUMBER_SIZES):
        plain += [variant_of(GpuFamily.GENERAL, size, dst_size, Pivot.EXACT)]
    return plain + [variant_of(family, *cast) for cast in casts for family in converting]
