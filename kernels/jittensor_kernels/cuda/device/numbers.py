"""Converts the items of a word: decode to the pivot type, scale, and encode.

A kernel holds a decoder and an encoder for every number type of its item sizes, and branches to the
two that its arguments name. So a new type needs only a `Number`, a decoder and an encoder.
"""

import functools
from typing import Any

import numpy as np

from jittensor_kernels.cuda.arguments import CAST, HEAD
from jittensor_kernels.cuda.device import exact, minifloats
from jittensor_kernels.cuda.device.nests import argument, is_set
from jittensor_kernels.cuda.device.primitives import ops
from jittensor_kernels.cuda.device.words import item_of, packer
from jittensor_kernels.cuda.variants import ANY_SIZE, GpuVariant, Pivot
from jittensor_kernels.move import NUMBERS
from jittensor_kernels.number import MINIFLOATS, Number

_SIGN_BIT = -(2**63)
_BFLOAT16, _UINT64, _FLOAT64 = map(NUMBERS.index, ("bfloat16", "uint64", "float64"))


def converter(variant: GpuVariant, items: int, scale: Any) -> Any:
    """Return `convert(low, high, where)`, from a word of the source to one of the destination.

    `scale(values, where)` changes the decoded items in place.
    """
    pivot, size, dst_size = variant.pivot, variant.itemsize, variant.dst_itemsize
    if pivot is None:
        return ops.inlined(lambda low, high, where: (low, high))
    if pivot is Pivot.EXACT:
        return _exact_converter(size, dst_size)
    kind = getattr(np, pivot.value)
    sources, targets = _numbers_of(size, pivot), _numbers_of(dst_size, pivot)
    if variant.family in ANY_SIZE:
        sources = [each for width in (4, 2, 1, 8) for each in _numbers_of(width, pivot)]
        targets = sources.copy()
    if pivot is Pivot.SINGLE and Number.float64 in sources:
        sources.remove(Number.float64)
    folds = pivot is Pivot.DOUBLE and dst_size == Number.bfloat16.size
    decode = _switch(
        CAST.src,
        *[(each, _word_decoder(each, pivot, items, folds and size == 8)) for each in sources],
    )
    encode = _switch(CAST.dst, *[(each, _word_encoder(each, pivot, items)) for each in targets])
    swap_src, swap_dst = _swapper(size, CAST.swap_src), _swapper(dst_size, CAST.swap_dst)

    def convert(low: int, high: int, where: Any) -> Any:
        values = ops.cuda.local.array(items, kind)
        word = decode(values, swap_src((low, high)))
        scale(values, where)
        return swap_dst(encode(values, word))

    return ops.inlined(convert)


def _exact_converter(size: int, dst_size: int) -> Any:
    """Return the `convert` of `Formula.EXACT`, for one item. Its `where` numbers the pair."""
    sources, targets = _numbers_of(size, Pivot.INTEGER), _numbers_of(dst_size, Pivot.DOUBLE)
    decode = _switch(CAST.src, *[(n, _word_decoder(n, Pivot.INTEGER, 1, False)) for n in sources])
    encode = _switch(CAST.dst, *[(n, _word_encoder(n, Pivot.DOUBLE, 1)) for n in targets])
    swap_src, swap_dst = _swapper(size, CAST.swap_src), _swapper(dst_size, CAST.swap_dst)

    def convert(low: int, high: int, coef: int) -> Any:
        whole, rounded = ops.cuda.local.array(1, np.int64), ops.cuda.local.array(1, np.float64)
        word = decode(whole, swap_src((low, high)))
        total = exact.scaled(ops.as_int64(whole[0]), argument(CAST.src) != _UINT64, coef)
        if dst_size == 8 and argument(CAST.dst) != _FLOAT64:
            return swap_dst((exact.saturated(total, argument(CAST.dst) != _UINT64), word[1]))
        rounded[0] = exact.as_float64(total)
        return swap_dst(encode(rounded, word))

    return ops.inlined(convert)


