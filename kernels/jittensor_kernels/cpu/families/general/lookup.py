"""Gathers one run: `lookup(dst, src, indices, count, run, move)`, with the strides of loop `run`.

Items are read one by one, since a gather instruction is no faster on AMD's processors and far
slower on many of Intel's. Only a table of bytes fits in registers.
"""

from collections.abc import Callable

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I8, I64, Builder, Routine, Value
from jittensor_kernels.cpu.families.narrow.job import follows_masks
from jittensor_kernels.cpu.host import LANE, LINE, Host
from jittensor_kernels.cpu.moves import NativeLoop, NativeMove
from jittensor_kernels.cpu.simd.items import emit_copies, items_ahead
from jittensor_kernels.cpu.tuning import NEAR_AHEAD
from jittensor_kernels.move import ITEMSIZES
from jittensor_kernels.record import RecordClass, fields

BYTE_VALUES = 256
UNROLL = 8


def build(host: Host, index_type: str, is_dense: bool) -> Routine:
    """A dense lookup has items of 1, 2, 4 or 8 bytes, and no gaps in any of its three arrays."""
    size = ITEMSIZES[index_type]

    def index_at(builder: Builder, address: Value) -> Value:
        widen = builder.zext if index_type[0] == "u" else builder.sext
        return widen(emit.load(builder, address, ir.IntType(8 * size)), I64)

    def emit_dense(builder: Builder, dst: Value, src: Value, indices: Value, *more: Value) -> None:
        count, _, move = more
        item, bound = _read(builder, move, NativeMove, "itemsize", "bound")
        done = builder.append_basic_block()
        switch = builder.switch(item, done)
        for width in 1, 2, 4, 8:
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(I64(width), builder.block)
            if width == 1 and index_type == "uint8" and follows_masks(host):
                with builder.if_then(builder.icmp_signed(">=", count, I64(BYTE_VALUES))):
                    table = _whole_table(builder, src, bound)
                    _emit_bytes(builder, host, dst, table, indices, count)
                    builder.branch(done)
            with emit.counted_loop(builder, count, UNROLL) as number:
                index = index_at(builder, _at(builder, indices, number, I64(size)))
                source = _at(builder, src, emit.clamped(builder, index, bound), I64(width))
                value = emit.load(builder, source, emit.word(width))
                emit.store(builder, value, _at(builder, dst, number, I64(width)))
            builder.branch(done)
        builder.position_at_end(done)

    def emit_any(builder: Builder, dst: Value, src: Value, indices: Value, *more: Value) -> None:
        count, run, move = more
        dst_step, src_step, index_step = _read(builder, run, NativeLoop, "dst", "src", "index")
        item, bound, pitch = _read(builder, move, NativeMove, "itemsize", "bound", "pick_src")
        ahead, last = items_ahead(builder, item), builder.sub(count, I64(1))

        def places(number: Value, is_read: bool = True) -> list[Value]:
            index = index_at(builder, _at(builder, indices, number, index_step))
            # A prefetch never faults, so its index needs no care.
            index = emit.clamped(builder, index, bound) if is_read else index
            source = _at(builder, _at(builder, src, number, src_step), index, pitch)
            return [_at(builder, dst, number, dst_step), source]

        def later(number: Value) -> list[Value]:
            number = emit.call(builder, "llvm.smin.i64", I64, builder.add(number, ahead), last)
            return places(number, is_read=False)

        emit_copies(builder, places, count, item, later, far_sides=1)

    return Routine(emit_dense if is_dense else emit_any, 6)


def _at(builder: Builder, start: Value, number: Value, step: Value) -> Value:
    return builder.add(start, builder.mul(number, step))


def _read(builder: Builder, address: Value, record: RecordClass, *names: str) -> list[Value]:
    return [emit.load(builder, address, I64, fields(record)[name][0]) for name in names]


