"""The kernel that finds ranges: a thread reads one block, and writes its pair.

Floats are compared as integers, which puts NaN past the infinities.
"""

from typing import Any

import numpy as np
from numba import cuda

from jittensor_kernels.cuda.arguments import FIELDS_SLOT, HEAD, NEST_SLOTS, QuantizedFields, slots
from jittensor_kernels.cuda.device.nests import argument, locator, member
from jittensor_kernels.cuda.device.numbers import converter, entry_reader
from jittensor_kernels.cuda.device.primitives import ops
from jittensor_kernels.cuda.device.quantized_kernel import NEST, load_item
from jittensor_kernels.cuda.variants import GpuVariant, Pivot
from jittensor_kernels.scale_rule import ScaleRule

_AT, _RULE = slots(QuantizedFields, FIELDS_SLOT), slots(ScaleRule)
_SIGN, _EXPONENT, _NAN = 0x8000_0000, 0x7F80_0000, 0x7FC0_0000
_ZERO, _ONE, _INFINITY = map(np.float32, (0, 1, np.inf))
_rule, _store = entry_reader(Pivot.SINGLE, HEAD.indices), ops.storer(4)


def build(variant: GpuVariant) -> Any:
    across, within = locator(NEST, wide=True), locator(NEST + NEST_SLOTS, wide=True)
    to_float32 = converter(variant, 1, ops.inlined(lambda values, where: None))

    def ranges() -> None:
        threads = ops.as_int64(cuda.blockDim.x)
        block = ops.as_int64(cuda.blockIdx.x) * threads + ops.as_int64(cuda.threadIdx.x)
        if block < argument(_AT.positions):
            src, dst, _ = member(ops.as_int64(cuda.blockIdx.y))
            source, target, _, _ = across(block)
            low, high = ops.as_int64(2 * _SIGN), ops.as_int64(0)
            for position in range(argument(_AT.values)):
                bits = load_item(src + source + within(position)[0])
                bits = to_float32(bits, bits, 0)[0]
                key = bits ^ (2 * _SIGN - 1 if bits & _SIGN else _SIGN)
                low, high = key if key < low else low, key if key > high else high
            first, second = _chosen(_float_of(low), _float_of(high))
            _store(dst + target, ops.bits_of_float32(first), 0)
            _store(dst + target + 4, ops.bits_of_float32(second), 0)

    return cuda.jit(ranges)


@ops.inlined
def _float_of(key: int) -> Any:
    return ops.float32_of_bits(key ^ (_SIGN if key & _SIGN else 2 * _SIGN - 1))


@ops.inlined
def _within(x: Any, least: Any, most: Any) -> Any:
    return least if x < least else most if x > most else x


@ops.inlined
def _rounded(scale: Any) -> Any:
    """Round to the scale's own type, ties to even."""
    if scale < _rule(_RULE.least_normal):
        # The last bit of `large` is worth the least subnormal, so the sum rounds to one.
        large = _rule(_RULE.least_normal) * _rule(_RULE.unit)
        return ops.add_float32(scale, large) - large
    bits, unit = ops.bits_of_float32(scale), ops.as_int64(np.int32(_rule(_RULE.unit)))
    return ops.float32_of_bits(bits + ((unit if bits & unit else unit - 1) >> 1) & -unit)


@ops.inlined
def _chosen(low: Any, high: Any) -> Any:
    """Return the scale and the zero point that `ScaleRule` describes."""
    if _rule(_RULE.keeps_range) > _ZERO:
        return low, high
    if not (low > -_INFINITY and high < _INFINITY):
        return ops.float32_of_bits(_NAN), _rule(_RULE.plain_zero)
    under, over = -low if low < _ZERO else _ZERO, high if high > _ZERO else _ZERO
    is_asymmetric = _rule(_RULE.is_asymmetric) > _ZERO
    span = over + under if is_asymmetric else over if over > under else under
    power = ops.float32_of_bits(ops.bits_of_float32(span) & _EXPONENT)
    scale = (power if _rule(_RULE.floors_span) > _ZERO else span) / _rule(_RULE.levels)
    scale = _rounded(_within(scale, _rule(_RULE.least_scale), _rule(_RULE.highest_scale)))
    scale = scale if span > _ZERO and scale > _ZERO else _ONE
    if not is_asymmetric:
        return scale, _rule(_RULE.plain_zero)
    least, most = _rule(_RULE.least_code), _rule(_RULE.highest_code)
    return scale, ops.whole_float32(_within(least + under / scale, least, most))
