"""`concat` and `stack` of few and of very many inputs."""

from collections.abc import Callable
from functools import partial

import numpy as np

import jittensor as jt
from jittensor_bench.draw import Draw
from jittensor_bench.routines import Arguments, Routine

COUNTS = (10, 1000, 100_000)
AXES = {"first": 0, "middle": 1, "last": -1}
INPUTS_PER_PASS = 2000
COLUMN_COUNTS = (1000, 3000, 10_000)
COLUMN_LENGTH = 2000


def concat(calls: int, draw: Callable[[Draw], Arguments]) -> Routine:
    return Routine(
        calls,
        draw,
        lambda arrays, dim: jt.concat(arrays, dim),
        lambda arrays, dim: np.concatenate(arrays, dim),
        lambda torch, arrays, dim: torch.cat(arrays, dim),
    )


def stack(calls: int, draw: Callable[[Draw], Arguments]) -> Routine:
    return Routine(
        calls,
        draw,
        lambda arrays, dim: jt.stack(arrays, dim),
        lambda arrays, dim: np.stack(arrays, dim),
        lambda torch, arrays, dim: torch.stack(arrays, dim),
    )


def ragged(draw: Draw, shape: tuple[int, ...], dim: int, count: int, dtype: str) -> Arguments:
    """Draw the arguments of a `concat` whose inputs average `shape`, and differ along `dim`."""
    dim %= len(shape)
    lengths = draw.choices(range(1, 2 * shape[dim]), k=count)
    return draw.arrays([(*shape[:dim], n, *shape[dim + 1 :]) for n in lengths], dtype), dim


def _blocks(count: int, dim: int, are_equal: bool, draw: Draw) -> Arguments:
    shape = tuple(draw.randrange(3, 6) for _ in range(3))
    if are_equal:
        return draw.arrays([shape] * draw.scaled(count)), dim
    return ragged(draw, shape, dim, draw.scaled(count), "float32")


def _columns(count: int, draw: Draw) -> Arguments:
    return draw.arrays([(COLUMN_LENGTH,)] * draw.scaled(count)), -1


JOINS = {
    f"{kind}_{axis}_{count}": join(
        max(2, INPUTS_PER_PASS // count), partial(_blocks, count, dim, equal)
    )
    for kind, join, equal in [
        ("concat_equal", concat, True),
        ("concat_ragged", concat, False),
        ("stack", stack, True),
    ]
    for axis, dim in AXES.items()
    for count in COUNTS
} | {f"stack_columns_{count}": stack(2, partial(_columns, count)) for count in COLUMN_COUNTS}
