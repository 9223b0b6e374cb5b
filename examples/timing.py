"""The stopwatch that the examples share."""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np


def milliseconds(call: Callable[[], Any], runs: int = 15) -> float:
    """Return the best of several runs, so that loading or compiling in the first does not count."""
    return 1000 * min(timeit.repeat(call, number=1, repeat=runs))


def compare(
    job: str, ours: Callable[[], Any], numpy: Callable[[], Any], tolerance: float = 0
) -> None:
    """Check that two calls return the same array, or list of arrays, and print their times."""
    results, expected = ours(), numpy()
    pairs = (
        zip(results, expected, strict=True) if isinstance(results, list) else [(results, expected)]
    )
    for result, right in pairs:
        np.testing.assert_allclose(np.asarray(result), right, 0, tolerance, strict=True)
    fast, slow = milliseconds(ours), milliseconds(numpy)
    print(f"{job}: jittensor {fast:.3f} ms, NumPy {slow:.3f} ms, {slow / fast:.1f}x, same result")
