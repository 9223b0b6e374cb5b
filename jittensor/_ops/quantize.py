"""quantize: values divided by the scale of their block, and rounded to a small type."""

from typing import Any

import numpy as np

from jittensor._annotations import Axis, BitOrder, DTypeLike, Integers, Numbers
from jittensor._arrays.transfer import host_values
from jittensor._call.blocks import blocks_of
from jittensor._call.call import route_for
from jittensor._call.operation import Operation, Recipe
from jittensor._call.packing import (
    BYTE,
    Arguments,
    Packing,
    arguments_of,
    is_high_first,
    packable,
    packing_of,
    recipe_of,
)
from jittensor._dtypes import FLOAT4_PAIR, DType, as_dtype, number_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor_kernels.memory_views import Opaque
from jittensor_kernels.move import Formula, divides_short
from jittensor_kernels.number import MINIFLOATS, Number


def quantize(
    x: object,
    dtype: DTypeLike,
    *,
    scale: Numbers,
    zero_point: Numbers = 0,
    block: Integers | None = None,
    pack_dim: Axis | None = None,
    bitorder: BitOrder = "little",
    out: object = None,
) -> Any:
    """Return ``x / scale`` rounded half to even, plus `zero_point`, as ONNX's QuantizeLinear does.

    The result saturates. A zero stays zero if its scale is 0, and an integer result is 0 where the
    quotient is NaN.

    Parameters
    ----------
    x : array
    dtype : dtype or str
        An integer type, ``float4_e2m1fn``, or ``float8_`` with ``e4m3fn``, ``e5m2``, ``e4m3fnuz``
        or ``e5m2fnuz``.
    scale, zero_point : number or array
        Each is a number, or an array with as many axes as `x`. Along each axis, that has one entry
        for each block, or a single one that all share. For an integer type, zero points are whole
        numbers.
    block : sequence of int, optional
        The size of a block along each axis, 1 by default, or -1 for the whole axis. The last block
        may be short.
    pack_dim : int or str, optional
        Also `pack` a type of 2 or 4 bits along this axis. The result is then uint8.
    bitorder : {"little", "big"}
        As for `pack`.
    out : array, optional
        As for `copy`.

    Examples
    --------
    >>> jt.quantize(np.array([1.0, 2.5, 30, 9999]), "int8", scale=[1, 10], block=[2])
    array([  1,   2,   3, 127], dtype=int8)
    """
    args, stored = arguments_for(dtype, scale, zero_point, block, pack_dim, bitorder)
    return route_for(scale, zero_point)(QUANTIZE, x, args, out, stored, None)


def arguments_for(
    dtype: Any, scale: Any, zero_point: Any, block: Any, pack_dim: Any, bitorder: Any
) -> tuple[Arguments, DType]:
    """Return the recipe's arguments, and the dtype that holds the codes."""
    number, bits = number_of(dtype := as_dtype(dtype)), 0
    if number is None or not number.is_quantized:
        if dtype == FLOAT4_PAIR:
            raise TypeError(
                "cannot quantize to float4_e2m1fn_x2: choose 'float4_e2m1fn' with pack_dim=, "
                "and view the resulting bytes as that type"
            )
        raise TypeError(
            f"cannot quantize to {dtype}: choose an integer type, "
            f"or one of {', '.join(each.name for each in MINIFLOATS)}"
        )
    if pack_dim is not None:
        bits, dtype = packable(dtype, "with pack_dim, dtype").bits, BYTE
    high_first = is_high_first(bitorder)
    return Arguments(scale, zero_point, block, number, pack_dim, None, bits, high_first), dtype


def packing_for(x: View, tag: Tag | None, given: Arguments) -> Packing:
    return packing_of(x, tag, given) if given.bits else Packing(x.shape)


def source_number(dtype: DType) -> Number:
    if (number := number_of(dtype)) is None:
        raise TypeError(f"cannot quantize {dtype}: pass real numbers, such as float32")
    return number


def formula_for(src: Number, dst: Number, scale_dtype: DType) -> Formula:
    is_short = divides_short(src, dst) and number_of(scale_dtype) is src
    return Formula.QUANTIZE_SHORT if is_short else Formula.QUANTIZE


def _recipe(x: View, tag: Tag | None, args: tuple[Any, ...]) -> Recipe:
    (given, queue), src = arguments_of(args), source_number(x.dtype)
    packing, number, zero_point = packing_for(x, tag, given), given.number, given.zero_point
    blocks = blocks_of(packing.values, given.scale, zero_point, given.block, queue)
    if number.is_integer and type(zero_point) is not int and not _is_whole_type(blocks.zero_point):
        on_gpu = isinstance(blocks.zero_point, Opaque)
        _check_whole(host_values(zero_point) if on_gpu else blocks.zero_point)
    if number.is_float and _adds_nothing(zero_point, blocks.zero_point, number):
        blocks = blocks._replace(zero_point=np.full((1,) * x.ndim, -0.0))
    formula = formula_for(src, number, blocks.scale.dtype)
    return recipe_of(x, tag, packing, src, number, given.high_first, formula, blocks, queue=queue)


def _is_whole_type(x: View) -> bool:
    return x.dtype.kind in "biu" or "int" in x.dtype.name


def _check_whole(zero_point: View) -> None:
    """Its fraction would be lost here, but kept by `dequantize`."""
    values = zero_point if zero_point.dtype.kind == "f" else zero_point.astype(np.float64)
    if (np.floor(values) < values).any():
        raise ValueError("an integer type needs a whole zero_point: round it, as with np.rint")


def _adds_nothing(given: Any, zero_point: View, number: Number) -> bool:
    """Adding 0 turns -0 into 0. ONNX does that only to float4, and if a zero point is given."""
    if isinstance(zero_point, Opaque) or (number.bits < 8 and not isinstance(given, int)):
        return False
    return not zero_point.any()


QUANTIZE = Operation("quantize", _recipe, takes_queue=True)
