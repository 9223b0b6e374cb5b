"""The launch of a user's function on dense arrays.

Its arguments are the number of positions, and two words for each output and then each input: an
address and a step in bytes, or else the bits of a number that is passed by value.
"""

import dataclasses
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jittensor_kernels.cuda.arguments import Invocation, Launch, grid
from jittensor_kernels.cuda.variants import GpuFamily, GpuVariant

COUNT_SLOT = 0


def slot_of(operand: int) -> int:
    """Return the slot of the first of an operand's two words."""
    return COUNT_SLOT + 1 + 2 * operand


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class FunctionVariant(GpuVariant):
    """The kernel of one function, for native dtypes that Numba computes in."""

    jitted: Callable[[Callable[..., Any]], Any]
    """Returns the function and its callees under a decorator such as `cuda.jit`."""
    on_host: Callable[..., Any]
    """The function as it is compiled for the CPU."""
    inputs: tuple[np.dtype[Any], ...]
    by_value: tuple[bool, ...]
    outputs: tuple[np.dtype[Any], ...]
    gives_tuple: bool

    def call(self, count: int, words: Sequence[int]) -> Invocation:
        launch = Launch(self, *grid(count, 1), b"")
        return launch, 1, struct.pack(f"{1 + len(words)}q", count, *words)


def function_variant(**fields: Any) -> FunctionVariant:
    return FunctionVariant(GpuFamily.ELEMENTWISE, 0, 0, None, 1, 1, **fields)
