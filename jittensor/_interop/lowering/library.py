"""What the lowering needs from a library of arrays."""

import abc
from collections.abc import Sequence
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from jittensor._checks import SYMBOLS, Shape
from jittensor._dtypes import DType

Array: TypeAlias = Any
"""One of the library's own arrays. It has Python's operators, `shape`, `dtype` and `reshape`."""

BOOL, UINT8, INT8, INT64, FLOAT32, FLOAT64 = map(np.dtype, "?Bbqfd")


def is_traced(value: object) -> bool:
    """Say whether an argument that has been read is one whose value only the graph will know."""
    is_known = isinstance(value, np.ndarray | np.generic | int | float | complex | str | bytes)
    return type(value).__name__ in SYMBOLS or not (is_known or value is None)


class Library(abc.ABC):
    """One is made for each call. Dtypes are NumPy's, and indices are int64 and in range."""

    name: str
    xp: ModuleType
    """For the functions that both libraries spell as NumPy does, with positional arguments."""

    @abc.abstractmethod
    def asarray(self, values: Any) -> Array:
        """Return an array, a traced number or a NumPy array as an array on the call's device."""

    @abc.abstractmethod
    def arange(self, count: int) -> Array: ...

    @abc.abstractmethod
    def astype(self, x: Array, dtype: DType) -> Array: ...

    @abc.abstractmethod
    def complex(self, real: Array, imaginary: Array) -> Array: ...

    @abc.abstractmethod
    def rounded(self, x: Array, dtype: DType) -> Array:
        """As `astype` to a float, in a way that no compiler skips between fused steps."""

    @abc.abstractmethod
    def bitcast(self, x: Array, dtype: DType) -> Array:
        """Give the bits of each item another type. One of under 8 bits is the low end of a byte."""

    @abc.abstractmethod
    def detached(self, x: Array) -> Array:
        """Return the same values with no gradient."""

    @abc.abstractmethod
    def needs_gradient(self, x: Array) -> bool: ...

    @abc.abstractmethod
    def divide(self, x: Array, divisor: Array) -> Array:
        """Divide with one rounding, and never multiply by a reciprocal."""

    @abc.abstractmethod
    def require(self, condition: Array, error: Exception) -> Array:
        """Fail when the graph runs unless all of `condition` holds, and else give one True.

        The caller makes its result depend on that, so that the check is neither dropped nor late.
        """

    def carried(self, arrays: Sequence[Array]) -> Sequence[Array]:
        """Return arrays of one dtype in another, if the library can move only that."""
        return arrays

    def restored(self, x: Array, dtype: DType) -> Array:
        """Undo `carried`."""
        return x

    @abc.abstractmethod
    def permute(self, x: Array, order: Shape) -> Array: ...

    @abc.abstractmethod
    def select(self, x: Array, axis: int, at: int) -> Array: ...

    @abc.abstractmethod
    def flip(self, x: Array, axes: Shape) -> Array: ...

    @abc.abstractmethod
    def windows(self, x: Array, axis: int, size: int, step: int) -> Array: ...

    @abc.abstractmethod
    def pad(self, x: Array, widths: Sequence[tuple[int, int]], value: float = 0) -> Array:
        """A negative width crops."""

    @abc.abstractmethod
    def take(self, x: Array, axis: int, indices: Array) -> Array:
        """The indices are 1-D."""

    @abc.abstractmethod
    def take_along(self, x: Array, axis: int, indices: Array) -> Array:
        """The two have the same sizes on the other axes."""

    @abc.abstractmethod
    def scatter(self, target: Array, axis: int, indices: Array, rows: Array) -> Array:
        """The indices are 1-D. Of equal ones the last wins, and only its row has a gradient."""

    @abc.abstractmethod
    def repeat(self, x: Array, axis: int, counts: Array) -> Array: ...
