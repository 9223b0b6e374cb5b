"""Conversions of a square matrix of weights, to new memory and into an array that exists."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import jittensor as jt
from jittensor._dtypes import as_dtype
from jittensor_bench import cpu, data
from jittensor_bench.data import Array
from jittensor_bench.timing import Action, Trial

SIDE, BLOCK, GROUP = 4096, 128, 32
FLOAT8, HIGHEST_FLOAT8 = "float8_e4m3fn", 448


class Recoding(NamedTuple):
    """A conversion of some arrays. A peer's idioms take its module first, and ours `out` last."""

    arrays: Sequence[Array]
    ours: Callable[..., Any]
    peers: dict[str, Sequence[Callable[..., Any]]]
    """The first idiom, run on NumPy's arrays, defines the right result."""


def side_for(scale: float) -> int:
    return max(1, round(SIDE * math.sqrt(scale) / BLOCK)) * BLOCK


def as_tensor(torch: Any, x: Array) -> Any:
    return torch.from_numpy(x.view("u1")).view(getattr(torch, x.dtype.name))


def is_expected(result: Any, expected: Array) -> bool:
    if isinstance(result, jt.Tensor):
        result = result.to("cpu").numpy()
    elif not isinstance(result, np.ndarray):
        result = result.view(cpu.import_torch().uint8).cpu().numpy().view(expected.dtype)
    return data.matches(result, expected, 0)


