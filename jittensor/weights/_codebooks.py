"""NF4 and NVFP4, whose 4-bit codes stand for values that are not evenly spaced."""

import functools
import math
from typing import Any, SupportsIndex

import numpy as np

from jittensor._annotations import DTypeLike, Integers, Numbers
from jittensor._arrays.transfer import host_values
from jittensor._checks import as_shape, brief, integer
from jittensor._dtypes import FLOAT4_PAIR, as_dtype, number_of
from jittensor._ops.dequantize import dequantize
from jittensor._tensor.tensor import Tensor
from jittensor.weights._results import BYTE, Steps, float_dtype, outline, result_of, viewed

# fmt: off
NF4_VALUES = np.array([
    -1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
], np.float32)
"""Quantiles of the normal distribution, as bitsandbytes has them."""
# fmt: on

_NVFP4_BLOCK = 16


def from_nf4(
    data: object,
    absmax: object,
    shape: Integers,
    *,
    block: SupportsIndex = 64,
    dtype: DTypeLike | None = None,
    out: object = None,
) -> Any:
    """Return the values of bitsandbytes' NF4, with the bits that its ``dequantize_4bit`` gives.

    Parameters
    ----------
    data : array of uint8
        Two codes in each byte, the first in the high half, in any shape.
    absmax : array
        A float for each block. If these are themselves quantized, `dequantize` them first.
    shape : sequence of int
        The shape of the result.
    block : int
        How many values share a scale, in row-major order.
    dtype, out
        As for `from_gguf`.

    Examples
    --------
    >>> jt.weights.from_nf4(np.uint8([0x0F, 0x7F]), np.float32([3]), (2, 2))
    array([[-3.,  3.],
           [ 0.,  3.]], dtype=float32)
    """
    dtype = float_dtype("NF4", dtype, out)
    shape, block = as_shape(shape, dtype.itemsize), integer(block, "block")
    if block < 1:
        raise ValueError(f"NF4 needs a block of 1 or more, not {brief(block)}")
    codes, scales, size = outline(data), outline(absmax), math.prod(shape)
    if codes.dtype != BYTE or not ((number := number_of(scales.dtype)) and number.is_float):
        raise TypeError(
            f"NF4 stores uint8 with an absmax of floats, not {codes.dtype} with {scales.dtype}: "
            "view other storage as uint8, and dequantize a nested absmax first"
        )
    if (codes.size, scales.size) != (counts := (-(-size // 2), -(-size // block))):
        raise ValueError(
            f"NF4 of shape {shape} in blocks of {block} has {counts[0]} bytes and {counts[1]} "
            f"values of absmax, not {codes.size} and {scales.size}"
        )
    parts = 1 if size % block or block % 2 else scales.size
    steps = Steps(functools.partial(_read_nf4, block), [(size,), counts[:1], counts[1:]], 0, parts)
    return result_of(steps, (data, absmax), shape, dtype, out)


def _read_nf4(block: int, result: Tensor, data: Tensor, absmax: Tensor) -> None:
    packing: dict[str, Any] = {"packed": "uint4", "bitorder": "big", "size": len(result)}
    dequantize(data, scale=absmax, codebook=NF4_VALUES, block=(block,), **packing, out=result)


def from_nvfp4(
    data: object,
    scale: object,
    global_scale: Numbers,
    *,
    dtype: DTypeLike | None = None,
    out: object = None,
) -> Any:
    """Return the values of NVFP4: ``code * (scale * global_scale)``, worked out in float32.

    Parameters
    ----------
    data : array
        uint8 or ``float4_e2m1fn_x2``, with two codes in each byte along the last axis, the first in
        the low half.
    scale : array
        ``float8_e4m3fn`` or its bytes, with one for each 16 values along the last axis, and not
        swizzled for a GPU's matrix units.
    global_scale : number, or an array of one
        It multiplies, as Model Optimizer's ``weight_scale_2`` does. For the
        ``weight_global_scale`` of compressed-tensors, which divides, pass the reciprocal.
    dtype, out
        As for `from_gguf`.

    Examples
    --------
    >>> scale = jt.copy([4.0], dtype="float8_e4m3fn")
    >>> jt.weights.from_nvfp4(np.full(8, 0xF2, np.uint8), scale, 0.5)[:2]
    array([  2., -12.], dtype=float32)
    """
    codes, scales, factor = outline(data), outline(scale), host_values(global_scale)
    if codes.dtype not in (BYTE, FLOAT4_PAIR) or scales.dtype.name not in (
        "uint8",
        "float8_e4m3fn",
    ):
        raise TypeError(
            "NVFP4 stores uint8 or float4_e2m1fn_x2 with a scale of float8_e4m3fn, "
            f"not {codes.dtype} with {scales.dtype}"
        )
    shape = (*codes.shape[:-1], 2 * math.prod(codes.shape[-1:]))
    if not scales.ndim or (*scales.shape[:-1], scales.shape[-1] * _NVFP4_BLOCK) != shape:
        raise ValueError(
            f"NVFP4 has a scale for each {_NVFP4_BLOCK} values along the last axis, but these "
            f"bytes hold values of shape {shape}, and the scale has shape {scales.shape}"
        )
    if factor.size != 1 or number_of(factor.dtype) is None:
        raise ValueError(f"NVFP4 has one real number as global_scale, not {brief(global_scale)}")
    rows = math.prod(shape[:-1])
    shapes = [(rows, each[-1]) for each in (shape, codes.shape, scales.shape)]
    steps = Steps(functools.partial(_read_nvfp4, float(factor.item())), shapes, 0, rows)
    return result_of(steps, (data, scale), shape, float_dtype("NVFP4", dtype, out), out)


def _read_nvfp4(factor: float, result: Tensor, data: Tensor, scale: Tensor) -> None:
    scales = dequantize(viewed(scale, as_dtype("float8_e4m3fn")), scale=factor)
    dequantize(data, scale=scales, block=(1, _NVFP4_BLOCK), packed="float4_e2m1fn", out=result)
