"""GGUF's kinds. Each row of a tensor is whole blocks, and each block is a record of bytes.

A layout below takes blocks as the rows of a Tensor, and returns the arguments of `dequantize`: the
codes in order, and coefficients with a column for each group of a block.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jittensor._annotations import DTypeLike
from jittensor._checks import brief
from jittensor._dtypes import as_dtype
from jittensor._ops.concat import concat
from jittensor._ops.copy import copy
from jittensor._ops.dequantize import dequantize
from jittensor._ops.pack import pack
from jittensor._ops.stack import stack
from jittensor._ops.unpack import unpack
from jittensor._tensor.making import empty
from jittensor._tensor.tensor import Tensor
from jittensor.weights._results import BYTE, Steps, bands, float_dtype, outline, result_of, viewed

BAND_VALUES = 1 << 24
"""So many are read at a time, which bounds the temporaries."""

Fields = tuple[Tensor, dict[str, Any]]

_IQ4_VALUES = np.array(
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], "f4"
)

_Q3_VALUES = np.array([(code & 3) - (0 if code & 16 else 4) for code in range(256)], "f4")
"""Two low bits, less 4 unless the high bit is set."""

MXFP4_VALUES = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], "f4")
MXFP4_SCALES = np.ldexp(np.float32(1), np.arange(256) - 128)
"""GGUF doubles the values and halves the scales, and so has neither a -0 nor a NaN."""


def _half(blocks: Tensor, at: int) -> Tensor:
    return viewed(blocks[:, at : at + 2], "<f2")


def _codes(stored: Tensor, bits: int, run: int, out: Tensor | None = None) -> Tensor:
    """Each `run` bytes hold so many codes in their lowest bits, then as many above, and so on."""
    dtype = as_dtype("bool" if bits == 1 else f"uint{bits}")
    out = (
        out
        if out is not None
        else empty((len(stored), stored.shape[1] * 8 // bits), BYTE, device=stored.device)
    )
    runs = stored.reshape(len(stored), -1, 1, run)
    unpack(runs, dtype, 2, out=viewed(out, dtype).reshape(len(stored), -1, 8 // bits, run))
    return out


def _joined(low: tuple[Tensor, int, int], high: tuple[Tensor, int, int]) -> Tensor:
    """Return `low | high << 4`, given the arguments of `_codes` for each."""
    stored, bits, _ = low
    halves = empty((2, len(stored), stored.shape[1] * 8 // bits), BYTE, device=stored.device)
    _codes(*low, halves[0])
    _codes(*high, halves[1])
    joined: Tensor = pack(halves, 4, 0)
    return joined[0]


def _q4_0(b: Tensor) -> Fields:
    return _codes(b[:, 2:], 4, 16), {"scale": _half(b, 0), "zero_point": 8}


def _q4_1(b: Tensor) -> Fields:
    return _codes(b[:, 4:], 4, 16), {"scale": _half(b, 0), "bias": _half(b, 2)}


def _q5_0(b: Tensor) -> Fields:
    codes = _joined((b[:, 6:], 4, 16), (b[:, 2:6], 1, 1))
    return codes, {"scale": _half(b, 0), "zero_point": 16}


def _q5_1(b: Tensor) -> Fields:
    codes = _joined((b[:, 8:], 4, 16), (b[:, 4:8], 1, 1))
    return codes, {"scale": _half(b, 0), "bias": _half(b, 2)}


def _q8_0(b: Tensor) -> Fields:
    return viewed(b[:, 2:], np.int8), {"scale": _half(b, 0)}


def _scaled_groups(scales: Tensor, minima: Tensor, halves: Tensor) -> dict[str, Tensor]:
    """A group's scale and minimum are codes, scaled by `halves`. The minimum is subtracted."""
    minus = copy(_half(halves, 2), dtype=np.float32, scale=-1.0)
    return {
        "scale": dequantize(scales, scale=_half(halves, 0)),
        "bias": dequantize(minima, scale=minus),
    }


def _q2_k(b: Tensor) -> Fields:
    both = _codes(b[:, :16], 4, 16)
    return _codes(b[:, 16:80], 2, 32), _scaled_groups(both[:, :16], both[:, 16:], b[:, 80:])


def _q3_k(b: Tensor) -> Fields:
    codes = _joined((b[:, 32:96], 2, 32), (b[:, :32], 1, 32))
    scales = _joined((b[:, 96:104], 4, 8), (b[:, 104:108], 2, 4))
    scale = dequantize(scales, scale=_half(b, 108), zero_point=32)
    return codes, {"scale": scale, "codebook": _Q3_VALUES}


def _six_bit_groups(b: Tensor) -> dict[str, Tensor]:
    """Bytes 4 to 11 hold four scales and four minima, in six bits each.

    Their top two bits complete the other four of each, whose low four bits are in bytes 12 to 15.
    """
    first, last = _codes(b[:, 4:12], 4, 8), _codes(b[:, 12:16], 4, 4)
    low, high = concat([first[:, :8], last], 1), _codes(b[:, 4:12], 2, 8)[:, 16:]
    fours = pack(stack([low, high]), 4, 0).reshape(-1, 2, 2, 4)
    return _scaled_groups(fours[:, :, 0].reshape(-1, 8), fours[:, :, 1].reshape(-1, 8), b)


def _q4_k(b: Tensor) -> Fields:
    return _codes(b[:, 16:], 4, 32), _six_bit_groups(b)


