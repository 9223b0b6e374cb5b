"""The steps of a conversion, on vectors of any length.

Values travel as integers of their size. LLVM's own `half` is used only to and from float32, and
only where the processor has it: anywhere else it calls a library that is not linked.
"""

import struct
from typing import Any

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import Builder, Value
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.simd.steps import Arithmetic, Step
from jittensor_kernels.number import MINIFLOATS, Number

_FLOATS = {Number.float32: ir.FloatType(), Number.float64: ir.DoubleType()}

_SIGN = 0x8000_0000
_INFINITY = 0x7F80_0000
_HALF_REBIAS = (127 - 15) << 23
_SMALLEST_NORMAL_HALF = (127 - 14) << 23
_HALF_OVERFLOW = (127 + 16) << 23
_DROPPED_BITS = 13
"""How many more bits of fraction float32 has than float16."""


class Converter:
    """Emits steps for vectors of `count` items."""

    def __init__(self, builder: Builder, host: Host, count: int) -> None:
        self.builder, self.host, self.count = builder, host, count

    def apply(self, step: Step, bits: Value, *coefficients: Value) -> Value:
        """Return the bits of a step's result."""
        if step.arithmetic is Arithmetic.SWAP:
            name = f"llvm.bswap.v{self.count}i{8 * step.src.size}"
            return emit.call(self.builder, name, bits.type, bits)
        if step.arithmetic is Arithmetic.PACK:
            return self._pack(self._in_bit_order(bits, step), step.bits)
        if step.arithmetic is Arithmetic.UNPACK:
            return self._in_bit_order(self._unpack(bits, step.bits), step)
        if step.arithmetic is Arithmetic.LOOK_UP:
            return self._look_up(bits, step.dst, *coefficients)
        if step.arithmetic is Arithmetic.SCALE_EXACTLY:
            return self._scale_exactly(step, bits, *coefficients)
        value, number = self._decode(bits, step.src)
        pair = [self.builder.bitcast(part, value.type) for part in coefficients]
        match step.arithmetic:
            case Arithmetic.CAST_TO_ODD:
                value, number = self._to_odd(value, number), Number.float32
            case Arithmetic.SCALE | Arithmetic.SCALE_EACH:
                value = self._math("fmuladd", value, *pair)
            case Arithmetic.ROUND:
                value = self._math("rint", value)
            case Arithmetic.SATURATE:
                return self._to_minifloat(value, step.dst, saturates=True)
            case Arithmetic.DEQUANTIZE | Arithmetic.DEQUANTIZE_BIASED:
                # The only product that this can be fused with is a minifloat's, which is exact.
                difference = self.builder.fsub(value, pair[1], flags=["contract"])
                value = self.builder.fmul(difference, pair[0])
                if step.arithmetic is Arithmetic.DEQUANTIZE_BIASED:
                    value = self.builder.fadd(value, pair[2])
            case Arithmetic.QUANTIZE | Arithmetic.QUANTIZE_WHOLE:
                value = self._quantize(step, value, number, *pair)
        return self._encode(value, number, step.dst)

    def _quantize(self, step: Step, x: Value, number: Number, scale: Value, zero: Value) -> Value:
        builder = self.builder
        quotient = builder.fdiv(x, self._divisor(x, scale))
        quotient, _ = self._decode(self._encode(quotient, number, step.src), step.src)
        if step.arithmetic is Arithmetic.QUANTIZE_WHOLE:
            quotient = self._math("rint", quotient)
        return builder.fadd(quotient, zero)

    def _divisor(self, x: Value, scale: Value) -> Value:
        """Return `scale`, with 1 where it and `x` are 0. A branch keeps that off the usual path."""
        builder, zero = self.builder, x.type(None)
        is_zero, before = builder.fcmp_ordered("==", scale, zero), builder.block
        lanes = builder.bitcast(is_zero, ir.IntType(self.count))
        with builder.if_then(builder.icmp_unsigned("!=", lanes, lanes.type(0)), likely=False):
            are_zero = builder.and_(is_zero, builder.fcmp_ordered("==", x, zero))
            mended, inside = builder.select(are_zero, self._all(x, 1), scale), builder.block
        divisor = builder.phi(scale.type)
        divisor.add_incoming(scale, before)
        divisor.add_incoming(mended, inside)
        return divisor

    def _scale_exactly(self, step: Step, x: Value, *words: Value) -> Value:
        builder, wide = self.builder, self._integers(16)
        scale, is_negative, bias_low, bias_high = words
        is_negative = self._compare("!=", is_negative, 0)
        if step.src.is_signed:
            is_below = self._compare("<", x, 0)
            x = builder.select(is_below, builder.sub(x.type(None), x), x)
            is_negative = builder.xor(is_negative, is_below)
        product = builder.mul(builder.zext(x, wide), builder.zext(scale, wide))
        # The sum must not overflow. So large a product saturates whatever the bias is.
        most, word = self._all(product, 1 << 126), self._all(product, 64)
        product = builder.select(builder.icmp_unsigned(">", product, most), most, product)
        total = builder.or_(
            builder.zext(bias_low, wide), builder.shl(builder.zext(bias_high, wide), word)
        )
        total = builder.select(
            is_negative, builder.sub(total, product), builder.add(total, product)
        )
        if step.dst.is_integer:
            for operator, limit in zip("<>", step.dst.limits, strict=True):
                is_past = self._compare(operator, total, limit)
                total = builder.select(is_past, self._all(total, limit), total)
            return builder.trunc(total, x.type)
        # LLVM would call a library to convert 128 bits. With a signed low word, most have no high.
        low = builder.trunc(total, x.type)
        high = builder.ashr(builder.sub(total, builder.sext(low, wide)), word)
        low, high = (
            self._float(each, Number.int64, step.dst) for each in (low, builder.trunc(high, x.type))
        )
        value = builder.fadd(builder.fmul(high, self._all(high, 2.0**64)), low)
        return builder.bitcast(value, x.type)

    def _look_up(self, codes: Value, number: Number, codebook: Value) -> Value:
        builder, values = self.builder, self._integers(number.size)(None)
        for lane in map(emit.I32, range(self.count)):
            code = builder.zext(builder.extract_element(codes, lane), emit.I64)
            address = builder.add(codebook, builder.mul(code, emit.I64(number.size)))
            entry = emit.load(builder, address, values.type.element)
            values = builder.insert_element(values, entry, lane)
        return values

    def _in_bit_order(self, values: Value, step: Step) -> Value:
        """Reverse the values that share a byte, if the first has its highest bits."""
        if not step.high_first:
            return values
        picks = [lane ^ 8 // step.bits - 1 for lane in range(self.count)]
        return emit.shuffle(self.builder, values, values, picks)

    def _pack(self, values: Value, bits: int) -> Value:
        """Join the low bits of neighbouring bytes, in rounds that each halve their number."""
        builder = self.builder
        if bits == 1:
            flags = builder.trunc(values, ir.VectorType(ir.IntType(1), self.count))
            return builder.bitcast(flags, emit.vector(1, self.count // 8))
        values = builder.and_(values, self._all(values, (1 << bits) - 1))
        while bits < 8:
            both = builder.bitcast(values, emit.vector(2, values.type.count))
            both = builder.or_(both, builder.lshr(both, self._all(both, 8 - bits)))
            values, bits = builder.trunc(both, emit.vector(1, both.type.count)), 2 * bits
        return values

    def _unpack(self, packed: Value, bits: int) -> Value:
        builder, width = self.builder, 8
        if bits == 1:
            flags = builder.bitcast(packed, ir.VectorType(ir.IntType(1), self.count))
            return builder.zext(flags, self._integers(1))
        while width > bits:
            nbytes, width = 2 * packed.type.count, width // 2
            both = builder.zext(packed, emit.vector(2, nbytes))
            both = builder.or_(both, builder.shl(both, self._all(both, 8 - width)))
            both = builder.and_(both, self._all(both, ((1 << width) - 1) * 0x101))
            packed = builder.bitcast(both, emit.vector(1, nbytes))
        return packed

    def _decode(self, bits: Value, number: Number) -> tuple[Value, Number]:
        """Return the exact value as an integer, a float32 or a float64, with that format."""
        builder = self.builder
        if number is Number.bfloat16:
            wide = builder.zext(bits, self._integers(4))
            return self._as_float32(builder.shl(wide, self._all(wide, 16))), Number.float32
        if number is Number.float16:
            return self._from_half(bits), Number.float32
        if number in MINIFLOATS:
            decode = self._from_minifloat if number.has_negative_zero else self._from_fnuz
            return decode(bits, number), Number.float32
        if number.bits < 8:
            sign = self._all(bits, number.is_signed << number.bits - 1)
            return builder.sub(builder.xor(self._low_bits(bits, number), sign), sign), number
        return (bits if number.is_integer else builder.bitcast(bits, self._floats(number))), number

    def _encode(self, value: Value, number: Number, target: Number) -> Value:
        """Return `value` as the bits of `target`. A short float is made only from a float32."""
        builder, kind = self.builder, self._integers(target.size)
        if target is Number.bool:
            compare = builder.icmp_unsigned if number.is_integer else builder.fcmp_unordered
            return builder.zext(compare("!=", value, self._all(value, 0)), kind)
        if target is Number.bfloat16:
            return self._to_bfloat16(value)
        if target is Number.float16:
            return self._to_half(value)
        if target in MINIFLOATS:
            return self._to_minifloat(value, target)
        if not target.is_integer:
            return builder.bitcast(self._float(value, number, target), kind)
        if not number.is_integer:
            return self._low_bits(self._saturate(value, target), target)
        if target.size <= number.size:
            return self._low_bits(builder.trunc(value, kind), target)
        return builder.sext(value, kind) if number.is_signed else builder.zext(value, kind)

    def _low_bits(self, bits: Value, number: Number) -> Value:
        return self.builder.and_(bits, self._all(bits, (1 << number.bits) - 1))

    def _float(self, value: Value, number: Number, target: Number) -> Value:
        builder, kind = self.builder, self._floats(target)
        if number.is_integer:
            return builder.sitofp(value, kind) if number.is_signed else builder.uitofp(value, kind)
        widens = target.size > number.size
        return builder.fpext(value, kind) if widens else builder.fptrunc(value, kind)

    def _saturate(self, value: Value, target: Number) -> Value:
        """Truncate to an integer, with NaN as 0. LLVM's `fptosi.sat` is not vectorised on x86."""
        builder, size, signed = self.builder, target.size, target.is_signed
        highest = (1 << target.bits - signed) - 1
        lowest = self._all(value, -highest - 1 if signed else 0)
        if signed:  # Otherwise NaN becomes the lowest, which is 0.
            value = builder.select(
                builder.fcmp_ordered("ord", value, value), value, value.type(None)
            )
        value = builder.select(builder.fcmp_ordered(">", value, lowest), value, lowest)
        kind = self._integers(size)
        if size < 4:
            top = self._all(value, highest)
            value = builder.select(builder.fcmp_ordered("<", value, top), value, top)
            return builder.trunc(builder.fptosi(value, self._integers(4)), kind)
        # The highest integer is no float, but the one above it is.
        too_high = builder.fcmp_ordered(">=", value, self._all(value, highest + 1))
        whole = builder.fptosi(value, kind) if signed else builder.fptoui(value, kind)
        return builder.select(too_high, self._all(whole, highest), whole)

    def _to_odd(self, value: Value, number: Number) -> Value:
        builder = self.builder
        if number.is_integer and number.size == 8:
            low = self._all(value, 0x7FF)
            sticky = builder.or_(value, builder.add(builder.and_(value, low), low))
            shifted = builder.add(value, self._all(value, 1 << 52 if number.is_signed else 0))
            is_exact = builder.icmp_unsigned("<", shifted, self._all(value, 1 << 53))
            value = builder.select(is_exact, value, builder.and_(sticky, builder.not_(low)))
        value = self._float(value, number, Number.float64)
        nearest = builder.fptrunc(value, self._floats(Number.float32))
        sizes = self._math("fabs", builder.fpext(nearest, value.type)), self._math("fabs", value)
        bits = builder.bitcast(nearest, self._integers(4))
        towards_zero = builder.sub(bits, builder.zext(builder.fcmp_ordered(">", *sizes), bits.type))
        lost = builder.zext(builder.fcmp_ordered("!=", *sizes), bits.type)
        return self._as_float32(builder.or_(towards_zero, lost))

    def _to_bfloat16(self, value: Value) -> Value:
        builder = self.builder
        bits = builder.bitcast(value, self._integers(4))
        quiet = builder.lshr(builder.or_(bits, self._all(bits, 1 << 22)), self._all(bits, 16))
        is_number = builder.fcmp_ordered("ord", value, value)
        rounded = builder.select(is_number, self._shift_to_even(bits, 16), quiet)
        return builder.trunc(rounded, self._integers(2))

    def _to_half(self, value: Value) -> Value:
        builder = self.builder
        if self.host.converts_half:
            halves = builder.fptrunc(value, ir.VectorType(ir.HalfType(), self.count))
            return builder.bitcast(halves, self._integers(2))
        bits = builder.bitcast(value, self._integers(4))
        size = builder.and_(bits, self._all(bits, _SIGN - 1))
        normal = self._shift_to_even(
            builder.sub(size, self._all(bits, _HALF_REBIAS)), _DROPPED_BITS
        )
        # The last bit of 0.5 is worth the smallest subnormal, so this sum rounds to one.
        summed = builder.fadd(self._as_float32(size), self._all(value, 0.5))
        tiny = builder.and_(builder.bitcast(summed, bits.type), self._all(bits, 0x7FF))
        result = builder.select(self._compare("<", size, _SMALLEST_NORMAL_HALF), tiny, normal)
        for limit, special in ((_HALF_OVERFLOW, 0x7C00), (_INFINITY + 1, 0x7E00)):
            result = builder.select(
                self._compare("<", size, limit), result, self._all(bits, special)
            )
        sign = builder.lshr(builder.xor(bits, size), self._all(bits, 16))
        return builder.trunc(builder.or_(result, sign), self._integers(2))

    def _from_half(self, halves: Value) -> Value:
        builder, floats = self.builder, self._floats(Number.float32)
        if self.host.converts_half:
            kind = ir.VectorType(ir.HalfType(), self.count)
            return builder.fpext(builder.bitcast(halves, kind), floats)
        bits = builder.zext(halves, self._integers(4))
        size = builder.and_(bits, self._all(bits, 0x7FFF))
        shifted = builder.shl(size, self._all(bits, _DROPPED_BITS))
        normal = builder.add(shifted, self._all(bits, _HALF_REBIAS))
        special = builder.or_(shifted, self._all(bits, _INFINITY))
        steps = builder.sitofp(size, floats)
        tiny = builder.bitcast(builder.fmul(steps, self._all(steps, 2.0**-24)), bits.type)
        result = builder.select(self._compare("<", size, 0x7C00), normal, special)
        result = builder.select(self._compare("<", size, 0x400), tiny, result)
        sign = builder.shl(builder.xor(bits, size), self._all(bits, 16))
        return self._as_float32(builder.or_(result, sign))

    def _to_minifloat(self, value: Value, target: Number, saturates: bool = False) -> Value:
        builder, (fraction_bits, least_exponent, highest, overflow) = (
            self.builder,
            MINIFLOATS[target],
        )
        bits, dropped = builder.bitcast(value, self._integers(4)), 23 - fraction_bits
        given = builder.and_(bits, self._all(bits, _SIGN - 1))
        (top,) = struct.unpack("I", struct.pack("f", overflow))
        size, limit = self._as_float32(given), self._all(value, highest)
        if saturates or not target.has_infinity:  # It keeps a NaN.
            size = builder.select(builder.fcmp_ordered(">", size, limit), limit, size)
        size = self._math("smin", builder.bitcast(size, bits.type), self._all(bits, top))
        exponent = builder.and_(size, self._all(bits, _INFINITY))
        exponent = self._math("smax", exponent, self._all(bits, 127 + least_exponent << 23))
        # The last bit of `large` is worth that of the result, so the sum rounds as it must. Its low
        # byte also takes off the bias of the exponent that is added next.
        rebias = -(127 + least_exponent << fraction_bits) & 0xFF
        large = builder.add(exponent, self._all(bits, dropped << 23 | rebias))
        rounded = builder.fadd(self._as_float32(size), self._as_float32(large))
        code = builder.lshr(exponent, self._all(bits, dropped))
        code = builder.add(code, builder.bitcast(rounded, bits.type))
        if target in (Number.float8_e5m2, Number.float4_e2m1fn):  # Any other's overflow is NaN.
            nan = self._all(bits, 0x7E if target is Number.float8_e5m2 else 8)
            code = builder.select(self._compare(">", given, _INFINITY), nan, code)
        code = builder.trunc(code, self._integers(1))
        is_negative = self._compare("<", bits, 0)
        if not target.has_negative_zero:  # Its zero and its NaN have no sign.
            is_negative = builder.and_(is_negative, self._compare(">", code, 0))
        sign = builder.sext(is_negative, code.type)
        return builder.xor(code, builder.and_(sign, self._all(code, 1 << target.bits - 1)))

    def _from_minifloat(self, codes: Value, number: Number) -> Value:
        """Widen each field to that of a float16, and then make up for the exponent's bias."""
        builder, (fraction_bits, least_exponent, _, _) = self.builder, MINIFLOATS[number]
        wide, shift = builder.zext(codes, self._integers(2)), 10 - fraction_bits
        top = builder.shl(wide, self._all(wide, 16 - number.bits))
        magnitude = (1 << number.bits - 1) - 1 << shift
        halves = builder.ashr(top, self._all(wide, 16 - number.bits - shift))
        halves = builder.and_(halves, self._all(wide, 0x8000 | magnitude))
        if number is Number.float8_e4m3fn:
            # Only a NaN carries into the exponent's highest bit, which is all that it lacks.
            carry = builder.and_(
                builder.add(halves, self._all(wide, 0x80)), self._all(wide, 0x4000)
            )
            halves = builder.or_(halves, carry)
        value = self._from_half(halves)
        return builder.fmul(
            value, self._all(value, 2.0 ** (14 + least_exponent)), flags=["contract"]
        )

    def _from_fnuz(self, codes: Value, number: Number) -> Value:
        """These cannot pass through a float16, whose highest exponent is not for numbers."""
        builder, (fraction_bits, least_exponent, _, _) = self.builder, MINIFLOATS[number]
        bits = builder.zext(codes, self._integers(4))
        size = builder.and_(bits, self._all(bits, 0x7F))
        normal = builder.shl(size, self._all(bits, 23 - fraction_bits))
        normal = builder.add(normal, self._all(bits, 126 + least_exponent << 23))
        steps = builder.sitofp(size, self._floats(Number.float32))
        tiny = builder.fmul(steps, self._all(steps, 2.0 ** (least_exponent - fraction_bits)))
        is_tiny = self._compare("<", size, 1 << fraction_bits)
        result = builder.select(is_tiny, builder.bitcast(tiny, bits.type), normal)
        result = builder.or_(result, builder.shl(builder.xor(bits, size), self._all(bits, 24)))
        nan = self._all(bits, _SIGN | _INFINITY | 1 << 22)
        return self._as_float32(builder.select(self._compare("==", bits, 0x80), nan, result))

    def _shift_to_even(self, bits: Value, places: int) -> Value:
        builder, shift = self.builder, self._all(bits, places)
        odd = builder.and_(builder.lshr(bits, shift), self._all(bits, 1))
        nudge = builder.add(odd, self._all(bits, (1 << places - 1) - 1))
        return builder.lshr(builder.add(bits, nudge), shift)

    def _math(self, name: str, value: Value, *others: Value) -> Value:
        full_name = f"llvm.{name}.v{self.count}{value.type.element.intrinsic_name}"
        return emit.call(self.builder, full_name, value.type, value, *others)

    def _compare(self, operator: str, bits: Value, number: int) -> Value:
        return self.builder.icmp_signed(operator, bits, self._all(bits, number))

    def _all(self, like: Value, number: float) -> Value:
        is_integer = isinstance(like.type.element, ir.IntType)
        return like.type([number if is_integer else float(number)] * like.type.count)

    def _as_float32(self, bits: Value) -> Value:
        return self.builder.bitcast(bits, self._floats(Number.float32))

    def _integers(self, size: int) -> Any:
        return emit.vector(size, size * self.count)

    def _floats(self, number: Number) -> Any:
        return ir.VectorType(_FLOATS[number], self.count)
