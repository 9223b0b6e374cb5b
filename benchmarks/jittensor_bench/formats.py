"""Choosing scales, and checkpoints' own formats. Each case allocates its result."""

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import jittensor as jt
from jittensor._dtypes import as_dtype
from jittensor.weights._codebooks import NF4_VALUES
from jittensor.weights._gguf import KINDS
from jittensor_bench import data
from jittensor_bench.data import Array
from jittensor_bench.weights import FLOAT8, Recoding

GROUP = 128

CHOICES = {
    "int4_groups": ("int4", (1, 32), 7),
    "float8_blocks": (FLOAT8, (128, 128), 448),
    "int8_rows": ("int8", (1, -1), 127),
}
"""A type, a block and the type's largest value."""


def _as(library: Any, x: Any, name: str) -> Any:
    return x.astype(name) if library is np else x.to(getattr(library, name))


def _weights(side: int, dtype: str) -> Array:
    return (
        np.random.default_rng(0).standard_normal((side, side), np.float32).astype(as_dtype(dtype))
    )


def choose(name: str, is_given: bool, side: int) -> Recoding:
    """With `is_given`, ours only quantizes, with the scales that it would choose."""
    (dtype, block, highest), x = CHOICES[name], _weights(side, "bfloat16")
    options: dict[str, Any] = {"block": block, "pack_dim": 1 if dtype == "int4" else None}
    scale = jt.dynamic_quantize(x, dtype, **options).scale

    def by_hand(library: Any, x: Any) -> Any:
        blocks = x.reshape(len(scale), block[0], scale.shape[1], -1)
        largest = _as(library, library.amax(abs(blocks), (1, 3)), "float32")
        wide = _as(library, blocks, "float32")
        wide /= (largest / highest)[:, None, :, None]
        if dtype == FLOAT8:
            return _as(library, wide, FLOAT8).reshape(x.shape)
        codes = _as(library, library.round(wide, out=wide), "int8").reshape(x.shape)
        return (
            codes
            if dtype == "int8"
            else (codes[:, ::2] & 15 | codes[:, 1::2] << 4).view(library.uint8)
        )

    def ours(x: Array, _: None) -> Any:
        if is_given:
            return jt.quantize(x, dtype, scale=scale, **options)
        return jt.dynamic_quantize(x, dtype, **options).codes

    return Recoding((x,), ours, {"numpy": [by_hand], "torch": [by_hand]})


def gguf_kind(name: str, writes: bool, side: int) -> Recoding:
    import gguf

    kind, (values, nbytes, _) = gguf.GGMLQuantizationType[name], KINDS[name]
    if writes:
        return Recoding(
            (_weights(side, "float32"),),
            lambda x, _: jt.weights.to_gguf(x, kind),
            {"gguf": [lambda _, x: gguf.quantize(x, kind)]},
        )
    # Any two of these bytes are a normal float16, and any one a moderate exponent.
    stored = data.random_array((side, -(-side // values) * nbytes), "uint8") % 64 + 56
    return Recoding(
        (stored,),
        lambda x, _: jt.weights.from_gguf(x, kind),
        {"gguf": [lambda _, x: gguf.dequantize(x, kind)]},
    )


def _nibbles(library: Any, words: Any, axis: int, order: list[int]) -> Any:
    """Return each word's nibbles as int8, in this order along an axis."""
    shifts = library.asarray([4 * n for n in order], dtype=library.int32)
    shifted = words[:, None] >> shifts[:, None] if axis == 0 else words[..., None] >> shifts
    codes = _as(library, shifted, "int8") & 15
    return codes.reshape(-1, words.shape[1]) if axis == 0 else codes.reshape(len(words), -1)


def words(is_awq: bool, side: int) -> Recoding:
    """Both give float16, as their own code does."""
    order = [0, 4, 1, 5, 2, 6, 3, 7] if is_awq else list(range(8))
    shapes = (side, side // 8) if is_awq else (side // 8, side), (side // GROUP, side // 8)
    rng = np.random.default_rng(0)
    stored = [rng.integers(-(2**31), 2**31, shape, np.int32) for shape in shapes]

    def by_hand(library: Any, qweight: Any, qzeros: Any, scales: Any) -> Any:
        codes = _nibbles(library, qweight, int(is_awq), order).reshape(len(scales), GROUP, side)
        codes -= _nibbles(library, qzeros, 1, order)[:, None] + (0 if is_awq else 1)
        return (codes * scales[:, None]).reshape(side, side)

    read = jt.weights.from_awq if is_awq else jt.weights.from_gptq
    return Recoding(
        (*stored, _weights(side, "float16")[: side // GROUP].copy()),
        lambda qweight, qzeros, scales, _: read(qweight, qzeros, scales, dtype="float16"),
        {"numpy": [by_hand], "torch": [by_hand]},
    )


def codebook(is_nf4: bool, side: int) -> Recoding:
    codes, size = data.random_array((side, side // 2), "uint8"), 64 if is_nf4 else 16
    scale = abs(_weights(side, "float32" if is_nf4 else FLOAT8)[:, : side // size])
    table = NF4_VALUES if is_nf4 else np.arange(16, dtype="u1").view("float4_e2m1fn").astype("f4")
    pairs = np.stack([table.repeat(16), np.tile(table, 16)][:: 1 if is_nf4 else -1], 1)

    def by_hand(library: Any, codes: Any, scale: Any) -> Any:
        indices, both = _as(library, codes.reshape(-1), "int32"), library.asarray(pairs)
        values = both.take(indices, 0) if library is np else both.index_select(0, indices)
        values = values.reshape(side, -1, size)
        values *= (scale if is_nf4 else _as(library, scale, "float32") * 0.25)[..., None]
        return values.reshape(side, side)

    def ours(codes: Array, scale: Array, _: None) -> Any:
        if is_nf4:
            return jt.weights.from_nf4(codes, scale, (side, side))
        return jt.weights.from_nvfp4(codes, scale, 0.25)

    return Recoding((codes, scale), ours, {"numpy": [by_hand], "torch": [by_hand]})


def cases() -> Iterator[tuple[str, Callable[[int], Recoding]]]:
    for name in CHOICES:
        yield f"dynamic_{name}", partial(choose, name, False)
        yield f"given_{name}", partial(choose, name, True)
    yield from {"from_gptq": partial(words, False), "from_awq": partial(words, True)}.items()
    yield from {"from_nf4": partial(codebook, True), "from_nvfp4": partial(codebook, False)}.items()
    if importlib.util.find_spec("gguf"):
        for name in KINDS:
            yield f"from_gguf_{name.lower()}", partial(gguf_kind, name, False)
        for name in "Q4_0", "Q4_1", "Q8_0", "MXFP4":
            yield f"to_gguf_{name.lower()}", partial(gguf_kind, name, True)
