"""View steps: the primitives that have one input, and that strides alone can express.

Axes count from 0. A size may be one of PyTorch's symbols while it traces.
"""

from typing import NamedTuple

from jittensor._checks import Shape


class Reshape(NamedTuple):
    """The same items in row-major order."""

    shape: Shape


class Transpose(NamedTuple):
    """Axis `n` of the result is axis `order[n]` of the input."""

    order: Shape


class Slice(NamedTuple):
    """Some indices of an axis, where ``0 <= start <= stop <= extent`` and the step is positive."""

    axis: int
    start: int
    stop: int
    step: int = 1


class Select(NamedTuple):
    """One index of an axis, which is dropped. A negative index counts from the end."""

    axis: int
    at: int


class Flip(NamedTuple):
    axes: Shape


class Broadcast(NamedTuple):
    """The input `times` over, on a new axis."""

    axis: int
    times: int


class Windows(NamedTuple):
    """`axis` counts the whole windows along it, and their items lie on a new last axis."""

    axis: int
    size: int
    step: int


class Diagonal(NamedTuple):
    """Two axes are dropped, and the items at ``(n, n + offset)`` lie on a new last axis."""

    offset: int
    axis1: int
    axis2: int


Step = Reshape | Transpose | Slice | Select | Flip | Broadcast | Windows | Diagonal
