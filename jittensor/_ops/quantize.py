"""quantize: values divided by the scale of their block, and rounded to a small type."""

from typing import Any

import numpy as np

from jittensor._annotations import Axis, DTypeLike, Integers, Numbers
from jittensor._call.blocks import blocks_of
from jittensor._call.call import route_for
from jittensor._call.lanes import BYTE, Packing, packable, packing_of, recipe_of
from jittensor._call.operation import Operation, Recipe
from jittensor._dtypes import FLOAT4_PAIR, as_dtype, number_of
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
    out: object = None,
) -> Any:
    """Return ``x / scale`` rounded half to even, plus `zero_point`, as ONNX's QuantizeLinear does.

    The result saturates. An integer result is 0 where the quotient is NaN.

    Parameters
    ----------
    x : array
    dtype : dtype or str
        An integer type, ``float8_e4m3fn``, ``float8_e5m2`` or ``float4_e2m1fn``.
    scale, zero_point : number or array
        An array has the rank of `x` and, along each axis, one entry or an entry for each block.
        For an integer type, zero points are whole numbers.
    block : sequence of int, optional
        The size of a block along each axis, 1 by default. The last block may be short.
    pack_dim : int or str, optional
        Also `pack` a type of 2 or 4 bits along this axis. The result is then uint8.
    out : array, optional
        As for `copy`.

    Examples
    --------
    >>> jt.quantize(np.array([1.0, 2.5, 30, 9999]), "int8", scale=[1, 10], block=[2])
    array([  1,   2,   3, 127], dtype=int8)
    """
    number = number_of(dtype := as_dtype(dtype))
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
        number, dtype = packable(dtype, "with pack_dim, dtype"), BYTE
    route = route_for(scale, zero_point)
    return route(QUANTIZE, x, (scale, zero_point, block, number, pack_dim), out, dtype, None)


def packing_for(x: View, tag: Tag | None, args: tuple[Any, ...]) -> Packing:
    number, dim = args[3:5]
    return Packing(x.shape) if dim is None else packing_of(x, tag, number.bits, dim)


def _recipe(x: View, tag: Tag | None, args: tuple[Any, ...]) -> Recipe:
    scale, zero_point, block, number, _, *queue = args
    if (src := number_of(x.dtype)) is None:
        raise TypeError(f"cannot quantize {x.dtype}: pass real numbers, such as float32")
    packing = packing_for(x, tag, args)
    blocks = blocks_of(packing.values, scale, zero_point, block, *queue)
    if number.is_integer and type(zero_point) is not int:
        _check_whole(blocks.zero_point)
    if number.is_float and _adds_nothing(zero_point, blocks.zero_point, number):
        blocks = blocks._replace(zero_point=np.full((1,) * x.ndim, -0.0))
    is_short = divides_short(src, number) and number_of(blocks.scale.dtype) is src
    formula = Formula.QUANTIZE_SHORT if is_short else Formula.QUANTIZE
    return recipe_of(x, tag, packing, src, number, formula, blocks)


def _check_whole(zero_point: View) -> None:
    """Its fraction would be lost here, but kept by `dequantize`."""
    if not isinstance(zero_point, Opaque) and zero_point.dtype.kind not in "biu":
        values = zero_point.astype(np.float64) if zero_point.dtype.kind != "f" else zero_point
        if (np.floor(values) < values).any():
            raise ValueError("an integer type needs a whole zero_point: round it, as with np.rint")


def _adds_nothing(given: Any, zero_point: View, number: Number) -> bool:
    """Adding 0 turns -0 into 0. ONNX does that only to float4, and if a zero point is given."""
    if isinstance(zero_point, Opaque) or (number.bits < 8 and not isinstance(given, int)):
        return False
    return not zero_point.any()


QUANTIZE = Operation("quantize", _recipe, takes_queue=True)
