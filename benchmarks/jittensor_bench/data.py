"""Inputs for transforms, and the check of their results."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor_bench.transforms import Transform
from jittensor_bench.workloads import Shape

Array = NDArray[Any]

# Random values repeat, since drawing them all would take longer than the benchmark. The period
# is prime, so that no stride of a tensor carries a misplaced item onto an equal one.
PERIOD = 262139
UNWRITTEN = 0x55


def random_array(shape: Shape, dtype: str) -> Array:
    values = _values(dtype)
    flat = np.empty(math.prod(shape), dtype)
    for start in range(0, flat.size, PERIOD):
        flat[start : start + PERIOD] = values[: flat.size - start]
    return flat.reshape(shape)


def blank_out(transform: Transform) -> Array | None:
    """Return a plain NumPy `out`, with its pages touched, unless the transform allocates."""
    if transform.out_shape is None:
        return None
    out = np.empty(transform.out_shape, transform.dtype)
    out.view(np.uint8).fill(UNWRITTEN)
    return out


def right_result(transform: Transform, x: Array) -> Array:
    return np.asarray(transform.peers["numpy"][0](np, transform.arrange(x), blank_out(transform)))


def bytes_moved(x: Array, result: Array) -> int:
    return result.size * (x.itemsize + result.itemsize)


def matches(result: Array, expected: Array, tolerance: float) -> bool:
    """Say whether `result` is dense and equals `expected`: bit for bit, with no `tolerance`."""
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return False
    if not result.flags.c_contiguous:
        return False
    ours, theirs = result.reshape(-1), expected.reshape(-1)
    pieces = ((ours[i : i + PERIOD], theirs[i : i + PERIOD]) for i in range(0, ours.size, PERIOD))
    return all(
        np.array_equal(piece.view(np.uint8), right.view(np.uint8))
        or (tolerance > 0 and np.abs(piece - right).max() <= tolerance)
        for piece, right in pieces
    )


@functools.lru_cache(maxsize=16)
def _values(dtype: str) -> Array:
    rng = np.random.default_rng(0)
    kind = np.dtype(dtype).kind
    if kind == "b":
        return rng.random(PERIOD) < 0.5
    if kind in "iu":
        return np.frombuffer(rng.bytes(PERIOD * np.dtype(dtype).itemsize), dtype)
    real, imaginary = rng.standard_normal((2, PERIOD))
    return np.asarray(real + 1j * imaginary if kind == "c" else real, dtype)