def trial(make: Callable[[int], Recoding], allocates: bool, scale: float) -> Trial:
    arrays, ours, peers = make(side_for(scale))
    expected = next(iter(peers.values()))[0](np, *arrays)
    nbytes = expected.nbytes + sum(x.nbytes for x in arrays)

    def calls(contender: str) -> list[Action]:
        if contender == "copy":
            return cpu.contiguous_copies(nbytes // 2, allocates)
        if contender == "jittensor":
            return [partial(ours, *arrays, None if allocates else np.zeros_like(expected))]
        if not allocates:  # Their temporaries are new either way.
            return []
        library, given = np, list(arrays)
        if contender == "torch":
            library = cpu.import_torch()
            given = [as_tensor(library, x) for x in given]
        return [partial(idiom, library, *given) for idiom in peers.get(contender, ())]

    return Trial(calls, lambda call: is_expected(call(), expected), nbytes, "copy")


def _blocks(x: Any) -> Any:
    return x.reshape(len(x) // BLOCK, BLOCK, -1, BLOCK)


def _groups(x: Any) -> Any:
    return x.reshape(len(x), -1, GROUP)


def to_float8(side: int) -> Recoding:
    x = data.random_array((side, side), "float32")
    scale = np.abs(_blocks(x)).max((1, 3)) / HIGHEST_FLOAT8

    def with_numpy(_: Any, x: Array, scale: Array) -> Any:
        wide = _blocks(x) / scale[:, None, :, None]
        return wide.clip(-HIGHEST_FLOAT8, HIGHEST_FLOAT8, wide).astype(FLOAT8).reshape(x.shape)

    def with_torch(torch: Any, x: Any, scale: Any) -> Any:
        wide = _blocks(x.float()).div_(scale[:, None, :, None])
        return wide.clamp_(-HIGHEST_FLOAT8, HIGHEST_FLOAT8).to(torch.float8_e4m3fn).view(x.shape)

    return Recoding(
        (x.astype(as_dtype("bfloat16")), scale),
        lambda x, scale, out: jt.quantize(x, FLOAT8, scale=scale, block=(BLOCK, BLOCK), out=out),
        {"numpy": [with_numpy], "torch": [with_torch]},
    )


def from_float8(transposed: bool, side: int) -> Recoding:
    (x, scale), _, peers = to_float8(side)

    def turned(x: Any) -> Any:
        return x.T if transposed else x

    def with_numpy(_: Any, x: Array, scale: Array) -> Any:
        wide = _blocks(x.astype(np.float32))
        wide *= scale[:, None, :, None]
        return np.ascontiguousarray(turned(wide.reshape(x.shape).astype("bfloat16")))

    def with_torch(_: Any, x: Any, scale: Any) -> Any:
        wide = _blocks(x.float()).mul_(scale[:, None, :, None])
        return turned(wide.view(x.shape).bfloat16()).contiguous()

    return Recoding(
        (peers["numpy"][0](np, x, scale), scale),
        lambda x, scale, out: jt.dequantize(
            turned(x), scale=turned(scale), block=(BLOCK, BLOCK), dtype="bfloat16", out=out
        ),
        {"numpy": [with_numpy], "torch": [with_torch]},
    )


def _nibbles(_: Any, x: Any) -> Any:
    return x[:, ::2] & 15 | x[:, 1::2] << 4


def _nibbles_by_words(_: Any, x: Array) -> Array:
    words = x.view(np.uint16) & 0x0F0F
    words |= words >> 4
    return words.astype(np.uint8)


def _spread_by_words(_: Any, x: Array) -> Array:
    words = x.astype(np.uint16)
    words |= words << 4
    words &= 0x0F0F
    return words.view(as_dtype("uint4"))


def to_int4(side: int) -> Recoding:
    x = data.random_array((side, side), "float32")

    def with_numpy(_: Any, x: Array, scale: Array) -> Array:
        wide = _groups(x) / scale[..., None]
        codes = np.rint(wide, wide).clip(-8, 7, wide).astype(np.int8)
        return _nibbles_by_words(np, codes.reshape(x.shape))

    def with_torch(torch: Any, x: Any, scale: Any) -> Any:
        codes = (_groups(x) / scale[..., None]).round_().clamp_(-8, 7).to(torch.int8)
        return _nibbles(torch, codes.view(x.shape))

    return Recoding(
        (x, np.abs(_groups(x)).max(-1) / 7),
        lambda x, scale, out: jt.quantize(
            x, "int4", scale=scale, block=(1, GROUP), pack_dim=1, out=out
        ),
        {"numpy": [with_numpy], "torch": [with_torch]},
    )


def from_int4(side: int) -> Recoding:
    (x, scale), _, peers = to_int4(side)

    def scaled(library: Any, x: Any, scale: Any) -> Any:
        signed = x.view(library.int8)
        codes = library.stack([signed << 4 >> 4, signed >> 4], -1)
        return (_groups(codes) * scale[..., None]).reshape(len(x), -1)

    return Recoding(
        (peers["numpy"][0](np, x, scale), scale),
        lambda x, scale, out: jt.dequantize(
            x, scale=scale, block=(1, GROUP), packed="int4", dtype="float16", out=out
        ),
        {
            "numpy": [lambda *given: scaled(*given).astype(np.float16)],
            "torch": [lambda *given: scaled(*given).half()],
        },
    )


def from_gguf(name: str, side: int) -> Recoding:
    """A block is a float16 scale and 32 values. Of four bits, each byte has values n and n + 16."""
    is_packed = name == "Q4_0"
    stored = data.random_array((side * side // GROUP, 18 if is_packed else 34), "uint8")
    stored[:, :2].view(np.float16)[...] = data.random_array((len(stored), 1), "float16")

    def by_hand(library: Any, stored: Any) -> Any:
        scale, codes = stored[:, :2].view(library.float16), stored[:, 2:]
        if is_packed:
            codes = library.concatenate([codes & 15, codes >> 4], 1) - 8
        return codes.view(library.int8) * library.asarray(scale, dtype=library.float32)

    def with_gguf(_: Any, stored: Array) -> Any:
        import gguf

        rows = stored.reshape(side, -1)
        return gguf.dequantize(rows, gguf.GGMLQuantizationType[name]).reshape(-1, GROUP)

    return Recoding(
        (stored,),
        lambda stored, out: jt.weights.from_gguf(stored, name, out=out),
        {"numpy": [by_hand], "torch": [by_hand], "gguf": [with_gguf]},
    )


def pack_nibbles(side: int) -> Recoding:
    return Recoding(
        (data.random_array((side, side), "uint8"),),
        lambda x, out: jt.pack(x, 4, out=out),
        {"numpy": [_nibbles, _nibbles_by_words], "torch": [_nibbles]},
    )


def unpack_nibbles(side: int) -> Recoding:
    def stacked(library: Any, x: Any) -> Any:
        return library.stack([x & 15, x >> 4], -1).reshape(len(x), -1)

    return Recoding(
        (data.random_array((side, side // 2), "uint8"),),
        lambda x, out: jt.unpack(x, "uint4", out=out),
        {"numpy": [_spread_by_words], "torch": [stacked]},
    )


def pack_bits(side: int) -> Recoding:
    return Recoding(
        (data.random_array((side, side), "bool"),),
        lambda x, out: jt.pack(x, 1, out=out),
        {"numpy": [lambda _, x: np.packbits(x, -1, bitorder="little")]},
    )


def unpack_bits(side: int) -> Recoding:
    return Recoding(
        (data.random_array((side, side // 8), "uint8"),),
        lambda x, out: jt.unpack(x, bool, out=out),
        {"numpy": [lambda _, x: np.unpackbits(x, -1, bitorder="little").view(bool)]},
    )


WEIGHTS: dict[str, Callable[[int], Recoding]] = {
    "float8_to_bf16": partial(from_float8, False),
    "float8_to_bf16_transposed": partial(from_float8, True),
    "bf16_to_float8": to_float8,
    "f32_to_int4_groups": to_int4,
    "int4_groups_to_f16": from_int4,
    "pack_4": pack_nibbles,
    "unpack_4": unpack_nibbles,
    "pack_1": pack_bits,
    "unpack_1": unpack_bits,
    "gguf_q8_0_to_f32": partial(from_gguf, "Q8_0"),
    "gguf_q4_0_to_f32": partial(from_gguf, "Q4_0"),
}
