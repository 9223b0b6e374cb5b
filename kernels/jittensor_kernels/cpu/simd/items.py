"""Copies a run of items of any size. One jump picks the loop, so the size needs no variant."""

from collections.abc import Callable

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Value
from jittensor_kernels.cpu.host import LINE
from jittensor_kernels.cpu.jit import intrinsic
from jittensor_kernels.cpu.simd.memory import emit_ends
from jittensor_kernels.cpu.tuning import ITEMS_AHEAD, NEAR_AHEAD
from jittensor_kernels.record import PAGE, WORD

LONG_ITEM = 4 * LINE
"""From this size, an item is copied by a loop over its lines."""

UNROLL = 4

Places = Callable[[Value], list[Value]]
"""From an item's number to its addresses in the destination and in the source."""


@intrinsic
def copy_items(builder: Builder, dst: Value, src: Value, *more: Value) -> None:
    """Copy `count` items, at least one, that are `dst_step` and `src_step` apart."""
    count, dst_step, src_step, item = more
    places = _stepping(builder, dst, src, dst_step, src_step)
    emit_copies(builder, places, count, item, lambda number: places(builder.add(number, I64(1))))


@intrinsic
def fetch_items(builder: Builder, dst: Value, src: Value, *more: Value) -> None:
    """Like `copy_items`, for items that lie too far apart for the processor to prefetch them."""
    count, dst_step, src_step, item = more
    places = _stepping(builder, dst, src, dst_step, src_step)
    ahead = items_ahead(builder, item)
    emit_copies(builder, places, count, item, lambda n: places(builder.add(n, ahead)), far_sides=1)


def items_ahead(builder: Builder, item: Value) -> Value:
    lines = builder.add(item, I64(LINE))
    return builder.add(builder.udiv(I64(ITEMS_AHEAD * LINE), lines), I64(1))


@intrinsic
def scatter_items(builder: Builder, dst: Value, src: Value, *more: Value) -> None:
    """Like `copy_items`, with int64 indices that say how many `pitch` further on to write."""
    count, dst_step, src_step, item, indices, index_step, bound, pitch = more

    def places(number: Value) -> list[Value]:
        target, source = _stepping(builder, dst, src, dst_step, src_step)(number)
        index = emit.entry(builder, builder.add(indices, builder.mul(number, index_step)), 0)
        offset = builder.mul(emit.clamped(builder, index, bound), pitch)
        return [builder.add(target, offset), source]

    emit_copies(builder, places, count, item, places)


@intrinsic
def fill_items(builder: Builder, dst: Value, src: Value, *more: Value) -> None:
    """Like `copy_items`, but an item is a value of 1, 2, 4 or 8 bytes that is repeated."""
    count, dst_step, src_step, item, value_bytes = more
    places, done = _stepping(builder, dst, src, dst_step, src_step), builder.append_basic_block()
    for width in (LINE, 32, 16, 8, 4, 2):
        with builder.if_then(builder.icmp_signed(">=", item, I64(width))):
            with emit.counted_loop(builder, count, unroll=1) as number:
                target, source = places(number)
                word = _repeated(builder, source, value_bytes)
                pattern = emit.shuffle(builder, word, word, [byte % WORD for byte in range(width)])
                emit.store(builder, pattern, target)
                if width == LINE:
                    _fill_lines(builder, pattern, target, item, value_bytes)
                emit.store(builder, pattern, builder.add(target, item), -width)
            builder.branch(done)
    builder.branch(done)
    builder.position_at_end(done)


def _fill_lines(builder: Builder, pattern: Value, dst: Value, nbytes: Value, size: Value) -> None:
    """Fill between the first line's worth and the last, with aligned stores if the values are."""
    skew = builder.and_(builder.and_(dst, I64(LINE - 1)), builder.neg(size))
    first = builder.sub(I64(LINE), skew)
    start = builder.add(dst, first)
    more = builder.sdiv(builder.sub(nbytes, builder.add(first, I64(1))), I64(LINE))
    has_more = builder.icmp_signed(">", more, I64(0))
    with builder.if_then(has_more), emit.counted_loop(builder, more, unroll=2) as line:
        target = builder.add(start, builder.mul(line, I64(LINE)))
        emit.prefetch(builder, target, NEAR_AHEAD)
        emit.store(builder, pattern, target)


