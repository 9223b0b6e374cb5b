"""A conversion as a few steps, and the leaves that carry them out.

A step casts to or from float32 or float64, resizes an integer, swaps bytes, or does arithmetic on
floats. Each is a leaf, and passes its result to the next in the L1 cache, so a new format or a new
operation adds a few leaves and does not multiply them. The steps of a common conversion are also
one leaf together. Either way they are the same instructions, and give the same bits.
"""

import enum
import functools
import itertools
from typing import NamedTuple

from jittensor_kernels.move import Conversion, Formula
from jittensor_kernels.number import MINIFLOATS, Number

LEAST_ITEMS = 32
"""A leaf converts at least this many."""

LEAST_VALUES = 128
"""A leaf of the quantized family converts at least this many, which pack into a vector or more."""

LEAST_GROUP = 16
"""The fewest neighbours that such a leaf can give one pair of coefficients."""

WIDEST_ITEM = max(number.size for number in Number)

_WIDEST_INTEGERS = Number.int64, Number.uint64


class Arithmetic(enum.Enum):
    """What a step does to each item."""

    CAST = enum.auto()
    CAST_TO_ODD = enum.auto()
    """To a float32 whose last bit is set if any was lost, so that it rounds on as the source."""
    SWAP = enum.auto()
    SCALE = enum.auto()
    """Multiply and add, with one pair of coefficients for the run."""
    SCALE_EACH = enum.auto()
    """Multiply and add, with a pair of coefficients for each item."""
    SCALE_EXACTLY = enum.auto()
    """Multiply and add integers of 64 bits, with no rounding or overflow on the way."""
    ROUND = enum.auto()
    SATURATE = enum.auto()
    """Cast to a float of one byte that has an infinity, but give its highest finite value."""
    LOOK_UP = enum.auto()
    """Replace a byte by its entry in the codebook."""
    DEQUANTIZE = enum.auto()
    DEQUANTIZE_BIASED = enum.auto()
    QUANTIZE = enum.auto()
    """Divide with the precision of the source's type, and add the zero point."""
    QUANTIZE_WHOLE = enum.auto()
    """The same, with the quotient rounded to a whole number."""
    PACK = enum.auto()
    UNPACK = enum.auto()

    @property
    def has_groups(self) -> bool:
        """Whether it takes a scale and a zero point for each group of values."""
        return self in (self.DEQUANTIZE, self.DEQUANTIZE_BIASED, self.QUANTIZE, self.QUANTIZE_WHOLE)

    @property
    def columns(self) -> int:
        """How many numbers each of its pairs has."""
        if self is Arithmetic.SCALE_EXACTLY:
            return Formula.EXACT.columns
        return Formula.DEQUANTIZE_BIASED.columns if self is Arithmetic.DEQUANTIZE_BIASED else 2


class Step(NamedTuple):
    arithmetic: Arithmetic
    src: Number
    dst: Number
    bits: int = 0
    """The width of the values that it packs or unpacks."""
    pair_each: bool = False
    """Whether each value has coefficients of its own."""
    high_first: bool = False
    """Whether the first of the values in a byte has its highest bits."""


Leaf = tuple[Step, ...]

_FUSED = (
    Conversion("bool", "float32"),
    Conversion("bool", "int64"),
    Conversion("uint8", "float16"),
    Conversion("int16", "float32", swap_src=True),
    *[Conversion(src, "float32", scaled=True) for src in ("uint8", "int8", "int16", "uint16")],
    *[Conversion(src, "float32", scaled=True) for src in ("int32", "float16", "float64")],
    *[Conversion("float32", dst, scaled=True) for dst in ("float16", "bfloat16")],
    *[Conversion("uint8", dst, scaled=True) for dst in ("float16", "bfloat16")],
    *[Conversion("float32", dst, scaled=True) for dst in ("uint8", "int8", "int16")],
    *[
        Conversion(src, dst, scaled=True, formula=Formula.DEQUANTIZE, bits=Number[src].bits % 8)
        for src in ("float8_e4m3fn", "int8", "int4", "uint4")
        for dst in ("float32", "float16", "bfloat16")
    ],
    *[
        Conversion(src, dst, False, False, True, Formula.QUANTIZE, bits, packs=bits > 0)
        for src in ("float32", "bfloat16")
        for dst, bits in (("float8_e4m3fn", 0), ("int8", 0), ("int4", 4), ("uint4", 4))
    ],
    Conversion("bool", "uint8", bits=1, packs=True),
    Conversion("uint8", "float32", scaled=True, formula=Formula.DEQUANTIZE),
    Conversion("uint8", "float32", scaled=True, formula=Formula.DEQUANTIZE_BIASED),
    Conversion("float4_e2m1fn", "float32", scaled=True, formula=Formula.DEQUANTIZE, bits=4),
)


def route(conversion: Conversion, pair_each: bool) -> list[Leaf]:
    """Return the leaves that carry out a conversion, in order."""
    steps = _steps(conversion, pair_each)
    return [steps] if steps in _fused() else [(step,) for step in steps]


