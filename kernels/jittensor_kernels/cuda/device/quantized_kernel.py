"""The kernels that quantize and pack. A thread converts a word at a time, or a byte or a value."""

import functools
from typing import Any

import numpy as np
from numba import cuda

from jittensor_kernels.cuda.arguments import CAST, FIELDS_SLOT, HEAD, QuantizedFields, slots
from jittensor_kernels.cuda.device.nests import argument, is_set, locator, member
from jittensor_kernels.cuda.device.numbers import converter, entry_reader, shortener, whole_of
from jittensor_kernels.cuda.device.primitives import ops
from jittensor_kernels.cuda.device.words import each_of, several
from jittensor_kernels.cuda.variants import WIDEST, GpuFamily, GpuVariant, Pivot

_AT = slots(QuantizedFields, FIELDS_SLOT)
NEST = FIELDS_SLOT + len(_AT)
_load_1, _load_2, _load_4, _load_8 = map(ops.loader, (1, 2, 4, 8))
_store_1, _store_2, _store_4, _store_8 = map(ops.storer, (1, 2, 4, 8))


@ops.inlined
def _load_aligned(address: int) -> Any:
    size = argument(_AT.size)
    if size < 4:
        return _load_1(address)[0] if size == 1 else _load_2(address)[0]
    return _load_4(address)[0] if size == 4 else _load_8(address)[0]


@ops.inlined
def load_item(address: int) -> Any:
    if not is_set(_AT.bytewise):
        return _load_aligned(address)
    bits = ops.as_int64(0)
    for byte in range(argument(_AT.size)):
        bits |= _load_1(address + (byte ^ argument(_AT.src_flip)))[0] << 8 * byte
    return ops.as_int64(bits)


@ops.inlined
def _store_aligned(address: int, bits: int) -> None:
    size = argument(_AT.dst_size)
    if size == 1:
        _store_1(address, bits, bits)
    elif size == 2:
        _store_2(address, bits, bits)
    elif size == 4:
        _store_4(address, bits, bits)
    else:
        _store_8(address, bits, bits)


@ops.inlined
def _store(address: int, bits: int) -> None:
    if is_set(_AT.bytewise):
        for byte in range(argument(_AT.dst_size)):
            _store_1(address + (byte ^ argument(_AT.dst_flip)), bits >> 8 * byte, bits)
    else:
        _store_aligned(address, bits)


def build(variant: GpuVariant) -> Any:
    count, locate = variant.words_per_thread, locator(NEST, wide=True)
    convert = converter(variant, variant.items, _quantizer(variant.pivot, variant.items))
    if variant.family is GpuFamily.QUANTIZED_WORDS:
        move = _by_words(variant, locate, convert)
    else:
        move = _by_items(count, locate, convert)

    def quantized() -> None:
        threads = ops.as_int64(cuda.blockDim.x)
        first = ops.as_int64(cuda.blockIdx.x) * threads * count + ops.as_int64(cuda.threadIdx.x)
        move(first, threads, member(ops.as_int64(cuda.blockIdx.y)))

    return cuda.jit(quantized)


@ops.inlined
def _shift_of(value: int) -> Any:
    return value * argument(_AT.bits) ^ argument(_AT.shift_flip)


def _by_items(count: int, locate: Any, convert: Any) -> Any:
    @ops.inlined
    def move_values(src: int, dst: int, coef: int) -> None:
        packed, mask = ops.as_int64(0), (1 << argument(_AT.bits)) - 1
        for value in range(argument(_AT.values)):
            bits = load_item(src + value * argument(_AT.value_src))
            if is_set(_AT.unpacks):
                bits = bits >> _shift_of(value) & mask
            bits = convert(bits, bits, coef + value * argument(_AT.value_coef))[0]
            if is_set(_AT.packs):
                packed |= (bits & mask) << _shift_of(value)
            else:
                _store(dst + value * argument(_AT.value_dst), bits)
        if is_set(_AT.packs):
            _store_1(dst, packed, packed)

    def move(first: int, threads: int, buffers: tuple[int, int, int]) -> None:
        for turn in range(count):
            if first + turn * threads < argument(_AT.positions):
                source, target, coef, _ = locate(first + turn * threads)
                move_values(buffers[0] + source, buffers[1] + target, coef)

    return ops.inlined(move)