def _numbers_of(size: int, pivot: Pivot) -> list[Number]:
    """Return the types of a size that can meet a pivot, the commonest first."""
    sized = [each for each in reversed(Number) if each.size == size]
    sized.sort(key=lambda each: each.bits < 8 or each in MINIFLOATS)
    return [each for each in sized if pivot is not Pivot.INTEGER or not each.is_float]


@functools.cache
def _switch(slot: int, *cases: tuple[Number, Any]) -> Any:
    """Return a function that calls the case which the argument in a slot names."""
    (number, case), *others = cases
    if not others:
        return case
    code, rest = NUMBERS.index(number.name), _switch(slot, *others)
    return ops.inlined(
        lambda values, word: (
            case(values, word) if ops.below(argument(slot) ^ code, 1) else rest(values, word)
        )
    )


@functools.cache
def _word_decoder(src: Number, pivot: Pivot, items: int, folds: bool) -> Any:
    size, decode = src.size, _sticky(src) if folds and not src.is_float else _decoder(src)
    cast = ops.as_int64 if pivot is Pivot.INTEGER else getattr(np, pivot.value)

    def decode_word(values: Any, word: tuple[int, int]) -> tuple[int, int]:
        for item in range(items):
            values[item] = cast(decode(item_of(word[0], word[1], item, size)))
        return word

    return ops.inlined(decode_word)


@functools.cache
def _word_encoder(dst: Number, pivot: Pivot, items: int) -> Any:
    encode, pack = _encoder(dst, pivot), packer(items, dst.size)

    def encode_word(values: Any, word: tuple[int, int]) -> Any:
        bits = ops.cuda.local.array(items, np.int64)
        for item in range(items):
            bits[item] = encode(values[item])
        return pack(bits)

    return ops.inlined(encode_word)


@functools.cache
def entry_reader(pivot: Pivot, slot: int) -> Any:
    """Return a function that reads a number of the table whose address is in a slot."""
    number = Number[pivot.value]
    width, decode, load = number.size, _decoder(number), ops.loader(number.size)
    return ops.inlined(lambda position: decode(load(argument(slot) + width * position)[0]))


@functools.cache
def _pair_reader(pivot: Pivot) -> Any:
    """Return a function from the number of a pair to its two coefficients."""
    # A caller's table is aligned to its numbers, and perhaps not to their pairs.
    read = entry_reader(pivot, HEAD.coefs)
    return ops.inlined(lambda position: (read(2 * position), read(2 * position + 1)))


def whole_of(pivot: Pivot) -> Any:
    return ops.whole_float64 if pivot is Pivot.DOUBLE else ops.whole_float32


def shortener(pivot: Pivot) -> Any:
    """Return a function that rounds a float32 to the source's type, which is a float of 16 bits."""
    if pivot is Pivot.DOUBLE:
        return ops.inlined(lambda x: x)

    def shorten(x: Any) -> Any:
        if argument(CAST.src) == _BFLOAT16:
            return ops.float32_of_bits(_bfloat16_of_float32_bits(ops.bits_of_float32(x)) << 16)
        return ops.float32_of_half(ops.half_of_float32(x))

    return ops.inlined(shorten)


@functools.cache
def scaler(pivot: Pivot | None, items: int, coef_of: Any, varies: int) -> Any:
    """Return the `scale` of a `converter` that multiplies and adds.

    `coef_of(where, item)` numbers an item's coefficients, which differ within the word only if the
    argument in slot `varies` is not 0.
    """
    if pivot is None or pivot in (Pivot.INTEGER, Pivot.EXACT):
        return ops.inlined(lambda values, where: None)
    pair, whole = _pair_reader(pivot), whole_of(pivot)

    def scale(values: Any, where: Any) -> None:
        if is_set(CAST.scaled):
            if items > 1 and is_set(varies):
                for item in range(items):
                    factor, bias = pair(coef_of(where, item))
                    values[item] = values[item] * factor + bias
            else:
                factor, bias = pair(coef_of(where, 0))
                for item in range(items):
                    values[item] = values[item] * factor + bias
            if is_set(CAST.rounds):
                for item in range(items):
                    values[item] = whole(values[item])

    return ops.inlined(scale)