def _repeated(builder: Builder, address: Value, nbytes: Value) -> Value:
    """Load a value, and repeat it to make the bytes of a word."""
    after = builder.append_basic_block()
    blocks = {width: builder.append_basic_block() for width in (1, 2, 4, 8)}
    switch = builder.switch(nbytes, blocks[8])
    builder.position_at_end(after)
    word = builder.phi(I64)
    for width, block in blocks.items():
        switch.add_case(I64(width), block)
        with builder.goto_block(block):
            value = builder.zext(emit.load(builder, address, ir.IntType(8 * width)), I64)
            word.add_incoming(builder.mul(value, I64((2**64 - 1) // (256**width - 1))), block)
            builder.branch(after)
    return builder.bitcast(word, emit.vector(1, WORD))


def _stepping(builder: Builder, dst: Value, src: Value, dst_step: Value, src_step: Value) -> Places:
    sides = (dst, dst_step), (src, src_step)
    return lambda number: [builder.add(start, builder.mul(number, step)) for start, step in sides]


def emit_copies(
    builder: Builder, places: Places, count: Value, item: Value, later: Places, far_sides: int = 0
) -> None:
    """During a long item, the one that `later` gives is prefetched.

    During a short one, only `far_sides` of it are: none, its source, or its destination too.
    """
    # A power of two takes one access, and any other size two of the power below that overlap.
    style = builder.add(
        *(emit.log2(builder, size) for size in (item, _below_double(builder, item)))
    )
    long, after = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(style, long)
    for case in (0, *range(2, 2 * LONG_ITEM.bit_length() - 2)):
        width, is_exact = 1 << case // 2, case % 2 == 0
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(I64(case), builder.block)
        with emit.counted_loop(builder, count, UNROLL if is_exact and width <= 16 else 1) as number:
            target, source = places(number)
            for address in later(number)[-far_sides:] if far_sides else ():
                _prefetch_short(builder, address, item, width if is_exact else 2 * width)
            if is_exact:
                emit.store(builder, emit.load(builder, source, emit.word(width)), target)
            else:
                emit_ends(builder, target, source, item, width)
        builder.branch(after)
    builder.position_at_end(long)
    with emit.counted_loop(builder, count, unroll=1) as number:
        _emit_long(builder, *places(number), item, *later(number))
    builder.branch(after)
    builder.position_at_end(after)


def _prefetch_short(builder: Builder, address: Value, item: Value, most: int) -> None:
    """Prefetch each line of an item of up to `most` bytes. The smallest seldom lie in two."""
    last = builder.sub(item, I64(1))
    for offset in range(0, most + LINE if most > 2 * WORD else 1, LINE):
        within = emit.call(builder, "llvm.smin.i64", I64, I64(offset), last)
        emit.prefetch(builder, builder.add(address, within))


def _below_double(builder: Builder, item: Value) -> Value:
    """Return `2 * item - 1`, whose highest bit is that of `item` only for a power of two."""
    return builder.sub(builder.shl(item, I64(1)), I64(1))


def _emit_long(builder: Builder, dst: Value, src: Value, nbytes: Value, *later: Value) -> None:
    """Copy both ends where they are, and pairs of aligned lines between.

    The `later` item's two sides are prefetched meanwhile, or in a page or more, this one's own.
    """
    is_short = builder.icmp_signed("<", nbytes, I64(PAGE))
    ahead = [
        builder.select(is_short, other, builder.add(own, I64(NEAR_AHEAD)))
        for own, other in zip((dst, src), later, strict=True)
    ]

    def copy(offset: Value, width: int) -> None:
        # Given both lines as one vector, LLVM writes the second first, which is slower.
        for line in range(0, width, LINE):
            value = emit.load(builder, builder.add(src, offset), emit.vector(WORD, LINE), line)
            emit.store(builder, value, builder.add(dst, offset), line)
            for address in ahead:
                emit.prefetch(builder, builder.add(address, offset), line)

    first, pair = builder.sub(I64(LINE), builder.and_(dst, I64(LINE - 1))), 2 * LINE
    pairs = builder.udiv(builder.sub(nbytes, builder.add(first, I64(1))), I64(pair))
    copy(I64(0), LINE)
    with emit.counted_loop(builder, pairs, unroll=1) as number:
        copy(builder.add(first, builder.mul(number, I64(pair))), pair)
    copy(builder.sub(nbytes, I64(pair)), pair)
    emit.prefetch(builder, builder.add(ahead[1], nbytes), -1)


copy_long = intrinsic(_emit_long)
