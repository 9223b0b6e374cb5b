"""Turns a piece, which is a pair of views, into a move for the engine."""

import itertools

from jittensor._dtypes import Passage
from jittensor._geometry.view import View
from jittensor._operations.recipe import Piece
from jittensor_kernels.move import Gather, Loop, Move
from jittensor_kernels.simplify import merge

Nest = tuple[Loop, ...]


def bind(
    piece: Piece, buffer: int, passage: Passage, coefs: View | None, coef_buffer: int, table: int
) -> Move:
    """`coefs` is the piece's source view cut from the coefficients. The rest number buffers."""
    src, dst, _, indices = piece
    coefs = coefs or View.repeated(src.shape)
    gather = None
    if indices:
        gather = Gather(table, src.shape[0], src.strides[0], coefs.strides[0])
        src, coefs = src.select(0, 0), coefs.select(0, 0)
    if passage.parts:
        src, dst = _with_parts(src, passage.parts[0]), _with_parts(dst, passage.parts[1])
    coef_steps, index_steps = (
        itertools.chain(view.strides if view else (), itertools.repeat(0))
        for view in (coefs, indices)
    )
    dst_loops = None
    if src.shape == dst.shape:
        loops = tuple(map(Loop, src.shape, src.strides, dst.strides, coef_steps, index_steps))
    else:
        reads = merge(map(Loop, src.shape, src.strides, itertools.repeat(0), coef_steps))
        writes = merge(map(Loop, dst.shape, itertools.repeat(0), dst.strides))
        aligned = _aligned(reads, writes)
        loops, dst_loops = (reads, writes) if aligned is None else (aligned, None)
    return Move(
        loops,
        passage.itemsize,
        buffer,
        src.offset,
        dst.offset,
        passage.conversion,
        coef_buffer,
        coefs.offset,
        gather,
        0,
        dst_loops,
    )


def _with_parts(view: View, parts: View) -> View:
    return View(view.shape + parts.shape, view.strides + parts.strides, view.offset + parts.offset)


def _aligned(reads: Nest, writes: Nest) -> Nest | None:
    """Split the loops of two nests until they pair up, from the innermost, if their factors can."""
    loops = []
    outer_reads, outer_writes = list(reads), list(writes)
    while outer_reads:
        read, write = outer_reads.pop(), outer_writes.pop()
        extent = min(read.extent, write.extent)
        if read.extent % extent or write.extent % extent:
            return None
        loops.append(Loop(extent, read.src, write.dst, read.coef))
        if read.extent > extent:
            outer_reads.append(
                Loop(read.extent // extent, read.src * extent, 0, read.coef * extent)
            )
        if write.extent > extent:
            outer_writes.append(Loop(write.extent // extent, 0, write.dst * extent))
    return tuple(reversed(loops))
