"""dynamic_quantize: quantize, with each block's scale chosen from its own range."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from jittensor._annotations import Axis, DTypeLike, Integers, Method
from jittensor._arrays.kind import ALIGN_FROM
from jittensor._arrays.streams import Queue
from jittensor._call.blocks import Blocks, FoundBlocks, block_sizes
from jittensor._call.call import call, route_for
from jittensor._call.operation import Operation, Recipe
from jittensor._call.packing import BYTE, Packing, arguments_of, recipe_of
from jittensor._call.ranges import FLOAT32, as_codebook, new_table, parts_of
from jittensor._checks import Shape, brief
from jittensor._dtypes import DType, as_dtype, number_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor._ops.quantize import QUANTIZE, arguments_for, formula_for, packing_for, source_number
from jittensor_kernels import entry
from jittensor_kernels.memory_views import ORIGIN
from jittensor_kernels.move import Conversion
from jittensor_kernels.number import MINIFLOATS, Number
from jittensor_kernels.scale_rule import ScaleRule

POWER_OF_TWO = "float8_e8m0fnu"

_FRACTION_BITS = 23
"""Of a float32."""


class Quantized(NamedTuple):
    """What `dynamic_quantize` returns."""

    codes: Any
    scale: Any
    zero_point: Any


@dataclasses.dataclass
class Choice:
    """How scales are chosen. It takes the place of `quantize`'s scale among the arguments."""

    rule: ScaleRule
    scale_dtype: DType
    zero_dtype: DType | None
    """It is None if the zero point is always 0."""
    is_single: bool
    """Whether the whole array has one scale, which then has no axes."""
    table: View | None = None
    """The recipe leaves the pairs that it chose here."""


def dynamic_quantize(
    x: object,
    dtype: DTypeLike,
    *,
    block: Integers | None = None,
    method: Method = "absmax",
    scale_dtype: DTypeLike = "float32",
    pack_dim: Axis | None = None,
) -> Quantized:
    """Choose a scale for each block from its range, and `quantize` with it, in one pass.

    A scale is worked out in float32, and rounded to `scale_dtype` before it is used. A scale of 0
    is replaced by 1, and one too large for that type by its highest value. A block that holds a NaN
    or an infinity gets a NaN scale.

    Parameters
    ----------
    x : array
    dtype, pack_dim
        As for `quantize`.
    block : sequence of int, optional
        The size of a block along each axis, or -1 for the whole axis. By default the whole array is
        one block, and its scale has no axes.
    method : {"absmax", "minmax"}
        With "absmax", the largest magnitude becomes the type's largest value. With "minmax", for
        integer types, the range from the lowest value to the highest is widened to hold 0 and then
        spread over all the codes, as in ONNX's DynamicQuantizeLinear.
    scale_dtype : dtype or str
        A float type that has a NaN. ``float8_e8m0fnu`` gives the powers of two of the OCP
        microscaling formats.

    Returns
    -------
    named tuple
        ``(codes, scale, zero_point)``, where `codes` is what `quantize` gives with the other two.
        With "absmax" the zero point is the number 0. With "minmax" it has the scale's shape and the
        codes' type, or int8 or uint8 for a narrower one.

    Examples
    --------
    >>> codes, scale, _ = jt.dynamic_quantize([[1.0, -7], [0, 0], [70, 20]], "int4", block=(1, -1))
    >>> codes.tolist(), scale.tolist()
    ([[1, -7], [0, 0], [7, 2]], [[1.0], [1.0], [10.0]])
    """
    args, stored = arguments_for(dtype, None, 0, block, pack_dim, "little")
    if not isinstance(method, str) or method not in ("absmax", "minmax"):
        raise ValueError(f"method must be 'absmax' or 'minmax', not {brief(method)}")
    number, scale_dtype = args.number, as_dtype(scale_dtype)
    rule, zero_dtype = _rule_for(number, method == "minmax", scale_dtype), None
    if method == "minmax":
        zero_dtype = np.dtype(f"{'i' if number.is_signed else 'u'}{number.size}")
    choice = Choice(rule, scale_dtype, zero_dtype, block is None)
    is_traced = route_for(x) is not call
    codes = (
        x
        if is_traced
        else call(DYNAMIC_QUANTIZE, x, args._replace(scale=choice), None, stored, None)
    )
    if isinstance(codes, Quantized):  # Dask gives all three itself.
        return codes
    scale = call(COEFFICIENTS, codes, (choice, block, 0), None, scale_dtype, None)
    zero_point = 0
    if zero_dtype is not None:
        zero_point = call(COEFFICIENTS, codes, (choice, block, 1), None, zero_dtype, None)
    if is_traced:
        args = args._replace(scale=scale, zero_point=zero_point)
        codes = call(QUANTIZE, x, args, None, stored, None)
    return Quantized(codes, scale, zero_point)


