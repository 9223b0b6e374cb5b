"""What it takes to turn an item of one dtype into an item of another."""

import functools
from typing import Any, NamedTuple

import numpy as np

from jittensor_kernels.move import ITEMSIZES, Conversion, Formula

DType = np.dtype[Any]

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


def is_extension(dtype: DType) -> bool:
    """Say whether this is one of the number types of `ml_dtypes`."""
    return dtype.type.__module__ == "ml_dtypes"


def is_number(dtype: DType) -> bool:
    return dtype.kind in "biufc" or is_extension(dtype)


@functools.lru_cache(maxsize=1024)
def conversion_for(src: DType, dst: DType, columns: int) -> ItemConversion:
    """`columns` is the width of the table of coefficients, or 0 if there is none."""
    scaled = columns > 0
    if not scaled:
        if src == dst:
            return ItemConversion()
        if (is_number(src) or src.kind in "mM") and src.newbyteorder() == dst:
            return _byte_swap(src)
        if src.name in _COMPLEX_PARTS and dst.name in _COMPLEX_PARTS:
            parts = _COMPLEX_PARTS[src.name], _COMPLEX_PARTS[dst.name]
            return ItemConversion(Conversion(*parts, is_swapped(src), is_swapped(dst)).code, 2)
    if src.name not in ITEMSIZES or dst.name not in ITEMSIZES:
        raise TypeError(
            f"cannot {'scale' if scaled else 'convert'} {src} to {dst}: "
            f"conversions cover {', '.join(ITEMSIZES)}, "
            "and unscaled, one complex type to another and the byte order of any number"
        )
    formula = Formula.EXACT if columns == Formula.EXACT.columns else Formula.AFFINE
    swaps = is_swapped(src), is_swapped(dst)
    return ItemConversion(Conversion(src.name, dst.name, *swaps, scaled, formula).code)


def is_swapped(dtype: DType) -> bool:
    return not dtype.isnative and dtype.itemsize > 1


def _byte_swap(dtype: DType) -> ItemConversion:
    parts = 2 if "complex" in dtype.name else 1
    word = f"uint{8 * dtype.itemsize // parts}"
    has_kernel = word != "uint8" and word in ITEMSIZES
    return ItemConversion(Conversion(word, word, swap_src=True).code if has_kernel else 0, parts)
