"""Reads the entry point's native moves as `Move`s, for a back end that schedules in Python."""

import collections
import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor_kernels.cpu.moves import BoundMove, NativeLoop
from jittensor_kernels.memory_views import opaque, readable
from jittensor_kernels.move import (
    CODEBOOK_ENTRIES,
    DESTINATION,
    ITEMSIZES,
    NUMBERS,
    Conversion,
    Gather,
    Loop,
    Move,
)
from jittensor_kernels.record import WORD, fields

_Fields = collections.namedtuple("_Fields", list(fields(BoundMove)))  # type: ignore[misc]
_move_words = ctypes.c_int64 * len(_Fields._fields)
_LOOP_WORDS = NativeLoop.nbytes // WORD
_BYTE = np.dtype(np.uint8)


def exported(
    first: int,
    destination: int,
    place: Callable[[NDArray[Any]], int],
    place_indices: Callable[[NDArray[Any], int, bool], int],
) -> tuple[list[list[Move]], list[int]]:
    """Return the phases of the moves from `first` on, and the addresses of their buffers.

    `place` gives the address at which moves can read some bytes of the host's. `place_indices` does
    so for indices, which must become dense int64 from 0, given their bound and if they scatter.
    """
    phases: list[list[Move]] = [[]]
    addresses = [destination]

    def buffer(address: int) -> int:
        addresses.append(address)
        return len(addresses) - 1

    def constant(address: int, steps: Sequence[tuple[int, int]], itemsize: int) -> tuple[int, int]:
        low = sum(min(0, (extent - 1) * stride) for extent, stride in steps)
        nbytes = sum(abs((extent - 1) * stride) for extent, stride in steps) + itemsize
        return buffer(place(readable(address + low, (nbytes,), (1,), _BYTE, None))), -low

    while first:
        move: Any = _Fields(*_move_words.from_address(first))
        first, loops = move.next, _loops(move.loops, move.depth)
        if move.rereads:
            source, src_offset = DESTINATION, move.src - destination
        elif move.is_constant:
            source, src_offset = constant(move.src, [x[:2] for x in loops], move.itemsize)
        else:
            source, src_offset = buffer(move.src), 0

        conversion = Conversion.of_code(move.conversion) if move.conversion else None
        lanes = _loops(move.packed_loop, 1 if move.packed_loop else 0)
        coefs, coef_offset, pair = 0, 0, 1
        if conversion and conversion.scaled:
            pair = conversion.pair_bytes
            steps = [(x.extent, x.coef) for x in loops + lanes] + [(move.bound, move.pick_coef)]
            coefs, coef_offset = (
                (buffer(move.coefs), 0)
                if move.coefs_on_device
                else constant(move.coefs, steps, pair)
            )
            loops = [x._replace(coef=x.coef // pair) for x in loops]
            lanes = [x._replace(coef=x.coef // pair) for x in lanes]

        codebook = 0
        if conversion and (conversion.has_codebook or conversion.finds_ranges):
            nbytes = CODEBOOK_ENTRIES * ITEMSIZES[conversion.arithmetic]
            codebook, _ = constant(move.indices, (), nbytes)

        gather = None
        if move.bound:
            picking = list(filter(_picks, loops))
            shape, strides = tuple(x.extent for x in picking), tuple(x.index for x in picking)
            described = move.indices, shape, strides, np.dtype(NUMBERS[move.index_number])
            indices = readable(*described, None) if move.indices_on_host else opaque(*described)
            table = buffer(place_indices(indices, move.bound, move.pick_dst != 0))
            gather = Gather(table, move.bound, move.pick_src, move.pick_coef // pair, move.pick_dst)
            loops = _counting_entries(loops)

        if move.starts_phase:
            phases.append([])
        phases[-1].append(
            Move(
                tuple(loops),
                move.itemsize,
                source,
                src_offset,
                move.dst - destination,
                conversion,
                coefs,
                coef_offset // pair,
                gather,
                dst_loops=tuple(_loops(move.dst_loops, move.dst_depth)) or None,
                packed_loop=lanes[0] if lanes else None,
                codebook=codebook,
            )
        )
    return phases, addresses


def _loops(address: int, depth: int) -> list[Loop]:
    words = iter((ctypes.c_int64 * (depth * _LOOP_WORDS)).from_address(address)[:] if depth else ())
    return list(map(Loop, *[words] * _LOOP_WORDS))


def _picks(loop: Loop) -> bool:
    """A scatter's loop that only repeats an index has entries too, of which the last wins."""
    return bool(loop.index or (not loop.dst and loop.extent > 1))


def _counting_entries(loops: list[Loop]) -> list[Loop]:
    """Make the loops that pick step through a dense table."""
    counted, step = [], 1
    for loop in reversed(loops):
        counted.append(loop._replace(index=step if _picks(loop) else 0))
        step *= loop.extent if _picks(loop) else 1
    return counted[::-1]
