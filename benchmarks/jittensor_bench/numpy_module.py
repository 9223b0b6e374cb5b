"""The functions of `jittensor.numpy`, beside NumPy's own on the same arguments."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jittensor_bench import data
from jittensor_bench.data import Array
from jittensor_bench.measure import OURS
from jittensor_bench.timing import Action, Trial

MODULES = {OURS: "jittensor.numpy", "numpy": "numpy"}
SIDES = {"numpy": {"_1mb": 300, "_16mb": 1200}, "numpy_small": {"": 4}}
"""The height and width of each suite's image, which has three channels of float32."""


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


def trials(suite: str, scale: float) -> dict[str, Callable[[], Trial]]:
    return {
        name + suffix: partial(_trial, name, max(4, round(side * scale**0.5)))
        for suffix, side in SIDES[suite].items()
        for name in CASES
    }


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
