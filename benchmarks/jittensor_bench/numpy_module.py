"""Beside NumPy: each function of `jittensor.numpy`, any index, and a ragged batch of lists."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import jittensor as jt
from jittensor_bench import data
from jittensor_bench.data import Array
from jittensor_bench.measure import OURS
from jittensor_bench.timing import Action, Trial

Shape = tuple[int, ...]

MODULES = {OURS: "jittensor.numpy", "numpy": "numpy"}
SIDES = {"small": 4, "1mb": 300, "16mb": 1200}
"""The height and width of the functions' image, which has three channels of float32."""


def _indices(count: int) -> Array:
    return np.random.default_rng(0).integers(count, size=count)


def _plane(x: Array) -> Array:
    return x.reshape(len(x), -1)


CASES: dict[str, Callable[[Array], tuple[Any, ...]]] = {
    "ascontiguousarray": lambda x: (x.transpose(2, 0, 1),),
    "asfortranarray": lambda x: (_plane(x),),
    "copy": lambda x: (x,),
    "copy-flipped": lambda x: (x[:, ::-1],),
    "copyto": lambda x: (np.empty_like(x), x),
    "copyto-transposed": lambda x: (_plane(x).T.copy(), _plane(x).T),
    "astype-to_f64": lambda x: (x, np.float64),
    "astype-to_f16": lambda x: (x, np.float16),
    "astype-from_f64": lambda x: (x.astype(np.float64), np.float32),
    "astype-from_f64_flipped": lambda x: (x.astype(np.float64)[:, ::-1], np.float32),
    "reshape": lambda x: (x.transpose(1, 0, 2), (len(x), -1)),
    "ravel": lambda x: (x, "F"),
    "concatenate": lambda x: ([x, x.copy()],),
    "concatenate-last": lambda x: ([x, x.copy()], -1),
    "stack": lambda x: ([x, x.copy()],),
    "stack-last": lambda x: ([x, x.copy()], -1),
    "hstack": lambda x: ([x, x.copy()],),
    "vstack": lambda x: ([x, x.copy()],),
    "dstack": lambda x: (list(x.reshape(3, len(x), -1)),),
    "column_stack": lambda x: (list(x.reshape(3, -1)),),
    "take-rows": lambda x: (x, _indices(len(x)), 0),
    "take-columns": lambda x: (x, _indices(len(x)), 1),
    "take-flat": lambda x: (x, _indices(x.size)),
    "take_along_axis": lambda x: (_plane(x), _plane(x).argsort(1), 1),
    "compress": lambda x: (_indices(x.size // 3) % 3 == 0, x.reshape(-1, 3), 0),
    "pad": lambda x: (x, ((2, 2), (2, 2), (0, 0))),
    "pad-reflect": lambda x: (x, ((2, 2), (2, 2), (0, 0)), "reflect"),
    "roll": lambda x: (x, 1, 1),
    "tile": lambda x: (x, (2, 1)),
    "repeat": lambda x: (x, 2, 1),
    "repeat-counts": lambda x: (x, _indices(len(x)) % 3, 1),
}
"""The arguments of each case, whose name starts with that of its function."""


Draw = np.random.Generator

KEYS: dict[str, tuple[Shape, Callable[[Draw, Shape], Any]]] = {
    "stations": (
        (365, 180, 360),
        lambda draw, shape: (slice(None), *[draw.integers(n, size=5000) for n in shape[1:]]),
    ),
    "mask": ((365, 180, 360), lambda draw, shape: draw.random(shape, np.float32) < 0.3),
    "sparse_mask": ((365, 180, 360), lambda draw, shape: draw.random(shape, np.float32) < 0.001),
    "mask_of_rows": ((2_000_000, 3), lambda draw, shape: draw.random(shape[0]) < 0.3),
    "ix": (
        (4000, 4000),
        lambda draw, shape: np.ix_(*[draw.integers(n, size=n // 2) for n in shape]),
    ),
}
"""The shape of an array of float32, and what draws a key for it."""


def trials(scale: float) -> dict[str, Callable[[], Trial]]:
    found: dict[str, Callable[[], Trial]] = {
        f"{name}_{size}": partial(_trial, name, max(4, round(side * scale**0.5)))
        for size, side in SIDES.items()
        for name in CASES
    }
    found |= {f"getitem-{name}": partial(_getitem, name, scale) for name in KEYS}
    return found | {"setitem-mask": partial(_setitem, scale), "pad_stack-lists": _token_lists}


def _array_and_key(name: str, scale: float) -> tuple[Array, Any]:
    (first, *others), key_for = KEYS[name]
    shape = max(2, round(first * scale)), *others
    return data.random_array(shape, "float32"), key_for(np.random.default_rng(0), shape)


def _beside(ours: Action, numpys: Action) -> Trial:
    expected, calls = np.copy(numpys()), {OURS: [ours], "numpy": [numpys]}
    return Trial(lambda name: calls.get(name, []), lambda call: np.array_equal(call(), expected))


def _getitem(name: str, scale: float) -> Trial:
    x, key = _array_and_key(name, scale)
    return _beside(partial(jt.getitem, x, key), lambda: x[key])


def _setitem(scale: float) -> Trial:
    x, mask = _array_and_key("mask", scale)

    def assign() -> Array:
        x[mask] = 0
        return x

    return _beside(partial(jt.setitem, x.copy(), mask, 0), assign)


def _token_lists() -> Trial:
    draw = np.random.default_rng(0)
    rows = [draw.integers(50_000, size=n).tolist() for n in draw.integers(16, 256, 32)]

    def loop() -> Array:
        batch = np.zeros((len(rows), max(map(len, rows))), np.int64)
        for number, row in enumerate(rows):
            batch[number, : len(row)] = row
        return batch

    return _beside(partial(jt.pad_stack, rows), loop)


def _trial(name: str, side: int) -> Trial:
    function = name.partition("-")[0]
    arguments = CASES[name](data.random_array((side, side, 3), "float32"))

    def calls(contender: str) -> list[Action]:
        if contender not in MODULES:
            return []
        return [partial(getattr(importlib.import_module(MODULES[contender]), function), *arguments)]

    def is_right(call: Action) -> bool:
        if function == "copyto":
            arguments[0].fill(0)
            call()
            return np.array_equal(*arguments)
        result, expected = call(), getattr(np, function)(*arguments)
        return result.strides == expected.strides and np.array_equal(result, expected)

    return Trial(calls, is_right)
