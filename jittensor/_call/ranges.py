"""The pieces of a call that finds each block's range, and from it a pair by a `ScaleRule`.

A kernel takes blocks of limited size. The lowest and highest values of a larger block's parts go
into a temporary, and those are values whose range is the block's.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jittensor._arrays.kind import ALIGN_FROM
from jittensor._arrays.streams import Queue
from jittensor._call.operation import CONSTANT, PIECES, QUANTIZED, Operation, Recipe
from jittensor._call.packing import Packing, nests_of
from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View, broadcast
from jittensor_kernels import entry
from jittensor_kernels.conversions import is_swapped
from jittensor_kernels.move import CODEBOOK_ENTRIES, RANGE_VALUES, Conversion, Formula
from jittensor_kernels.scale_rule import ScaleRule

FLOAT32 = np.dtype(np.float32)

KEEP_RANGE = ScaleRule(keeps_range=1)

_STRIDED_VALUES = RANGE_VALUES // 64
"""The limit where neighbours in memory are in different blocks, since a box needs many of those."""

_GPU_VALUES = 128
"""The limit on a GPU, where one thread reads a whole block."""


@functools.lru_cache(maxsize=64)
def as_codebook(rule: ScaleRule) -> View:
    return np.array([*rule, *[0] * (CODEBOOK_ENTRIES - len(rule))], FLOAT32)


def table_shape(shape: Shape, sizes: Shape) -> Shape:
    """Return the count of blocks along each axis, and then 2. An empty axis has one block."""
    return (*[max(-(-length // size), 1) for length, size in zip(shape, sizes, strict=True)], 2)


def new_table(x: View, sizes: Shape, rule: ScaleRule | None, queue: Queue | None) -> View:
    """Return a pair for each block of `x`. With no rule, they are left to be written."""
    source = PIECES, (x,), lambda table: list(_pieces(x, table, sizes, rule, queue) if rule else ())
    allocate = queue.temporary if queue else ALIGN_FROM
    shape = table_shape(x.shape, sizes)
    table: View = entry.run(source, shape, FLOAT32, None, None, allocate, queue, True)
    return table


def parts_of(x: View, sizes: Sequence[int], on_gpu: bool) -> Shape | None:
    """Return the size of the parts of a block, or None if a kernel can take it whole."""
    axes = [axis for axis, length in enumerate(x.shape) if length > 1]
    axes.sort(key=lambda axis: abs(x.strides[axis]))
    is_strided = axes and sizes[axes[0]] == 1
    room = _GPU_VALUES if on_gpu else _STRIDED_VALUES if is_strided else RANGE_VALUES
    if math.prod(map(min, sizes, x.shape)) <= room:
        return None
    parts = [1] * x.ndim
    for axis in axes:
        parts[axis] = min(sizes[axis], x.shape[axis], room)
        room //= parts[axis]
    return tuple(parts)


def _pieces(
    x: View, table: View, sizes: Shape, rule: ScaleRule, queue: Queue | None
) -> Iterator[tuple[Any, ...]]:
    if not x.size:
        yield CONSTANT, broadcast(np.array([1, rule.plain_zero], FLOAT32), table.shape), table
        return
    for values, _, pairs in nests_of(x, x, Packing(x.shape), table[..., 0], sizes):
        while True:
            # Each axis of a nest either steps from block to block, or lies wholly in one.
            whole = [1 if step else n for n, step in zip(pairs.shape, pairs.strides, strict=True)]
            if not (parts := parts_of(values, whole, queue is not None)):
                break
            values = new_table(values, parts, KEEP_RANGE, queue)
            pairs = entry.strided(pairs, 0, values.shape, (*pairs.strides, 0))
        yield QUANTIZED, values, pairs, pairs, _code(values.dtype), as_codebook(rule)


@functools.lru_cache(maxsize=64)
def _code(dtype: DType) -> int:
    plain = Conversion(dtype.name, FLOAT32.name, is_swapped(dtype), False, True, Formula.RANGES)
    return plain._replace(finds_ranges=True).code


def _recipe(x: View, _: Tag | None, args: tuple[Any, ...]) -> Recipe:
    (sizes, rule), queue, x = args[:2], args[2] if len(args) > 2 else None, x.view()
    source = PIECES, (x,), lambda table: list(_pieces(x, table, sizes, rule, queue))
    return source, table_shape(x.shape, sizes), None


BLOCK_PAIRS = Operation("block_pairs", _recipe, takes_queue=True)
"""Takes the size of a block and a rule, and gives the table. The result must be float32."""