def _q5_k(b: Tensor) -> Fields:
    return _joined((b[:, 48:], 4, 32), (b[:, 16:48], 1, 32)), _six_bit_groups(b)


def _q6_k(b: Tensor) -> Fields:
    codes = _joined((b[:, :128], 4, 64), (b[:, 128:192], 2, 32))
    scale = dequantize(viewed(b[:, 192:208], np.int8), scale=_half(b, 208))
    return codes, {"scale": scale, "zero_point": 32}


def _iq4_nl(b: Tensor) -> Fields:
    return _codes(b[:, 2:], 4, 16), {"scale": _half(b, 0), "codebook": _IQ4_VALUES}


def _iq4_xs(b: Tensor) -> Fields:
    scales = _joined((b[:, 4:8], 4, 1), (b[:, 2:4], 2, 1))
    scale = dequantize(scales, scale=_half(b, 0), zero_point=32)
    return _codes(b[:, 8:], 4, 16), {"scale": scale, "codebook": _IQ4_VALUES}


def _mxfp4(b: Tensor) -> Fields:
    scale = dequantize(b[:, :1], scale=1, codebook=MXFP4_SCALES)
    return _codes(b[:, 1:], 4, 16), {"scale": scale, "codebook": MXFP4_VALUES}


class Kind(NamedTuple):
    values: int
    nbytes: int
    """Both are those of a block."""
    layout: Callable[[Tensor], Fields]


KINDS = {
    "Q4_0": Kind(32, 18, _q4_0),
    "Q4_1": Kind(32, 20, _q4_1),
    "Q5_0": Kind(32, 22, _q5_0),
    "Q5_1": Kind(32, 24, _q5_1),
    "Q8_0": Kind(32, 34, _q8_0),
    "Q2_K": Kind(256, 84, _q2_k),
    "Q3_K": Kind(256, 110, _q3_k),
    "Q4_K": Kind(256, 144, _q4_k),
    "Q5_K": Kind(256, 176, _q5_k),
    "Q6_K": Kind(256, 210, _q6_k),
    "IQ4_NL": Kind(32, 18, _iq4_nl),
    "IQ4_XS": Kind(256, 136, _iq4_xs),
    "MXFP4": Kind(32, 17, _mxfp4),
}

_FLOATS = {"F32": "<f4", "F16": "<f2", "BF16": "bfloat16"}
"""The kinds that are not quantized. `GGUFReader` gives the first two as floats."""


def name_of(kind: object, known: list[str]) -> str:
    name = getattr(kind, "name", kind)
    if not isinstance(name, str) or name.upper() not in known:
        raise ValueError(f"GGUF's kind must be one of {', '.join(known)}, not {brief(name)}")
    return name.upper()


def from_gguf(
    data: object, kind: object, *, dtype: DTypeLike | None = None, out: object = None
) -> Any:
    """Return the values of a GGUF tensor, with the bits that ``gguf.dequantize`` gives.

    Parameters
    ----------
    data : array
        Bytes with whole blocks along the last axis, such as a tensor's `data` from `GGUFReader`.
    kind : str or gguf.GGMLQuantizationType
        Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS or MXFP4. F32,
        F16 and BF16 are only converted, and may come as bytes or as those floats.
    dtype, out
        As for `copy`. The result is a float, and float32 unless they say otherwise.

    Examples
    --------
    >>> block = np.frombuffer(np.float16(0.5).tobytes() + bytes(range(32)), np.uint8)
    >>> jt.weights.from_gguf(block, "Q8_0")[:4]
    array([0. , 0.5, 1. , 1.5], dtype=float32)
    """
    name, given = name_of(kind, [*KINDS, *_FLOATS]), outline(data)
    dtype, fill = float_dtype(f"GGUF's {name}", dtype, out), _convert if name in _FLOATS else _read
    if name in _FLOATS and given.dtype.name == (stored := as_dtype(_FLOATS[name])).name:
        return copy(data, dtype=dtype, out=out)
    values, nbytes = (1, stored.itemsize) if name in _FLOATS else KINDS[name][:2]
    if given.dtype != BYTE:
        raise TypeError(f"GGUF's {name} is stored as uint8, but the data is {given.dtype}")
    if not given.ndim or given.shape[-1] % nbytes:
        raise ValueError(
            f"GGUF's {name} has blocks of {nbytes} bytes along the last axis, "
            f"but the data has shape {given.shape}"
        )
    shape, blocks = (*given.shape[:-1], given.shape[-1] // nbytes * values), given.size // nbytes
    steps = Steps(functools.partial(fill, name), [(blocks, values), (blocks, nbytes)], 0, blocks)
    return result_of(steps, [data], shape, dtype, out)


def _convert(name: str, result: Tensor, blocks: Tensor) -> None:
    copy(viewed(blocks, as_dtype(_FLOATS[name])), out=result)


def _read(name: str, result: Tensor, blocks: Tensor) -> None:
    values, _, layout = KINDS[name]
    for band in bands(len(blocks), BAND_VALUES // values):
        codes, options = layout(blocks[band])
        if len(options.get("codebook", ())) == 16:  # As uint4, they need no check against that.
            codes = viewed(codes, as_dtype("uint4"))
        dequantize(
            codes, **options, block=(1, values // options["scale"].shape[1]), out=result[band]
        )
