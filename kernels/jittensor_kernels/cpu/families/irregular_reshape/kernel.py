"""The irregular reshape family's kernel."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.nests import dst_itemsize, pair_bytes
from jittensor_kernels.cpu.engine.walk import list_offsets, run_job
from jittensor_kernels.cpu.families.irregular_reshape.job import PIECE_ITEMS, IrregularReshapeJob
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.simd.memory import copy_bytes
from jittensor_kernels.cpu.simd.steps import WIDEST_ITEM
from jittensor_kernels.record import Words

PART = 2 * WIDEST_ITEM * PIECE_ITEMS
"""Scratch holds two tables of addresses, a piece, its coefficients, and the piece converted."""


@njit
def _list(
    job: IrregularReshapeJob, table: Words, loops: Words, depth: int, first: int, base: int
) -> None:
    list_offsets(table, loops, max(depth, 1), first, job.piece_items, base)


@njit_inline
def _irregular_reshape(
    record: int,
    src: int,
    dst: int,
    _: int,
    coefs: int,
    scratch: int,
    start: int,
    stop: int,
    __: int,
) -> None:
    job = IrregularReshapeJob(record)
    move, count = job.move, job.piece_items
    src_item, dst_item, pair = move.itemsize, dst_itemsize(move), pair_bytes(move)
    sources, targets = Words(scratch), Words(scratch + PART)
    piece, pairs, converted = scratch + 2 * PART, scratch + 3 * PART, scratch + 4 * PART
    for unit in range(start, stop):
        first = min(unit * count, job.items - count)
        _list(job, sources, job.src_loops, move.depth, first, src)
        _list(job, targets, job.dst_loops, move.dst_depth, first, dst)
        if not job.convert.address:
            for i in range(count):
                copy_bytes(targets[i], sources[i], src_item)
            continue
        for i in range(count):
            copy_bytes(piece + i * src_item, sources[i], src_item)
        if pair:
            _list(job, sources, job.coef_loops, move.depth, first, coefs)
            for i in range(count):
                copy_bytes(pairs + i * pair, sources[i], pair)
        run_job(job.convert, piece, converted, 0, pairs, scratch + 5 * PART, 0)
        for i in range(count):
            copy_bytes(targets[i], converted + i * dst_item, dst_item)


def build(host: Host) -> Callable[..., object]:
    return _irregular_reshape