def _whole_table(builder: Builder, src: Value, bound: Value) -> Value:
    """Return the address of a table with an entry for every byte. A short one is padded."""
    with builder.goto_entry_block():
        padded = builder.ptrtoint(builder.alloca(ir.ArrayType(I8, BYTE_VALUES)), I64)
    is_short = builder.icmp_signed("<", bound, I64(BYTE_VALUES))
    with builder.if_then(is_short):
        emit.store(builder, emit.vector(1, BYTE_VALUES)(None), padded)
        with emit.counted_loop(builder, bound, unroll=1) as number:
            entry = emit.load(builder, builder.add(src, number), I8)
            emit.store(builder, entry, builder.add(padded, number))
    return builder.select(is_short, padded, src)


def _emit_bytes(
    builder: Builder, host: Host, dst: Value, table: Value, indices: Value, count: Value
) -> None:
    """Look up a vector of bytes at a time. The last overlaps the one before."""
    width = host.vector_bytes
    means = _by_lanes if host.shuffle_bytes(1) < LINE else _by_halves
    look_up = (means if host.is_x86 else _by_quarters)(builder, table, width)
    with emit.stepped_loop(builder, count, width) as first:
        picks = emit.load(builder, builder.add(indices, first), emit.vector(1, width))
        for side in dst, indices:
            emit.prefetch(builder, builder.add(side, first), NEAR_AHEAD)
        emit.store(builder, look_up(picks), builder.add(dst, first))


def _parts(builder: Builder, table: Value, nbytes: int) -> list[Value]:
    kind = emit.vector(1, nbytes)
    return [emit.load(builder, table, kind, at) for at in range(0, BYTE_VALUES, nbytes)]


def _by_top_bit(builder: Builder, picks: Value, low: Value, high: Value) -> Value:
    return builder.select(builder.icmp_signed("<", picks, picks.type(None)), high, low)


def _by_halves(builder: Builder, table: Value, width: int) -> Callable[[Value], Value]:
    """`vpermi2b` looks in 128 bytes."""
    parts, name = _parts(builder, table, width), "llvm.x86.avx512.vpermi2var.qi.512"

    def look_up(picks: Value) -> Value:
        low, high = (
            emit.call(builder, name, picks.type, parts[n], picks, parts[n + 1]) for n in (0, 2)
        )
        return _by_top_bit(builder, picks, low, high)

    return look_up


def _by_quarters(builder: Builder, table: Value, width: int) -> Callable[[Value], Value]:
    """`tbx` looks in 64 bytes, and leaves alone what an index beyond them would pick."""
    parts, name = _parts(builder, table, LANE), "llvm.aarch64.neon.tbx4.v16i8"

    def look_up(picks: Value) -> Value:
        found = picks.type(None)
        for first in range(0, len(parts), 4):
            within = builder.sub(picks, picks.type([first * LANE] * width))
            found = emit.call(builder, name, picks.type, found, *parts[first : first + 4], within)
        return found

    return look_up


def _by_lanes(builder: Builder, table: Value, width: int) -> Callable[[Value], Value]:
    """`pshufb` looks in 16 bytes, and gives 0 for a negative index.

    Each row of the table is kept as its difference from the row before, in its own half. An index
    that counts down by rows picks from all of them up to its own, and those add up to its entry.
    """
    rows = [emit.join(builder, [row] * (width // LANE)) for row in _parts(builder, table, LANE)]
    half = len(rows) // 2
    steps = [builder.xor(row, rows[n - 1]) if n % half else row for n, row in enumerate(rows)]
    name = "llvm.x86.avx2.pshuf.b" if width < LINE else "llvm.x86.avx512.pshuf.b.512"

    def look_up(picks: Value) -> Value:
        kind = picks.type
        within, sums = builder.and_(picks, kind([127] * width)), [kind(None)] * 2
        for row in range(half):
            mask = builder.sub(within, kind([row * LANE] * width))
            terms = [emit.call(builder, name, kind, step, mask) for step in steps[row::half]]
            sums = list(map(builder.xor, sums, terms))
        return _by_top_bit(builder, picks, *sums)

    return look_up
