"""Turns a source and a part of the result into moves, and notes whether they may overlap."""

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Value
from jittensor_kernels.cpu.engine.cpython import (
    decref,
    integer_value,
    malloc,
    new_integer,
    raise_no_memory,
    vectorcall,
)
from jittensor_kernels.cpu.engine.nests import dst_itemsize, merge
from jittensor_kernels.cpu.engine.walk import divide
from jittensor_kernels.cpu.engine.workspace import clear
from jittensor_kernels.cpu.jit import intrinsic, njit, njit_inline
from jittensor_kernels.cpu.moves import BoundMove, NativeLoop, NativeMove
from jittensor_kernels.cpu.records import Caller
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.entry.native.mapped import may_be_mapped
from jittensor_kernels.entry.native.objects import (
    array,
    call_for_word,
    count_of,
    dtype_struct,
    entries,
    rank_of,
    span,
)
from jittensor_kernels.record import WORD, Record, Words
from jittensor_kernels.structs import MAX_RANK, ArrayStruct, Exchange, Known, Reason

PAIR_SHIFT = 40
"""Where a conversion's code has the bytes of a (scale, bias) pair."""
MAX_DEPTH = 2 * MAX_RANK
GROWTH = 4
"""From one block of moves to the next."""
KEPT_BYTES = 30 << 20
"""The C library maps a larger block anew at every call."""

argument_space = stack_space(3 * WORD)
loop_space = stack_space(MAX_DEPTH * NativeLoop.nbytes)


class Part(Record):
    """Items of the result."""

    data: int
    rank: int
    shape: Words
    strides: Words


class Binding(Record):
    """One call's moves so far, and what making more of them takes."""

    known: Known
    first: NativeMove
    last: BoundMove
    room: int
    room_end: int
    blocks: int
    """Heap memory for moves. Each block starts with the address of the one before."""
    block_bytes: int
    dtype: int
    """The result's."""
    out_low: int
    out_high: int
    """The bytes of the result, if an input may lie among them."""
    minds_files: bool
    """Whether the arrays are on the host, and the caller has not yet looked for mapped files."""
    out_may_be_mapped: bool
    any_may_be_mapped: bool
    exchange: Exchange
    """That of the library whose arrays these are, or null."""
    pairs: ArrayStruct
    narrow_pairs: int
    """The same as float32, once they are needed."""
    coef_origin: int
    """The address that stands for the first pair in a coefficient index."""
    openmp: int
    """That of the library whose arrays these are, or 0."""
    caller: Caller
    passed_dtype: int
    """The source dtype that the next two fields are for."""
    conversion: int
    parts: int
    culprit: int
    """The number of the input that a refusal is about."""


@intrinsic
def _narrow_pair(builder: Builder, address: Value) -> Value:
    wide = emit.load(builder, address, ir.VectorType(ir.DoubleType(), 2))
    return builder.bitcast(builder.fptrunc(wide, ir.VectorType(ir.FloatType(), 2)), I64)


@njit_inline
def reserve_bytes(binding: Binding, nbytes: int) -> int:
    if binding.room + nbytes > binding.room_end:
        binding.block_bytes = GROWTH * binding.block_bytes + nbytes
        block = malloc(WORD + binding.block_bytes)
        if not block:
            return raise_no_memory()
        Words(block)[0], binding.blocks = binding.blocks, block
        binding.room, binding.room_end = block + WORD, block + WORD + binding.block_bytes
    binding.room += nbytes
    return binding.room - nbytes


@njit_inline
def _pair_count(binding: Binding) -> int:
    return binding.pairs.shape[0] if rank_of(binding.pairs) > 1 else 1


@njit
def pass_from(binding: Binding, dtype: int) -> bool:
    """Find how items of `dtype` become the result's.

    False means that an exception is set or, if `parts` is negative, that they go by members.
    """
    arguments = Words(argument_space())
    arguments[0], arguments[1] = dtype, binding.dtype
    pairs = binding.pairs
    arguments[2] = new_integer(pairs.shape[rank_of(pairs) - 1] if pairs.address else 0)
    found = vectorcall(binding.known.conversion_for, arguments, 3, 0)
    decref(arguments[2])
    if not found:
        return False
    binding.passed_dtype = dtype
    binding.conversion = integer_value(entries(found)[0])
    binding.parts = integer_value(entries(found)[1])
    decref(found)
    if binding.parts < 0:
        return False
    if binding.conversion >> PAIR_SHIFT & 0xFF == WORD and not binding.narrow_pairs:
        count = _pair_count(binding)
        binding.narrow_pairs = reserve_bytes(binding, count * WORD)
        if not binding.narrow_pairs:
            return False
        for number in range(count):
            Words(binding.narrow_pairs)[number] = _narrow_pair(
                binding.pairs.data + 2 * WORD * number
            )
    return True


