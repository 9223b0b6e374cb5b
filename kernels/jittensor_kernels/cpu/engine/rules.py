"""The rules that pick a kernel family and the kind of store for one move."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.cells import narrow_loop
from jittensor_kernels.cpu.engine.nests import positions, simplify, writes_lines
from jittensor_kernels.cpu.engine.sizes import (
    is_direct,
    is_short_fill,
    is_wide_fill,
)
from jittensor_kernels.cpu.engine.walk import divide, divide_up
from jittensor_kernels.cpu.engine.workspace import new_job, propose, schedule_as
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import (
    CHECKED_INDICES,
    CHECKER,
    Family,
    Job,
    Proposal,
    Traffic,
    Workspace,
)
from jittensor_kernels.cpu.simd.items import LONG_ITEM
from jittensor_kernels.move import FINDS_RANGES


@njit_inline
def _better(best: Proposal, other: Proposal, scalar_cycles: int, streams: bool) -> Proposal:
    if not other.address or other.cycles >= scalar_cycles:
        return best
    if not best.address:
        return other
    if streams and best.whole_lines != other.whole_lines:
        return best if best.whole_lines else other
    return best if best.cycles <= other.cycles else other


@njit_inline
def _copying_family(work: Workspace, move: NativeMove, streams: bool) -> tuple[Family, int]:
    """Return the family for a move that only copies, and the address of its proposal or 0."""
    # In cache, a row of a few lines is over before aligning or prefetching it could pay.
    is_picked = move.depth != 0 and move.loops[move.depth - 1].index != 0
    shortest_row = LINE if streams else LONG_ITEM
    if is_picked:
        # The general kernel prefetches picks as it goes, which is cheaper than listing them.
        shortest_row = work.state.streamed_pick_bytes if streams else work.state.pick_bytes
    if move.itemsize >= shortest_row:
        return Family.ROWS, 0
    size = positions(move.loops, move.depth)
    repeats = is_short_fill(work.state, move)
    if size < work.state.few_items or move.itemsize >= LINE:
        return Family.GENERAL, 0
    # Shuffles help a fill only where it is a small cell in a long run.
    if repeats and (is_wide_fill(move) or not writes_lines(move)):
        return Family.GENERAL, 0
    best = Proposal(0)
    cycles = max(work.state.scalar_cycles, work.state.line_cycles * move.itemsize)
    scalar = divide(size, LINE) * cycles
    if narrow_loop(move)[0] >= 0 and not work.state.forced_buffered:
        best = _better(best, propose(work, Family.NARROW, move), scalar, streams)
    if move.depth > 1:
        best = _better(best, propose(work, Family.TILES, move), scalar, streams)
    # Only whole lines can be streamed. Ragged ones are put together in scratch first.
    if not best.address:
        return Family.STAGED if streams and not (repeats or is_picked) else Family.GENERAL, 0
    return best.streamer if streams else best.family, best.address


@njit_inline
def _choose(work: Workspace, move: NativeMove, traffic: Traffic, _: int) -> Job:
    simplify(move)
    if is_direct(work.state, move, traffic):
        return new_job(work, Job.nbytes, move, Family.DIRECT, 0)
    if move.only_checks:
        job = new_job(work, Job.nbytes, move, Family.CORE, CHECKER)
        job.units = divide_up(move.loops.extent, CHECKED_INDICES)
        return job
    found = 0
    if move.pick_dst:
        family = Family.SCATTER
    elif move.dst_loops.address:
        family = Family.IRREGULAR_RESHAPE
    elif move.conversion & FINDS_RANGES:
        family = Family.RANGES
    elif move.conversion:
        family = Family.QUANTIZED if move.packed_loop.address else Family.STAGED
    else:
        # A line that is only partly written must be fetched, so a short stretch gains nothing.
        if traffic == Traffic.STREAMED and not writes_lines(move):
            traffic = Traffic.SHARED
        family, found = _copying_family(work, move, traffic == Traffic.STREAMED)
    return schedule_as(work, family, move, traffic, found)


def build(host: Host) -> Callable[..., object]:
    return _choose
