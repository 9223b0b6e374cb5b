"""Writes GGUF's kinds with the arithmetic of ggml, which multiplies by a rounded reciprocal.

A writer takes float rows of one block each, each row's lowest and highest value, and room for as
many floats. It returns the numbers that start each block, which NumPy works out, and the codes.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor._call.call import call
from jittensor._call.ranges import BLOCK_PAIRS, FLOAT32, KEEP_RANGE
from jittensor._dtypes import number_of
from jittensor._ops.copy import copy
from jittensor._ops.dequantize import dequantize
from jittensor._ops.index_select import index_select
from jittensor._ops.pack import pack
from jittensor._tensor.making import empty
from jittensor._tensor.tensor import Tensor
from jittensor.weights._gguf import KINDS, MXFP4_SCALES, MXFP4_VALUES, name_of
from jittensor.weights._results import BYTE, Steps, bands, outline, result_of, viewed

BAND_VALUES = 1 << 22
"""So many pass through the steps at a time, which bounds the temporaries."""

Column = NDArray[Any]
Written = tuple[list[NDArray[Any]], Tensor]

_MXFP4_SIZES = np.searchsorted(MXFP4_VALUES[:7] + MXFP4_VALUES[1:8], np.arange(129), "right")
_MXFP4_CODES = np.array(
    [*_MXFP4_SIZES[:128], *(_MXFP4_SIZES + 8 * (_MXFP4_SIZES > 0))[:0:-1]], BYTE
)
"""The nearest code to each int8 that counts halves, by its bits. A midpoint goes away from zero."""


def _reciprocal(d: Column) -> Column:
    """Where it overflows, the `gguf` package writes codes of 0, which a NaN gives here."""
    inverse = np.where(d == 0, 0, 1 / d)
    return np.where(np.isinf(inverse), np.nan, inverse)


def _on_host(x: Tensor, is_wanted: NDArray[np.bool_]) -> NDArray[np.float32]:
    return np.asarray(index_select(x, 0, np.flatnonzero(is_wanted), dtype=FLOAT32).to("cpu"))


def _q4_0(x: Tensor, low: Column, high: Column, floats: Tensor) -> Written:
    extreme = np.where(high > -low, high, low)
    if (is_tie := high == -low).any():  # The first in the block wins.
        rows = _on_host(x, is_tie)
        extreme[is_tie] = rows[np.arange(len(rows)), abs(rows).argmax(1)]
    d = extreme / -8
    shifted = dequantize(x, scale=_reciprocal(d)[:, None], bias=8.5, out=floats)
    return [d.astype("<f2")], copy(shifted, dtype="uint4")


def _q4_1(x: Tensor, low: Column, high: Column, floats: Tensor) -> Written:
    if (is_open := (low == 0) & np.signbit(low)).any():  # NumPy's choice between 0 and -0 is kept.
        rows = _on_host(x, is_open)
        low[is_open], high[is_open] = rows.min(1), rows.max(1)
    d = (high - low) / 15
    shifted = dequantize(
        x, scale=_reciprocal(d)[:, None], zero_point=low[:, None], bias=0.5, out=floats
    )
    return [d.astype("<f2"), low.astype("<f2")], copy(shifted, dtype="uint4")


def _q8_0(x: Tensor, low: Column, high: Column, floats: Tensor) -> Written:
    d = np.maximum(abs(low), abs(high)) / 127
    # Whole halves, times a little over 0.5, round as the values would with ties away from zero.
    inverse = _reciprocal(d)[:, None]
    if np.isinf(2 * inverse).any():
        x, inverse = dequantize(x, scale=inverse), np.ones_like(inverse)
    halves = copy(dequantize(x, scale=2 * inverse, out=floats), dtype="int16")
    return [d.astype("<f2")], viewed(copy(halves, dtype="int8", scale=0.5 + 2.0**-12), BYTE)


def _mxfp4(x: Tensor, low: Column, high: Column, floats: Tensor) -> Written:
    size = np.maximum(abs(low), abs(high))
    exponent = np.where(size > 0, np.floor(np.log2(size)) + 125, 0).astype(np.int16).astype(BYTE)
    # With a little less than 2, a value on a midpoint falls short of it and goes towards zero.
    factor = np.where(size > 0, (2 - 2.0**-23) / MXFP4_SCALES[exponent].astype(float), 0)
    fits = factor[factor > 0].min(initial=1) >= 2.0**-126 and factor.max() < 2.0**127
    room: dict[str, Any] = {"out": floats} if fits else {"dtype": "float64"}
    halves = copy(dequantize(x, scale=factor[:, None], **room), dtype="int8")
    return [exponent], index_select(Tensor(_MXFP4_CODES).to(x.device), 0, viewed(halves, BYTE))


_WRITERS: dict[str, Callable[[Tensor, Column, Column, Tensor], Written]] = {
    "Q4_0": _q4_0,
    "Q4_1": _q4_1,
    "Q8_0": _q8_0,
    "MXFP4": _mxfp4,
}


def to_gguf(x: object, kind: object) -> Any:
    """Return the bytes of a GGUF tensor, the same that ``gguf.quantize`` gives.

    Parameters
    ----------
    x : array
        Finite numbers, with a multiple of 32 along the last axis.
    kind : str or gguf.GGMLQuantizationType
        Q4_0, Q4_1, Q8_0 or MXFP4.

    Examples
    --------
    >>> jt.weights.to_gguf(np.ones((5, 64), np.float32), "Q4_0").shape
    (5, 36)
    """
    name, given = name_of(kind, [*_WRITERS]), outline(x)
    values, nbytes, _ = KINDS[name]
    if number_of(given.dtype) is None:
        raise TypeError(f"GGUF's {name} holds real numbers, such as float32, not {given.dtype}")
    if not given.ndim or given.shape[-1] % values:
        raise ValueError(
            f"GGUF's {name} needs a multiple of {values} values along the last axis, "
            f"but the shape is {given.shape}"
        )
    shape, blocks = (*given.shape[:-1], given.shape[-1] // values * nbytes), given.size // values
    steps = Steps(functools.partial(_write, name), [(blocks, nbytes), (blocks, values)], 0, blocks)
    return result_of(steps, [x], shape, BYTE, None)


def _write(name: str, result: Tensor, values: Tensor) -> None:
    rows = min(len(values), BAND_VALUES // values.shape[1])
    floats = empty((rows, values.shape[1]), FLOAT32, device=values.device)
    for band in bands(len(values), rows):
        x, blocks, at = values[band], result[band], 0
        x = x if x.dtype.name in ("float32", "float16", "bfloat16") else x.astype(FLOAT32)
        pairs = call(BLOCK_PAIRS, x, ((1, x.shape[1]), KEEP_RANGE), None, FLOAT32, None)
        ranges = np.asarray(copy(pairs[:, 0].T).to("cpu"))
        if not np.isfinite(ranges).all():
            raise ValueError(f"GGUF's {name} cannot hold a NaN or an infinity")
        with np.errstate(all="ignore"):
            heads, codes = _WRITERS[name](x, ranges[0], ranges[1], floats[: len(x)])
        for head in heads:
            stored = Tensor(head[:, None].view(BYTE)).to(x.device)
            copy(stored, out=blocks[:, at : (at := at + head.itemsize)])
        if codes.shape[1] == blocks.shape[1] - at:
            copy(codes, out=blocks[:, at:])
        else:
            pack(codes.reshape(len(x), 2, -1), 4, 1, out=blocks[:, None, at:])
