"""The kernel of the rows and general families."""

from typing import Any

import numpy as np
from numba import cuda

from jittensor_kernels.cuda.device.primitives import ops
from jittensor_kernels.cuda.device.words import (
    coef_loader,
    first_addresses,
    item_converter,
    load_entry,
    narrow,
    piece,
    with_piece,
)
from jittensor_kernels.cuda.launch import GROUPS_PER_THREAD, Buffers, Direct, Level, Walk

Levels = tuple[Level, ...]


def build(variant: Direct) -> Any:
    locate = _locator(variant.wide)
    read, write = _reader(variant), _writer(variant)
    gathers, reshapes = variant.gathers, variant.dst_rank > 0

    def direct(buffers: Buffers, walk: Walk, levels: Levels, dst_levels: Levels) -> None:
        src, dst = first_addresses(buffers, cuda.blockIdx.y)
        threads = ops.as_int64(cuda.blockDim.x)
        first = ops.as_int64(cuda.blockIdx.x) * threads * GROUPS_PER_THREAD + cuda.threadIdx.x

        # All loads come before any store. A thread past the end reloads the last group.
        lows = cuda.local.array(GROUPS_PER_THREAD, np.int64)
        highs = cuda.local.array(GROUPS_PER_THREAD, np.int64)
        targets = cuda.local.array(GROUPS_PER_THREAD, np.int64)
        coefs = cuda.local.array(GROUPS_PER_THREAD, np.int64)
        for k in range(GROUPS_PER_THREAD):
            group = min(first + k * threads, walk.groups - 1)
            source, target, coef, entry = locate(group, levels)
            if reshapes:
                target = locate(group, dst_levels)[1]
            if gathers:
                picked = load_entry(buffers.indices + 8 * entry)[0]
                source += picked * walk.gather_src
                coef += picked * walk.gather_coef
            lows[k], highs[k] = read(src + source, walk.src_step)
            targets[k], coefs[k] = dst + target, coef

        for k in range(GROUPS_PER_THREAD):
            if first + k * threads < walk.groups:
                low, high = ops.as_int64(lows[k]), ops.as_int64(highs[k])
                write(targets[k], low, high, buffers.coefs, coefs[k], walk.coef_step)

    return cuda.jit(direct)


def _locator(wide: bool) -> Any:
    divide = ops.divider(wide)

    def locate(position: int, levels: Levels) -> tuple[int, int, int, int]:
        src = dst = coef = entry = ops.as_int64(0)
        for number in range(len(levels)):
            level = levels[number]
            rest = divide(position, level.extent.magic, level.extent.shift)
            i = position - rest * level.extent.value
            i = i if wide else narrow(i)
            src += i * level.src
            dst += i * level.dst
            coef += i * level.coef
            entry += i * level.entry
            position = rest
        return src, dst, coef, entry

    return ops.inlined(locate)


def _reader(variant: Direct) -> Any:
    width = variant.read_width
    load, pieces = ops.loader(width), variant.items * variant.itemsize // width
    if pieces == 1:
        return ops.inlined(lambda address, step: load(address))

    def read(address: int, step: int) -> tuple[int, int]:
        low = high = ops.as_int64(0)
        for number in range(pieces):
            low, high = with_piece(low, high, number, width, load(address + number * step)[0])
        return ops.as_int64(low), ops.as_int64(high)

    return ops.inlined(read)


def _writer(variant: Direct) -> Any:
    store, conversion = ops.storer(variant.write_width), variant.conversion
    if conversion is None:
        return ops.inlined(lambda address, low, high, coefs, coef, step: store(address, low, high))
    convert, load_coefs = item_converter(conversion), coef_loader(conversion)
    items, size, dst_size = variant.items, variant.itemsize, variant.dst_itemsize
    per_item, bytewise = int(variant.coef_per_item), variant.write_width < dst_size

    def write(address: int, low: int, high: int, coefs: int, coef: int, step: int) -> None:
        new_low = new_high = ops.as_int64(0)
        for item in range(items):
            scale, bias = load_coefs(coefs, coef + per_item * item * step)
            bits = convert(piece(low, high, item, size), scale, bias)
            new_low, new_high = with_piece(new_low, new_high, item, dst_size, bits)
        if bytewise:
            for byte in range(dst_size):
                store(address + byte, new_low >> 8 * byte, new_high)
        else:
            store(address, new_low, new_high)

    return ops.inlined(write)
