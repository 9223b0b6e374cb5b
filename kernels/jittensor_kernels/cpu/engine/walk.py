"""Finding a unit's place in a loop nest, reading an index, and running one job from another."""

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Value
from jittensor_kernels.cpu.host import LINE
from jittensor_kernels.cpu.jit import intrinsic, njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Job, Level, Lookahead
from jittensor_kernels.cpu.simd.memory import prefetch
from jittensor_kernels.move import ITEMSIZES, NUMBERS
from jittensor_kernels.record import Words

INT64 = NUMBERS.index("int64")

MOVES_AHEAD_BYTES = 2048


@intrinsic
def divide(builder: Builder, dividend: Value, divisor: Value) -> Value:
    """Divide counts, without the sign and zero checks of `//`."""
    return builder.udiv(dividend, divisor)


@intrinsic
def divide_up(builder: Builder, dividend: Value, divisor: Value) -> Value:
    return builder.udiv(builder.add(dividend, builder.sub(divisor, I64(1))), divisor)


log2 = intrinsic(emit.log2)


@intrinsic
def call_function(builder: Builder, function: Value, *arguments: Value) -> Value:
    kind = ir.FunctionType(I64, [I64] * len(arguments))
    return builder.call(builder.inttoptr(function, kind.as_pointer()), arguments)


@njit_inline
def run_job(
    job: Job, src: int, dst: int, indices: int, coefs: int, scratch: int, upcoming: int
) -> None:
    """Run the whole of a job. `upcoming` is the `src` of its next run, or 0."""
    call_function(job.kernel, job, src, dst, indices, coefs, scratch, 0, job.units, upcoming)


@njit_inline
def next_move(move: NativeMove) -> NativeMove:
    """Follow a list of moves. A long one lies in order in memory, and is fetched ahead."""
    prefetch(move.address + MOVES_AHEAD_BYTES & -LINE, 4 * LINE)
    return move.next


@njit_inline
def locate(levels: Level, depth: int, unit: int) -> tuple[int, int, int, int]:
    """Return the src, dst, coef and index offsets of a box. The box after the last is the first."""
    src = dst = coef = index = number = 0
    while number < depth:
        level = levels[number]
        outer = divide(unit, level.boxes)
        position = min((unit - outer * level.boxes) * level.block, level.last)
        src += position * level.src
        dst += position * level.dst
        coef += position * level.coef
        index += position * level.index
        unit = outer
        number += 1
    return src, dst, coef, index


@njit_inline
def list_offsets(table: Words, loops: Words, depth: int, first: int, count: int, base: int) -> None:
    """List the offsets of `count` positions, from `first`, of (extent, stride) pairs.

    The pairs are innermost first, and there is at least one.
    """
    extent, stride = loops[0], loops[1]
    done = 0
    while done < count:
        rest = divide(first + done, extent)
        inner = first + done - rest * extent
        offset = base + inner * stride
        number = 1
        while number < depth:
            outer = divide(rest, loops[2 * number])
            offset += (rest - outer * loops[2 * number]) * loops[2 * number + 1]
            rest = outer
            number += 1
        stop = min(count, done + extent - inner)
        while done < stop:
            table[done] = offset
            offset += stride
            done += 1


@intrinsic
def read_index(builder: Builder, address: Value, number: Value, bound: Value) -> Value:
    """Read an integer of type `NUMBERS[number]`, as a position that is surely below `bound`."""
    usual, rare, after = (builder.append_basic_block() for _ in range(3))
    is_usual = builder.icmp_signed("==", number, I64(INT64))
    builder.cbranch(is_usual, usual, rare).set_weights([99, 1])
    builder.position_at_end(rare)
    switch, blocks = builder.switch(number, usual), {"int64": usual}
    for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32"):
        blocks[name] = builder.append_basic_block()
        switch.add_case(I64(NUMBERS.index(name)), blocks[name])
    builder.position_at_end(after)
    index = builder.phi(I64)
    for name, block in blocks.items():
        with builder.goto_block(block):
            value = emit.load(builder, address, ir.IntType(8 * ITEMSIZES[name]))
            index.add_incoming(
                (builder.zext if name[0] == "u" else builder.sext)(value, I64), block
            )
            builder.branch(after)
    return emit.clamped(builder, index, bound)


@njit_inline
def picked(move: NativeMove, address: int) -> int:
    """Return the position that the index at `address` picks, or 0 if the move has no indices."""
    return read_index(address, move.index_number, move.bound) if move.bound else 0


@njit_inline
def as_int64(move: NativeMove, first: int, step: int, count: int, table: Words) -> tuple[int, int]:
    """Return the address and step of indices as int64, widened into a table if need be."""
    if move.index_number == INT64:
        return first, step
    for number in range(count):
        table[number] = read_index(first + number * step, move.index_number, move.bound)
    return table.address, Words.nbytes


@njit_inline
def look_ahead(plan: Lookahead, src: int, indices: int, fetched: int, written: int) -> int:
    """Prefetch the pieces that are due after `written` bytes, and return how many are done."""
    while fetched * plan.pace <= written and fetched < plan.piece_count:
        piece = plan.pieces[fetched]
        pick = picked(plan.move, indices + piece.index) * plan.move.pick_src
        prefetch(src + piece.src + pick, plan.piece_bytes)
        fetched += 1
    return fetched
