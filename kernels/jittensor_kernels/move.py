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
    EXACT = 1
    """The same for integers, in 128 bits. The result saturates, or is rounded to float64.

    Its pair is four words: the scale's magnitude, 1 if the scale is negative, and the bias.
    """
    DEQUANTIZE = 2
    """`(x - zero_point) * scale`"""
    DEQUANTIZE_BIASED = 3
    """As `DEQUANTIZE`, plus a third coefficient. The product is rounded before the sum."""
    QUANTIZE = 4
    """`x / scale + zero_point`, where 0 / 0 is 0.

    For an integer, the quotient is first rounded half to even.
    """
    QUANTIZE_SHORT = 5
    """As `QUANTIZE`, with the quotient first rounded to the source's type, a float of 16 bits."""
    RANGES = 6
    """Nothing: the move only finds ranges, and its table is all that it writes."""

    @property
    def dequantizes(self) -> bool:
        return self in (Formula.DEQUANTIZE, Formula.DEQUANTIZE_BIASED)

    @property
    def columns(self) -> int:
        """How many numbers a "pair" really has."""
        return {Formula.EXACT: 4, Formula.DEQUANTIZE_BIASED: 3}.get(self, 2)


CODEBOOK_ENTRIES = 256
"""A codebook has one for every byte, so no code can lead outside it."""

RANGE_VALUES = 1 << 16
"""The most values that a move may find one range of. A CPU's thread holds them in scratch."""


class Conversion(NamedTuple):
    """A change of number type or byte order, and optionally `x * scale + bias` between them.

    Unscaled, it equals NumPy's `astype`, except that floats saturate to a type without infinities,
    and NaN gives 0 in an integer. Scaled, an integer result is rounded half to even, and any float
    of one byte is saturated. Only a move with a packed loop may pack, unpack, quantize or
    dequantize.
    """

    src: str
    dst: str
    swap_src: bool = False
    swap_dst: bool = False
    scaled: bool = False
    formula: Formula = Formula.AFFINE
    bits: int = 0
    """The width of the values that share a byte on one side."""
    packs: bool = False
    """Whether that side is the destination."""
    high_first: bool = False
    """Whether the first of those values is in the byte's highest bits, and not its lowest."""
    has_codebook: bool = False
    """Whether each unsigned source value stands for an entry of the move's codebook."""
    finds_ranges: bool = False
    """Whether the move first writes its own pairs, each from the range of the values that share it.

    Its codebook is a `ScaleRule`. At most `RANGE_VALUES` share a pair. A GPU only has this with
    `Formula.RANGES`.
    """

    @property
    def arithmetic(self) -> str:
        """The type of the multiply and add, of the coefficients, and of a codebook."""
        if self.formula is Formula.EXACT:
            return "int64"
        if self.finds_ranges:
            return "float32"
        needs_double = {"float64", "int32", "uint32", "int64", "uint64"}
        if self.formula.dequantizes:  # As in ONNX, even int32 passes through float32.
            needs_double = {"float64"}
        return "float64" if needs_double & {self.src, self.dst} else "float32"

    @property
    def pair_bytes(self) -> int:
        """The size of an entry of the table of coefficients, or 0 if there is none."""
        return self.formula.columns * ITEMSIZES[self.arithmetic] * self.scaled

    @property
    def code(self) -> int:
        """The fields as bytes of one word that is never 0, for native code.

        From the lowest: the positions of `src` and `dst` in `NUMBERS`, the two swaps, 1 + `formula`
        if it is scaled, `pair_bytes`, the size of an item of `dst`, and the last five fields.
        """
        numbers = NUMBERS.index(self.src), NUMBERS.index(self.dst)
        scaling = self.scaled * (1 + self.formula), self.pair_bytes
        last = self.high_first | self.has_codebook << 1 | self.packs << 2
        last |= self.finds_ranges << 3 | self.bits << 4
        return int.from_bytes([*numbers, *self[2:4], *scaling, ITEMSIZES[self.dst], last], "little")

    @classmethod
    def of_code(cls, code: int) -> "Conversion":
        src, dst, swap_src, swap_dst, scaling, _, _, last = code.to_bytes(8, "little")
        flags = bool(swap_src), bool(swap_dst), bool(scaling)
        formula = Formula(max(scaling - 1, 0))
        packing = bool(last & 4), bool(last & 1), bool(last & 2), bool(last & 8)
        return cls(NUMBERS[src], NUMBERS[dst], *flags, formula, last >> 4, *packing)


FINDS_RANGES = Conversion("bool", "bool", finds_ranges=True).code ^ Conversion("bool", "bool").code
"""That flag's bit in a conversion's code."""


def quantized_conversions() -> Iterator[Conversion]:
    """List every conversion that a move with a packed loop can have, in native byte order."""
    for each in _low_first_conversions():
        yield each
        if each.bits:
            yield each._replace(high_first=True)


def _low_first_conversions() -> Iterator[Conversion]:
    for bits in 1, 2, 4:
        yield Conversion("uint8", "uint8", bits=bits)
        for name in "bool", "uint8", "uint16", "uint32", "uint64":
            yield Conversion(name, "uint8", bits=bits, packs=True)
    for name in "int2", "uint2":
        yield Conversion(name, "uint8", bits=4, packs=True)
    for wide, small in itertools.product(Number, Number):
        formulas = [Formula.QUANTIZE] * small.is_quantized
        formulas += [Formula.QUANTIZE_SHORT] * (small.is_quantized and divides_short(wide, small))
        for bits in {0, small.bits if small.bits < 8 else 0}:
            for formula in formulas:
                yield Conversion(wide.name, small.name, False, False, True, formula, bits, bits > 0)
            for formula in (Formula.DEQUANTIZE, Formula.DEQUANTIZE_BIASED) * wide.is_float:
                plain = Conversion(small.name, wide.name, False, False, True, formula, bits)
                yield plain
                if small.indexes_codebook:
                    yield plain._replace(has_codebook=True)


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
    codebook: int = 0
    """The buffer of `CODEBOOK_ENTRIES` values, if the conversion has one."""

    @property
    def size(self) -> int:
        return positions(self.loops)

    @property
    def dst_itemsize(self) -> int:
        return ITEMSIZES[self.conversion.dst] if self.conversion else self.itemsize

    @property
    def wider_itemsize(self) -> int:
        return max(self.itemsize, self.dst_itemsize)