@functools.cache
def leaves() -> tuple[Leaf, ...]:
    """Return every leaf that a route can hold."""
    steps = [step for pair in itertools.product(Number, Number) for step in _cast(*pair)]
    for number in Number:
        steps += [_copy(number), *_swap(number)]
    steps += [Step(Arithmetic.SATURATE, Number.float32, Number.float8_e5m2)]
    for bits, packs, high_first in itertools.product((1, 2, 4), (False, True), (False, True)):
        steps += _packing(bits, packs, high_first)
    for each in False, True:
        for src, dst in itertools.product(_WIDEST_INTEGERS, (*_WIDEST_INTEGERS, Number.float64)):
            steps += [Step(Arithmetic.SCALE_EXACTLY, src, dst, 0, each)]
        for number in Number.float16, Number.bfloat16, Number.float32, Number.float64:
            wide = Number.float32 if number.is_short_float else number
            steps += [Step(Arithmetic.DEQUANTIZE, wide, wide, 0, each)]
            steps += [Step(Arithmetic.DEQUANTIZE_BIASED, wide, wide, 0, each)]
            steps += [Step(Arithmetic.QUANTIZE, number, wide, 0, each)]
            steps += [Step(Arithmetic.QUANTIZE_WHOLE, number, wide, 0, each)]
    for number in Number.float32, Number.float64:
        on_floats = Arithmetic.SCALE, Arithmetic.SCALE_EACH, Arithmetic.ROUND
        steps += [Step(arithmetic, number, number) for arithmetic in on_floats]
        steps += [Step(Arithmetic.LOOK_UP, Number.uint8, number)]
    return tuple(dict.fromkeys([*[(step,) for step in steps], *_fused()]))


@functools.cache
def _fused() -> dict[Leaf, None]:
    affine = [common for common in _FUSED if common.formula is Formula.AFFINE]
    fused = [_steps(common, False) for common in _FUSED]
    return dict.fromkeys(fused + [_steps(common, True) for common in affine])


def _steps(conversion: Conversion, pair_each: bool) -> Leaf:
    src, dst = Number[conversion.src], Number[conversion.dst]
    steps = _scaling(conversion, pair_each) if conversion.scaled else _cast(src, dst)
    if conversion.bits:
        packing = _packing(conversion.bits, conversion.packs, conversion.high_first)
        steps = steps + packing if conversion.packs else packing + steps
    steps = _swap(src) * conversion.swap_src + steps + _swap(dst) * conversion.swap_dst
    return steps or (_copy(src),)


def _scaling(conversion: Conversion, pair_each: bool) -> Leaf:
    src, dst, wide = (Number[name] for name in (*conversion[:2], conversion.arithmetic))
    if conversion.formula is Formula.EXACT:
        given = src if src in _WIDEST_INTEGERS else Number.int64
        # A float64 holds every narrower integer, and a cast from it saturates.
        made = dst if dst in _WIDEST_INTEGERS else Number.float64
        exactly = Step(Arithmetic.SCALE_EXACTLY, given, made, 0, pair_each)
        return *_cast(src, given), exactly, *_cast(made, dst)
    if conversion.formula is Formula.AFFINE:
        scale = Step(Arithmetic.SCALE_EACH if pair_each else Arithmetic.SCALE, wide, wide)
        middle = (scale,) + (Step(Arithmetic.ROUND, wide, wide),) * dst.is_integer
    elif conversion.formula.dequantizes:
        middle = (Step(Arithmetic[conversion.formula.name], wide, wide, 0, pair_each),)
    else:
        arithmetic = Arithmetic.QUANTIZE_WHOLE if dst.is_integer else Arithmetic.QUANTIZE
        divided = src if conversion.formula is Formula.QUANTIZE_SHORT else wide
        middle = (Step(arithmetic, divided, wide, 0, pair_each),)
    last = _cast(wide, dst)
    if dst in MINIFLOATS and dst.has_infinity:
        last = (*last[:-1], Step(Arithmetic.SATURATE, Number.float32, dst))
    if conversion.has_codebook:
        return Step(Arithmetic.LOOK_UP, Number.uint8, wide), *middle, *last
    return _cast(src, middle[0].src) + middle + last


def _packing(bits: int, packs: bool, high_first: bool) -> Leaf:
    arithmetic = Arithmetic.PACK if packs else Arithmetic.UNPACK
    return (Step(arithmetic, Number.uint8, Number.uint8, bits, high_first=high_first),)


@functools.cache
def _cast(src: Number, dst: Number) -> Leaf:
    """Return steps that round at most once."""
    single = Number.float32
    if src is dst:
        return ()
    if src is Number.bool:  # Any byte but 0 is true.
        return *_cast(Number.uint8, src), *_cast(Number.uint8, dst)
    if src.is_integer and src.bits < 8:
        byte = Number.int8 if src.is_signed else Number.uint8
        return Step(Arithmetic.CAST, src, byte), *_cast(byte, dst)
    if src.is_integer and dst.is_integer and dst.bits < 8:
        return *_cast(src, Number.uint8), Step(Arithmetic.CAST, Number.uint8, dst)
    if single not in (src, dst) and (src.is_short_float or dst.is_short_float):
        to_odd = (Step(Arithmetic.CAST_TO_ODD, src, single),)
        return (_cast(src, single) if src.fits_float32 else to_odd) + _cast(single, dst)
    if src.is_integer and dst is Number.bool:
        src = src.unsigned
    elif src.is_integer and dst.is_integer:
        if src.size == dst.size:
            return ()
        # Only widening looks at a sign, and only at the source's.
        src, dst = src if src.size < dst.size else src.unsigned, dst.unsigned
    return (Step(Arithmetic.CAST, src, dst),)


def _swap(number: Number) -> Leaf:
    return (Step(Arithmetic.SWAP, number.unsigned, number.unsigned),) * (number.size > 1)


def _copy(number: Number) -> Step:
    return Step(Arithmetic.CAST, number.unsigned, number.unsigned)
