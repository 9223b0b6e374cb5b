"""The permutes that are measured, each as `np.transpose(x, dims)` of a C-contiguous `x`."""

import itertools
import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Shape = tuple[int, ...]


class Permutation(NamedTuple):
    name: str
    dtype: str
    shape: Shape
    dims: Shape


# From vision, language, audio and volume work.
EVERYDAY = [
    Permutation("hwc_to_chw_u8", "uint8", (1080, 1920, 3), (2, 0, 1)),
    Permutation("chw_to_hwc_u8", "uint8", (3, 1080, 1920), (1, 2, 0)),
    Permutation("nhwc_to_nchw_batch_u8", "uint8", (64, 224, 224, 3), (0, 3, 1, 2)),
    Permutation("nhwc_to_nchw_batch_f32", "float32", (32, 224, 224, 3), (0, 3, 1, 2)),
    Permutation("hwc_to_chw_f64", "float64", (1366, 800, 3), (2, 0, 1)),
    Permutation("nchw_to_nhwc_56", "float32", (32, 64, 56, 56), (0, 2, 3, 1)),
    Permutation("nhwc_to_nchw_56", "float32", (32, 56, 56, 64), (0, 3, 1, 2)),
    Permutation("nchw_to_nhwc_7", "float32", (64, 2048, 7, 7), (0, 2, 3, 1)),
    Permutation("nchw_to_nhwc_f16", "float16", (16, 128, 56, 56), (0, 2, 3, 1)),
    Permutation("nchw_to_nhwc_i8", "int8", (32, 256, 28, 28), (0, 2, 3, 1)),
    Permutation("ncdhw_to_ndhwc", "float32", (2, 32, 32, 64, 64), (0, 2, 3, 4, 1)),
    Permutation("one_map_in_cache", "float32", (1, 64, 28, 28), (0, 2, 3, 1)),
    Permutation("oihw_to_hwio", "float32", (512, 512, 3, 3), (2, 3, 1, 0)),
    Permutation("oihw_to_ohwi", "float32", (512, 512, 3, 3), (0, 2, 3, 1)),
    Permutation("heads_split", "float16", (8, 1024, 16, 64), (0, 2, 1, 3)),
    Permutation("keys_t", "float16", (8, 1024, 16, 64), (0, 2, 3, 1)),
    Permutation("linear_f16", "float16", (4096, 11008), (1, 0)),
    Permutation("pow2_f32", "float32", (4096, 4096), (1, 0)),
    Permutation("odd_f32", "float32", (4097, 4099), (1, 0)),
    Permutation("tall_f64", "float64", (65536, 128), (1, 0)),
    Permutation("vol_f64", "float64", (257, 257, 257), (2, 1, 0)),
    Permutation("vol_u16", "uint16", (300, 512, 512), (2, 1, 0)),
    Permutation("stereo_i16", "int16", (1440000, 2), (1, 0)),
    Permutation("pixel_shuffle", "float32", (1, 64, 2, 2, 135, 240), (0, 1, 4, 2, 5, 3)),
    Permutation("patchify", "float32", (32, 3, 16, 14, 16, 14), (0, 2, 4, 1, 3, 5)),
    Permutation("rgb_rotate", "uint8", (2160, 3840, 3), (1, 0, 2)),
    Permutation("qubits", "complex64", (2,) * 22, tuple(range(21, -1, -1))),
]

