"""Where the items of an array lie, and the steps that rearrange them without moving any."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jittensor._checks import Shape


def dense_strides(shape: Shape, itemsize: int, order: Sequence[int] | None = None) -> Shape:
    """Return strides with no gaps, for axes that lie in `order` from the outermost."""
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return tuple(strides)


def replaced(values: Shape, axis: int, *new: int) -> Shape:
    """Return `values` with the entry at `axis` replaced by any number of others."""
    return values[:axis] + new + values[axis + 1 :]


class View(NamedTuple):
    """Item `i` is at `offset + sum(i * strides)`. The steps trust their arguments."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def dense(cls, shape: Shape, itemsize: int) -> "View":
        return cls(shape, dense_strides(shape, itemsize))

    @classmethod
    def repeated(cls, shape: Shape) -> "View":
        """One item at every position."""
        return cls(shape, (0,) * len(shape))

    def select(self, axis: int, index: int) -> "View":
        shape, strides, offset = self
        return View(replaced(shape, axis), replaced(strides, axis), offset + index * strides[axis])

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> "View":
        shape, strides, offset = self
        offset += start * strides[axis]
        if step != 1 and length > 1:
            strides = replaced(strides, axis, strides[axis] * step)
        return View(replaced(shape, axis, length), strides, offset)

    def windows(self, axis: int, start: int, count: int, step: int, length: int) -> "View":
        """Split an axis into `count` windows of `length`, whose starts are `step` apart."""
        shape, strides, offset = self
        stride = strides[axis]
        return View(
            replaced(shape, axis, count, length),
            replaced(strides, axis, stride * step, stride),
            offset + start * stride,
        )

    def flip(self, axes: Iterable[int]) -> "View":
        view = self
        for axis in axes:
            extent = self.shape[axis]
            view = view.narrow(axis, max(extent - 1, 0), extent, -1)
        return view

    def permute(self, order: Sequence[int]) -> "View":
        shape, strides, offset = self
        return View(tuple([shape[i] for i in order]), tuple([strides[i] for i in order]), offset)

    def insert(self, axis: int, extents: Shape) -> "View":
        """Add axes before `axis` that repeat the same items."""
        shape, strides, offset = self
        return View(
            shape[:axis] + extents + shape[axis:],
            strides[:axis] + (0,) * len(extents) + strides[axis:],
            offset,
        )

    def broadcast(self, shape: Shape) -> "View":
        view = self.insert(0, shape[: len(shape) - len(self.shape)])
        pairs = zip(view.shape, shape, view.strides, strict=True)
        strides = tuple([step if old == new else 0 for old, new, step in pairs])
        return View(shape, strides, self.offset)

    def reshape(self, shape: Shape, itemsize: int) -> "View | None":
        """Return the same items in row-major order as `shape`, if strides can express that."""
        if 0 in shape:
            return View(shape, dense_strides(shape, itemsize), self.offset)
        axes = [pair for pair in zip(self.shape, self.strides, strict=True) if pair[0] != 1]
        strides = []
        left, step = 1, itemsize  # the evenly spaced items that the next axes may take
        for extent in reversed(shape):
            while left % extent:
                outer, outer_step = axes.pop()
                if left == 1:
                    step = outer_step
                elif outer_step != left * step:
                    return None
                left *= outer
            strides.append(step)
            left //= extent
            step *= extent
        return View(shape, tuple(reversed(strides)), self.offset)

    def scaled(self, factor: int) -> "View":
        """Turn a view that counts items into one that counts bytes."""
        return View(
            self.shape, tuple([step * factor for step in self.strides]), self.offset * factor
        )

    def has_strides(self, strides: Shape) -> bool:
        """Compare strides, ignoring those that never step."""
        axes = zip(self.shape, self.strides, strides, strict=True)
        return 0 in self.shape or all(extent == 1 or own == other for extent, own, other in axes)

    def span(self, itemsize: int) -> tuple[int, int]:
        """Return the first byte touched and the one past the last."""
        low = high = self.offset
        if 0 in self.shape:
            return low, high
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return low, high + itemsize
