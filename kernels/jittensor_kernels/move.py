"""A move: the one loop nest that every operation is made of.

For each position `i` of the nest, with `n` 0 unless the move gathers:

    n    = indices[index_offset + sum(i * loop.index)]
    read   source + src_offset + sum(i * loop.src) + n * gather.src
    scale  by pair number coef_offset + sum(i * loop.coef) + n * gather.coef
    write  destination + dst_offset + sum(i * loop.dst) + n * gather.dst

Moves name their buffers by number, and a run supplies the addresses.
"""

import enum
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jittensor_kernels.number import Number

DESTINATION = 0
"""The buffer that every move writes. A move may read it too, where an earlier phase wrote."""

ITEMSIZES = {number.name: number.size for number in Number}
"""The number types that convert to one another, with their sizes in bytes."""

NUMBERS = tuple(ITEMSIZES)


class Loop(NamedTuple):
    """One loop of a nest. `src` and `dst` step in bytes, `coef` and `index` in table entries."""

    extent: int
    src: int
    dst: int
    coef: int = 0
    index: int = 0  # type: ignore[assignment]  # It hides `tuple.index`, which nothing needs.


class Formula(enum.IntEnum):
    """What a scaled conversion does with a pair of coefficients."""

    AFFINE = 0
    """`x * scale + bias`"""
    DEQUANTIZE = 1
    """`(x - zero_point) * scale`"""
    QUANTIZE = 2
    """`x / scale + zero_point`. For an integer, the quotient is first rounded half to even."""
    QUANTIZE_SHORT = 3
    """As `QUANTIZE`, with the quotient first rounded to the source's type, a float of 16 bits."""


class Conversion(NamedTuple):
    """A change of number type or byte order, and optionally `x * scale + bias` between them.

    Unscaled, it equals NumPy's `astype`, except that floats saturate to integers and NaN gives 0.
    Scaled, an integer result is rounded half to even, and it or a float of one byte is saturated.
    Only a move with `lanes` may pack, unpack, or have another formula.
    """

    src: str
    dst: str
    swap_src: bool = False
    swap_dst: bool = False
    scaled: bool = False
    formula: Formula = Formula.AFFINE
    bits: int = 0
    """The width of the values that share a byte on one side, the first in its lowest bits."""
    packs: bool = False
    """Whether that side is the destination."""

    @property
    def arithmetic(self) -> str:
        """The type of the multiply and add, and of the (scale, bias) pairs."""
        needs_double = {"float64", "int32", "uint32", "int64", "uint64"}
        if self.formula is Formula.DEQUANTIZE:  # As in ONNX, even int32 passes through float32.
            needs_double = {"float64"}
        return "float64" if needs_double & {self.src, self.dst} else "float32"

    @property
    def code(self) -> int:
        """The fields as bytes of one word that is never 0, for native code.

        From the lowest: the positions of `src` and `dst` in `NUMBERS`, the three flags, the size of
        a (scale, bias) pair or 0, the size of an item of `dst`, and the last three fields.
        """
        pair = 2 * ITEMSIZES[self.arithmetic] * self.scaled
        parts = NUMBERS.index(self.src), NUMBERS.index(self.dst), *self[2:5], pair
        last = self.formula | self.packs << 2 | self.bits << 3
        return int.from_bytes([*parts, ITEMSIZES[self.dst], last], "little")

    @classmethod
    def of_code(cls, code: int) -> "Conversion":
        src, dst, swap_src, swap_dst, scaled, _, _, last = code.to_bytes(8, "little")
        flags = bool(swap_src), bool(swap_dst), bool(scaled)
        return cls(NUMBERS[src], NUMBERS[dst], *flags, Formula(last & 3), last >> 3, bool(last & 4))


def conversions_of_lanes() -> Iterator[Conversion]:
    """List every conversion that a move with lanes can have, in native byte order."""
    for bits in 1, 2, 4:
        yield Conversion("uint8", "uint8", bits=bits)
        for name in "bool", "uint8", "uint16", "uint32", "uint64":
            yield Conversion(name, "uint8", bits=bits, packs=True)
    for wide, small in itertools.product(Number, Number):
        formulas = [Formula.QUANTIZE] * small.is_quantized
        formulas += [Formula.QUANTIZE_SHORT] * (small.is_quantized and divides_short(wide, small))
        for bits in {0, small.bits if small.bits < 8 else 0}:
            for formula in formulas:
                yield Conversion(wide.name, small.name, False, False, True, formula, bits, bits > 0)
            if wide.is_float:
                yield Conversion(
                    small.name, wide.name, False, False, True, Formula.DEQUANTIZE, bits
                )


def divides_short(src: Number, dst: Number) -> bool:
    """Say whether `Formula.QUANTIZE_SHORT` exists for these types."""
    return src.is_float and src.size == 2 and dst.size < 4


class Gather(NamedTuple):
    """An axis read through buffer `indices`: native int64, already checked to be below `bound`.

    If `dst` is not 0 the move scatters, and of equal indices the last in row-major order wins. A
    GPU writes in no order, so there the others must be given as -1, which it skips.
    """

    indices: int
    bound: int
    src: int
    coef: int = 0
    dst: int = 0


def positions(loops: Iterable[Loop]) -> int:
    return math.prod(loop.extent for loop in loops)


class Move(NamedTuple):
    """Items of `itemsize` bytes, read from buffer `source`. Loops are listed outermost first.

    No two positions write the same byte. No address has to be aligned, except those of the tables.
    """

    loops: tuple[Loop, ...]
    itemsize: int
    source: int = 1
    src_offset: int = 0
    dst_offset: int = 0
    conversion: Conversion | None = None
    coefs: int = 0
    """The buffer of (scale, bias) pairs, if the conversion is scaled."""
    coef_offset: int = 0
    gather: Gather | None = None
    index_offset: int = 0
    dst_loops: tuple[Loop, ...] | None = None
    """A nest of the destination's own, for a reshape whose factors do not align.

    The two nests share their row-major position, and `dst` is 0 in `loops`. Never with a gather.
    """
    packed_loop: Loop | None = None
    """If the move quantizes or packs, a further loop over the values that share a byte.

    Its extent is 1 if nothing is packed. Never with a gather or `dst_loops`.
    """

    @property
    def size(self) -> int:
        return positions(self.loops)

    @property
    def dst_itemsize(self) -> int:
        return ITEMSIZES[self.conversion.dst] if self.conversion else self.itemsize

    @property
    def wider_itemsize(self) -> int:
        return max(self.itemsize, self.dst_itemsize)
