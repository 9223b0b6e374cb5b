"""The rules that pick a kernel family, the kind of store, and the number of threads."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from jittensor_kernels.backend import Stages
from jittensor_kernels.cpu.host import LINE, host
from jittensor_kernels.cpu.records import ALL_BUFFERS
from jittensor_kernels.cpu.schedule.buffered import buffered_job, needs_buffer
from jittensor_kernels.cpu.schedule.job import Job, Traffic
from jittensor_kernels.cpu.schedule.narrow import Repetition, find_repetition
from jittensor_kernels.cpu.schedule.plain import (
    GENERAL_ITEM_BYTES,
    general_job,
    is_short_fill,
    itemwise_job,
    rows_job,
)
from jittensor_kernels.cpu.schedule.staged import staged_job, unaligned_job
from jittensor_kernels.cpu.schedule.tiles import Transposition, find_transposition
from jittensor_kernels.cpu.schedule.woven import weave
from jittensor_kernels.move import Loop, Move
from jittensor_kernels.simplify import absorb_run, simplify, transposes

FEW_ITEMS = 2048
"""A scalar loop copies this many in the time that a call takes, so no other kernel is compiled."""

SCALAR_CYCLES = 1.2
"""Per item, in the general kernel. The other families are chosen where they estimate less."""

SCALAR_BYTES = 24
"""What a vector kernel touches in that time."""

LINE_CYCLES = 20
"""Per line, in the general kernel, which waits for each where the others prefetch."""

LOCAL_CACHE_BYTES = 32 << 20
"""A larger shared cache serves many cores, and is no faster to write than memory."""

LONG_RUN_BYTES = 4096
"""A run of a page or more spreads over all of a cache's sets."""

HUGE_PAGE = 2 << 20

WAKE_BYTES = 128 << 10
"""What the caller could move in the time that it takes to wake a worker."""

CHUNK_BYTES = 512 << 10


class Work(NamedTuple):
    move: Move
    job: Job
    nbytes: int
    """Its time, as the bytes that a vector kernel would touch meanwhile."""


def schedule_stages(stages: Stages, traffic: Traffic | None = None) -> list[list[Work]]:
    """Return the jobs of each stage. Tests give `traffic`, to treat a small move as a large one."""
    stages = [[simplify(move) for move in moves if move.size * move.itemsize] for moves in stages]
    every = [move for moves in stages for move in moves]
    traffic = traffic or expected_traffic(every)
    interleaved = len(every) > 1 and not all(_writes_lines(absorb_run(move)) for move in every)
    if interleaved and traffic is not Traffic.NEAR and (job := weave(every, traffic, _step)):
        whole = job.move._replace(source=ALL_BUFFERS)
        return [[Work(whole, job, sum(map(_bytes_touched, every)))]]
    works = [[_work(move, traffic) for move in moves] for moves in stages if moves]
    if traffic is Traffic.STREAMED and len(every) == 1 and _scatters_over_pages(every[0]):
        works.insert(0, [_touch_pages(every[0])])
    return works


def _scatters_over_pages(move: Move) -> bool:
    """Whether a move fills a dense destination of many huge pages, out of order."""
    nbytes = move.size * move.dst_itemsize
    return nbytes >= 8 * HUGE_PAGE and _dense_bytes(move) == nbytes and transposes(move)


