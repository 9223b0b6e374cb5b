"""Finds the calls whose arrays may be mapped from files, at no cost to ordinary memory.

Two such arrays can share bytes at different addresses, and one can be larger than memory. Only the
system knows, so the entry refuses these calls, and Python asks it.
"""

from jittensor_kernels.cpu.engine.nests import dst_itemsize
from jittensor_kernels.cpu.engine.walk import next_move
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.entry.native.objects import array, type_of
from jittensor_kernels.record import Words
from jittensor_kernels.structs import (
    FAULT_BYTES,
    HEADER,
    OWNS_DATA,
    VIEWED_OBJECT,
    ArrayStruct,
    Exchange,
    Known,
)

NUMBA_DATA, NUMBA_HEAD_BYTES = 3, 256
"""The word of an `NRT_MemInfo` that points to its data, and how far on that can start."""


@njit_inline
def _is_allocated_tensor(exchange: Exchange, x: int) -> bool:
    """PyTorch keeps a deleter and its argument after the data pointer, in either order.

    Only for memory from its own allocator is that argument the data pointer again.
    """
    if not exchange.address:
        return False
    if type_of(x) != exchange.tensor_type and type_of(x) != exchange.parameter_type:
        return False
    storage = Words(Words(x + exchange.body_at)[0] + exchange.storage_at)[0]
    pointer = Words(storage + exchange.start_at)
    return storage != 0 and (pointer[1] == pointer[0] or pointer[2] == pointer[0])


@njit_inline
def _is_allocated_by_numba(known: Known, owner: int) -> bool:
    """Numba puts an array that it allocates right behind the record that counts its references."""
    if type_of(owner) != known.numba_owner_type[0]:
        return False
    record = Words(owner + HEADER)[0]
    return record != 0 and 0 < Words(record)[NUMBA_DATA] - record <= NUMBA_HEAD_BYTES


@njit
def may_be_mapped(known: Known, exchange: Exchange, x: ArrayStruct) -> bool:
    """Say whether `x` is in memory that no library that we know has allocated."""
    while not x.flags & OWNS_DATA:
        base = x.base
        if base and type_of(base) == known.memoryview_type:
            base = Words(base + HEADER)[VIEWED_OBJECT]
        if not base:
            return True
        kind = type_of(base)
        if kind != known.ndarray_type:
            is_bytes = (kind == known.bytes_type) | (kind == known.bytearray_type)
            is_own = is_bytes or _is_allocated_by_numba(known, base)
            return not is_own and not _is_allocated_tensor(exchange, base)
        x = array(base)
    return False


@njit_inline
def _paged_bytes(move: NativeMove, writes: bool) -> int:
    """Estimate how many bytes the page faults on one side of a move could bring in."""
    picked = abs(move.pick_dst if writes else move.pick_src)
    run = dst_itemsize(move) if writes else move.itemsize
    runs, reach = 1, run + move.bound * picked
    for number in range(move.depth):
        loop = move.loops[number]
        stride = abs(loop.dst if writes else loop.src)
        reach += stride * (loop.extent - 1)
        if stride >= FAULT_BYTES or (picked != 0 and loop.index != 0):
            runs *= loop.extent
        else:
            run += stride * (loop.extent - 1)
    return min(reach, runs * (run + FAULT_BYTES))


@njit
def needs_paging(known: Known, move: NativeMove) -> bool:
    """Say whether any move from this one on could bring in more than a call may hold."""
    while move.address:
        if max(_paged_bytes(move, False), _paged_bytes(move, True)) > known.paging_bytes[0]:
            return True
        move = next_move(move)
    return False
