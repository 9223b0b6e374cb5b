"""Integers of 128 bits as (low, high) words, for `Formula.EXACT`."""

from typing import Any

import numpy as np

from jittensor_kernels.cuda.arguments import HEAD
from jittensor_kernels.cuda.device.nests import argument
from jittensor_kernels.cuda.device.primitives import ops
from jittensor_kernels.move import Formula

_SIGN_BIT = -(2**63)
_HIGHEST_PRODUCT = 2**62
"""Of the high word. So large a product saturates whatever the bias is, and the sum must fit."""

_PAIR_BYTES = 8 * Formula.EXACT.columns
_load = ops.loader(8)


@ops.inlined
def scaled(x: int, is_signed: bool, coef: int) -> tuple[int, int]:
    """Return `x * scale + bias`, with the coefficients of pair number `coef`."""
    pair, is_below = argument(HEAD.coefs) + _PAIR_BYTES * coef, is_signed and x < 0
    size, scale = ops.as_int64(-x) if is_below else x, _load(pair)[0]
    low, high = ops.as_int64(size * scale), ops.high_product(size, scale)
    high = high if 0 <= high < _HIGHEST_PRODUCT else _HIGHEST_PRODUCT
    if is_below != (_load(pair + 8)[0] != 0):
        low, high = ops.as_int64(-low), ~high if low else -high
    total = ops.as_int64(low + _load(pair + 16)[0])
    carry = 1 if total ^ _SIGN_BIT < low ^ _SIGN_BIT else 0
    return total, high + _load(pair + 24)[0] + carry


@ops.inlined
def saturated(total: tuple[int, int], is_signed: bool) -> int:
    """Return the bits of the nearest int64 or uint64."""
    low, high = total
    if high == (low >> 63 if is_signed else 0):
        return low
    return (0 if high < 0 else -1) ^ (_SIGN_BIT if is_signed else 0)


@ops.inlined
def as_float64(total: tuple[int, int]) -> Any:
    """Take the low word as signed, so that a small negative number has no high word."""
    low, high = total
    return np.float64(high - (low >> 63)) * 2.0**64 + np.float64(low)