# The 57 transpositions of the HPTT benchmark (github.com/springer13/hptt), restated row-major.
TTC57 = [
    Permutation("ttc01", "float32", (7264, 7264), (1, 0)),
    Permutation("ttc02", "float32", (1216, 43408), (1, 0)),
    Permutation("ttc03", "float32", (43408, 1216), (1, 0)),
    Permutation("ttc04", "float32", (384, 384, 368), (1, 0, 2)),
    Permutation("ttc05", "float32", (384, 64, 2144), (1, 0, 2)),
    Permutation("ttc06", "float32", (2307, 64, 368), (1, 0, 2)),
    Permutation("ttc07", "float32", (355, 384, 384), (0, 2, 1)),
    Permutation("ttc08", "float32", (59, 384, 2320), (0, 2, 1)),
    Permutation("ttc09", "float32", (59, 2320, 384), (0, 2, 1)),
    Permutation("ttc10", "float32", (384, 355, 384), (2, 1, 0)),
    Permutation("ttc11", "float32", (384, 59, 2320), (2, 1, 0)),
    Permutation("ttc12", "float32", (2320, 59, 384), (2, 1, 0)),
    Permutation("ttc13", "float32", (96, 75, 96, 80), (2, 1, 0, 3)),
    Permutation("ttc14", "float32", (96, 75, 16, 464), (2, 1, 0, 3)),
    Permutation("ttc15", "float32", (582, 75, 16, 80), (2, 1, 0, 3)),
    Permutation("ttc16", "float32", (75, 96, 75, 96), (3, 0, 2, 1)),
    Permutation("ttc17", "float32", (75, 96, 12, 608), (3, 0, 2, 1)),
    Permutation("ttc18", "float32", (75, 608, 12, 96), (3, 0, 2, 1)),
    Permutation("ttc19", "float32", (75, 96, 75, 96), (2, 0, 3, 1)),
    Permutation("ttc20", "float32", (75, 96, 12, 608), (2, 0, 3, 1)),
    Permutation("ttc21", "float32", (75, 608, 12, 96), (2, 0, 3, 1)),
    Permutation("ttc22", "float32", (75, 75, 96, 96), (1, 0, 3, 2)),
    Permutation("ttc23", "float32", (75, 12, 96, 608), (1, 0, 3, 2)),
    Permutation("ttc24", "float32", (75, 12, 608, 96), (1, 0, 3, 2)),
    Permutation("ttc25", "float32", (96, 75, 75, 96), (3, 2, 1, 0)),
    Permutation("ttc26", "float32", (96, 75, 12, 608), (3, 2, 1, 0)),
    Permutation("ttc27", "float32", (608, 75, 12, 96), (3, 2, 1, 0)),
    Permutation("ttc28", "float32", (48, 28, 28, 48, 32), (1, 3, 2, 0, 4)),
    Permutation("ttc29", "float32", (48, 28, 28, 8, 176), (1, 3, 2, 0, 4)),
    Permutation("ttc30", "float32", (298, 28, 28, 8, 32), (1, 3, 2, 0, 4)),
    Permutation("ttc31", "float32", (28, 48, 28, 28, 48), (4, 0, 3, 2, 1)),
    Permutation("ttc32", "float32", (28, 48, 28, 4, 352), (4, 0, 3, 2, 1)),
    Permutation("ttc33", "float32", (28, 352, 28, 4, 48), (4, 0, 3, 2, 1)),
    Permutation("ttc34", "float32", (28, 28, 48, 28, 48), (1, 3, 0, 4, 2)),
    Permutation("ttc35", "float32", (28, 28, 48, 4, 352), (1, 3, 0, 4, 2)),
    Permutation("ttc36", "float32", (28, 28, 352, 4, 48), (1, 3, 0, 4, 2)),
    Permutation("ttc37", "float32", (28, 28, 28, 48, 48), (2, 0, 4, 1, 3)),
    Permutation("ttc38", "float32", (28, 28, 4, 48, 352), (2, 0, 4, 1, 3)),
    Permutation("ttc39", "float32", (28, 28, 4, 352, 48), (2, 0, 4, 1, 3)),
    Permutation("ttc40", "float32", (48, 28, 28, 28, 48), (4, 3, 2, 1, 0)),
    Permutation("ttc41", "float32", (48, 28, 28, 4, 352), (4, 3, 2, 1, 0)),
    Permutation("ttc42", "float32", (352, 28, 28, 4, 48), (4, 3, 2, 1, 0)),
    Permutation("ttc43", "float32", (15, 15, 32, 15, 32, 16), (4, 1, 0, 3, 2, 5)),
    Permutation("ttc44", "float32", (15, 15, 32, 15, 10, 48), (4, 1, 0, 3, 2, 5)),
    Permutation("ttc45", "float32", (15, 15, 103, 15, 10, 16), (4, 1, 0, 3, 2, 5)),
    Permutation("ttc46", "float32", (15, 15, 32, 15, 15, 32), (1, 4, 0, 5, 3, 2)),
    Permutation("ttc47", "float32", (15, 15, 32, 15, 5, 112), (1, 4, 0, 5, 3, 2)),
    Permutation("ttc48", "float32", (15, 15, 112, 15, 5, 32), (1, 4, 0, 5, 3, 2)),
    Permutation("ttc49", "float32", (15, 15, 15, 32, 15, 32), (2, 0, 4, 1, 5, 3)),
    Permutation("ttc50", "float32", (15, 15, 15, 32, 5, 112), (2, 0, 4, 1, 5, 3)),
    Permutation("ttc51", "float32", (15, 15, 15, 112, 5, 32), (2, 0, 4, 1, 5, 3)),
    Permutation("ttc52", "float32", (15, 15, 32, 15, 15, 32), (1, 5, 4, 0, 3, 2)),
    Permutation("ttc53", "float32", (15, 15, 32, 15, 5, 112), (1, 5, 4, 0, 3, 2)),
    Permutation("ttc54", "float32", (15, 15, 112, 15, 5, 32), (1, 5, 4, 0, 3, 2)),
    Permutation("ttc55", "float32", (32, 15, 15, 15, 15, 32), (5, 4, 3, 2, 1, 0)),
    Permutation("ttc56", "float32", (32, 15, 15, 15, 5, 112), (5, 4, 3, 2, 1, 0)),
    Permutation("ttc57", "float32", (112, 15, 15, 15, 5, 32), (5, 4, 3, 2, 1, 0)),
]

