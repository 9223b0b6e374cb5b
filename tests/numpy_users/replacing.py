"""A pytest plugin that runs NumPy's tests of the replaced functions on `jittensor.numpy`."""

import collections
import inspect
import re

import numpy as np

import jittensor.numpy as jnp
from jittensor_kernels import entry

NAMES = [
    *("ascontiguousarray", "asfortranarray", "copy", "copyto", "astype", "reshape", "ravel"),
    *("concatenate", "concat", "stack", "hstack", "vstack", "dstack", "column_stack"),
    *("take", "take_along_axis", "compress", "pad", "roll", "tile", "repeat"),
]

moves = collections.Counter()


def pytest_collection_modifyitems(items):
    """Keep the tests that name one of the functions, and rebind the names in their modules."""
    uses = {}
    for module in {item.module for item in items}:
        bare = [name for name in NAMES if vars(module).get(name) is getattr(np, name)]
        vars(module).update({name: getattr(jnp, name) for name in bare}, np=jnp)
        spellings = [*bare, *(rf"np\.{name}" for name in NAMES)]
        uses[module] = re.compile(rf"(?<![\w.])({'|'.join(spellings)})\b").search
    functions = {item.function: item.module for item in items}
    kept = {each for each, module in functions.items() if uses[module](inspect.getsource(each))}
    items[:] = [item for item in items if item.function in kept]


def pytest_runtestloop():
    jnp.copy(np.ones(1))  # The first call replaces `entry.run`.
    run = entry.run

    def counted(*arguments):
        result = run(*arguments)
        moves["calls"] += 1
        return result

    entry.run = counted


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"{moves['calls']} calls ran in the kernels")
