"""Floats of one byte, to and from float32. No instruction for them is on every GPU."""

from typing import Any

import numpy as np

from jittensor_kernels.cuda.arguments import CAST
from jittensor_kernels.cuda.device.nests import is_set
from jittensor_kernels.cuda.device.primitives import ops
from jittensor_kernels.number import MINIFLOATS, Number

_INFINITY = 0x7F80_0000
_NANS = {Number.float8_e4m3fn: 0x7F, Number.float8_e5m2: 0x7E, Number.float4_e2m1fn: 8}
_FNUZ_NAN = 0x80


def decoder(src: Number) -> Any:
    """Return a function that widens each field to that of a float16, and then mends the bias."""
    if not src.has_negative_zero:
        return _fnuz_decoder(src)
    fraction_bits, least_exponent, _, _ = MINIFLOATS[src]
    sign, shift, sign_shift = 1 << src.bits - 1, 10 - fraction_bits, 16 - src.bits
    factor = np.float32(2.0 ** (14 + least_exponent))
    carry = 0x4000 * (src is Number.float8_e4m3fn)

    def decode(bits: int) -> Any:
        half = (bits & sign - 1) << shift
        # Only a NaN carries into the exponent's highest bit, which is all that it lacks.
        half |= half + 0x80 & carry
        return ops.float32_of_half(half | (bits & sign) << sign_shift) * factor

    return ops.inlined(decode)


def _fnuz_decoder(src: Number) -> Any:
    """These cannot pass through a float16, whose highest exponent is not for numbers."""
    fraction_bits, least_exponent, _, _ = MINIFLOATS[src]
    shift, factor = 23 - fraction_bits, np.float32(2.0 ** (126 + least_exponent))

    def decode(bits: int) -> Any:
        # Subnormals widen to subnormals, which a GPU multiplies at full speed.
        wide = (bits & 0x7F) << shift | (bits & 0x80) << 24
        return ops.float32_of_bits(0xFFC0_0000 if ops.below(bits ^ _FNUZ_NAN, 1) else wide) * factor

    return ops.inlined(decode)


def encoder(dst: Number) -> Any:
    """Return a function from the bits of a float32 to a code. A scaled value always saturates."""
    fraction_bits, least_exponent, *limits = MINIFLOATS[dst]
    highest, overflow = np.array(limits, np.float32).view(np.int32).tolist()
    dropped, least = 23 - fraction_bits, 127 + least_exponent << 23
    # The low byte takes off the bias of the exponent, which is added to it.
    lift = dropped << 23 | -(least >> dropped) & 0xFF
    nan, sign_shift = _NANS.get(dst, _FNUZ_NAN), dst.bits - 1
    overflow, signs_zero = overflow if dst.has_infinity else highest, dst.has_negative_zero

    def encode(bits: int) -> int:
        given = bits & 0x7FFF_FFFF
        size = ops.clamp(given, 0, highest if is_set(CAST.scaled) else overflow)
        exponent = ops.clamp(size & _INFINITY, least, _INFINITY)
        # The last bit of this sum is worth that of the result, so it rounds as that must.
        rounded = ops.float32_of_bits(size) + ops.float32_of_bits(exponent + lift)
        code: int = ops.bits_of_float32(rounded) + (exponent >> dropped) & 0xFF
        code = nan if ops.below(_INFINITY, given) else code
        return code ^ bits >> 31 << sign_shift if signs_zero or ops.below(0, code & 0x7F) else code

    return ops.inlined(encode)
