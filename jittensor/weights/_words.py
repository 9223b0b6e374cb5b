"""GPTQ and AWQ, which pack codes and zero points into int32 words, the first in the lowest bits."""

import functools
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from jittensor._annotations import DTypeLike
from jittensor._arrays.transfer import host_values
from jittensor._checks import Shape, brief, integer
from jittensor._dtypes import number_of
from jittensor._ops.copy import copy
from jittensor._ops.dequantize import dequantize
from jittensor._ops.index_copy import index_copy
from jittensor._ops.index_select import index_select
from jittensor._ops.permute import permute
from jittensor._ops.unpack import unpack
from jittensor._tensor.tensor import Tensor
from jittensor.weights._results import BYTE, Steps, float_dtype, outline, result_of, viewed


def from_gptq(
    qweight: object,
    qzeros: object,
    scales: object,
    g_idx: object = None,
    *,
    bits: SupportsIndex = 4,
    zero_offset: SupportsIndex = 1,
    dtype: DTypeLike | None = None,
    out: object = None,
) -> Any:
    """Return the weights of a GPTQ layer, with shape (inputs, outputs).

    Parameters
    ----------
    qweight : array of int32
        Of shape (inputs * bits / 32, outputs).
    qzeros : array of int32
        Of shape (groups, outputs * bits / 32).
    scales : array
        Of shape (groups, outputs).
    g_idx : array of int, optional
        The group of each input. By default the groups follow in order, and their size is worked
        out from the shapes. Where two sizes fit, the call asks for `g_idx`.
    bits : {2, 4, 8}
    zero_offset : int
        What is added to each stored zero point: 1 in the original format, and 0 in "gptq_v2".
    dtype, out
        As for `from_gguf`.

    Examples
    --------
    >>> qweight, qzeros = np.full((1, 8), 0x76543210, np.int32), np.int32([[0x11111111]])
    >>> jt.weights.from_gptq(qweight, qzeros, np.ones((1, 8)))[:, 0]
    array([-2., -1.,  0.,  1.,  2.,  3.,  4.,  5.], dtype=float32)
    """
    bits, offset = integer(bits, "bits"), integer(zero_offset, "zero_offset")
    if bits not in (2, 4, 8):
        raise ValueError(f"GPTQ is read with 2, 4 or 8 bits, not {brief(bits)}")
    arrays, per_word = (qweight, qzeros, scales), 32 // bits
    shapes = _shapes("GPTQ", *arrays)
    inputs, outputs, count = shapes[0][0] * per_word, shapes[0][1], shapes[2][0]
    _check_groups(f"GPTQ of {bits} bits", shapes, outputs, per_word)
    groups = _gptq_groups(inputs, count) if g_idx is None else _listed(g_idx, inputs, count)
    fill = functools.partial(_read_gptq, bits, offset, groups)
    steps = Steps(fill, [(inputs, outputs), *shapes], 1, outputs // per_word)
    return result_of(steps, arrays, (inputs, outputs), float_dtype("GPTQ", dtype, out), out)


def _read_gptq(
    bits: int,
    offset: int,
    groups: int | NDArray[Any],
    result: Tensor,
    qweight: Tensor,
    qzeros: Tensor,
    scales: Tensor,
) -> None:
    by_input = permute(_bytes(qweight).reshape(*qweight.shape, 4), (0, 2, 1))
    codes, zeros = by_input.reshape(-1, qweight.shape[1]), _bytes(qzeros)
    if bits < 8:
        codes, zeros = viewed(unpack(codes, f"uint{bits}", 0), BYTE), unpack(zeros, f"uint{bits}")
    zeros = copy(zeros, dtype=np.float32, bias=float(offset))
    if isinstance(groups, int):
        dequantize(codes, scale=scales, zero_point=zeros, block=(groups, 1), out=result)
        return
    for group in np.unique(groups).tolist():
        rows, own = np.flatnonzero(groups == group), slice(group, group + 1)
        coefficients = {"scale": scales[own], "zero_point": zeros[own]}
        values = dequantize(index_select(codes, 0, rows), **coefficients, dtype=result.dtype)
        index_copy(result, 0, rows, values)


def from_awq(
    qweight: object,
    qzeros: object,
    scales: object,
    *,
    dtype: DTypeLike | None = None,
    out: object = None,
) -> Any:
    """Return the weights of a layer in AWQ's GEMM layout, with shape (inputs, outputs).

    Parameters
    ----------
    qweight : array of int32
        Of shape (inputs, outputs / 8).
    qzeros : array of int32
        Of shape (groups, outputs / 8).
    scales : array
        Of shape (groups, outputs).
    dtype, out
        As for `from_gguf`.

    Examples
    --------
    >>> jt.weights.from_awq(np.int32([[0x75316420]]), np.int32([[0]]), np.ones((1, 8)))
    array([[0., 1., 2., 3., 4., 5., 6., 7.]], dtype=float32)
    """
    arrays = qweight, qzeros, scales
    shapes = _shapes("AWQ", *arrays)
    (inputs, words), count = shapes[0], shapes[2][0]
    _check_groups("AWQ", shapes, 8 * words, 8)
    fill = functools.partial(_read_awq, _groups("AWQ", inputs, count))
    steps = Steps(fill, [(inputs, 8 * words), *shapes], 1, words)
    return result_of(steps, arrays, (inputs, 8 * words), float_dtype("AWQ", dtype, out), out)


def _read_awq(size: int, result: Tensor, qweight: Tensor, qzeros: Tensor, scales: Tensor) -> None:
    codes, zeros = _awq_codes(qweight), _awq_codes(qzeros)
    dequantize(codes, scale=scales, zero_point=zeros, block=(size, 1), out=result)


def _awq_codes(words: Tensor) -> Tensor:
    """A word holds the four even outputs of eight, and then the four odd ones."""
    stored = viewed(unpack(_bytes(words), "uint4"), BYTE).reshape(-1, 2, 4)
    codes: Tensor = permute(stored, (0, 2, 1))
    return codes.reshape(len(words), -1)


def _bytes(words: Tensor) -> Tensor:
    return viewed(words if words.dtype.isnative else words.astype(words.dtype.name), BYTE)


def _shapes(name: str, qweight: object, qzeros: object, scales: object) -> list[Shape]:
    views = {"qweight": outline(qweight), "qzeros": outline(qzeros), "scales": outline(scales)}
    for what, view in views.items():
        number, is_words = number_of(view.dtype), what != "scales"
        if not (view.dtype.name in ("int32", "uint32") if is_words else number and number.is_float):
            wanted = "int32" if is_words else "floats"
            raise TypeError(f"{name} stores {what} as {wanted}, not {view.dtype}")
        if view.ndim != 2:
            raise ValueError(f"{name} stores {what} with two axes, not with shape {view.shape}")
    return [view.shape for view in views.values()]


def _check_groups(name: str, shapes: list[Shape], outputs: int, per_word: int) -> None:
    qweight, qzeros, scales = shapes
    if scales[1] != outputs or (qzeros[0], qzeros[1] * per_word) != scales:
        raise ValueError(
            f"{name} with qweight of shape {qweight} needs scales of shape (groups, {outputs}) and "
            f"qzeros of shape (groups, {outputs / per_word:g}), not {scales} and {qzeros}"
        )


def _groups(name: str, inputs: int, count: int) -> int:
    """Return the size of a group: a power of two if the last is short."""
    size = max(-(-inputs // max(count, 1)), 1)
    if size * count != inputs:
        size = _power_of_two_from(size)
    if inputs and -(-inputs // size) != count:
        raise ValueError(f"{name} cannot divide {inputs} inputs into the {count} groups of scales")
    return size


def _gptq_groups(inputs: int, count: int) -> int:
    """GPTQ allows a short last group, so 960 inputs in 8 groups may be in groups of 120 or 128."""
    size = _groups("GPTQ", inputs, count)
    usual = _power_of_two_from(size)
    if count > 1 and usual != size and -(-inputs // usual) == count:
        raise ValueError(
            f"GPTQ's {count} groups of {inputs} inputs may hold {size} each, or {usual} with a "
            f"short last group: pass g_idx, such as np.arange({inputs}) // group_size"
        )
    return size


def _power_of_two_from(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _listed(g_idx: object, inputs: int, count: int) -> int | NDArray[Any]:
    """Return the group of each input, or the size of a group if they follow in order."""
    groups = host_values(g_idx)
    if groups.dtype.kind not in "iu":
        raise TypeError(f"GPTQ stores g_idx as integers, not {groups.dtype}")
    if groups.shape != (inputs,) or ((groups < 0) | (groups >= count)).any():
        raise ValueError(
            f"GPTQ needs g_idx of shape ({inputs},), with a group from 0 to {count - 1} for each "
            f"input, not {brief(groups)} of shape {groups.shape}"
        )
    size = max(int((groups == 0).sum()), 1)
    is_in_order = -(-inputs // size) == count and (groups == np.arange(inputs) // size).all()
    return size if is_in_order else groups.copy()
