"""Solves the heat equation on a plate by alternating directions, inside one `njit` function.

Each half step solves a tridiagonal system down every column at once, which vectorizes. So the
plate is transposed between half steps. Numba's own transposed copy is the plain version.
"""

import argparse

import numpy as np
from numba import njit
from timing import milliseconds

import jittensor as jt


@njit
def sweep(plate, rate):
    """Take one implicit step along the first axis, in place. The edges are held at zero."""
    upper, factor = np.empty(len(plate)), 0.0
    for row in range(len(plate)):
        pivot = 1 / (1 + 2 * rate - rate * factor)
        upper[row] = factor = rate * pivot
        here, above, inflow = plate[row], plate[row - 1], rate * (row > 0)
        for column in range(len(here)):
            here[column] = (here[column] + inflow * above[column]) * pivot
    for row in range(len(plate) - 2, -1, -1):
        here, below = plate[row], plate[row + 1]
        for column in range(len(here)):
            here[column] += upper[row] * below[column]


@njit
def solve(start, rate, steps):
    plate, turned = jt.copy(start), jt.permute(start, (1, 0))
    for _ in range(steps):
        sweep(plate, rate)
        jt.permute(plate, (1, 0), out=turned)
        sweep(turned, rate)
        jt.permute(turned, (1, 0), out=plate)
    return plate


@njit
def solve_plainly(start, rate, steps):
    plate = start.copy()
    for _ in range(2 * steps):
        sweep(plate, rate)
        plate = np.ascontiguousarray(plate.T)
    return plate


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=2048)
    start = np.random.default_rng(0).random((parser.parse_args().side,) * 2)
    np.testing.assert_array_equal(solve(start, 0.5, 5), solve_plainly(start, 0.5, 5))
    ours = milliseconds(lambda: solve(start, 0.5, 5), runs=3)
    plain = milliseconds(lambda: solve_plainly(start, 0.5, 5), runs=3)
    print(f"jittensor {ours:.1f} ms, Numba {plain:.1f} ms, {plain / ours:.1f}x, same result")