@functools.lru_cache(maxsize=64)
def _rule_for(number: Number, is_asymmetric: bool, scale_dtype: DType) -> ScaleRule:
    if is_asymmetric and (number.is_float or scale_dtype.name == POWER_OF_TWO):
        raise ValueError(
            f"method='minmax' needs an integer type and a scale that is not {POWER_OF_TWO}, "
            f"but this is {number.name} with {scale_dtype}: use method='absmax'"
        )
    least, highest = (0, MINIFLOATS[number].highest) if number.is_float else number.limits
    # Adding -0.0 keeps the sign of a float's zero, as `quantize` does with no zero point.
    rule = ScaleRule(0, is_asymmetric, 0, highest - least * is_asymmetric, least, highest)
    rule = rule._replace(plain_zero=-0.0, highest_scale=float(np.finfo(FLOAT32).max))
    if scale_dtype.name == POWER_OF_TWO:
        levels = 2.0 ** math.floor(math.log2(highest))
        return rule._replace(floors_span=1, levels=levels, least_scale=2.0**-127)
    own = number_of(scale_dtype)
    if own is None or not own.is_float or own.bits < 8:
        raise TypeError(
            f"scale_dtype must be a float type with a NaN, such as float32, float16, bfloat16, "
            f"float8_e4m3fn or {POWER_OF_TWO}, not {scale_dtype}"
        )
    if not own.is_short_float:
        return rule
    import ml_dtypes

    limits = ml_dtypes.finfo(scale_dtype.newbyteorder("="))
    unit, least_normal = 1 << _FRACTION_BITS - limits.nmant, 2.0**limits.minexp
    return rule._replace(highest_scale=float(limits.max), unit=unit, least_normal=least_normal)


def sizes_of(block: Any, shape: Shape) -> Shape:
    return block_sizes((-1,) * len(shape) if block is None else block, shape)


def _is_one_pass(x: View, packing: Packing, sizes: Shape, conversion: Conversion) -> bool:
    """Say whether the CPU's moves that quantize each hold whole blocks, and float32 pairs."""
    if not x.size or conversion.arithmetic != FLOAT32.name:
        return False
    counted = list(sizes)
    if (axis := packing.axis) is not None:
        length, size = x.shape[axis], sizes[axis]
        if length % packing.per_byte or (1 < size < length and size % packing.per_byte):
            return False
        counted[axis] = max(size, packing.per_byte)
    return not (parts_of(x, sizes, False) or parts_of(x, counted, False))


def _recipe(x: View, tag: Tag | None, args: tuple[Any, ...]) -> Recipe:
    (given, queue), x, src = arguments_of(args), x.view(), source_number(x.dtype)
    choice, number = given.scale, given.number
    packing, sizes = packing_for(x, tag, given), sizes_of(given.block, x.shape)
    blocks: Blocks | FoundBlocks
    if not queue and _is_one_pass(x, packing, sizes, Conversion(src.name, number.name)):
        table = new_table(x, sizes, None, None)
        blocks = FoundBlocks(table, sizes, as_codebook(choice.rule))
    else:
        table = new_table(x, sizes, choice.rule, queue)
        zero_point = table[..., 1]
        if choice.zero_dtype is not None and number.bits >= 32:
            # As a float32 the highest code is one too high, and the caller gets it saturated.
            zero_point = _converted(zero_point, choice.zero_dtype, None, queue)
        blocks = Blocks(table[..., 0], zero_point, sizes, queue)
    choice.table, formula = table, formula_for(src, number, choice.scale_dtype)
    return recipe_of(x, tag, packing, src, number, False, formula, blocks, queue=queue)


DYNAMIC_QUANTIZE = Operation("dynamic_quantize", _recipe, takes_queue=True)


def _coefficients(_: View, __: Tag | None, args: tuple[Any, ...]) -> Recipe:
    (choice, _, column), queue = args[:3], args[3] if len(args) > 3 else None
    table, dtype = choice.table, choice.scale_dtype
    if queue:
        queue.owners.append(table.owner)
    values = table.reshape(2)[column, ...] if choice.is_single else table[..., column]
    if dtype.name == POWER_OF_TWO:
        # That is a float32's exponent. The least and NaN have half a unit more, which is lost.
        shift = np.array([2.0**-_FRACTION_BITS, 0]), None, ORIGIN
        values = _converted(values.view(np.uint32), BYTE, shift, queue).view(dtype)
    return values, None, None


def _converted(x: View, dtype: DType, scaling: Any, queue: Queue | None) -> View:
    allocate = queue.temporary if queue else ALIGN_FROM
    result: View = entry.run(x, None, dtype, None, scaling, allocate, queue, True)
    return result


COEFFICIENTS = Operation("block_coefficients", _coefficients, takes_queue=True)
"""Takes a `Choice`, the block, and 0 for the scales or 1 for the zero points.

It copies them from the choice's table, and its input only sets the kind of the result. A traced
call has no table, and works them out from its input.
"""
