"""The kernel of the tiles and packed families: a block reads a tile, then writes it reordered."""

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
from jittensor_kernels.cuda.launch import PLACE_BITS, Buffers, Side, Staged, Tile, TileLevel

_divide = ops.divider()
_PLACE_MASK = (1 << PLACE_BITS) - 1
_PLACE_BYTES = PLACE_BITS // 8


def build(variant: Staged) -> Any:
    reads, read_width = variant.reads_per_round, variant.read_width
    writes = 2 if variant.items <= 4 else 1
    load, stage = ops.loader(read_width), ops.storer(read_width, shared=True)
    gather, store = _gatherer(variant), ops.storer(variant.items * variant.dst_itemsize)

    def staged(buffers: Buffers, tile: Tile, grid: tuple[TileLevel, ...]) -> None:
        src, dst = first_addresses(buffers, cuda.blockIdx.y)
        src_start, dst_start, coef = _locate_tile(ops.as_int64(cuda.blockIdx.x), grid)
        src, dst = src + src_start, dst + dst_start
        thread, threads = ops.as_int64(cuda.threadIdx.x), ops.as_int64(cuda.blockDim.x)
        lows = cuda.local.array(reads, np.int64)
        highs = cuda.local.array(reads, np.int64)
        places = cuda.local.array(reads, np.int64)

        # A round's loads all come before its stores. Threads past the end repeat the last word.
        first = thread
        while first < narrow(tile.read.words):
            for k in range(reads):
                _, column, offset, place = _find(buffers.tables, tile.read, first + k * threads)
                lows[k], highs[k] = load(src + offset)
                places[k] = place + column * read_width
            for k in range(reads):
                stage(places[k], lows[k], highs[k])
            first = narrow(first + reads * threads)

        cuda.syncthreads()

        first = thread
        while first < narrow(tile.write.words):
            for k in range(writes):
                row, column, offset, place = _find(buffers.tables, tile.write, first + k * threads)
                lows[k], highs[k] = gather(buffers, tile, row, column, place, coef)
                places[k] = dst + offset
            for k in range(writes):
                if k == 0 or narrow(first + k * threads) < narrow(tile.write.words):
                    store(places[k], lows[k], highs[k])
            first = narrow(first + writes * threads)

    return cuda.jit(staged)


@ops.inlined
def _locate_tile(block: int, grid: tuple[TileLevel, ...]) -> tuple[int, int, int]:
    src = dst = coef = ops.as_int64(0)
    for number in range(len(grid)):
        level = grid[number]
        if level.size == 0:
            break
        rest = _divide(block, level.tiles.magic, level.tiles.shift)
        start = min(narrow(block - rest * level.tiles.value) * narrow(level.size), level.last)
        src += start * level.src
        dst += start * level.dst
        coef += start * level.coef
        block = rest
    return src, dst, coef


@ops.inlined
def _find(tables: int, side: Side, word: int) -> tuple[int, int, int, int]:
    """Return a word's row and column, its offset in memory, and its row's shared place."""
    word = min(narrow(word), narrow(side.words - 1))
    row = _divide(word, side.row_words.magic, side.row_words.shift)
    column = narrow(word - row * side.row_words.value)
    entry = load_entry(tables + side.rows + 8 * row)[0]
    return row, column, (entry >> PLACE_BITS) + column * side.step, entry & _PLACE_MASK


def _gatherer(variant: Staged) -> Any:
    """Return the function that collects one word of the destination from shared memory."""
    items, size, dst_size = variant.items, variant.itemsize, variant.dst_itemsize
    packed, per_item = variant.packed, int(variant.coef_per_item)
    scaled = bool(variant.conversion and variant.conversion.scaled)
    whole = items == 1 and variant.conversion is None
    places_width = _PLACE_BYTES * (items if packed else 1)
    load_places, load_item = ops.loader(places_width), ops.loader(size, shared=True)
    convert, load_coefs = item_converter(variant.conversion), coef_loader(variant.conversion)

    def gather(buffers: Buffers, tile: Tile, row: int, column: int, place: int, coef: int) -> Any:
        places, more = load_places(buffers.tables + tile.column_places + places_width * column)
        if whole:
            return load_item(place + places)
        if scaled:
            coef += load_entry(buffers.tables + tile.row_coefs + 8 * row)[0]
        column_coefs = buffers.tables + tile.column_coefs + 8 * items * column
        low = high = ops.as_int64(0)
        for item in range(items):
            step = (
                piece(places, more, item, _PLACE_BYTES)
                if packed
                else places + item * tile.item_step
            )
            number = coef + load_entry(column_coefs + 8 * per_item * item)[0] if scaled else coef
            scale, bias = load_coefs(buffers.coefs, number)
            bits = convert(load_item(place + step)[0], scale, bias)
            low, high = with_piece(low, high, item, dst_size, bits)
        return ops.as_int64(low), ops.as_int64(high)

    return ops.inlined(gather)
