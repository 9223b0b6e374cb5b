"""The steps around the binding of moves that both ways in share: from Python, and from Numba."""

from jittensor_kernels.cpu.engine.cpython import free
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import BoundMove
from jittensor_kernels.entry.native.binding import Binding, Part, execute
from jittensor_kernels.entry.native.mapped import may_be_mapped, needs_paging
from jittensor_kernels.entry.native.objects import dtype_struct, rank_of, span
from jittensor_kernels.record import Words, fields
from jittensor_kernels.structs import WRITEABLE, ArrayStruct, Known, Reason

STACK_BYTES = 4096
"""The room for the first moves."""

_FIRST_AT = fields(Binding)["first"][0]


@njit_inline
def open_binding(binding: Binding, known: Known, stack: int) -> None:
    """Start a cleared binding, whose moves go first into `STACK_BYTES` at `stack`."""
    binding.known, binding.block_bytes = known, STACK_BYTES
    binding.room, binding.room_end = stack, stack + STACK_BYTES
    # `next` is a move's first field, so the first move is linked like every other.
    binding.last = BoundMove(binding.address + _FIRST_AT)


@njit_inline
def close_binding(binding: Binding) -> None:
    while binding.blocks:
        block, binding.blocks = binding.blocks, Words(binding.blocks)[0]
        free(block)


@njit_inline
def _is_nested(x: ArrayStruct, itemsize: int) -> bool:
    """Say whether each axis steps over all of the smaller ones, as almost every array's does."""
    for axis in range(rank_of(x)):
        covered, step = itemsize, abs(x.strides[axis])
        for other in range(rank_of(x)):
            if other != axis and abs(x.strides[other]) <= step:
                covered += abs(x.strides[other]) * (x.shape[other] - 1)
        if x.shape[axis] > 1 and step < covered:
            return False
    return True


@njit_inline
def take_out(binding: Binding, out: ArrayStruct, wanted: Part, nbytes: int) -> Reason:
    """Check the result's array, and note its bytes. With `nbytes` 0, no overlap is looked for."""
    itemsize = dtype_struct(binding.dtype).itemsize
    if not out.flags & WRITEABLE:
        return Reason.READ_ONLY
    if rank_of(out) != wanted.rank:
        return Reason.OUT_SHAPE
    for axis in range(wanted.rank):
        if out.shape[axis] != wanted.shape[axis]:
            return Reason.OUT_SHAPE
    if nbytes:
        if not _is_nested(out, itemsize):
            return Reason.MAY_OVERLAP
        binding.out_low, binding.out_high = span(
            out.data, wanted.rank, out.shape, out.strides, itemsize
        )
    if binding.minds_files and may_be_mapped(binding.known, binding.exchange, out):
        binding.out_may_be_mapped = binding.any_may_be_mapped = True
    return Reason.NONE


@njit_inline
def start_engine(binding: Binding) -> Reason:
    """Run the moves on the CPU, unless Python has to cut them up for mapped files."""
    if binding.any_may_be_mapped and needs_paging(binding.known, binding.first):
        return Reason.NEEDS_PAGING
    return Reason.NONE if execute(binding, binding.first) else Reason.RAISED
