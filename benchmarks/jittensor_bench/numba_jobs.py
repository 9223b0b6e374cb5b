"""A Numba user's jobs: our calls inside `njit`, and a function fused into a move."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import jittensor as jt
from jittensor._numba import register
from jittensor_bench import cpu, data
from jittensor_bench.data import Array
from jittensor_bench.measure import OURS
from jittensor_bench.timing import Action, Trial
from jittensor_bench.transforms import resized
from jittensor_bench.workloads import TTC57, Permutation, Shape

FROM_PYTHON = "python"
"""The same call of ours, made from Python."""

LOOPED_CALLS = 1000
ALPHA, BETA = np.float32(2), np.float32(0.5)


def import_numba() -> Any:
    """Return Numba, with jittensor's number of threads."""
    import numba

    register()  # Numba does this itself, except in a checkout that has not been installed.
    numba.set_num_threads(min(jt.get_num_threads(), numba.config.NUMBA_NUM_THREADS))
    return numba


def _floats(shape: Shape, dtype: str) -> Array:
    """Small whole numbers, so that every order of the arithmetic gives the same result."""
    return np.random.default_rng(0).integers(100, size=shape, dtype="u1").astype(dtype)


def _trial(
    setups: dict[str, Callable[[], Action]], right: Array, nbytes: int, baseline: str | None = None
) -> Trial:
    def calls(contender: str) -> list[Action]:
        if contender == baseline == "copy":
            return cpu.contiguous_copies(nbytes // 2, allocates=False)
        return [setups[contender]()] if contender in setups else []

    return Trial(calls, lambda call: np.array_equal(np.asarray(call()), right), nbytes, baseline)


def permute_in_njit(shape: Shape, dims: Shape, count: int, has_out: bool, scale: float) -> Trial:
    x = _floats(resized(shape, scale) if count == 1 else shape, "float32")
    right = x.transpose(dims).copy()
    out = np.empty_like(right) if has_out else None

    def ours(x: Array, out: Any) -> Any:
        for _ in range(count):
            result = jt.permute(x, dims, out=out)
        return result

    def theirs(x: Array) -> Any:
        for _ in range(count):
            result = np.ascontiguousarray(x.transpose(dims))
        return result

    setups: dict[str, Callable[[], Action]] = {
        OURS: lambda: partial(import_numba().njit(ours), x, out),
        FROM_PYTHON: lambda: partial(ours, x, out),
        "numba": lambda: partial(import_numba().njit(theirs), x),
    }
    return _trial(setups, right, 0, FROM_PYTHON)


def _twice_minus(a: Any, b: Any) -> Any:
    return a + a - b


def with_transpose(shape: Shape, dims: Shape, dtype: str, scale: float) -> Trial:
    """`a + a - b`, where `b` is a transposed view of `a`. The result is allocated."""
    a = _floats((max(2, round(shape[0] * scale ** (1 / len(shape)))),) * len(shape), dtype)
    b = a.transpose(dims)

    def numexpr() -> Action:
        import numexpr

        numexpr.set_num_threads(jt.get_num_threads())
        return partial(numexpr.evaluate, "a + a - b", {"a": a, "b": b})

    def vectorized() -> Action:
        signature = f"{dtype}({dtype}, {dtype})"
        return partial(import_numba().vectorize([signature], target="parallel")(_twice_minus), a, b)

    def torch(compiles: bool) -> Action:
        torch = cpu.import_torch()

        def job(x: Any) -> Any:
            return _twice_minus(x, x.permute(dims))

        return partial(torch.compile(job, dynamic=False) if compiles else job, torch.from_numpy(a))

    def jax() -> Action:
        os.environ["PJRT_NPROC"] = str(jt.get_num_threads())
        import jax

        jax.config.update("jax_enable_x64", True)
        job, own = jax.jit(lambda x: _twice_minus(x, x.transpose(dims))), jax.device_put(a)
        return lambda: job(own).block_until_ready()

    setups: dict[str, Callable[[], Action]] = {
        OURS: lambda: partial(jt.elementwise, _twice_minus, a, b),
        "numpy": lambda: partial(_twice_minus, a, b),
        "numexpr": numexpr,
        "numba": vectorized,
        "torch": partial(torch, False),
        "inductor": partial(torch, True),
        "jax": jax,
    }
    return _trial(setups, _twice_minus(a, b), 3 * a.nbytes)


def scaled_transpose(case: Permutation, scale: float) -> Trial:
    """HPTT's operation. As there, its rate counts `out` as both read and written."""
    x = _floats(resized(case.shape, scale), case.dtype).transpose(case.dims)
    out = np.empty(x.shape, x.dtype)

    def ours() -> Any:
        return jt.elementwise(lambda x, y, a, b: a * x + b * y, x, out, ALPHA, BETA, out=out)

    def is_right(call: Action) -> bool:
        out.fill(4)
        return np.array_equal(call(), ALPHA * x + BETA * 4)

    setups: dict[str, Callable[[], Action]] = {
        OURS: lambda: ours,
        "numpy": lambda: lambda: np.add(ALPHA * x, BETA * out, out=out),
    }
    return _trial(setups, out, 3 * out.nbytes, "copy")._replace(is_right=is_right)


def _decoder(ours: Action, loop: Callable[..., Any], packed: Array, out: Array) -> Trial:
    """Compare a decoder that fills `out` with a hand-written loop on the same threads."""
    theirs = partial(import_numba().njit(loop, parallel=True), packed, out)
    theirs()
    right = out.copy()

    def is_right(call: Action) -> bool:
        out.fill(0)
        call()
        return np.allclose(out, right, atol=1e-6)

    setups: dict[str, Callable[[], Action]] = {OURS: lambda: ours, "numba": lambda: theirs}
    return _trial(setups, right, packed.nbytes + out.nbytes)._replace(is_right=is_right)


def twelve_bit_pixels(scale: float) -> Trial:
    packed = data.random_array((max(1, int(6e6 * scale)), 3), "uint8")
    pixels, prange = np.empty(2 * len(packed), np.uint16), import_numba().prange

    def loop(packed: Array, pixels: Array) -> None:
        for n in prange(len(packed)):
            pixels[2 * n] = packed[n, 0] | (packed[n, 1] & 15) << 8
            pixels[2 * n + 1] = packed[n, 1] >> 4 | packed[n, 2] << 4

    def pair(a: int, b: int, c: int) -> int:
        return a | (b & 15) << 8 | (b >> 4 | c << 4) << 16

    ours = partial(jt.elementwise, pair, *packed.T, out=pixels.view("<u4"))
    return _decoder(ours, loop, packed, pixels)


def pcm_24(scale: float) -> Trial:
    frames = data.random_array((max(1, int(48000 * 60 * scale)), 2, 3), "uint8")
    planar, prange = np.empty((2, len(frames)), np.float32), import_numba().prange

    def loop(frames: Array, planar: Array) -> None:
        for n in prange(len(frames)):
            for channel in range(2):
                low, middle = frames[n, channel, 0], frames[n, channel, 1]
                word = np.int32(low << 8 | middle << 16 | frames[n, channel, 2] << 24)
                planar[channel, n] = np.float32(word) * np.float32(2**-31)

    def samples(a: int, b: int, c: int) -> Any:
        left, right = np.int32(a << 8 | b << 24), np.int32(b & 0xFF00 | c << 16)
        return np.float32(left) * np.float32(2**-31), np.float32(right) * np.float32(2**-31)

    words = frames.reshape(-1, 6).view("<u2")
    ours = partial(jt.elementwise, samples, *words.T, out=tuple(planar))
    return _decoder(ours, loop, frames, planar)


def _rgb(y: int, u: int, v: int) -> Any:
    real = np.float32
    luma = (real(y) - real(16)) * real(1 / 219)
    blue, red = (real(u) - real(128)) * real(1 / 224), (real(v) - real(128)) * real(1 / 224)
    green = luma - real(0.344) * blue - real(0.714) * red
    return luma + real(1.402) * red, green, luma + real(1.772) * blue


def nv12(scale: float) -> Trial:
    height, width = (2 * max(1, round(half * scale**0.5)) for half in (540, 960))
    frame = data.random_array((height * 3 // 2, width), "uint8")
    planes, prange, rgb = (
        np.empty((3, height, width), "f4"),
        import_numba().prange,
        import_numba().njit(_rgb),
    )

    def loop(frame: Array, planes: Array) -> None:
        for row in prange(height):
            chroma = frame[height + row // 2]
            for n in range(width):
                colour = rgb(frame[row, n], chroma[n & -2], chroma[n | 1])
                planes[0, row, n], planes[1, row, n], planes[2, row, n] = colour

    blocks = height // 2, 2, width // 2, 2
    chroma = frame[height:].reshape(height // 2, 1, width // 2, 2)
    inputs = frame[:height].reshape(blocks), chroma[..., :1], chroma[..., 1:]
    ours = partial(jt.elementwise, _rgb, *inputs, out=tuple(planes.reshape(3, *blocks)))
    return _decoder(ours, loop, frame, planes)


def small_function(scale: float) -> Trial:
    a = _floats((4, 4), "float64")
    setups: dict[str, Callable[[], Action]] = {
        OURS: lambda: partial(jt.elementwise, _twice_minus, a, a.T),
        "numpy": lambda: partial(_twice_minus, a, a.T),
    }
    return _trial(setups, _twice_minus(a, a.T), 0)


_MAPS = (32, 64, 56, 56), (0, 2, 3, 1)
CASES: dict[str, Callable[[float], Trial]] = {
    "njit_large_permute": partial(permute_in_njit, *_MAPS, 1, False),
    "njit_large_permute_out": partial(permute_in_njit, *_MAPS, 1, True),
    "njit_1000_small_permutes": partial(permute_in_njit, (3, 4, 5), (2, 0, 1), LOOPED_CALLS, True),
    "with_transpose_f64": partial(with_transpose, (4000,) * 2, (1, 0), "float64"),
    "with_transpose_f32": partial(with_transpose, (4096,) * 2, (1, 0), "float32"),
    "with_transpose_4d": partial(with_transpose, (64,) * 4, (3, 2, 1, 0), "float32"),
    "decode_twelve_bit_pixels": twelve_bit_pixels,
    "decode_pcm_24": pcm_24,
    "decode_nv12": nv12,
    "small_function": small_function,
    **{f"hptt_{case.name}": partial(scaled_transpose, case) for case in TTC57},
}
