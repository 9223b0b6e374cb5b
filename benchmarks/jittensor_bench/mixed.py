"""A seeded sweep of gathers, joins, pads, casts and views, and some well-known such jobs."""

import math
import random
from collections.abc import Callable
from functools import partial

import numpy as np

from jittensor_bench import assembling
from jittensor_bench.assembling import random_indices
from jittensor_bench.transforms import Transform, resized
from jittensor_bench.workloads import Shape

CASES_OF_A_KIND = 6
RESULT_BYTES = (64 << 10, 48 << 20)
SOURCE_BYTES = 128 << 20
"""The most that a gather picks from."""
DTYPES = ("uint8", "uint8", "int16", "float16", "float32", "float32", "int64", "float64")
CASTS = {
    "uint8": ("float32", "float16", "int64"),
    "int16": ("float32", "int32"),
    "float16": ("float32",),
    "float32": ("float16", "float64"),
    "int64": ("int32", "float32"),
    "float64": ("float32",),
}
FRAME = (1080, 1920)


class _Draw(random.Random):
    """Draws one transform of each kind, whose result has about `items` of `dtype`."""

    def __init__(self, name: str, dtype: str, nbytes: float) -> None:
        super().__init__(name)
        self.dtype, self.items = dtype, nbytes / np.dtype(dtype).itemsize

    def between(self, low: float, high: float) -> int:
        return round(low * math.pow(high / low, self.random()))

    def shape(self, rank: int, cell: float = 1) -> Shape:
        """Draw extents, if each place stands for `cell` items of the result."""
        shares = [self.uniform(1, 2) for _ in range(rank)]
        places = self.items / cell
        return tuple(max(4, round(places ** (share / sum(shares)))) for share in shares)

    def image(self) -> Shape:
        channels = self.choice([3, 3, 4, self.between(2, 64)])
        return (*self.shape(2, channels), channels)

    def source_times(self) -> float:
        """Draw how many times as large as its result the source of a gather is."""
        most = SOURCE_BYTES / (self.items * np.dtype(self.dtype).itemsize)
        return min(self.between(1, 200) / 4, most)

    def rows(self) -> Transform:
        width = self.between(2, 2048)
        (count,) = self.shape(1, width)
        rows = math.ceil(count * self.source_times())
        return assembling.index_select((rows, width), self.dtype, 0, random_indices((count,), rows))

    def columns(self) -> Transform:
        rows, count = self.shape(2)
        width = math.ceil(count * self.source_times())
        indices = random_indices((count,), width)
        return assembling.index_select((rows, width), self.dtype, 1, indices)

    def singles(self) -> Transform:
        bound = self.between(16, 1 << 22)
        indices = random_indices(self.shape(1), bound, self.choice(["int32", "int64"]))
        return assembling.index_select((bound,), self.dtype, 0, indices)

    def lookup(self) -> Transform:
        return assembling.lookup(self.shape(2), self.dtype)

    def channels(self) -> Transform:
        count = self.choice([3, 4, 4, self.randint(5, 16)])
        picks = self.sample(range(count), self.randint(2, min(count, 6)))
        return assembling.channels((*self.shape(2, len(picks)), count), self.dtype, picks)

    def along(self) -> Transform:
        rows, count = self.shape(2)
        width = math.ceil(count * self.source_times())
        return assembling.take_along((rows, width), self.dtype, count)

    def concat(self) -> Transform:
        count = self.between(2, 16)
        shape = self.choice([self.shape(2), self.shape(3), self.image()])
        dim = self.randrange(len(shape))
        lengths = [math.ceil(shape[dim] / count * self.uniform(0.3, 1.7)) for _ in range(count)]
        return assembling.concat(shape, self.dtype, dim, lengths)

    def stack(self) -> Transform:
        count = self.between(2, 32)
        return assembling.stack(self.shape(2, count), self.dtype, self.choice([0, 1, 2, 2]), count)

    def pad(self) -> Transform:
        channels_last = self.random() < 0.5
        shape = self.image() if channels_last else self.shape(3)
        most = min(16, *(shape[:2] if channels_last else shape[1:])) - 1
        border = tuple(self.between(1, most) for _ in range(4))
        mode = self.choice(["constant", "constant", "edge", "reflect"])
        return assembling.pad(shape, self.dtype, mode, border, channels_last)

    def cast(self) -> Transform:
        view = self.choice([lambda x: x, lambda x: x[1:-1, 1:-1], lambda x: x.swapaxes(0, 1)])
        return assembling.cast(self.shape(2), self.dtype, self.choice(CASTS[self.dtype]), view)

    def sliced(self) -> Transform:
        shape = self.choice([self.shape(2), self.shape(3), self.image()])
        key = [slice(None)] * len(shape)
        for axis in self.sample(range(len(shape)), self.randint(1, 2)):
            key[axis] = self.choice([slice(1, None), slice(0, None, 2), slice(0, None, 3)])
        grown = tuple(n * (cut.step or 1) for n, cut in zip(shape, key, strict=True))
        return assembling.sliced(grown, self.dtype, tuple(key))

    def flip(self) -> Transform:
        shape = self.choice([self.shape(2), self.image()])
        return assembling.flip(shape, self.dtype, self.randrange(len(shape)))

    def broadcast(self) -> Transform:
        shape = self.choice([self.shape(3), self.image()])
        return assembling.broadcast(shape, self.dtype, self.choice([0, 1, 2, 2]))


KINDS = (
    *(_Draw.rows, _Draw.columns, _Draw.singles, _Draw.lookup, _Draw.channels, _Draw.along),
    *(_Draw.concat, _Draw.stack, _Draw.pad, _Draw.cast, _Draw.sliced, _Draw.flip, _Draw.broadcast),
)


def sweep(seed: int) -> dict[str, Callable[[float], Transform]]:
    """Draw cases of every kind, with log-uniform sizes, each from its own part of the range."""
    rng, (low, high), cases = random.Random(seed), RESULT_BYTES, {}
    for kind in KINDS:
        for number in range(CASES_OF_A_KIND):
            dtype = rng.choice(DTYPES)
            nbytes = low * (high / low) ** ((number + rng.random()) / CASES_OF_A_KIND)
            name = f"{kind.__name__}_{dtype}_{nbytes / 1024:.0f}KiB"
            cases[name] = partial(_drawn, kind, f"{seed} {name}", dtype, nbytes)
    return dict(cases)


def _drawn(
    kind: Callable[[_Draw], Transform], name: str, dtype: str, nbytes: float, scale: float
) -> Transform:
    return kind(_Draw(name, dtype, nbytes * scale))


def _items(dtype: str, bound: int, scale: float) -> Transform:
    indices = random_indices(resized((10**6,), scale), bound)
    return assembling.index_select((bound,), dtype, 0, indices)


GATHERS: dict[str, Callable[[float], Transform]] = {
    "lookup_table_u8": lambda scale: assembling.lookup(resized(FRAME, scale), "uint8"),
    "lookup_table_f32": lambda scale: assembling.lookup(resized(FRAME, scale), "float32"),
    "bgra_to_rgb": lambda scale: assembling.channels(
        (*resized(FRAME, scale), 4), "uint8", (2, 1, 0)
    ),
    "grey_to_rgb": lambda scale: assembling.broadcast((*resized(FRAME, scale), 3), "uint8", 2),
    "stack_planes_u8": lambda scale: assembling.stack(resized(FRAME, scale), "uint8", 2, 3),
    "items_of_4000_f64": partial(_items, "float64", 4000),
}
