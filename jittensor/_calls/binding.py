"""Turns pieces, which are pairs of views, into moves for the engine."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jittensor._dtypes import Passage
from jittensor._geometry.view import View
from jittensor._operations.recipe import TABLE, ZERO, Piece
from jittensor_kernels.move import DESTINATION, Gather, Loop, Move
from jittensor_kernels.simplify import merge

Nest = tuple[Loop, ...]


class Buffers(NamedTuple):
    """The numbers of the constants, which follow the destination and the inputs."""

    table: int
    coefs: dict[str, int]
    """One table for each type of arithmetic that the inputs need."""
    zero: int


def bind(
    pieces: Sequence[Piece],
    passages: Sequence[Passage],
    itemsize: int,
    coefs: Iterator[View],
    buffers: Buffers,
) -> list[Move]:
    """`coefs` yields the coefficients' view for each piece that reads an input, if they vary."""
    moves = []
    for piece in pieces:
        if piece.source >= 0:
            source, passage, coef_view = 1 + piece.source, passages[piece.source], next(coefs, None)
        else:
            source = {TABLE: buffers.table, ZERO: buffers.zero}.get(piece.source, DESTINATION)
            passage, coef_view = Passage(itemsize), None
        if piece.source == TABLE:
            piece = piece._replace(src=piece.src.scaled(itemsize))
        if 0 not in piece.dst.shape:
            moves.append(_move(piece, source, passage, coef_view, buffers))
    return moves


def _move(
    piece: Piece, source: int, passage: Passage, coefs: View | None, buffers: Buffers
) -> Move:
    src, dst, _, indices = piece
    coefs = coefs or View.repeated(src.shape)
    gather = None
    if indices:
        gather = Gather(buffers.table, src.shape[0], src.strides[0], coefs.strides[0])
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
    conversion = passage.conversion
    return Move(
        loops,
        passage.itemsize,
        source,
        src_offset=src.offset,
        dst_offset=dst.offset,
        conversion=conversion,
        coefs=buffers.coefs[conversion.arithmetic] if conversion and conversion.scaled else 0,
        coef_offset=coefs.offset,
        gather=gather,
        dst_loops=dst_loops,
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
