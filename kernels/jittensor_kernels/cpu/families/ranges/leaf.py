"""`leaf(pairs, src, blocks, length, rule)`: a pair for each of some blocks, which lie end to end.

Floats are compared as integers, which needs no conversion and puts NaN past the infinities. The
leaf may write up to a line past the last pair.
"""

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I32, I64, Builder, Routine, Value
from jittensor_kernels.cpu.families.ranges.job import PAIR_BYTES
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.simd.numbers import Converter
from jittensor_kernels.cpu.simd.steps import Arithmetic, Step
from jittensor_kernels.number import Number
from jittensor_kernels.scale_rule import ScaleRule

VECTOR_BYTES = 32
"""A longer vector would not fit the 16 values of the smallest common block."""

PAIRS = LINE // PAIR_BYTES
"""The rule is applied to so many at a time."""

_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), PAIRS), ir.VectorType(I32, PAIRS)
_EXPONENT = 0x7F80_0000


def _in_order(builder: Builder, bits: Value) -> Value:
    """Turn floats' bits into integers of the same order, and back: flip a negative's magnitude."""
    width, count = bits.type.element.width, bits.type.count
    signs = builder.ashr(bits, bits.type([width - 1] * count))
    return builder.xor(bits, builder.and_(signs, bits.type([(1 << width - 1) - 1] * count)))


def _find_ranges(builder: Builder, kind: ir.VectorType, *arguments: Value) -> None:
    """Store each block's least and highest key. Its last vector overlaps the one before."""
    pairs, src, blocks, length = arguments
    size, name = kind.element.width // 8, f"v{kind.count}i{kind.element.width}"
    with builder.goto_entry_block():
        extremes = {operator: builder.alloca(kind) for operator in ("smin", "smax")}
    nbytes, step = builder.mul(length, I64(size)), I64(size * kind.count)
    vectors = builder.udiv(builder.sub(nbytes, I64(1)), step)
    with emit.counted_loop(builder, blocks, unroll=1) as block:
        first = builder.add(src, builder.mul(block, nbytes))
        last = emit.load(builder, builder.add(first, builder.sub(nbytes, step)), kind)
        for place in extremes.values():
            builder.store(_in_order(builder, last), place)
        with emit.counted_loop(builder, vectors, unroll=1) as number:
            address = builder.add(first, builder.mul(number, step))
            keys = _in_order(builder, emit.load(builder, address, kind))
            for operator, place in extremes.items():
                both = builder.load(place), keys
                builder.store(emit.call(builder, f"llvm.{operator}.{name}", kind, *both), place)
        pair = builder.add(pairs, builder.mul(block, I64(PAIR_BYTES)))
        for column, (operator, place) in enumerate(extremes.items()):
            reduce = f"llvm.vector.reduce.{operator}.{name}"
            key = emit.call(builder, reduce, kind.element, builder.load(place))
            emit.store(builder, builder.zext(key, I32), pair, 4 * column)


def _chosen(builder: Builder, rule: dict[str, Value], low: Value, high: Value) -> list[Value]:
    """Return the scales and zero points that `ScaleRule` describes."""

    def bits(x: Value) -> Value:
        return builder.bitcast(x, _WORDS)

    def words(number: int) -> Value:
        return _WORDS([number] * PAIRS)

    def below(a: Value, b: Value) -> Value:
        return builder.fcmp_ordered("<", a, b)

    def within(x: Value, least: Value, most: Value) -> Value:
        x = builder.select(below(x, least), least, x)
        return builder.select(below(most, x), most, x)

    zero, one, infinity, nan = (_FLOATS([float(n)] * PAIRS) for n in (0, 1, "inf", "nan"))
    flags = {name: below(zero, rule[name]) for name in ScaleRule._fields[:3]}
    is_finite = builder.and_(below(builder.fneg(infinity), low), below(high, infinity))
    under, over = (within(x, zero, infinity) for x in (builder.fneg(low), high))
    span = builder.select(below(under, over), over, under)
    span = builder.select(flags["is_asymmetric"], builder.fadd(over, under), span)
    power = builder.bitcast(builder.and_(bits(span), words(_EXPONENT)), _FLOATS)
    scale = builder.fdiv(builder.select(flags["floors_span"], power, span), rule["levels"])
    scale = within(scale, rule["least_scale"], rule["highest_scale"])

    unit = builder.fptosi(rule["unit"], _WORDS)
    is_odd = builder.icmp_unsigned("!=", builder.and_(bits(scale), unit), words(0))
    nudge = builder.lshr(builder.sub(unit, builder.zext(builder.not_(is_odd), _WORDS)), words(1))
    normal = builder.and_(builder.add(bits(scale), nudge), builder.sub(words(0), unit))
    # The last bit of `large` is worth the least subnormal, so the sum rounds to one.
    large = builder.fmul(rule["least_normal"], rule["unit"])
    tiny = builder.fsub(builder.fadd(scale, large), large)
    is_tiny = below(scale, rule["least_normal"])
    scale = builder.select(is_tiny, tiny, builder.bitcast(normal, _FLOATS))
    scale = builder.select(builder.and_(below(zero, span), below(zero, scale)), scale, one)

    code = builder.fadd(rule["least_code"], builder.fdiv(under, scale))
    code = within(code, rule["least_code"], rule["highest_code"])
    code = emit.call(builder, f"llvm.rint.v{PAIRS}f32", _FLOATS, code)
    code = builder.select(builder.and_(flags["is_asymmetric"], is_finite), code, rule["plain_zero"])
    scale = builder.select(is_finite, scale, nan)
    return [builder.select(flags["keeps_range"], *pair) for pair in ((low, scale), (high, code))]


def build(host: Host, number: Number) -> Routine:
    size, widening = number.size, Step(Arithmetic.CAST, number, Number.float32)

    def emit_leaf(
        builder: Builder, pairs: Value, src: Value, blocks: Value, length: Value, table: Value
    ) -> None:
        # A block of just one vector or value reads it twice.
        is_long = builder.icmp_signed(">=", length, I64(VECTOR_BYTES // size))
        with builder.if_else(is_long) as branches:
            for branch, nbytes in zip(branches, (VECTOR_BYTES, size), strict=True):
                with branch:
                    _find_ranges(builder, emit.vector(size, nbytes), pairs, src, blocks, length)

        rule = {}
        for position, name in enumerate(ScaleRule._fields):
            one = emit.load(builder, table, ir.VectorType(ir.FloatType(), 1), 4 * position)
            rule[name] = emit.shuffle(builder, one, one, [0] * PAIRS)
        converter = Converter(builder, host, 2 * PAIRS)
        lines = builder.udiv(builder.add(blocks, I64(PAIRS - 1)), I64(PAIRS))
        with emit.counted_loop(builder, lines, unroll=1) as line:
            address = builder.add(pairs, builder.mul(line, I64(LINE)))
            keys = emit.load(builder, address, emit.vector(4, LINE))
            keys = builder.trunc(keys, emit.vector(size, 2 * PAIRS * size))
            ends = converter.apply(widening, _in_order(builder, keys))
            low, high = (
                builder.bitcast(emit.shuffle(builder, ends, ends, range(n, 2 * PAIRS, 2)), _FLOATS)
                for n in (0, 1)
            )
            woven = [lane + column * PAIRS for lane in range(PAIRS) for column in (0, 1)]
            scale, code = _chosen(builder, rule, low, high)
            emit.store(builder, emit.shuffle(builder, scale, code, woven), address)

    return Routine(emit_leaf, 5)
