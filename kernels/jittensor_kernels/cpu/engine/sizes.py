"""The rules that every call meets: what needs no blocking, and where its data will be."""

from jittensor_kernels.cpu.engine.nests import is_fill, positions
from jittensor_kernels.cpu.host import LANE, LINE
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import State, Traffic

FEW_ITEMS = 512
"""A scalar loop copies this many in the time that it takes to schedule a vector kernel."""

DIRECT_BYTES = 128 << 10
"""Runs in cache need no blocking, but more than this may be worth sharing among threads."""

DIRECT_FAR_BYTES = 8 << 10
"""Out of cache, a smaller move is over before prefetching or streaming it could pay."""

LOCAL_CACHE_BYTES, CROWDED_CACHE_BYTES = 32 << 20, 24 << 20
"""A shared cache larger than the first serves many cores, and a copy gets about the second."""

LONG_FILL_BYTES = 16 << 10
"""A fill of longer runs is cut up, so that threads can share it and stream it."""

LONG_RUN_BYTES = 4096
"""A run of a page or more spreads over all of a cache's sets."""


@njit_inline
def is_wide_fill(move: NativeMove) -> bool:
    """Whether the inner loop repeats one value for more than a lane. Less may be a narrow cell."""
    return is_fill(move) and move.itemsize * move.loops[move.depth - 1].extent > LANE


@njit_inline
def is_direct(move: NativeMove, traffic: Traffic) -> bool:
    """Whether a simplified move is best run as it stands."""
    size = positions(move.loops, move.depth)
    most = DIRECT_BYTES if traffic == Traffic.NEAR else DIRECT_FAR_BYTES
    if move.conversion | move.bound | move.dst_loops.address or size * move.itemsize > most:
        return False
    return size < FEW_ITEMS or move.itemsize >= LINE or is_wide_fill(move)


@njit_inline
def is_short_fill(move: NativeMove) -> bool:
    """Whether the inner loop repeats one value, for too short a run to be worth cutting up."""
    if move.bound or not is_fill(move):
        return False
    return move.itemsize * move.loops[move.depth - 1].extent < LONG_FILL_BYTES


@njit_inline
def expected_traffic(state: State, touched: int, shortest_item: int) -> Traffic:
    """Stream only what would not stay in cache anyway, so that the next reader loses nothing."""
    if state.forced_traffic:
        return state.forced_traffic  # type: ignore[return-value]
    # A copy of this size is shared among several cores, each with a cache of its own.
    if touched <= 4 * state.l2_bytes:
        return Traffic.NEAR
    room = state.l3_bytes if state.l3_bytes <= LOCAL_CACHE_BYTES else CROWDED_CACHE_BYTES
    # Only long runs fill a cache evenly. Scattered lines evict each other sooner.
    if shortest_item < LONG_RUN_BYTES:
        room -= room >> 2
    # Other processors have no streaming store, or stream whole lines unasked.
    return Traffic.STREAMED if state.is_x86 and touched > room else Traffic.SHARED


@njit_inline
def streams_collide(state: State, pitch: int) -> bool:
    """Whether lines `pitch` apart, streamed in turn, stall. Zen 3 then loses two thirds."""
    return state.vector_bytes < LINE and pitch % (16 * LINE) == 0
