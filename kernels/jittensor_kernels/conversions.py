"""What it takes to turn an item of one dtype into an item of another."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from jittensor_kernels.move import ITEMSIZES, Conversion, Formula

DType = np.dtype[Any]

_CHARACTER_BYTES = 4

_COMPLEX_PARTS = {
    "complex128": "float64",
    "complex64": "float32",
    "complex32": "float16",
    "bcomplex32": "bfloat16",
}


class ItemConversion(NamedTuple):
    conversion: int = 0
    """A `Conversion.code`, or 0 to move bytes."""
    parts: int = 0
    """How many numbers an item has, if they are converted or swapped one at a time."""


BY_MEMBERS = ItemConversion(0, -1)
"""The halves of a complex number or the fields of a record each need a move of their own."""


def is_extension(dtype: DType) -> bool:
    """Say whether this is one of the number types of `ml_dtypes`."""
    return dtype.type.__module__ == "ml_dtypes"


def is_number(dtype: DType) -> bool:
    return dtype.kind in "biufc" or is_extension(dtype)


def part_of(dtype: DType) -> DType:
    """Return the dtype of each half of a complex number. Any other dtype is its own part."""
    if dtype.name not in _COMPLEX_PARTS:
        return dtype
    part = np.dtype(_COMPLEX_PARTS[dtype.name])
    return part if dtype.isnative else part.newbyteorder()


@functools.lru_cache(maxsize=1024)
def conversion_for(src: DType, dst: DType, columns: int) -> ItemConversion:
    """`columns` is the width of the table of coefficients, or 0 if there is none."""
    scaled = columns > 0
    if not scaled:
        if src == dst:
            return ItemConversion()
        if (is_number(src) or src.kind in "mMU") and src.newbyteorder() == dst:
            return _byte_swap(src)
    if dst.name in _COMPLEX_PARTS and part_of(src).name in ITEMSIZES:
        return BY_MEMBERS if scaled else _to_complex(src, dst)
    if src.names and src.names == dst.names:
        return _of_records(src, dst, columns)
    if src.name not in ITEMSIZES or dst.name not in ITEMSIZES:
        raise _error(src, dst, scaled)
    formula = Formula.EXACT if columns == Formula.EXACT.columns else Formula.AFFINE
    swaps = is_swapped(src), is_swapped(dst)
    return ItemConversion(Conversion(src.name, dst.name, *swaps, scaled, formula).code)


def _to_complex(src: DType, dst: DType) -> ItemConversion:
    if src.name in _COMPLEX_PARTS:
        parts = part_of(src).name, part_of(dst).name
        return ItemConversion(Conversion(*parts, is_swapped(src), is_swapped(dst)).code, 2)
    if src == part_of(dst) and (wide := f"uint{8 * dst.itemsize}") in ITEMSIZES:
        # Widening an unsigned integer appends zero bits, which are the imaginary part.
        return ItemConversion(Conversion(f"uint{8 * src.itemsize}", wide).code)
    return BY_MEMBERS


def _of_records(src: DType, dst: DType, columns: int) -> ItemConversion:
    """Fields convert one by one. A record that is only a vector of numbers takes one move."""
    pairs = [(src[name], dst[name]) for name in src.names or ()]
    first, other = pairs[0]
    is_whole = len(pairs) == 1 and (first.itemsize, other.itemsize) == (src.itemsize, dst.itemsize)
    is_vector = is_whole and first.ndim > 0 and first.itemsize > 0 and not first.base.names
    if columns and not (is_vector and first.base.name in _COMPLEX_PARTS.values()):
        raise _error(src, dst, True)
    for own, wanted in pairs:
        if own.shape != wanted.shape:
            raise _error(src, dst, False)
        each = conversion_for(own.base, wanted.base, columns)
        if each is BY_MEMBERS and not own.base.names:
            raise _error(src, dst, columns > 0)
    if not is_vector:
        return BY_MEMBERS
    if each == ItemConversion():
        return each
    return ItemConversion(each.conversion, max(each.parts, 1) * math.prod(first.shape))


def _error(src: DType, dst: DType, scaled: bool) -> TypeError:
    return TypeError(
        f"cannot {'scale' if scaled else 'convert'} {src} to {dst}: "
        f"conversions cover {', '.join(ITEMSIZES)}, any of those or a complex type to a complex "
        "type, and unscaled, the byte order of numbers and text, and records with the same fields"
    )


def is_swapped(dtype: DType) -> bool:
    return not dtype.isnative and dtype.itemsize > 1


def _byte_swap(dtype: DType) -> ItemConversion:
    parts = 2 if "complex" in dtype.name else 1
    if dtype.kind == "U":
        parts = max(dtype.itemsize // _CHARACTER_BYTES, 1)
    word = f"uint{8 * dtype.itemsize // parts}"
    has_kernel = word != "uint8" and word in ITEMSIZES
    return ItemConversion(Conversion(word, word, swap_src=True).code if has_kernel else 0, parts)
