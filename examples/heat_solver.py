"""Solves the heat equation on a plate by alternating directions, inside one `njit` function.

Each half step solves a tridiagonal system down every column at once, which vectorizes. So the
plate is transposed between half steps. The plain version transposes in tiles, on Numba's threads.
"""

import argparse

import numpy as np
from numba import njit, prange
from timing import milliseconds

import jittensor as jt

TILE = 32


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
    plate, turned = jt.copy(start), np.empty(start.T.shape)
    for _ in range(steps):
        sweep(plate, rate)
        jt.permute(plate, (1, 0), out=turned)
        sweep(turned, rate)
        jt.permute(turned, (1, 0), out=plate)
    return plate


@njit(parallel=True)
def transpose_in_tiles(x, out):
    rows, columns = out.shape
    for band in prange(-(-rows // TILE)):
        for left in range(0, columns, TILE):
            for row in range(band * TILE, min((band + 1) * TILE, rows)):
                for column in range(left, min(left + TILE, columns)):
                    out[row, column] = x[column, row]


@njit
def solve_plainly(start, rate, steps):
    plate, turned = start.copy(), np.empty(start.T.shape)
    for _ in range(steps):
        sweep(plate, rate)
        transpose_in_tiles(plate, turned)
        sweep(turned, rate)
        transpose_in_tiles(turned, plate)
    return plate


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=2000)
    start = np.random.default_rng(0).random((parser.parse_args().side,) * 2)
    np.testing.assert_array_equal(solve(start, 0.5, 5), solve_plainly(start, 0.5, 5))
    ours = milliseconds(lambda: solve(start, 0.5, 5), runs=3)
    plain = milliseconds(lambda: solve_plainly(start, 0.5, 5), runs=3)
    print(f"jittensor {ours:.1f} ms, Numba {plain:.1f} ms, {plain / ours:.1f}x, same result")
