"""Permutes in OpenCV, which has a separate function for each of a few kinds."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jittensor_bench.workloads import Shape

MAX_CHANNELS = 16
MAX_RANK = 10
# The pixel sizes of cv2.transpose, each with a type of channel. Moving needs no truer type.
CHANNEL_TYPES = {1: "u1", 2: "u2", 3: "u1", 4: "f4", 6: "u2", 8: "f8"} | dict.fromkeys(
    (12, 16, 24, 32), "f4"
)


def permute_idioms(shape: Shape, dims: Shape, itemsize: int) -> list[Callable[..., Any]]:
    """Return `transpose`, `split` and `merge` where they fit a batch of matrices, else N-D."""
    out_shape = tuple(shape[axis] for axis in dims)

    def idiom(run: Callable[[Any, Any, Any], None], dtype: str) -> Callable[..., Any]:
        def call(cv2: Any, x: Any, out: Any) -> Any:
            out = np.empty(out_shape, x.dtype) if out is None else out
            run(cv2, x.view(dtype), out.view(dtype))
            return out

        return call

    def whole(cv2: Any, x: Any, out: Any) -> None:
        cv2.transposeND(cv2.Mat(x, wrap_channels=False), dims, cv2.Mat(out, wrap_channels=False))

    matrices = _as_matrices(shape, dims, itemsize)
    if matrices is None:
        fits = len(shape) <= MAX_RANK and itemsize <= 8
        return [idiom(whole, CHANNEL_TYPES[itemsize])] if fits else []
    batch, rows, columns, pixel = matrices

    def transpose(cv2: Any, x: Any, out: Any) -> None:
        sources, results = (
            x.reshape(batch, rows, columns, -1),
            out.reshape(batch, columns, rows, -1),
        )
        for source, result in zip(sources, results, strict=True):
            cv2.transpose(source, result)

    def split(cv2: Any, x: Any, out: Any) -> None:
        sources, results = x.reshape(batch, 1, rows, columns), out.reshape(batch, columns, 1, rows)
        for source, planes in zip(sources, results, strict=True):
            cv2.split(source, list(planes))

    def merge(cv2: Any, x: Any, out: Any) -> None:
        sources, results = x.reshape(batch, rows, 1, columns), out.reshape(batch, 1, columns, rows)
        for planes, result in zip(sources, results, strict=True):
            cv2.merge(list(planes), result)

    one_channel = np.dtype(CHANNEL_TYPES[pixel]).itemsize == pixel
    ways = [transpose]
    ways += [split] if one_channel and columns <= MAX_CHANNELS else []
    ways += [merge] if one_channel and rows <= MAX_CHANNELS else []
    return [idiom(way, CHANNEL_TYPES[pixel]) for way in ways]


def _as_matrices(shape: Shape, dims: Shape, itemsize: int) -> Shape | None:
    """Return (batch, rows, columns, pixel bytes) if the permute only swaps rows and columns."""
    kept = [axis for axis in range(len(shape)) if shape[axis] > 1]
    order = [axis for axis in dims if axis in kept]
    batch, pixel = 1, itemsize
    while kept and kept[-1] == order[-1]:
        pixel *= shape[kept.pop()]
        order.pop()
    while kept and kept[0] == order[0]:
        batch *= shape[kept.pop(0)]
        order.pop(0)
    cut = kept.index(order[0]) if kept else 0
    if not kept or order != kept[cut:] + kept[:cut] or pixel not in CHANNEL_TYPES:
        return None
    rows, columns = (math.prod(shape[axis] for axis in axes) for axes in (kept[:cut], kept[cut:]))
    return batch, rows, columns, pixel