EVERYDAY_BYTES = (256 << 10, 64 << 20)


def everyday(seed: int) -> list[Permutation]:
    """Return the fixed list for seed 0. Any other draws such permutes, of 256 KiB to 64 MiB."""
    if seed == 0:
        return EVERYDAY
    rng, (low, high), cases = random.Random(seed), EVERYDAY_BYTES, []
    for kind, (dtypes, axes, dims) in _everyday_kinds(rng).items():
        dtype = rng.choice(dtypes)
        items = low * (high / low) ** rng.random() / np.dtype(dtype).itemsize
        free = items / math.prod(filter(None, axes))
        side = free ** (1 / axes.count(None))
        shape = tuple(axis or max(2, round(side * 2 ** rng.uniform(-0.5, 0.5))) for axis in axes)
        cases.append(Permutation(f"{kind}_{dtype}_{_spelled(shape)}", dtype, shape, dims))
    return cases


def _everyday_kinds(
    rng: random.Random,
) -> dict[str, tuple[Sequence[str], tuple[int | None, ...], Shape]]:
    """Return each kind's dtypes, extents and order. An extent of None grows with the size."""

    def one_of(*extents: int) -> int:
        return rng.choice(extents)

    def channels() -> int:
        return one_of(24, 32, 48, 64, 96, 128, 160, 256)

    pixels, floats = ("uint8", "uint8", "uint16", "float32"), ("float16", "float32")
    maps, anything = (*floats, "int8"), ("uint8", "int16", "float32", "float64")
    side, taps, patch, window = one_of(14, 20, 28), one_of(3, 5), one_of(8, 16), one_of(7, 8)
    return {
        "hwc_to_chw": (pixels, (None, None, 3), (2, 0, 1)),
        "chw_to_hwc": (pixels, (3, None, None), (1, 2, 0)),
        "split_rgba": (pixels, (None, None, 4), (2, 0, 1)),
        "merge_rgba": (pixels, (4, None, None), (1, 2, 0)),
        "transpose_image": (pixels, (None, None, one_of(3, 4)), (1, 0, 2)),
        "video_to_cthw": (pixels, (one_of(8, 16), None, None, 3), (3, 0, 1, 2)),
        "bands_last": (("uint16", "float32"), (rng.randint(5, 13), None, None), (1, 2, 0)),
        "nchw_to_nhwc": (maps, (one_of(1, 4, 8), channels(), None, None), (0, 2, 3, 1)),
        "nhwc_to_nchw": (maps, (one_of(1, 4, 8), None, None, channels()), (0, 3, 1, 2)),
        "small_maps_to_nhwc": (maps, (None, channels(), side, side), (0, 2, 3, 1)),
        "oihw_to_hwio": (floats, (None, None, taps, taps), (2, 3, 1, 0)),
        "oihw_to_ohwi": (floats, (None, None, taps, taps), (0, 2, 3, 1)),
        "hwio_to_oihw": (floats, (taps, taps, None, None), (3, 2, 0, 1)),
        "space_to_depth": (floats, (one_of(3, 16, 64), None, 2, None, 2), (0, 2, 4, 1, 3)),
        "depth_to_space": (floats, (one_of(3, 16, 64), 2, 2, None, None), (0, 3, 1, 4, 2)),
        "patches": (floats, (3, None, patch, None, patch), (1, 3, 0, 2, 4)),
        "windows": (floats, (None, window, None, window, channels()), (0, 2, 1, 3, 4)),
        "split_heads": (floats, (None, one_of(8, 12, 32), one_of(64, 80, 128)), (1, 0, 2)),
        "transpose_keys": (floats, (None, one_of(8, 12, 32), one_of(64, 80, 128)), (1, 2, 0)),
        "transpose_matrix": (anything, (None, None), (1, 0)),
        "table_to_columns": (("float32", "float64"), (None, rng.randint(5, 200)), (1, 0)),
        "audio_to_planar": (("int16", "float32"), (None, one_of(2, 6, 8)), (1, 0)),
        "spectrograms": (floats, (one_of(4, 16), one_of(80, 128, 257), None), (0, 2, 1)),
        "time_last": (("int16", "float32"), (None, None, None), (1, 2, 0)),
        "reverse_volume": (anything, (None, None, None), (2, 1, 0)),
    }


