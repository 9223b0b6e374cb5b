"""The thresholds, block sizes and prefetch distances of the CPU engine.

The defaults are for a processor that we have not seen, and were measured on Intel's Sapphire
Rapids. They prefetch whatever is not in a core's own cache, which costs a little where the hardware
would have done so, and saves much where it would not.

Kernels read these at run time, so `runtime.overridden` can try other values without a compile.
Nothing checks them: a box much larger than its default would overrun a thread's scratch.
"""

from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.record import Record

# These three are compiled into vector loops, so every processor has the same.
NEAR_AHEAD = 16 * LINE
"""How far a dense run is prefetched into L1, which the processor itself never does for stores."""
BYTES_AHEAD = 2048
"""How far a shuffle prefetches along its source, and a scatter along its picks."""
ITEMS_AHEAD = 32
"""How far a run of items that each have a line of their own is prefetched."""

LOCAL_CACHE_BYTES, CROWDED_CACHE_BYTES = 32 << 20, 24 << 20
"""A shared cache larger than the first serves many cores, and a copy gets about the second."""

FEW_CORES = 8


class Tuning(Record):
    """What the schedulers read. A field that starts with a family's name is for that family."""

    # Where the data of a call will be, by the bytes that it reads and writes.
    near_bytes: int
    """Up to here it is in a cache so near that prefetching costs more than it saves."""
    strided_near_bytes: int = 0
    """Up to here the processor's own prefetcher serves, unless indices pick what is read."""
    cached_bytes: int
    """Beyond here it will not stay in any cache, so the result is streamed."""
    colliding_pitch: int = 0
    """Lines about a multiple of this apart stall if they are streamed in turn. With 0, none do."""
    piece_bytes: int = 8 * LINE
    """Of the next box, prefetched at a time."""

    # Threads. A cost is a time, given as the bytes that a vector kernel touches meanwhile.
    wake_cost: int = 128 << 10
    """Of bringing in a worker that is awake."""
    worth_waking_cost: int = 2 << 20
    """Waking a worker costs the caller a system call, and the worker starts later still. A shorter
    phase wakes none, unless several have come so closely that a worker would have stayed awake."""
    scalar_cost: int = 24
    """Of one item in a scalar kernel."""
    move_cost: int = 256
    """Of starting on a move."""
    chunk_bytes: int = 512 << 10
    """The most that a thread takes at a time."""

    # The choice of a family.
    few_items: int = 512
    """A scalar loop copies this many in the time that it takes to schedule a vector kernel."""
    direct_bytes: int = 128 << 10
    """Runs in cache need no blocking, but more than this may be worth sharing among threads."""
    direct_far_bytes: int = 8 << 10
    """Out of cache, a smaller move is over before prefetching or streaming it could pay."""
    long_fill_bytes: int = 16 << 10
    """A fill of longer runs is cut up, so that threads can share it and stream it."""
    scalar_cycles: int = 77
    """For `LINE` items in the general kernel. Another family is chosen where it estimates less."""
    line_cycles: int = 20
    """Per line, in the general kernel, which waits for each where the others prefetch."""
    pick_bytes: int = 16 << 10
    """A longer row, if it were prefetched during the one before, would push that out of L1."""
    streamed_pick_bytes: int = 8 * LINE
    """Shorter rows, picked from all over memory, come too slowly for streaming stores to pay."""
    interleaved_least_bytes: int = 8 << 10
    """Moves that touch less are done one by one sooner than they could be joined."""

    # A box has a stretch of neighbours in the destination, and a run of them in the source. Each
    # stretch has a partial line at both ends, so it is the longer of the two.
    rows_box_bytes: int = 16 << 10
    rows_stretch_bytes: int = 4 << 10
    rows_source_bytes: int = 1024
    staged_box_bytes: int = 16 << 10
    staged_stretch_bytes: int = 1536
    staged_source_bytes: int = 256
    staged_burst_bytes: int = 16 * LINE
    """Of the wider side, from one round of prefetches to the next."""
    quantized_box_bytes: int = 32 << 10
    quantized_stretch_bytes: int = 1024
    quantized_source_bytes: int = 256
    quantized_burst_bytes: int = 1024
    """Of the wider side, for a leaf that needs no buffer."""
    ranges_box_values: int = 16 << 10
    ranges_stretch_values: int = 512
    """A box has about so many neighbours on each side, if there is room."""
    general_box_bytes: int = 16 << 10
    general_box_items: int = 2048
    general_stretch_items: int = 32
    """Unless they are wider than 16 bytes. Each has a line of source."""
    general_picked_bytes: int = 64 << 10
    """Of the destination, in a run that gathers. Its first picks have not been prefetched."""
    general_piece_bytes: int = 16 * LINE
    """Prefetched at a time. A core that has asked for much more stops until it comes."""
    narrow_box_bytes: int = 64 << 10
    narrow_plane_bytes: int = 4 << 10
    """The least that is streamed of a destination plane. The ends of a run go through the cache."""
    interleaved_box_bytes: int = 24 << 10
    elementwise_box_bytes: int = 24 << 10
    """Of all the operands together, at least."""
    elementwise_stretch_bytes: int = 2048
    elementwise_source_bytes: int = 512
    elementwise_burst_bytes: int = 4096
    """Of all the operands together, from one round of prefetches to the next."""

    # A unit of a transposition is a strip of rows across a band of columns.
    tiles_strip_bytes: int = 128
    tiles_strip_rows: int = 32
    """A strip has at least these. Memory takes streamed lines faster in pairs than singly."""
    tiles_band_bytes: int = 1024
    """Of each row, at least. Far-apart rows each cost a page walk and a new stream of reads."""
    tiles_unit_bytes: int = 16 << 10
    """The next unit is prefetched while this one is moved, so both should fit the nearest cache."""
    tiles_step_bytes: int = 1024
    """Transposed between two looks at what to prefetch."""
    tiles_across_bytes: int = 0
    """In a near cache, tiles go so far along their rows before they go down. With 0, or further
    away, they go straight down, and fetch each line before they write there."""
    tiles_across_strip_bytes: int = 256
    """The height of a unit whose tiles go along their rows."""
    tiles_following_unit_bytes: int = 8 << 10
    tiles_following_band_bytes: int = 256
    """Units that follow the rows go on with the same streams of reads, so they can be smaller."""
    tiles_near_strip_bytes: int = 2048
    tiles_near_band_bytes: int = 256
    """In a near cache, stores miss dearer than loads, so units run far down each column."""
    tiles_panel_columns: int = 1536
    """Each may have a page of its own, and the second-level TLB should hold them all."""
    tiles_aligned_tiles: int = 8
    """In cache, a column of fewer tiles costs more to align at its seam than aligning saves."""
    tiles_ragged_bytes: int = 1024
    """A shorter ragged column is mostly ends, which a staged box joins to its neighbours."""
    tiles_shifted_tiles: int = 16
    """A thread goes at least so far down ragged columns, since it first repeats the tile above."""
    tiles_shift_on_stack: bool = False
    """Whether ragged columns are streamed by tiles even where no instruction can shift them."""
    buffered_strip_bytes: int = 512
    buffered_band_bytes: int = 512
    buffered_unit_bytes: int = 32 << 10
    buffered_step_bytes: int = 512
    """Transposed between two looks at what to prefetch and write."""
    buffered_ahead_bytes: int = 4096


