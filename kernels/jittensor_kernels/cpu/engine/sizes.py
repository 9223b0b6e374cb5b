"""The rules that every call meets: what needs no blocking, and where its data will be."""

from jittensor_kernels.cpu.engine.nests import is_fill, positions
from jittensor_kernels.cpu.host import LANE, LINE
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import State, Traffic

LONG_RUN_BYTES = 4096
"""A run of a page or more spreads over all of a cache's sets."""


@njit_inline
def is_wide_fill(move: NativeMove) -> bool:
    """Whether the inner loop repeats one value for more than a lane. Less may be a narrow cell."""
    return is_fill(move) and move.itemsize * move.loops[move.depth - 1].extent > LANE


@njit_inline
def is_direct(state: State, move: NativeMove, traffic: Traffic) -> bool:
    """Whether a simplified move is best run as it stands."""
    size = positions(move.loops, move.depth)
    most = state.direct_bytes if traffic == Traffic.NEAR else state.direct_far_bytes
    if move.conversion | move.bound | move.dst_loops.address or size * move.itemsize > most:
        return False
    return size < state.few_items or move.itemsize >= LINE or is_wide_fill(move)


@njit_inline
def is_short_fill(state: State, move: NativeMove) -> bool:
    """Whether the inner loop repeats one value, for too short a run to be worth cutting up."""
    if move.bound or not is_fill(move):
        return False
    return move.itemsize * move.loops[move.depth - 1].extent < state.long_fill_bytes


@njit_inline
def expected_traffic(state: State, touched: int, shortest_item: int) -> Traffic:
    """Stream only what would not stay in cache anyway, so that the next reader loses nothing."""
    if state.forced_traffic:
        return state.forced_traffic  # type: ignore[return-value]
    if touched <= state.near_bytes:
        return Traffic.NEAR
    room = state.cached_bytes
    # Only long runs fill a cache evenly. Scattered lines evict each other sooner.
    if shortest_item < LONG_RUN_BYTES:
        room -= room >> 2
    # Other processors have no streaming store, or stream whole lines unasked.
    return Traffic.STREAMED if state.is_x86 and touched > room else Traffic.SHARED


@njit_inline
def streams_collide(state: State, pitch: int) -> bool:
    """Whether lines `pitch` apart stall if they are streamed in turn."""
    return state.colliding_pitch != 0 and (pitch + LINE // 2) % state.colliding_pitch < LINE
