"""Traced calls give the bits of eager ones, for quantizing and for exact integers."""

import numpy as np
import pytest

import jittensor as jt
from tests.api.low_precision import same_bits

_RNG = np.random.default_rng(0)
FLOATS = _RNG.standard_normal((5, 40), np.float32) * np.float32([[0], [1], [1e-6], [300], [1]])
FLOATS[4, 3] = np.inf
BYTES = _RNG.integers(0, 256, (5, 40), np.uint8)
SCALE = np.float32([[0], [0.1], [3], [0], [-2]])
ZERO = np.float32([[np.nan], [1], [2], [-np.inf], [0]])
WORDS = np.array([2**63 - 1, -(2**63), 1700000000123456789, -3, 0])


def chosen(dtype, **options):
    def use(x):
        codes, scale, zero_point = jt.dynamic_quantize(x, dtype, **options)
        packed = dtype if "pack_dim" in options else None
        given = {"scale": scale, "zero_point": zero_point, "block": options.get("block")}
        return jt.dequantize(codes, **given, packed=packed)

    return use


CALLS = {
    "zero scale": (FLOATS, lambda x: jt.quantize(x, "int8", scale=SCALE, zero_point=ZERO)),
    "zero scale back": (BYTES, lambda x: jt.dequantize(x, scale=SCALE, zero_point=ZERO)),
    "fnuz": (FLOATS, lambda x: jt.copy(jt.copy(x, dtype="float8_e4m3fnuz"), dtype="float32")),
    "big": (BYTES, lambda x: jt.unpack(jt.pack(x, 1, 0, bitorder="big"), bool, bitorder="big")),
    "quantize big": (FLOATS, lambda x: jt.quantize(x, "int2", scale=1, pack_dim=0, bitorder="big")),
    "codebook": (
        BYTES,
        lambda x: jt.dequantize(
            x, scale=SCALE, bias=0.3, codebook=FLOATS[1, :16], packed="uint4", bitorder="big"
        ),
    ),
    "absmax": (FLOATS, chosen("float8_e4m3fn", block=(2, 16), scale_dtype="bfloat16")),
    "minmax": (
        FLOATS,
        chosen("int4", block=(1, -1), method="minmax", scale_dtype="f2", pack_dim=1),
    ),
    "whole": (FLOATS[:4], chosen("uint8", method="minmax")),
    "powers": (
        FLOATS,
        chosen("float4_e2m1fn", block=(1, 32), scale_dtype="float8_e8m0fnu", pack_dim=1),
    ),
    "int64": (WORDS, lambda x: jt.copy(x, dtype="int64", bias=-1700000000000000001)),
    "uint64": (WORDS, lambda x: jt.copy(x, dtype="uint64", scale=-2, bias=2**64 - 1)),
    "each": (
        WORDS,
        lambda x: jt.copy(x, dtype="int8", bias=[-n for n in WORDS.tolist()], scale_dim=0),
    ),
    "traced bias": (WORDS, lambda x: jt.copy(x + 1, dtype="float64", scale=-1, bias=x[2])),
}


def with_vmap(use, x):
    torch = pytest.importorskip("torch")
    return torch.vmap(use)(torch.from_numpy(x)[None])[0].numpy()


def with_jit(use, x):
    jax = pytest.importorskip("jax")
    with jax.enable_x64(True):
        return np.asarray(jax.jit(use)(x))


def with_inductor(use, x):
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    return torch.compile(use, fullgraph=True)(torch.from_numpy(x)).numpy()


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("traced", [with_vmap, with_jit])
def test_a_traced_call_gives_the_same_bits(traced, name):
    x, use = CALLS[name]
    same_bits(traced(use, x), use(x))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["minmax", "powers", "int64"])
def test_so_does_a_compiled_one(name):
    x, use = CALLS[name]
    same_bits(with_inductor(use, x), use(x))