_AMD = {"tiles_across_bytes": 1024, "tiles_shift_on_stack": True}
"""Measured on Zen 3 and Zen 5. Their L3 is quick, and their own prefetcher follows any constant
stride. So in the cache, tiles do best going along their rows, and our prefetches slow them."""


def tuning_for(host: Host) -> dict[str, int]:
    """Return every field of the `Tuning` for a processor."""
    is_local = host.l3_bytes <= LOCAL_CACHE_BYTES
    values = Tuning.defaults | {
        # A copy of this size is shared among several cores, each with a cache of its own.
        "near_bytes": 4 * host.l2_bytes,
        "cached_bytes": host.l3_bytes if is_local else CROWDED_CACHE_BYTES,
    }
    if host.vector_bytes < LINE:
        # It takes several stores to fill a line, and Zen 3 then loses two thirds of its speed.
        values["colliding_pitch"] = 16 * LINE
    if host.cores > FEW_CORES:
        values["tiles_shifted_tiles"] = 6  # Longer chunks would be too few to go round.
    if host.is_amd:
        # Other programs share the L3, and a copy that spills from it needs our prefetches.
        values |= _AMD | {"strided_near_bytes": values["cached_bytes"] // 3}
        if host.vector_bytes == LINE:
            values["tiles_across_bytes"] = 256  # Zen 5 is a little faster with shorter runs.
    return values
