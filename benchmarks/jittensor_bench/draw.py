"""Seeded sizes, dtypes and arrays, for the cases whose shapes change at every call."""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from jittensor_bench import data
from jittensor_bench.data import Array
from jittensor_bench.workloads import Shape

COMMON_DTYPES = ("uint8", "float16", "int32", "float32", "int64", "float64")
FEWEST_ITEMS = 16
SMALL_ITEMS = 16384


class Draw(random.Random):
    """A random generator that also gives arrays, as views of one pool for each dtype."""

    def __init__(
        self,
        seed: int,
        scale: float,
        dtypes: Sequence[str] = COMMON_DTYPES,
        most_items: int = SMALL_ITEMS,
    ) -> None:
        super().__init__(seed)
        self.dtypes = dtypes
        self._scale = scale
        self._most_items = most_items
        self._pools: dict[str, Array] = {}

    def scaled(self, length: int) -> int:
        return max(1, round(length * self._scale))

    def length(self, low: int, high: int) -> int:
        """Draw the one extent of an array that follows the benchmark's scale."""
        return self.scaled(self.randrange(low, high))

    def shape(self, rank: int, cell: int = 1) -> Shape:
        """Draw extents of 2 or more, for a log-uniform size if each place holds `cell` items."""
        items = FEWEST_ITEMS * (self._most_items / FEWEST_ITEMS) ** self.random() * self._scale
        shares = [self.uniform(1, 4) for _ in range(rank)]
        return tuple(max(2, round((items / cell) ** (share / sum(shares)))) for share in shares)

    def dtype(self) -> str:
        return self.choice(self.dtypes)

    def array(self, *shape: int, dtype: str = "float32") -> Array:
        size = math.prod(shape)
        if dtype not in self._pools or self._pools[dtype].size < size:
            self._pools[dtype] = data.random_array((1 << size.bit_length(),), dtype)
        return self._pools[dtype][:size].reshape(shape)

    def any_array(self, lowest_rank: int = 2, highest_rank: int = 4) -> Array:
        return self.array(*self.shape(self.randint(lowest_rank, highest_rank)), dtype=self.dtype())

    def arrays(self, shapes: Sequence[Shape], dtype: str = "float32") -> list[Array]:
        """Return arrays that share no items, so that a check sees any two of them exchanged."""
        ends = np.cumsum([math.prod(shape) for shape in shapes]).tolist()
        pool = self.array(ends[-1], dtype=dtype)
        spans = zip([0, *ends], ends, shapes, strict=False)
        return [pool[start:end].reshape(shape) for start, end, shape in spans]

    def indices(self, count: int, bound: int) -> Array:
        return np.array(self.choices(range(bound), k=count), np.int64)

    def with_axis(self, x: Array) -> tuple[Any, ...]:
        return x, self.randrange(x.ndim)