@njit_inline
def new_move(binding: Binding, x: ArrayStruct, dst: int, depth: int, is_input: bool) -> BoundMove:
    """Add a move with room for `depth` loops, and none yet. It is null if an exception is set."""
    converts = is_input and (x.dtype != binding.dtype or binding.pairs.address != 0)
    if converts and x.dtype != binding.passed_dtype and not pass_from(binding, x.dtype):
        return BoundMove(0)
    # The parts of an item take up to two more loops, and the engine one.
    move = BoundMove(reserve_bytes(binding, BoundMove.nbytes + (depth + 3) * NativeLoop.nbytes))
    if move.address:
        clear(move.address, BoundMove.nbytes)
        move.src, move.dst, move.loops = x.data, dst, NativeLoop(move[1].address)
        move.itemsize = dtype_struct(x.dtype).itemsize
        move.conversion = binding.conversion if converts else 0
        move.parts = binding.parts if converts else 0
        binding.last.next = move
        binding.last = move
    return move


@njit_inline
def set_loop(loop: NativeLoop, extent: int, src: int, dst: int, coef: int, index: int) -> None:
    loop.extent, loop.src, loop.dst, loop.coef, loop.index = extent, src, dst, coef, index


@njit_inline
def add_loop(move: NativeMove, extent: int, src: int, dst: int, coef: int, index: int) -> None:
    if extent != 1:
        set_loop(move.loops[move.depth], extent, src, dst, coef, index)
        move.depth += 1


@njit_inline
def meets_result(binding: Binding, x: ArrayStruct) -> bool:
    """Say whether an input may share bytes with the result, and note if it may be mapped."""
    is_mapped = binding.minds_files and may_be_mapped(binding.known, binding.exchange, x)
    binding.any_may_be_mapped |= is_mapped
    if binding.out_low == binding.out_high:
        return False
    if is_mapped and binding.out_may_be_mapped:
        return True
    low, high = span(x.data, rank_of(x), x.shape, x.strides, dtype_struct(x.dtype).itemsize)
    return low < binding.out_high and binding.out_low < high


@njit
def attach_pairs(
    binding: Binding, move: NativeMove, x: ArrayStruct, coef_index: ArrayStruct
) -> bool:
    """Point a scaled move at its first pair, and say whether all that it numbers are there."""
    pair, first, low, high = move.conversion >> PAIR_SHIFT & 0xFF, 0, 0, 1
    if coef_index.address:
        if rank_of(coef_index) != rank_of(x):
            return False
        first = coef_index.data - binding.coef_origin
        low, high = span(first, rank_of(x), x.shape, coef_index.strides, 1)
    move.coefs = (binding.narrow_pairs if pair == WORD else binding.pairs.data) + first * pair
    return low >= 0 and high <= _pair_count(binding)


@njit_inline
def coef_step(move: NativeMove, coef_index: ArrayStruct, axis: int) -> int:
    pair = move.conversion >> PAIR_SHIFT & 0xFF
    return coef_index.strides[axis] * pair if coef_index.address else 0


@njit
def split_items(move: BoundMove) -> None:
    """Take an item that no kernel takes whole by its parts, or swap it byte by byte."""
    width = divide(move.itemsize, move.parts)
    dst_width = dst_itemsize(move) if move.conversion else width
    for side in range(2 if move.dst_depth else 1):
        loops, depth = (move.dst_loops, move.dst_depth) if side else (move.loops, move.depth)
        reads, writes = 1 - side, 1 if side or not move.dst_depth else 0
        set_loop(loops[depth], move.parts, width * reads, dst_width * writes, 0, 0)
        set_loop(loops[depth + 1], 1 if move.conversion else width, -reads, writes, 0, 0)
    move.depth += 2
    move.dst_depth += 2 if move.dst_depth else 0
    move.itemsize = width if move.conversion else 1
    move.src += 0 if move.conversion else width - 1


