"""The rules that pick a kernel family, the kind of store, and the number of threads."""

import functools
import math

from jittensor_kernels.cpu.host import LINE, Host, host
from jittensor_kernels.cpu.schedule.job import Job, Traffic
from jittensor_kernels.cpu.schedule.narrow import MAX_GRAINS, find_repetition, narrow_job
from jittensor_kernels.cpu.schedule.plain import general_job, rows_job
from jittensor_kernels.cpu.schedule.staged import staged_job, unaligned_job
from jittensor_kernels.cpu.schedule.tiles import find_transposition, tiles_job
from jittensor_kernels.move import Move
from jittensor_kernels.simplify import absorb_run, simplify

__all__ = ["Traffic"]

FEW_ITEMS = 256
"""A scalar loop copies this many in the time that a call takes, so no other kernel is compiled."""

WAKE_BYTES = 64 << 10
"""What the caller could move in the time that it takes to wake a worker."""

CHUNK_BYTES = 512 << 10


def schedule(move: Move, traffic: Traffic) -> Job:
    """Return the job for a simplified move. Moves that differ only in offsets share one."""
    shape = Move(
        move.loops, move.itemsize, 0, 0, 0, move.conversion, 0, 0, move.gather, 0, move.dst_loops
    )
    return _choose(shape, traffic)


@functools.lru_cache(maxsize=256)
def _choose(move: Move, traffic: Traffic) -> Job:
    if move.dst_loops is not None:
        return unaligned_job(move, _step)
    if move.conversion:
        return staged_job(move, traffic, _step)
    move = absorb_run(move)
    if move.itemsize >= LINE:
        return rows_job(move, traffic)
    if move.size < FEW_ITEMS:
        return general_job(move)

    repetition = find_repetition(move, host())
    transposition = find_transposition(move, host())
    # A full cell is a whole tile, whose ladder needs fewer shuffles.
    if repetition and transposition and repetition.grains == MAX_GRAINS:
        repetition = None
    found = repetition or transposition
    # Only whole lines can be streamed. Ragged ones are put together in scratch first.
    if traffic is Traffic.STREAMED and not (found and found.whole_lines) and _writes_lines(move):
        return staged_job(move, traffic, _step)
    if repetition:
        return narrow_job(move, repetition, traffic)
    if transposition:
        return tiles_job(move, transposition, traffic)
    return general_job(move)


def _step(move: Move, traffic: Traffic) -> Job:
    return schedule(simplify(move), traffic)


def _writes_lines(move: Move) -> bool:
    """Whether the destination is dense for long enough to hold several whole lines."""
    run = move.itemsize
    for loop in reversed(move.loops):
        if loop.dst != run:
            break
        run *= loop.extent
    return run >= 8 * LINE


def bytes_touched(move: Move) -> int:
    """Bytes written and read. A read brings in its whole line, whatever part of it is wanted."""
    step = min((abs(loop.src) for loop in move.loops if loop.extent > 1), default=0)
    return move.size * (max(move.itemsize, min(step, LINE)) + move.dst_itemsize)


def traffic(nbytes: int, cpu: Host) -> Traffic:
    """Stream only what would not stay in cache anyway, so that the next reader loses nothing.

    Other processors have no such store, or stream whole lines unasked.
    """
    if nbytes <= cpu.l2_bytes:
        return Traffic.NEAR
    # A huge shared cache is shared with many cores, and is no faster to write than memory.
    room = min(cpu.l3_bytes, 32 * cpu.l2_bytes) * 3 // 4
    return Traffic.STREAMED if cpu.is_x86 and nbytes > room else Traffic.SHARED


def useful_threads(nbytes: int) -> int:
    """Threads divide the work but each must be woken, and the sum is least at a square root."""
    return max(1, math.isqrt(nbytes // WAKE_BYTES))


def chunk_units(units: int, nbytes: int, stage_bytes: int) -> int:
    """Threads take chunks of units: enough of them to share evenly, each worth the taking."""
    wanted = min(CHUNK_BYTES, max(stage_bytes // 16, WAKE_BYTES // 2))
    return max(1, units * wanted // nbytes)
