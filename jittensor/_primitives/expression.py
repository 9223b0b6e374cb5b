"""A tree of primitives, which takes a view's place in a recipe and records each step."""

import dataclasses
import math
from typing import Any

from jittensor._checks import Shape, index_error
from jittensor._dtypes import DType
from jittensor._geometry.axes import permutation, replaced
from jittensor._primitives import steps
from jittensor._primitives.forms import Form, Input

Primitive = steps.Step | Form


@dataclasses.dataclass(slots=True, eq=False)
class Expression:
    """The result of a primitive on other expressions. It has no strides and no items.

    Comparing a size that is a symbol ties a traced graph to the answer, so the methods compare
    only what they must.
    """

    primitive: Primitive
    inputs: tuple["Expression", ...]
    shape: Shape
    dtype: DType
    """That of the first input. A call's conversion is no part of its expression."""

    @classmethod
    def of_input(cls, number: int, shape: Shape, dtype: DType) -> "Expression":
        return cls(Input(number), (), tuple(shape), dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def then(self, primitive: Primitive, shape: Shape, *others: "Expression") -> "Expression":
        return Expression(primitive, (self, *others), shape, self.dtype)

    def reshape(self, shape: Shape) -> "Expression":
        """Every size must be given: there is no -1."""
        x = self.inputs[0] if isinstance(self.primitive, steps.Reshape) else self
        return x.then(steps.Reshape(tuple(shape)), tuple(shape))

    def transpose(self, dims: Any) -> "Expression":
        order = permutation(dims, self.shape)
        return self.then(steps.Transpose(order), tuple([self.shape[axis] for axis in order]))

    def sliced(self, axis: int, start: int, stop: int, step: int = 1) -> "Expression":
        count = (stop - start + step - 1) // step
        return self.then(steps.Slice(axis, start, stop, step), replaced(self.shape, axis, count))

    def selected(self, axis: int, at: int) -> "Expression":
        extent = self.shape[axis]
        if type(at) is int and not -extent <= at < extent:
            raise index_error(at, extent, axis)
        return self.then(steps.Select(axis, at), replaced(self.shape, axis))

    def squeeze(self, axes: Shape) -> "Expression":
        x = self
        for axis in sorted(axes, reverse=True):
            x = x.selected(axis, 0)
        return x

    def flipped(self, axis: int) -> "Expression":
        if isinstance(self.primitive, steps.Flip) and axis not in self.primitive.axes:
            return self.inputs[0].then(steps.Flip((*self.primitive.axes, axis)), self.shape)
        return self.then(steps.Flip((axis,)), self.shape)

    def repeated(self, axis: int, count: int) -> "Expression":
        shape = (*self.shape[:axis], count, *self.shape[axis:])
        return self.then(steps.Broadcast(axis, count), shape)

    def broadcast(self, shape: Shape) -> "Expression":
        x, added = self, len(shape) - self.ndim
        for axis, extent in enumerate(shape):
            if axis < added:
                x = x.repeated(axis, extent)
            elif x.shape[axis] == 1:
                x = x.selected(axis, 0).repeated(axis, extent)
        return x

    def windows(self, axis: int, size: int, step: int, inner: int) -> "Expression":
        count, last = (self.shape[axis] - size) // step + 1, self.ndim
        x = self.then(steps.Windows(axis, size, step), (*replaced(self.shape, axis, count), size))
        return x if inner == last else x.transpose((*range(inner), last, *range(inner, last)))

    def diagonal(self, offset: int, axis1: int, axis2: int) -> "Expression":
        rows, columns = self.shape[axis1] + min(offset, 0), self.shape[axis2] - max(offset, 0)
        count = larger(rows + columns - larger(rows, columns), 0)
        others = [extent for axis, extent in enumerate(self.shape) if axis not in (axis1, axis2)]
        return self.then(steps.Diagonal(offset, axis1, axis2), (*others, count))

    def __getitem__(self, key: Any) -> "Expression":
        """Index as NumPy does by integers, slices, None and an ellipsis."""
        x, axis, key = self, 0, key if isinstance(key, tuple) else (key,)
        for entry in key:
            if entry is ...:
                axis += self.ndim - sum(each is not None and each is not ... for each in key)
            elif entry is None:
                x, axis = x.repeated(axis, 1), axis + 1
            elif isinstance(entry, slice):
                x, axis = x._sliced_by(axis, entry), axis + 1
            else:
                x = x.selected(axis, entry)
        return x

    def _sliced_by(self, axis: int, key: slice) -> "Expression":
        x, extent = self, self.shape[axis]
        start, stop, step = key.start, key.stop, 1 if key.step is None else key.step
        if step < 0:
            # Index `n` of an axis is index `-1 - n` of its reverse.
            start, stop = (None if end is None else -1 - end for end in (start, stop))
            x, step = x.flipped(axis), -step
        if start is None and stop is None and step == 1:
            return x
        start = 0 if start is None else _within(start, extent)
        stop = extent if stop is None else _within(stop, extent)
        return x.sliced(axis, start, larger(start, stop), step)


def _within(end: int, extent: int) -> int:
    return larger(end + extent, 0) if end < 0 else end + extent - larger(end, extent)


def larger(first: Any, second: Any) -> int:
    """Return the larger of two sizes. If one is a symbol, the graph chooses when it runs."""
    if type(first) is int:
        first, second = second, first
    found: int = max(first, second) if type(first) is int else first.__sym_max__(second)
    return found


def unknown(primitive: object, back_end: str) -> NotImplementedError:
    """The error of a back end that has no rule for a primitive. It must never guess."""
    return NotImplementedError(f"{back_end} has no rule for {type(primitive).__name__}")
