"""Items within words, and what both kernels do with them."""

from typing import Any

from jittensor_kernels.cuda.device.numbers import converter
from jittensor_kernels.cuda.device.primitives import ops
from jittensor_kernels.cuda.launch import WIDEST, Buffers
from jittensor_kernels.move import Conversion

load_pair = ops.loader(WIDEST)
load_entry = ops.loader(8)


@ops.inlined
def narrow(value: int) -> int:
    """Tell the compiler that 32-bit arithmetic is enough for `value`."""
    return value & 0xFFFFFFFF


@ops.inlined
def piece(low: int, high: int, number: int, width: int) -> int:
    """Return piece `number` of a word, for pieces of `width` bytes up to 8."""
    bit = 8 * width * number
    half = low if bit < 64 else high
    return half if width == 8 else half >> (bit & 63) & ((1 << (8 * width & 63)) - 1)


@ops.inlined
def with_piece(low: int, high: int, number: int, width: int, value: int) -> tuple[int, int]:
    """Return a word with `value` in piece `number`, which was zero."""
    bit = 8 * width * number
    shifted = value << (bit & 63)
    return (low | shifted, high) if bit < 64 else (low, high | shifted)


@ops.inlined
def first_addresses(buffers: Buffers, member: int) -> Any:
    if buffers.members != 0:
        return load_pair(buffers.members + WIDEST * member)
    return buffers.src, buffers.dst


def item_converter(conversion: Conversion | None) -> Any:
    """Return `convert(bits, scale, bias)`, whose arguments and result are bit patterns."""
    return converter(conversion) if conversion else ops.inlined(lambda bits, scale, bias: bits)


def coef_loader(conversion: Conversion | None) -> Any:
    """Return `load(coefs, number) -> (scale, bias)`, as bit patterns."""
    if conversion is None or not conversion.scaled:
        return ops.inlined(lambda coefs, number: (coefs, coefs))
    double = conversion.arithmetic == "float64"

    # A caller's table is aligned to its numbers, and perhaps not to their pairs.
    width = 8 if double else 4
    load = ops.loader(width)

    def load_coefs(coefs: int, number: int) -> tuple[int, int]:
        address = coefs + 2 * width * number
        return load(address)[0], load(address + width)[0]

    return ops.inlined(load_coefs)