def _touch_pages(move: Move) -> Work:
    """Write a byte of each huge page first. Threads that met on a new one would each zero it."""
    nbytes = move.size * move.dst_itemsize
    pages = Loop(-(-nbytes // HUGE_PAGE), 0, HUGE_PAGE)
    touch = Move((pages,), 1, move.source, move.src_offset, move.dst_offset)
    return Work(touch, itemwise_job(touch, "a byte of each huge page, to fault it in"), nbytes)


def _work(move: Move, traffic: Traffic) -> Work:
    job, nbytes = _schedule(move, traffic), _bytes_touched(move)
    if job.kernel.module in ("general", "unaligned"):
        nbytes = max(nbytes, job.move.size * SCALAR_BYTES)
    return Work(move, job, nbytes)


def _schedule(move: Move, traffic: Traffic) -> Job:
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
    # A line that is only partly written must be fetched, so a short stretch gains nothing.
    if traffic is Traffic.STREAMED and not _writes_lines(move):
        traffic = Traffic.SHARED
    # In cache, a row of a few lines is over before aligning or prefetching it could pay.
    if move.itemsize > (LINE - 1 if traffic is Traffic.STREAMED else GENERAL_ITEM_BYTES):
        return rows_job(move, traffic)
    if move.size < FEW_ITEMS or is_short_fill(move):
        return general_job(move)

    candidates = [find(move, host()) for find in (find_repetition, find_transposition)]
    scalar = max(SCALAR_CYCLES, LINE_CYCLES * move.itemsize / LINE)
    faster = [found for found in candidates if found and found.cycles < scalar]
    if traffic is Traffic.STREAMED:
        return _streamed_job(move, faster)
    return min(faster, key=lambda x: x.cycles).job(traffic) if faster else general_job(move)


def _streamed_job(move: Move, candidates: list[Repetition | Transposition]) -> Job:
    """Only whole lines can be streamed. Ragged ones are put together in scratch first."""
    best = min(candidates, key=lambda x: (not x.whole_lines, x.cycles), default=None)
    if isinstance(best, Transposition) and needs_buffer(best, host()):
        return buffered_job(best)
    if best and best.whole_lines and not _planes_collide(best):
        return best.job(Traffic.STREAMED)
    return staged_job(move, Traffic.STREAMED, _step)


def _planes_collide(found: Repetition | Transposition) -> bool:
    """Whether streaming a line of each plane in turn would stall. Scratch writes long runs."""
    planes = found.dst_planes if isinstance(found, Repetition) else []
    return len(planes) > 1 and host().streams_collide(planes[1])


def _step(move: Move, traffic: Traffic) -> Job:
    """Schedule a move that another job runs as one of its steps."""
    return _schedule(simplify(move), traffic)


def _writes_lines(move: Move) -> bool:
    """Whether the destination is dense for long enough to hold several whole lines."""
    return _dense_bytes(move) >= 16 * LINE


def _dense_bytes(move: Move) -> int:
    run = move.dst_itemsize
    for loop in reversed(move.loops):
        if loop.dst != run:
            break
        run *= loop.extent
    return run


def _bytes_touched(move: Move) -> int:
    """Bytes written and read. A read brings in its whole line, whatever part of it is wanted."""
    step = min((abs(loop.src) for loop in move.loops if loop.extent > 1), default=0)
    return move.size * (max(move.itemsize, min(step, LINE)) + move.dst_itemsize)


def expected_traffic(moves: Sequence[Move]) -> Traffic:
    """Stream only what would not stay in cache anyway, so that the next reader loses nothing."""
    cpu, nbytes = host(), sum(map(_bytes_touched, moves))
    # A copy of this size is shared among several cores, each with a cache of its own.
    if nbytes <= 4 * cpu.l2_bytes:
        return Traffic.NEAR
    room = min(cpu.l3_bytes, LOCAL_CACHE_BYTES)
    # Only long runs fill a cache evenly. Scattered lines evict each other sooner.
    if any(absorb_run(move).itemsize < LONG_RUN_BYTES for move in moves):
        room = room * 3 // 4
    # Other processors have no streaming store, or stream whole lines unasked.
    return Traffic.STREAMED if cpu.is_x86 and nbytes > room else Traffic.SHARED


def useful_threads(nbytes: int) -> int:
    """Threads divide the work but each must be woken, and the sum is least at a square root."""
    return max(1, math.isqrt(nbytes // WAKE_BYTES))


def chunk_units(units: int, nbytes: int, stage_bytes: int) -> int:
    """Threads take chunks of units: enough of them to share evenly, each worth the taking."""
    wanted = min(CHUNK_BYTES, max(stage_bytes // 16, WAKE_BYTES // 4))
    return max(1, units * wanted // nbytes)
