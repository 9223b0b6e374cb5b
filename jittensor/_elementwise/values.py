"""The dtypes in which a user's function sees its arguments, and hands back its results."""

import functools
from typing import NamedTuple

import numpy as np

from jittensor._checks import MismatchError
from jittensor._dtypes import DType, number_of
from jittensor_kernels.conversions import conversion_for

_WIDER = {"complex32": "complex64", "bcomplex32": "complex64"}


class Value(NamedTuple):
    """What the loop reads or writes of one operand."""

    dtype: DType
    is_scalar: bool = False
    """Whether it reads one value for all the items."""


@functools.lru_cache(maxsize=256)
def value_dtype(dtype: DType) -> DType:
    """Return the dtype that Numba computes in for items of `dtype`."""
    if number := number_of(dtype):
        if number.is_short_float:
            return np.dtype(np.float32)
        return np.dtype(f"{dtype.name[:-1]}8" if number.bits < 8 else dtype.name)
    if dtype.name in ("complex64", "complex128", *_WIDER) or dtype.kind in "mM":
        return np.dtype(_WIDER.get(dtype.name, dtype.name))
    advice = "pass each field as an array of its own" if dtype.names else "convert it first"
    raise MismatchError(
        f"elementwise takes numbers of up to 64 bits, booleans and times, not {dtype}: {advice}"
    )


def stored_dtype(computed: DType, wanted: DType) -> DType:
    """Return the dtype that the loop writes, for a result that is wanted as another.

    A cast that LLVM does as `copy` would is part of the loop. Our kernels do the others.
    """
    conversion_for(computed, wanted, 0)  # It refuses what `copy` does.
    is_plain = wanted.isnative and wanted.kind in "iuf" and value_dtype(wanted) == wanted
    casts_alike = computed.kind in "biu" or computed.kind == wanted.kind == "f"
    return wanted if is_plain and casts_alike else computed


@functools.lru_cache(maxsize=1024)
def conversion_code(src: DType, dst: DType) -> int | None:
    """Return the `Conversion.code` for whole items, or None if they convert by their parts."""
    code, parts = conversion_for(src, dst, 0)
    return code if not parts or (code and parts == 1) else None
