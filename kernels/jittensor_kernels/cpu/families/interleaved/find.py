"""Makes one job of moves that interleave in the destination, as in a stack along the last axis.

Run one after another, each would pass over the whole destination and fill a part of every line.
"""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.nests import (
    add_loop,
    are_alike,
    dense_bytes,
    pair_bytes,
    positions,
)
from jittensor_kernels.cpu.engine.phases import add_task, chunk_cost_for, new_phase
from jittensor_kernels.cpu.engine.walk import INT64
from jittensor_kernels.cpu.engine.workspace import (
    copy_move,
    propose,
    reserve,
    schedule,
    schedule_as,
)
from jittensor_kernels.cpu.families.narrow.job import NarrowProposal
from jittensor_kernels.cpu.host import LANE, LINE, Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Family, Job, Traffic, Workspace
from jittensor_kernels.record import WORD, Words

MANY_MOVES = 4
"""So many stacked moves are the rows of a transposition."""

MERGED_PLANES = 9
"""So few have a compiled shuffle, whatever their items."""

CONTESTED_BYTES = 256 << 10
"""A call that touches less runs on one thread."""

MAX_STRANDS = 512
"""More moves would each have less of an interleaved box than it takes to start on them."""

STACKED_ITEMS = 16
"""Smaller moves write so few lines that those stay in the nearest cache for the next."""

_FAR = 1 << 32


@njit_inline
def _are_stacked(first: NativeMove) -> bool:
    """Whether the moves differ only in their source, and in even steps through the destination."""
    move, step = first, first.next.dst - first.dst
    while move.next.address:
        later = move.next
        if later.starts_phase or later.dst - move.dst != step or not are_alike(first, later):
            return False
        if pair_bytes(first) and later.coefs != first.coefs:
            return False
        move = later
    return step != 0


@njit_inline
def _gathering(work: Workspace, first: NativeMove, count: int) -> NativeMove:
    """Return stacked moves as one that gathers, by a table of where their sources are."""
    sources = Words(reserve(work, count * WORD))
    if work.failed:
        return NativeMove(0)
    move, low, high = first, first.src, first.src
    for number in range(count):
        sources[number], low, high = move.src, min(low, move.src), max(high, move.src)
        move = move.next
    for number in range(count):
        sources[number] -= low
    whole = copy_move(work, first)
    add_loop(whole, count, 0, first.next.dst - first.dst, 0, WORD)
    whole.src, whole.indices, whole.index_number = low, sources.address, INT64
    whole.bound, whole.pick_src = high - low + 1, 1
    return whole


@njit_inline
def _merging(work: Workspace, whole: NativeMove, traffic: Traffic) -> Job:
    """Return a narrow job for a few stacked planes, such as those of an image, if it is faster."""
    spaced = copy_move(work, whole)
    planes = spaced.loops[spaced.depth - 1]
    if whole.conversion or planes.dst != whole.itemsize:
        return Job(0)
    # That family finds planes by a stride and then lists them, so the list is corrected.
    spaced.bound, spaced.pick_src, planes.src, planes.index = 0, 0, _FAR, 0
    found = NarrowProposal(propose(work, Family.NARROW, spaced).address)
    if not found.address or found.src_planes != planes.extent:
        return Job(0)
    if found.cycles > positions(whole.loops, whole.depth):
        return Job(0)
    for number in range(planes.extent):
        found.planes[number] += Words(whole.indices)[number] - number * _FAR
    return schedule_as(work, Family.NARROW, whole, traffic, found.address)


@njit_inline
def _interleave(
    work: Workspace, first: NativeMove, count: int, traffic: Traffic, touched: int
) -> int:
    """Return a phase that does all the moves, or 0 if they are to run one by one."""
    phase, job = new_phase(work, 1), Job(0)
    items = positions(first.loops, first.depth)
    if items >= STACKED_ITEMS and _are_stacked(first):
        whole = _gathering(work, first, count)
        if whole.address and (count * first.itemsize < 2 * LANE or count <= MERGED_PLANES):
            job = _merging(work, whole, traffic)
        if whole.address and not job.address and count >= MANY_MOVES:
            job = schedule(work, whole, traffic)
    # In cache, a shared box pays only where threads would take lines from each other.
    is_contested = touched >= CONTESTED_BYTES and dense_bytes(first) < 2 * LINE
    if not job.address and (traffic != Traffic.NEAR or is_contested) and count <= MAX_STRANDS:
        job = schedule_as(work, Family.INTERLEAVED, first, traffic, count)
    if work.failed or not job.address:
        return 0
    add_task(phase, job, job.move, touched, chunk_cost_for(work, touched))
    return phase.address


def build(host: Host) -> Callable[..., object]:
    return _interleave
