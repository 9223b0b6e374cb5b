"""Everything about an array but its address, and the arguments that are read against it."""

import math
from typing import Any, NamedTuple

from numpy.exceptions import AxisError

from jittensor._checks import Shape, brief, check_size, flag, integer, integers, per_axis
from jittensor._dtypes import DType
from jittensor._geometry.tags import Tag
from jittensor._geometry.view import View, dense_strides

Dim = int | str
"""An axis: its number, or its letter in a layout."""


class Form(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: DType
    device: str
    tag: Tag | None = None

    @classmethod
    def dense(cls, shape: Shape, dtype: DType, device: str, tag: Tag | None = None) -> "Form":
        return cls(shape, dense_strides(shape, dtype.itemsize), dtype, device, tag)

    @property
    def view(self) -> View:
        return View(self.shape, self.strides)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_contiguous(self) -> bool:
        return self.view.has_strides(dense_strides(self.shape, self.dtype.itemsize))

    def tagged(self, tag: Tag | None) -> "Form":
        return Form(self.shape, self.strides, self.dtype, self.device, tag)

    def axis(self, dim: Any) -> int:
        """Return the axis that a number or a letter names."""
        if type(dim) is int and 0 <= dim < len(self.shape):
            return dim
        if not isinstance(dim, str):
            return numbered_axis(dim, len(self.shape))
        axis = self.letter_axis(dim)
        if self.tag and self.tag.layout._is_blocked(axis):
            spanned = [axis for axis, _ in self.tag.layout._digits(dim)]
            raise AxisError(
                f"{dim!r} is blocked in {self.tag.layout}, where it spans axes {spanned}: "
                "name one by number, or unblock it with to_layout"
            )
        return axis

    def letter_axis(self, letter: str) -> int:
        if self.tag is None:
            raise AxisError(
                f"axis {brief(letter)} is a letter, but the array has no layout: "
                "use a number, or a Tensor with layout="
            )
        return self.tag.layout.axis(letter)

    def axes(self, dims: Any) -> tuple[int, ...]:
        """Return one axis or several, all different."""
        axes = tuple(map(self.axis, per_axis(dims, "dims")))
        if len(set(axes)) < len(axes):
            raise ValueError(f"{brief(dims)} repeats an axis: name each at most once")
        return axes

    def permutation(self, dims: Any) -> tuple[int, ...]:
        order = self.axes(dims)
        if len(order) != len(self.shape):
            raise ValueError(
                f"{brief(dims)} names {len(order)} axes: "
                f"shape {self.shape} needs each of its {len(self.shape)} once"
            )
        return order

    def reshaped(self, shape: Any, allowzero: Any) -> Shape:
        """Return the shape that a reshape asks for, with its 0 and -1 filled in."""
        asked = integers(shape, "the shape")
        size = math.prod(self.shape)

        def refusal(reason: str) -> ValueError:
            return ValueError(f"cannot reshape {self.shape} to {brief(asked)}: {reason}")

        if asked.count(-1) > 1 or min(asked, default=0) < -1:
            raise refusal("sizes must be 0 or more, except for a single -1")
        new = asked
        if not (size == 0 if allowzero is None else flag(allowzero, "allowzero")):
            if 0 in asked[len(self.shape) :]:
                raise refusal("a 0 keeps the input's size at its position, and there is none")
            new = tuple([extent or self.shape[axis] for axis, extent in enumerate(asked)])
        if -1 in new:
            known = -math.prod(new)
            if known == 0:
                raise refusal("beside a size of 0, the -1 could be anything")
            if size % known:
                raise refusal(f"{size} items do not divide by {brief(known)}")
            new = tuple([size // known if extent == -1 else extent for extent in new])
        if math.prod(new) != size:
            raise refusal(f"it has {size} items, not {brief(math.prod(new))}")
        check_size(new, self.dtype.itemsize)
        return new


def numbered_axis(dim: Any, ndim: int) -> int:
    axis = integer(dim, "an axis")
    if not -ndim <= axis < ndim:
        raise AxisError(axis, ndim)
    return axis % ndim


def check_broadcast(shape: Shape, target: Shape, what: str) -> None:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    if len(shape) > len(target) or any(own not in (1, other) for own, other in pairs):
        raise ValueError(
            f"{what} of shape {shape} does not broadcast to {target}: "
            "from the last axis, each of its sizes must be equal or 1"
        )
