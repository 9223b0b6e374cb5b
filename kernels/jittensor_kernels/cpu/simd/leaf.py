"""A leaf converts one dense run: `leaf(dst, src, items, pairs, stream)`.

The run has at least `LEAST_ITEMS`, and does not overlap its result. If it is streamed, the result
is whole lines. A leaf that packs, unpacks or has groups takes `LEAST_VALUES` or more, in whole
bytes, and two more arguments: `shift`, and the address of a codebook. `2**shift` values share a
pair, and they are single or whole `LEAST_GROUP`s.
"""

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Routine, Value
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.simd.memory import emit_line
from jittensor_kernels.cpu.simd.numbers import Converter
from jittensor_kernels.cpu.simd.steps import (
    LEAST_GROUP,
    LEAST_ITEMS,
    LEAST_VALUES,
    Arithmetic,
    Step,
)
from jittensor_kernels.cpu.tuning import NEAR_AHEAD


def build(host: Host, *steps: Step) -> Routine:
    src_item, dst_item = steps[0].src.size, steps[-1].dst.size
    unpacks, packs = (
        steps[0].arithmetic is Arithmetic.UNPACK,
        steps[-1].arithmetic is Arithmetic.PACK,
    )
    src_bits = steps[0].bits if unpacks else 8 * src_item
    dst_bits = steps[-1].bits if packs else 8 * dst_item
    count = min(LEAST_ITEMS, LINE // dst_item)
    if packs:
        count = min(LEAST_VALUES, 8 * LEAST_ITEMS // dst_bits)
    elif unpacks:
        count = LINE // dst_item
    is_grouped = any(
        step.bits or step.arithmetic.has_groups or step.arithmetic is Arithmetic.LOOK_UP
        for step in steps
    )

    def emit_leaf(
        builder: Builder, dst: Value, src: Value, items: Value, pairs: Value, *options: Value
    ) -> None:
        def advanced(address: Value, position: Value, bits: int) -> Value:
            if bits < 8:
                return builder.add(address, builder.udiv(position, I64(8 // bits)))
            return builder.add(address, builder.mul(position, I64(bits // 8)))

        def of_groups(step: Step, position: Value) -> list[Value]:
            size, length = step.dst.size, min(count, LEAST_GROUP)
            columns: list[list[Value]] = [[] for _ in range(step.arithmetic.columns)]
            for first in range(0, count, length):
                group = builder.lshr(builder.add(position, I64(first)), options[1])
                address = advanced(pairs, group, 8 * size * len(columns))
                for n, column in enumerate(columns):
                    one = emit.load(builder, address, emit.vector(size, size), n * size)
                    column.append(emit.shuffle(builder, one, one, [0] * length))
            return [emit.join(builder, column) for column in columns]

        def coefficients(step: Step, position: Value, pair_count: int) -> list[Value]:
            columns = step.arithmetic.columns
            nbytes = columns * step.dst.size
            kind = emit.vector(step.dst.size, nbytes * pair_count)
            loaded = emit.load(builder, advanced(pairs, position, 8 * nbytes), kind)
            picks = [columns * (i % pair_count) for i in range(count)]
            return [
                emit.shuffle(builder, loaded, loaded, [i + n for i in picks])
                for n in range(columns)
            ]

        converter = Converter(builder, host, count)
        # Loaded before the loop, since LLVM cannot tell that no store changes them.
        for_run = Arithmetic.SCALE, Arithmetic.SCALE_EXACTLY
        shared = {s: coefficients(s, I64(0), 1) for s in steps if s.arithmetic in for_run}
        # Every vector is aligned but the first and the last, which overlap their neighbours.
        skew = builder.urem(builder.udiv(dst, I64(dst_item)), I64(count))
        if is_grouped:  # That would cut its bytes and groups.
            skew = I64(0)
        vectors = builder.udiv(builder.add(builder.add(items, skew), I64(count - 1)), I64(count))
        last = builder.sub(items, I64(count))
        with emit.counted_loop(builder, vectors, unroll=1) as number:
            position = builder.sub(builder.mul(number, I64(count)), skew)
            position = emit.call(builder, "llvm.smax.i64", I64, position, I64(0))
            position = emit.call(builder, "llvm.smin.i64", I64, position, last)
            kind = emit.vector(src_item, count * src_bits // 8)
            bits = emit.load(builder, advanced(src, position, src_bits), kind)
            for step in steps:
                if step.arithmetic is Arithmetic.SCALE_EACH or step.pair_each:
                    pair = coefficients(step, position, count)
                elif step.arithmetic.has_groups:
                    pair = of_groups(step, position)
                elif step.arithmetic is Arithmetic.LOOK_UP:
                    pair = [options[2]]
                else:
                    pair = shared.get(step, [])
                bits = converter.apply(step, bits, *pair)
            target = advanced(dst, position, dst_bits)
            with builder.if_then(builder.icmp_signed("==", options[0], I64(0))):
                for side in target, advanced(src, position, src_bits):
                    emit.prefetch(builder, side, NEAR_AHEAD)
            emit_line(builder, bits, target, options[0])

    return Routine(emit_leaf, 7 if is_grouped else 5)
