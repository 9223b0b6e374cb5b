"""Joins moves that fill the same dense slabs between them, as in a padded map."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.boxes import even_block, set_level
from jittensor_kernels.cpu.engine.lookahead import lookahead
from jittensor_kernels.cpu.engine.nests import add_loop, drop_loop, dst_itemsize, positions
from jittensor_kernels.cpu.engine.walk import divide
from jittensor_kernels.cpu.engine.workspace import (
    clear,
    copy_move,
    new_job,
    new_move,
    reserve,
    schedule,
    take,
)
from jittensor_kernels.cpu.families.interleaved.job import MAX_LOOKAHEADS, InterleavedJob, Strand
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import (
    MAX_DEPTH,
    SCRATCH_BYTES,
    Family,
    Level,
    Traffic,
    Workspace,
)
from jittensor_kernels.record import WORD, Words

MAX_SLAB_BYTES = SCRATCH_BYTES // 4


@njit_inline
def _peel(strands: Strand, count: int) -> int:
    """Split off an outermost loop that takes the same steps through every move's destination.

    Return that step, or 0 if there is no such loop.
    """
    extent = pitch = 0
    for number in range(count):
        part = strands[number].part
        if not part.depth:
            return 0
        if part.loops.dst > pitch:
            extent, pitch = part.loops.extent, part.loops.dst
    for number in range(count):
        part = strands[number].part
        loop, inner = part.loops, divide(pitch, part.loops.dst)
        if inner * loop.dst != pitch or loop.extent != extent * inner:
            return 0
        if part.rereads and loop.src != loop.dst:
            return 0
    for number in range(count):
        part, shared = strands[number].part, strands[number].shared
        loop, inner = part.loops, divide(pitch, part.loops.dst)
        add_loop(shared, extent, loop.src * inner, pitch, loop.coef * inner, 0)
        loop.extent = inner
        if inner == 1:
            drop_loop(part, 0)
    return pitch


@njit_inline
def _cover(bits: Words, first: int, stop: int) -> bool:
    """Set a range of bits, and say whether they were all set already."""
    missing = 0
    while first < stop:
        count = min(stop - first, 64 - (first & 63))
        mask = ~(-2 << count - 1) << (first & 63)
        missing |= mask & ~bits[first >> 6]
        bits[first >> 6] |= mask
        first += count
    return not missing


@njit
def _touch(bits: Words, slab: int, part: NativeMove, reads: bool) -> bool:
    """Mark the bytes of one side of a move. Say if they are in the slab and, if read, written."""
    item, depth = part.itemsize if reads else dst_itemsize(part), part.depth
    inner, run, step = part.loops[depth - 1], 1, 0
    if depth:
        depth, run, step = depth - 1, inner.extent, inner.src if reads else inner.dst
    if step == item:
        item, run = item * run, 1
    for position in range(positions(part.loops, depth)):
        at, rest = part.src if reads else part.dst, position
        for number in range(depth):
            loop = part.loops[number]
            at += rest % loop.extent * (loop.src if reads else loop.dst)
            rest = divide(rest, loop.extent)
        for _ in range(run):
            if at < 0 or at + item > slab or (not _cover(bits, at, at + item) and reads):
                return False
            at += step
    return True


@njit_inline
def _fill_slab(work: Workspace, strands: Strand, count: int, slab: int) -> bool:
    """Whether the moves write every byte of one slab, and read back only what they wrote in it."""
    bits = Words(work.scratch)
    clear(bits, (slab >> 3) + WORD)
    for number in range(count):
        part = strands[number].part
        if part.rereads and not _touch(bits, slab, part, True):
            return False
        if not _touch(bits, slab, part, False):
            return False
    return _cover(bits, 0, slab)


@njit_inline
def _schedule_strand(work: Workspace, strand: Strand, block: int) -> int:
    """Give a strand its levels, and its job on `block` slabs. Return the number of boxes."""
    shared, rest, boxes = strand.shared, strand.part, 1
    strand.levels = Level(take(work, shared.depth * Level.nbytes))
    for number in range(shared.depth):
        loop = shared.loops[shared.depth - 1 - number]
        boxes *= set_level(strand.levels[number], loop, 1 if number else block)
    cut = shared.loops[shared.depth - 1]
    add_loop(rest, block, cut.src, cut.dst, cut.coef, 0)
    strand.job = schedule(work, rest, Traffic.NEAR)
    return boxes


@njit_inline
def _interleaved_job(work: Workspace, move: NativeMove, traffic: Traffic, count: int) -> int:
    """Return one job that does `count` moves from `move` on, in order, or 0."""
    strands, start = Strand(reserve(work, count * Strand.nbytes)), move.dst
    for number in range(count):
        if move.dst_loops.address | move.bound | move.packed_loop.address or not reserve(work, 0):
            return 0
        strands[number].part = copy_move(work, move)
        strands[number].shared = new_move(work, 0, MAX_DEPTH)
        start, move = min(start, move.dst), move.next
    slab = pitch = _peel(strands, count)
    while pitch > work.state.interleaved_box_bytes:
        pitch = _peel(strands, count)
        slab = pitch or slab
    for number in range(count):
        part = strands[number].part
        part.src, part.dst = part.src - start * part.rereads, part.dst - start
    if not slab or slab > MAX_SLAB_BYTES or not _fill_slab(work, strands, count, slab):
        return 0

    whole = strands.shared
    whole.itemsize, whole.dst = slab, start
    wanted = max(1, divide(work.state.interleaved_box_bytes, slab))
    block = even_block(whole.loops[whole.depth - 1].extent, wanted)
    job = InterleavedJob(new_job(work, InterleavedJob.nbytes, whole, Family.INTERLEAVED, 0).address)
    job.strands, job.strand_count, job.depth = strands, count, whole.depth
    job.box_bytes, job.streams = block * slab, traffic == Traffic.STREAMED
    job.lookahead_count = min(count, MAX_LOOKAHEADS) if job.streams else 0
    for number in range(count):
        strand = strands[number]
        job.units = _schedule_strand(work, strand, block)
        if not reserve(work, 0):
            return 0
        if number < job.lookahead_count:
            reading = Traffic.NEAR if strand.part.rereads else traffic
            strand.lookahead = lookahead(work, strand.part, reading, job.box_bytes)
    return job.address


def build(host: Host) -> Callable[..., object]:
    return _interleaved_job
