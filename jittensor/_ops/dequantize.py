"""dequantize: small values times the scale of their block."""

from typing import Any, SupportsIndex

from jittensor._annotations import Axis, DTypeLike, Integers, Numbers
from jittensor._call.blocks import blocks_of
from jittensor._call.call import route_for
from jittensor._call.lanes import Packing, packable, recipe_of, unpacking_of
from jittensor._call.operation import Operation, Recipe
from jittensor._dtypes import FLOAT4_PAIR, number_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor_kernels.move import Formula
from jittensor_kernels.number import Number


def dequantize(
    x: object,
    *,
    scale: Numbers,
    zero_point: Numbers = 0,
    block: Integers | None = None,
    packed: DTypeLike | None = None,
    pack_dim: Axis = -1,
    size: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: object = None,
) -> Any:
    """Return ``(x - zero_point) * scale``, as ONNX's DequantizeLinear does.

    Parameters
    ----------
    x : array
    scale, zero_point, block
        As for `quantize`. They go by the shape of the unpacked values, which is the result's.
    packed : dtype or str, optional
        The type of 2 or 4 bits that the bytes of `x` hold. ``float4_e2m1fn_x2`` implies its own.
    pack_dim, size
        As `dim` and `size` of `unpack`.
    dtype, out
        As for `copy`. The result is a float, and float32 unless they say otherwise.

    Examples
    --------
    >>> jt.dequantize(np.array([0x21, 0xF3], np.uint8), scale=[1, 10], block=[2], packed="int4")
    array([  1.,   2.,  30., -10.], dtype=float32)
    """
    if packed is not None:
        packed = packable(packed, "packed")
    if dtype is None and out is None:
        dtype = "float32"
    route = route_for(scale, zero_point)
    return route(
        DEQUANTIZE, x, (scale, zero_point, block, packed, pack_dim, size), out, dtype, None
    )


def _number_in(x: View, packed: Number | None) -> Number:
    number = packed or number_of(x.dtype)
    if number is None and x.dtype != FLOAT4_PAIR:
        raise TypeError(f"cannot dequantize {x.dtype}: pass integers, float8 or float4")
    return number or Number.float4_e2m1fn


def packing_for(x: View, tag: Tag | None, args: tuple[Any, ...]) -> Packing:
    packed, dim, size = args[3:6]
    if packed or not number_of(x.dtype):
        return unpacking_of(x, tag, _number_in(x, packed).bits, dim, size)
    if size is not None:
        raise ValueError("size= is the length of a packed axis, and needs packed=")
    return Packing(x.shape)


def _recipe(x: View, tag: Tag | None, args: tuple[Any, ...]) -> Recipe:
    scale, zero_point, block, packed, _, _, *queue = args
    packing = packing_for(x, tag, args)
    blocks = blocks_of(packing.values, scale, zero_point, block, *queue)
    return recipe_of(x, tag, packing, _number_in(x, packed), None, Formula.DEQUANTIZE, blocks)


DEQUANTIZE = Operation("dequantize", _recipe, takes_queue=True)
