"""Cuts a reshape whose two nests share only a position into pieces of equal length."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.nests import add_loop, dst_itemsize, pair_bytes, positions
from jittensor_kernels.cpu.engine.walk import divide_up
from jittensor_kernels.cpu.engine.workspace import new_job, new_move, schedule, take
from jittensor_kernels.cpu.families.irregular_reshape.job import PIECE_ITEMS, IrregularReshapeJob
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.moves import NativeLoop, NativeMove
from jittensor_kernels.cpu.records import Family, Job, Traffic, Workspace
from jittensor_kernels.record import WORD, Words, fields

_SRC, _DST, _COEF = (fields(NativeLoop)[name][0] // WORD for name in ("src", "dst", "coef"))


@njit
def _side(work: Workspace, loops: NativeLoop, depth: int, field: int) -> Words:
    """List the extents with one of the strides, innermost first. There is at least one pair."""
    table = Words(take(work, 2 * (depth + 1) * WORD))
    table[0], table[1] = 1, 0
    for number in range(depth):
        loop = loops[depth - 1 - number]
        table[2 * number], table[2 * number + 1] = loop.extent, Words(loop.address)[field]
    return table


@njit_inline
def _irregular_reshape_job(work: Workspace, move: NativeMove, _: Traffic, __: int) -> Job:
    job = IrregularReshapeJob(
        new_job(work, IrregularReshapeJob.nbytes, move, Family.IRREGULAR_RESHAPE, 0).address
    )
    job.src_loops = _side(work, move.loops, move.depth, _SRC)
    job.coef_loops = _side(work, move.loops, move.depth, _COEF)
    job.dst_loops = _side(work, move.dst_loops, move.dst_depth, _DST)
    job.items = positions(move.loops, move.depth)
    job.units = divide_up(job.items, PIECE_ITEMS)
    job.piece_items = divide_up(job.items, job.units)
    if move.conversion:
        piece = new_move(work, move.itemsize, 1)
        piece.conversion = move.conversion
        add_loop(piece, job.piece_items, move.itemsize, dst_itemsize(move), pair_bytes(move), 0)
        job.convert = schedule(work, piece, Traffic.NEAR)
    return job


def build(host: Host) -> Callable[..., object]:
    return _irregular_reshape_job