def _by_words(variant: GpuVariant, locate: Any, convert: Any) -> Any:
    """The side of single bytes may be packed, so the width of its words is an argument."""
    items, reads_bytes, writes_bytes = (
        variant.items,
        variant.itemsize == 1,
        variant.dst_itemsize == 1,
    )
    load_wide, store_wide = ops.loader(WIDEST), ops.storer(WIDEST)

    def read(position: int, buffers: tuple[int, int, int]) -> tuple[int, ...]:
        low = high = address = coef = ops.as_int64(0)
        if position < argument(_AT.positions):
            source, target, coef, _ = locate(position)
            address = buffers[1] + target
            if reads_bytes:
                low = _load_aligned(buffers[0] + source)
            else:
                low, high = load_wide(buffers[0] + source)
        return low, high, address, coef

    def write(word: tuple[int, ...], buffers: tuple[int, int, int]) -> None:
        low, high, address, coef = word
        mask = (1 << argument(_AT.bits)) - 1
        if address != 0:
            if reads_bytes and is_set(_AT.unpacks):
                packed, low = low, ops.as_int64(0)
                for item in range(items):
                    low |= (packed >> _shift_of(item) & mask) << 8 * item
            low, high = convert(ops.as_int64(low), high, coef)
            if writes_bytes and is_set(_AT.packs):
                codes, low = low, ops.as_int64(0)
                for item in range(items):
                    low |= (codes >> 8 * item & mask) << _shift_of(item)
            if writes_bytes:
                _store_aligned(address, low)
            else:
                store_wide(address, low, high)

    count = variant.words_per_thread
    read_all, write_all = several(ops.inlined(read), count), each_of(ops.inlined(write), count)
    return ops.inlined(
        lambda first, threads, buffers: write_all(read_all(first, threads, buffers), buffers)
    )


@functools.cache
def _quantizer(pivot: Pivot, items: int) -> Any:
    """Return the `scale` of a converter, whose `where` numbers the first item's pair."""
    if pivot is Pivot.INTEGER:
        return ops.inlined(lambda values, coef: None)
    coefficient, meaning = entry_reader(pivot, HEAD.coefs), entry_reader(pivot, HEAD.indices)
    add = ops.add_float64 if pivot is Pivot.DOUBLE else ops.add_float32
    whole, shorten, zero = whole_of(pivot), shortener(pivot), getattr(np, pivot.value)(0)

    @ops.inlined
    def pair(coef: int) -> Any:
        first = coef * (2 + argument(_AT.adds_bias))
        factor, zero_point = coefficient(first), coefficient(first + 1)
        # The host has done this to a table that it can read.
        if factor == zero and zero_point - zero_point != zero:
            zero_point = zero
        return factor, zero_point, coefficient(first + 2) if is_set(_AT.adds_bias) else zero

    @ops.inlined
    def scaled(x: Any, coefficients: Any) -> Any:
        factor, zero_point, bias = coefficients
        if is_set(_AT.divides):
            quotient = x if x == zero and factor == zero else x / factor
            quotient = shorten(quotient) if is_set(_AT.shortens) else quotient
            return (whole(quotient) if is_set(CAST.rounds) else quotient) + zero_point
        value = meaning(ops.as_int64(np.int32(x))) if is_set(_AT.looks_up) else x
        product = (value - zero_point) * factor
        return add(product, bias) if is_set(_AT.adds_bias) else product

    # A loop over so much code would not be unrolled, and would keep the values in memory.
    def from_item(item: int) -> Any:
        rest = from_item(item + 1) if item + 1 < items else ops.inlined(lambda a, b, c: None)

        def scale(values: Any, coef: int, coefficients: Any) -> None:
            own = coefficients
            if item > 0 and is_set(_AT.value_coef):
                own = pair(coef + item * argument(_AT.value_coef))
            values[item] = scaled(values[item], own)
            rest(values, coef, coefficients)

        return ops.inlined(scale)

    scale_all = from_item(0)
    return ops.inlined(lambda values, coef: scale_all(values, coef, pair(coef)))