def _spelled(shape: Shape) -> str:
    return "x".join(map(str, shape))


MAP_DTYPES = ("uint8", "float16", "float32", "float64")
MAP_KILOBYTES = (
    10,
    30,
    100,
    200,
    400,
    800,
    1500,
    3000,
    6000,
    10**4,
    20_000,
    40_000,
    200_000,
    10**6,
)


def matrices(seed: int) -> list[Permutation]:
    """Return 2-D transposes of every size. Seed 0 has near squares, and any other draws shapes."""
    rng = random.Random(seed)
    return [
        _matrix(*case, stretch=2 ** rng.uniform(-1, 1) if seed else 1.05)
        for case in itertools.product(MAP_DTYPES, MAP_KILOBYTES, ("even", "odd"))
    ]


def _matrix(dtype: str, kilobytes: int, sides: str, stretch: float) -> Permutation:
    """Even sides are whole cache lines."""
    item = np.dtype(dtype).itemsize
    side, line = math.sqrt(1000 * kilobytes / item), 64 // item
    shape = tuple(
        int(extent) | 1 if sides == "odd" else round(extent / line) * line
        for extent in (side * stretch, side / stretch)
    )
    return Permutation(f"{dtype}_{sides}_{kilobytes}KB", dtype, shape, (1, 0))


SWEEP_CASES = 60
SWEEP_BYTES = (64 << 10, 200 << 20)
SWEEP_DTYPES = ("uint8", "int16", "float32", "float64", "complex128")


def sweep(seed: int) -> list[Permutation]:
    """Draw permutes of rank 2 to 8, with odd or power-of-two extents and log-uniform sizes."""
    rng = random.Random(seed)
    return [_draw(rng, number) for number in range(SWEEP_CASES)]


def _draw(rng: random.Random, number: int) -> Permutation:
    dtype, rank = rng.choice(SWEEP_DTYPES), rng.randint(2, 8)
    itemsize = np.dtype(dtype).itemsize
    low, high = SWEEP_BYTES
    shape: Shape = ()
    while not low <= math.prod(shape) * itemsize <= high:
        shape = _draw_shape(rng, rank, low * (high / low) ** rng.random() / itemsize)
    dims = list(range(rank))
    while dims == sorted(dims):
        rng.shuffle(dims)
    name = f"{number:02}_{dtype}_{_spelled(shape)}_to_{''.join(map(str, dims))}"
    return Permutation(name, dtype, shape, tuple(dims))


def _draw_shape(rng: random.Random, rank: int, size: float) -> Shape:
    """Return about `size` items. Every third shape has 2 to 16 channels, first or last."""
    channels = [rng.randint(2, 16)] if rng.random() < 1 / 3 else []
    shares = [rng.uniform(1, 3) for _ in range(rank - len(channels))]
    ideal = [(size / math.prod(channels)) ** (share / sum(shares)) for share in shares]
    odd_share = rng.choice((0, 0.5, 1))
    extents = [
        max(3, int(extent) | 1) if rng.random() < odd_share else 2 ** round(math.log2(extent + 1))
        for extent in ideal
    ]
    return (*channels, *extents) if rng.random() < 0.5 else (*extents, *channels)
