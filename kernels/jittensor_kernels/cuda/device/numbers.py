"""Conversions of one item, from a bit pattern to a bit pattern, composed from small steps."""

import functools
from typing import Any

import numpy as np

from jittensor_kernels.cuda.device.primitives import ops
from jittensor_kernels.move import ITEMSIZES, Conversion

_FLOATS = {"float16", "bfloat16", "float32", "float64"}
_SIGN_BIT = -(2**63)


@functools.cache
def converter(conversion: Conversion) -> Any:
    """Return `convert(bits, scale, bias)`."""
    src, dst = conversion.src, conversion.dst
    before = [_swapper(ITEMSIZES[src])] if conversion.swap_src else []
    after = [_swapper(ITEMSIZES[dst])] if conversion.swap_dst else []
    if not conversion.scaled:
        cast = [] if src == dst else [_decoder(src), *_encoders(src, dst, rounds=False)]
        steps = _chain([*before, *cast, *after])
        return ops.inlined(lambda bits, scale, bias: steps(bits))

    arithmetic = conversion.arithmetic
    decode = _chain([*before, _decoder(src), _caster(arithmetic)])
    encode = _chain([*_encoders(arithmetic, dst, rounds=True), *after])
    number = _decoder(arithmetic)
    return ops.inlined(
        lambda bits, scale, bias: encode(decode(bits) * number(scale) + number(bias))
    )


def _chain(steps: list[Any]) -> Any:
    if len(steps) < 2:
        return steps[0] if steps else ops.inlined(lambda x: x)
    first, rest = steps[0], _chain(steps[1:])
    return ops.inlined(lambda x: rest(first(x)))


def _swapper(size: int) -> Any:
    def swap(bits: int) -> Any:
        swapped = ops.as_int64(0)
        for byte in range(size):
            swapped = swapped << 8 | bits >> 8 * byte & 0xFF
        return ops.as_int64(swapped)

    return ops.inlined(swap)


def _caster(name: str) -> Any:
    kind = getattr(np, name)
    return ops.inlined(lambda x: kind(x))


def _decoder(name: str) -> Any:
    """Return the step from bits to a float32, a float64, an int64 or a uint64."""
    if name == "bool":
        return ops.inlined(lambda bits: ops.as_int64(bits != 0))
    if name == "bfloat16":
        return ops.inlined(lambda bits: ops.float32_of_bits(bits << 16))
    if name in _FLOATS:
        steps = {2: ops.float32_of_half, 4: ops.float32_of_bits, 8: ops.float64_of_bits}
        return steps[ITEMSIZES[name]]
    if name == "uint64":
        return ops.inlined(lambda bits: np.uint64(np.int64(bits)))
    sign = 0 if name.startswith("u") or name == "int64" else 1 << 8 * ITEMSIZES[name] - 1
    return ops.inlined(lambda bits: np.int64((bits ^ sign) - sign))


def _encoders(src: str, dst: str, rounds: bool) -> list[Any]:
    """Return the steps from a decoded `src` to the bits of `dst`."""
    if dst == "bool":
        return [ops.inlined(lambda x: ops.as_int64(x != 0))]
    if dst not in _FLOATS:
        mask = -1 if ITEMSIZES[dst] == 8 else (1 << 8 * ITEMSIZES[dst]) - 1
        wrap = ops.inlined(lambda x: ops.as_int64(x) & mask)
        return [_saturator(src, dst, rounds), wrap] if src in _FLOATS else [wrap]
    if dst == "float16":
        # An integer that float32 cannot hold is far past float16's range.
        return (
            [ops.half_of_float64] if src == "float64" else [_caster("float32"), ops.half_of_float32]
        )
    if dst != "bfloat16":
        return [_caster(dst), ops.bits_of_float32 if dst == "float32" else ops.bits_of_float64]
    if src == "float32" or ITEMSIZES[src] < 4:
        return [_caster("float32"), ops.bits_of_float32, _bfloat16_of_float32_bits]
    exact = [_sticky(src)] if src.endswith("int64") else []
    return [*exact, _caster("float64"), _odd_float32_bits, _bfloat16_of_float32_bits]


def _saturator(src: str, dst: str, rounds: bool) -> Any:
    kind = np.float64 if src == "float64" else np.float32
    limits = np.iinfo(dst)
    least, most = int(limits.min), -1 if dst == "uint64" else int(limits.max)
    # Where a limit is not exact as a float, it rounds up to the first value past the range.
    floor, ceiling, upper_half = kind(limits.min), kind(limits.max), kind(2.0**63)
    unsigned = dst == "uint64"
    whole: Any = (round if src == "float64" else ops.round_float32) if rounds else int

    def saturate(x: Any) -> Any:
        if x != x:
            return 0
        if x >= ceiling:
            return most
        if x <= floor:
            return least
        if unsigned and x >= upper_half:
            return int(x - upper_half) | _SIGN_BIT
        return whole(x)

    return ops.inlined(saturate)


def _sticky(name: str) -> Any:
    """Fold the bits that float64 would drop into the lowest that it keeps."""
    decode = _decoder(name)
    unsigned = name == "uint64"

    def fold(x: Any) -> Any:
        bits = ops.as_int64(x)
        if bits >> 53 == 0 or (not unsigned and bits >> 53 == -1):
            return decode(bits)
        return decode((bits | (bits & 0x7FF) + 0x7FF) & ~0x7FF)

    return ops.inlined(fold)


@ops.inlined
def _odd_float32_bits(x: Any) -> Any:
    """Round to odd, so that a second rounding gives what a single one would."""
    nearest = np.float32(x)
    bits = ops.bits_of_float32(nearest)
    error = abs(np.float64(nearest)) - abs(x)
    if error > 0:
        return (bits - 1) | 1
    return bits | 1 if error < 0 else bits


@ops.inlined
def _bfloat16_of_float32_bits(bits: int) -> int:
    if bits & 0x7FFFFFFF > 0x7F800000:
        return bits >> 16 | 0x40
    return bits + 0x7FFF + (bits >> 16 & 1) >> 16 & 0xFFFF