@functools.cache
def _swapper(size: int, slot: int) -> Any:
    """Return a function that reverses each item's bytes, if the argument in a slot is not 0."""
    if size == 1:
        return ops.inlined(lambda word: word)
    swap = ops.byte_swapper(size)
    return ops.inlined(lambda word: (swap(word[0]), swap(word[1])) if is_set(slot) else word)


@functools.cache
def _decoder(src: Number) -> Any:
    """Return the step from bits to a float or an integer, of 32 or 64 bits."""
    if src in MINIFLOATS:
        return minifloats.decoder(src)
    sign, mask = src.is_signed << src.bits - 1, (1 << src.bits) - 1
    if src.bits < 8:
        return ops.inlined(lambda bits: np.int32((bits & mask ^ sign) - sign))
    if src.is_signed and src.size < 8:
        return ops.inlined(lambda bits: np.int32((bits ^ sign) - sign))
    return {
        Number.bool: ops.inlined(lambda bits: np.uint32(bits != 0)),
        Number.int64: np.int64,
        Number.uint64: ops.inlined(lambda bits: np.uint64(np.int64(bits))),
        Number.bfloat16: ops.inlined(lambda bits: ops.float32_of_bits(bits << 16)),
        Number.float16: ops.float32_of_half,
        Number.float32: ops.float32_of_bits,
        Number.float64: ops.float64_of_bits,
    }.get(src, np.uint32)


@functools.cache
def _encoder(dst: Number, pivot: Pivot) -> Any:
    """Return the step from a value of the pivot type to the bits of `dst`."""
    if dst is Number.bool:
        return ops.inlined(lambda x: ops.as_int64(x != 0))
    if not dst.is_float:
        mask = -1 if dst.size == 8 else (1 << dst.bits) - 1
        whole = ops.as_int64 if pivot is Pivot.INTEGER else _saturator(dst, pivot)
        return ops.inlined(lambda x: ops.as_int64(whole(x)) & mask)
    double = pivot is Pivot.DOUBLE
    float32_bits = _odd_float32_bits if double else ops.bits_of_float32
    if dst in MINIFLOATS:
        encode = minifloats.encoder(dst)
        return ops.inlined(lambda x: encode(float32_bits(x)))
    return {
        Number.float16: ops.half_of_float64 if double else ops.half_of_float32,
        Number.bfloat16: ops.inlined(lambda x: _bfloat16_of_float32_bits(float32_bits(x))),
        Number.float32: ops.inlined(lambda x: ops.bits_of_float32(np.float32(x))),
        Number.float64: ops.inlined(lambda x: ops.bits_of_float64(np.float64(x))),
    }[dst]


def _saturator(dst: Number, pivot: Pivot) -> Any:
    kind, unsigned = getattr(np, pivot.value), dst is Number.uint64
    least, highest = dst.limits
    most = -1 if unsigned else highest
    # Where a limit is not exact as a float, it rounds up to the first value past the range.
    floor, ceiling, upper_half = kind(least), kind(highest), kind(2.0**63)

    def clamp(x: Any) -> Any:
        within = floor if x < floor else x
        within = ceiling if within > ceiling else within
        return np.int32(within if x == x else kind(0))

    def saturate(x: Any) -> Any:
        if x != x:
            return 0
        if x >= ceiling:
            return most
        if x <= floor:
            return least
        if unsigned and x >= upper_half:
            return int(x - upper_half) | _SIGN_BIT
        return int(x)

    return ops.inlined(clamp if dst.size < 4 else saturate)


def _sticky(src: Number) -> Any:
    """On the way to bfloat16, fold the bits that float64 would drop into the lowest it keeps."""
    decode, unsigned = _decoder(src), src is Number.uint64

    def fold(bits: int) -> Any:
        exact = bits >> 53 == 0 or (not unsigned and bits >> 53 == -1)
        if exact or argument(CAST.scaled) or argument(CAST.dst) != _BFLOAT16:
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
