"""dequantize: small values times the scale of their block."""

from typing import Any, SupportsIndex

import numpy as np

from jittensor._annotations import Axis, BitOrder, DTypeLike, Integers, Numbers
from jittensor._arrays.transfer import host_values
from jittensor._call.blocks import blocks_of
from jittensor._call.call import route_for
from jittensor._call.operation import Operation, Recipe
from jittensor._call.packing import (
    Arguments,
    Packing,
    arguments_of,
    is_high_first,
    packable,
    recipe_of,
    unpacking_of,
)
from jittensor._checks import Shape
from jittensor._dtypes import FLOAT4_PAIR, DType, number_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor_kernels.memory_views import Opaque
from jittensor_kernels.move import CODEBOOK_ENTRIES, Formula
from jittensor_kernels.number import MINIFLOATS, Number


def dequantize(
    x: object,
    *,
    scale: Numbers,
    zero_point: Numbers = 0,
    bias: Numbers | None = None,
    codebook: Numbers | None = None,
    block: Integers | None = None,
    packed: DTypeLike | None = None,
    pack_dim: Axis = -1,
    size: SupportsIndex | None = None,
    bitorder: BitOrder = "little",
    dtype: DTypeLike | None = None,
    out: object = None,
) -> Any:
    """Return ``(x - zero_point) * scale``, as ONNX's DequantizeLinear does.

    Parameters
    ----------
    x : array
    scale, zero_point, block
        As for `quantize`. Blocks count the unpacked values, and not the bytes.
    bias : number or array, optional
        It is added last. It may have any shape that `scale` may.
    codebook : 1-D array, optional
        A table with the value of each code, so that ``codebook[x]`` replaces `x` in the formula.
        The codes are unsigned, of 2, 4 or 8 bits.
    packed : dtype or str, optional
        The type of 2 or 4 bits that the bytes of `x` hold. ``float4_e2m1fn_x2`` implies its own.
    pack_dim, size, bitorder
        As `dim`, `size` and `bitorder` of `unpack`.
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
    high_first = is_high_first(bitorder)
    args = Arguments(
        scale, zero_point, block, packed, pack_dim, size, 0, high_first, bias, codebook
    )
    route = route_for(*[each for each in (scale, zero_point, bias, codebook) if each is not None])
    return route(DEQUANTIZE, x, args, out, dtype, None)


def number_in(dtype: DType, packed: Number | None) -> Number:
    """Return the type of the codes."""
    number = packed or number_of(dtype)
    if number is None and dtype != FLOAT4_PAIR:
        raise TypeError(
            f"cannot dequantize {dtype}: pass integers, floats of 16 bits or more, "
            f"or one of {', '.join(each.name for each in MINIFLOATS)}"
        )
    return number or Number.float4_e2m1fn


def packing_for(x: View, tag: Tag | None, given: Arguments) -> Packing:
    if given.number or not number_of(x.dtype):
        return unpacking_of(x, tag, given._replace(bits=number_in(x.dtype, given.number).bits))
    if given.size is not None:
        raise ValueError("size= is the length of a packed axis, and needs packed=")
    return Packing(x.shape)


def check_codebook(shape: Shape, dtype: DType, codes: Number) -> None:
    """Codes of 8 bits may have a shorter codebook, since they often hold narrower ones."""
    if not codes.indexes_codebook:
        raise TypeError(f"a codebook needs codes of uint2, uint4 or uint8, not {codes.name}")
    if number_of(dtype) is None:
        raise TypeError(f"codebook must hold real numbers, not {dtype}")
    most = 1 << codes.bits
    if len(shape) != 1 or not (0 < shape[0] <= most if codes.bits == 8 else shape[0] == most):
        raise ValueError(f"codes of {codes.name} need a codebook of shape ({most},), not {shape}")


def _padded_codebook(given: Any, x: View, codes: Number) -> View:
    values = host_values(given)
    check_codebook(values.shape, values.dtype, codes)
    is_readable = x.size and not isinstance(x, Opaque)
    if len(values) < 1 << codes.bits and is_readable and x.max() >= len(values):
        raise ValueError(f"code {x.max()} is past the end of a codebook of {len(values)} values")
    padded = np.full(CODEBOOK_ENTRIES, np.nan)
    padded[: len(values)] = values
    return padded


def _recipe(x: View, tag: Tag | None, args: tuple[Any, ...]) -> Recipe:
    given, queue = arguments_of(args)
    packing, codes = packing_for(x, tag, given), number_in(x.dtype, given.number)
    blocks = blocks_of(packing.values, *given[:3], queue, given.bias)
    formula = Formula.DEQUANTIZE if given.bias is None else Formula.DEQUANTIZE_BIASED
    codebook = None if given.codebook is None else _padded_codebook(given.codebook, x, codes)
    return recipe_of(
        x, tag, packing, codes, None, given.high_first, formula, blocks, codebook, queue
    )


DEQUANTIZE = Operation("dequantize", _recipe, takes_queue=True)