@njit_inline
def expect_moves(binding: Binding, count: int) -> None:
    """Make the next block hold them all. Several, freed together, would go back to the system."""
    binding.block_bytes += min(count * BoundMove.nbytes, KEPT_BYTES // GROWTH)


@njit_inline
def shrink_last(binding: Binding) -> None:
    """Merge the newest move's loops and take back their room, as fresh pages are slow to touch."""
    move = binding.last
    if not move.dst_depth:
        move.depth = merge(move.loops, move.depth)
        binding.room = move.loops[move.depth + 1].address


@njit
def _pair_up(move: NativeMove, part: Part) -> None:
    """Give a move's reads their places in a part of another shape, which has as many items."""
    reads, depth = move.loops, merge(move.loops, move.depth)
    writes = reads[move.depth + part.rank + 3]
    for axis in range(part.rank):
        set_loop(writes[axis], part.shape[axis], 0, part.strides[axis], 0, 0)
    move.depth, move.dst_loops, move.dst_depth = depth, writes, merge(writes, part.rank)

    # From the innermost, the loops of the two nests are split until they are equal.
    paired, first, written = NativeLoop(loop_space()), MAX_DEPTH, move.dst_depth
    read_done = write_done = 1
    while depth:
        read, write = reads[depth - 1], writes[written - 1]
        to_read, to_write = divide(read.extent, read_done), divide(write.extent, write_done)
        extent = to_read if to_read < to_write else to_write
        if divide(to_read + to_write, extent) * extent != to_read + to_write:
            return
        first -= 1
        src, dst, coef = read.src * read_done, write.dst * write_done, read.coef * read_done
        set_loop(paired[first], extent, src, dst, coef, 0)
        depth, read_done = (depth - 1, 1) if extent == to_read else (depth, read_done * extent)
        written, write_done = (
            (written - 1, 1) if extent == to_write else (written, write_done * extent)
        )
    move.depth, move.dst_loops, move.dst_depth = 0, NativeLoop(0), 0
    for number in range(first, MAX_DEPTH):
        loop = paired[number]
        add_loop(move, loop.extent, loop.src, loop.dst, loop.coef, 0)


@njit_inline
def bind(
    binding: Binding, x: ArrayStruct, coef_index: ArrayStruct, part: Part, is_input: bool
) -> Reason:
    """Add the move that puts the items of `x` into `part`, both in row-major order."""
    rank, count = rank_of(x), count_of(part.rank, part.shape)
    is_alike = rank == part.rank
    for axis in range(rank if is_alike else 0):
        is_alike &= x.shape[axis] == part.shape[axis]
    if rank and not is_alike and count != count_of(rank, x.shape):
        return Reason.CHANGED
    if not count or not dtype_struct(x.dtype).itemsize:
        return Reason.NONE
    if is_input and meets_result(binding, x):
        return Reason.MAY_OVERLAP
    if not is_input and dtype_struct(x.dtype).itemsize != dtype_struct(binding.dtype).itemsize:
        return Reason.CHANGED
    move = new_move(binding, x, part.data, rank if is_alike else rank + 2 * part.rank + 3, is_input)
    if not move.address:
        return Reason.RAISED
    if is_input and binding.pairs.address and not attach_pairs(binding, move, x, coef_index):
        return Reason.CHANGED
    for axis in range(rank):
        dst = part.strides[axis] if is_alike else 0
        add_loop(move, x.shape[axis], x.strides[axis], dst, coef_step(move, coef_index, axis), 0)
    if not rank:
        for axis in range(part.rank):
            add_loop(move, part.shape[axis], 0, part.strides[axis], 0, 0)
    elif not is_alike:
        _pair_up(move, part)
    if move.parts:
        split_items(move)
    return Reason.NONE


@njit_inline
def coef_index_at(coef_index: int) -> ArrayStruct:
    return array(coef_index) if coef_index else ArrayStruct(0)


@njit_inline
def execute(binding: Binding, first: NativeMove) -> bool:
    """Run moves on the CPU. False means that an exception is set."""
    known = binding.known
    return call_for_word(known.execute, known.engine, first, binding.openmp, binding.caller) >= 0
