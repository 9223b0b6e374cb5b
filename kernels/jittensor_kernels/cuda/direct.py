"""Plans the families that go straight from source to destination, and the check of indices.

A thread works out where a word lies from the word's number, reads it, and writes it. In rows and
stepped, the words are the destination's aligned ones, so those at the ends of a row may be partial.
"""

from collections.abc import Sequence

from jittensor_kernels.cuda.arguments import (
    NARROW_LIMIT,
    DirectFields,
    IndexFields,
    Launch,
    divisor,
    geometry,
    grid,
)
from jittensor_kernels.cuda.variants import (
    BYTE_ROWS,
    INDEX_CHECK,
    WIDEST,
    Cast,
    GpuFamily,
    GpuVariant,
    Pivot,
    cast_of,
    variant_of,
)
from jittensor_kernels.move import Loop, Move

_RAGGED_ROW_ITEMS = 16
"""In a shorter row, partial words cost more than moving each item alone."""


def plan_direct(move: Move, src_alignment: int, dst_alignment: int) -> Launch:
    """Plan a move of items of 1 to 16 bytes, given what divides the addresses of its rows."""
    pivot, cast = cast_of(move.conversion)
    size, dst_size = move.itemsize, move.dst_itemsize
    gather = (1, *move.gather[2:]) if move.gather else (0, 0, 0, 0)
    outer, inner = move.loops[:-1], move.loops[-1]
    rows = 1
    for loop in outer:
        rows *= loop.extent
    if variant := _word_variant(inner, size, dst_size, pivot, src_alignment, dst_alignment):
        items, length = variant.items, inner.extent * size // variant.itemsize
        lead = max(items - dst_alignment // variant.dst_itemsize, 0)
        row_words = -(-(lead + length) // items)
        is_short = outer and row_words * items > length and inner.extent < _RAGGED_ROW_ITEMS
        if rows * row_words <= NARROW_LIMIT and not is_short:
            # A thread takes its words from one row, and two neighbours fill a sector.
            threads = max(-(-row_words // variant.words_per_thread), min(row_words, 2))
            row = length, inner.src, inner.coef, *divisor(threads)
            fields = DirectFields(rows * threads, *gather, 0, 0, *row)
            return Launch(variant, *grid(rows * threads, 1), geometry(cast, fields, (outer,)))

    variant = variant_of(GpuFamily.GENERAL, size, dst_size, pivot)
    dst_loops = move.dst_loops or ()
    dst_alignment |= dst_loops[-1].dst if dst_loops else inner.dst
    bytewise = bool((src_alignment | inner.src) % size or dst_alignment % dst_size)
    fields = DirectFields(rows * inner.extent, *gather, bool(dst_loops), bytewise)
    packed = geometry(cast, fields, (move.loops, dst_loops), wide=True)
    return Launch(variant, *grid(fields.positions, variant.words_per_thread), packed)


def _word_variant(
    row: Loop, size: int, dst_size: int, pivot: Pivot | None, src_alignment: int, dst_alignment: int
) -> GpuVariant | None:
    """Return the kernel that can write a row as words, if there is one."""
    if row.dst != dst_size or row.index or dst_alignment < dst_size or pivot is Pivot.EXACT:
        return None
    if row.src == size:
        return variant_of(GpuFamily.ROWS, size, dst_size, pivot) if pivot else BYTE_ROWS
    is_near = abs(row.src) * WIDEST < NARROW_LIMIT
    if pivot or size == WIDEST or (row.src | src_alignment) % size or not is_near:
        return None
    return variant_of(GpuFamily.STEPPED, size, size, None)


def plan_index_check(shape: Sequence[int], strides: Sequence[int], fields: IndexFields) -> Launch:
    """Plan to copy indices to dense int64 from 0. Any bad one follows them, and then the cells."""
    loops = [Loop(n, stride, 0) for n, stride in zip(shape, strides, strict=True) if n > 1]
    packed = geometry(Cast(), fields, (loops,), wide=True)
    return Launch(INDEX_CHECK, *grid(fields.entries, 1), packed)
