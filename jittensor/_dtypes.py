"""Dtypes: the ways to name one, and what it takes to turn one into another."""

import functools
from typing import Any, NamedTuple

import numpy as np

from jittensor._checks import brief
from jittensor._geometry.view import View
from jittensor_kernels.forks import loading
from jittensor_kernels.move import ITEMSIZES, Conversion

DType = np.dtype[Any]


def as_dtype(value: Any) -> DType:
    """Return the NumPy dtype for a NumPy or PyTorch dtype, a type or a name."""
    if isinstance(value, str | type):
        return _named(value)
    if type(value).__module__ == "torch":
        return _named(str(value))
    return _parsed(value)


@functools.lru_cache(maxsize=256)
def _named(name: str | type) -> DType:
    if isinstance(name, str):
        name = name.removeprefix("torch.")
        if name not in np.sctypeDict and name.isidentifier() and len(name) > 3:
            with loading():
                import ml_dtypes  # noqa: F401 (registers bfloat16 and float8 by name)
    return _parsed(name)


def _parsed(value: Any) -> DType:
    try:
        dtype = None if value is None else np.dtype(value)
    except (TypeError, ValueError, SyntaxError, OverflowError):
        dtype = None
    if dtype is None or dtype.subdtype or (dtype.itemsize == 0 and dtype.kind in "SU"):
        raise TypeError(
            f"{brief(value)} is not a dtype of fixed size: "
            "pass a NumPy or PyTorch dtype, or a name such as 'float32' or 'bfloat16'"
        )
    return movable(dtype)


def movable(dtype: DType) -> DType:
    if dtype.hasobject:
        raise TypeError(
            f"dtype {dtype} holds Python objects, which cannot be moved as bytes: "
            "use a dtype of fixed size"
        )
    return dtype


def is_extension(dtype: DType) -> bool:
    """Say whether this is one of the number types of `ml_dtypes`."""
    return dtype.type.__module__ == "ml_dtypes"


def is_number(dtype: DType) -> bool:
    return dtype.kind in "biufc" or is_extension(dtype)


class Passage(NamedTuple):
    """How one item gets from source to destination."""

    itemsize: int
    conversion: Conversion | None = None
    parts: tuple[View, View] | None = None
    """The item as smaller ones on each side, where no kernel handles it whole."""


@functools.lru_cache(maxsize=256)
def passage(src: DType, dst: DType, scaled: bool) -> Passage:
    if not scaled:
        if src == dst:
            return Passage(src.itemsize)
        if (is_number(src) or src.kind in "mM") and src.newbyteorder() == dst:
            return _byte_swap(src)
    if src.name not in ITEMSIZES or dst.name not in ITEMSIZES:
        raise TypeError(
            f"cannot {'scale' if scaled else 'convert'} {src} to {dst}: "
            f"conversions cover {', '.join(ITEMSIZES)}, and the byte order of any number"
        )
    swaps = [not dtype.isnative and dtype.itemsize > 1 for dtype in (src, dst)]
    return Passage(src.itemsize, Conversion(src.name, dst.name, swaps[0], swaps[1], scaled))


def _byte_swap(dtype: DType) -> Passage:
    count = 2 if "complex" in dtype.name else 1
    width = dtype.itemsize // count
    word = f"uint{8 * width}"
    if width > 1 and word in ITEMSIZES:
        parts = View((count,), (width,))
        return Passage(width, Conversion(word, word, swap_src=True), (parts, parts))
    each_byte = View((count, width), (width, 1))
    return Passage(1, None, (each_byte.flip((1,)), each_byte))
