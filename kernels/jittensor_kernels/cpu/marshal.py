"""Lays out Python's moves as the native records that `execute` takes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from jittensor_kernels.address import address_of
from jittensor_kernels.backend import Phases
from jittensor_kernels.cpu.moves import NativeLoop, NativeMove
from jittensor_kernels.move import DESTINATION, NUMBERS, Loop, Move
from jittensor_kernels.record import WORD, fields

_PLACES = {name: offset // WORD for name, (offset, _) in fields(NativeMove).items()}
_ITSELF = -1
"""As a buffer's number, the records themselves."""


class Marshalled:
    """The records of some moves, with offsets where addresses will be. Empty moves are left out."""

    def __init__(self, phases: Phases) -> None:
        self._words: list[int] = []
        self._buffers: dict[int, int] = {}
        last = None
        for moves in phases:
            for number, move in enumerate(move for move in moves if move.size * move.itemsize):
                if last is not None:
                    self._point(last, "next", _ITSELF, len(self._words) * WORD)
                last = len(self._words)
                self._add(move, starts_phase=number == 0)
        self._template = np.array(self._words, np.int64)
        self._places = np.array(list(self._buffers), np.intp)
        self._numbers = np.array(list(self._buffers.values()), np.intp)
        self.buffer_count = max(self._buffers.values(), default=-1) + 1

    def bound_to(self, addresses: Sequence[int]) -> NDArray[np.int64]:
        """Return a copy of the records that points into the buffers. The first move starts it."""
        words = self._template.copy()
        words[self._places] += np.array([*addresses, address_of(words)], np.int64)[self._numbers]
        return words

    def _add(self, move: Move, starts_phase: bool) -> None:
        start, conversion, gather = len(self._words), move.conversion, move.gather
        pair = conversion.pair_bytes if conversion else 0
        values = {
            "starts_phase": starts_phase,
            "rereads": move.source == DESTINATION,
            "itemsize": move.itemsize,
            "depth": len(move.loops),
            "dst_depth": len(move.dst_loops or ()),
            "conversion": conversion.code if conversion else 0,
        }
        if gather:
            values |= {"index_number": NUMBERS.index("int64"), "bound": gather.bound}
            values |= {
                "pick_src": gather.src,
                "pick_dst": gather.dst,
                "pick_coef": gather.coef * pair,
            }
        self._words += [values.get(name, 0) for name in _PLACES]
        self._point(start, "src", move.source, move.src_offset)
        self._point(start, "dst", DESTINATION, move.dst_offset)
        if pair:
            self._point(start, "coefs", move.coefs, move.coef_offset * pair)
        if gather:
            self._point(start, "indices", gather.indices, move.index_offset * WORD)
        if move.codebook:
            self._point(start, "indices", move.codebook, 0)
        self._add_loops(start, "loops", move.loops, pair)
        if move.dst_loops is not None:
            self._add_loops(start, "dst_loops", move.dst_loops, pair)
        if move.packed_loop:
            self._add_loops(start, "packed_loop", [move.packed_loop], pair)

    def _add_loops(self, start: int, field: str, loops: Sequence[Loop], pair: int) -> None:
        self._point(start, field, _ITSELF, len(self._words) * WORD)
        for extent, src, dst, coef, index in loops:
            self._words += extent, src, dst, coef * pair, index * WORD
        self._words += [0] * len(fields(NativeLoop))

    def _point(self, start: int, field: str, buffer: int, offset: int) -> None:
        place = start + _PLACES[field]
        self._words[place], self._buffers[place] = offset, buffer
