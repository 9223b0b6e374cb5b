"""The Tensor methods that always return a view."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

from jittensor._arrays.operand import Operand
from jittensor._checks import brief, check_size, integer, integers, is_sequence
from jittensor._geometry import tags
from jittensor._geometry.form import Dim, Form, check_broadcast, numbered_axis
from jittensor._geometry.indexing import indexed
from jittensor._geometry.tags import Tag
from jittensor._geometry.view import View
from jittensor._tensor.base import BORROWED, TensorBase


class ViewMethods(TensorBase):
    __slots__ = ()

    def _viewed(self, operand: Operand, view: View, tag: Tag | None) -> Self:
        form = Form(view.shape, view.strides, operand.form.dtype, operand.form.device, tag)
        return self._wrap(operand.with_form(form, view.offset), self._name)

    def __getitem__(self, key: Any) -> Self:
        """Index by integers, slices of any step, None and an ellipsis."""
        operand = self._operand
        if type(key) is int and operand.form.shape:
            return self.select(0, key)
        return self._viewed(operand, *indexed(operand.form, key))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of shape () has no length: use item()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        whole = self[...]
        return (whole.select(0, index) for index in range(len(whole)))

    def select(self, dim: Dim, index: int) -> Self:
        """Return one index of one axis, without that axis.

        Examples
        --------
        >>> image = jt.zeros((4, 5, 3), "uint8", layout="HWC")
        >>> image.select("C", 0).layout
        Layout('HW')
        """
        view = object.__new__(type(self))
        view._operand = self._operand.select(dim, index)
        view._name, view._capacity = self._name, BORROWED
        return view

    def narrow(self, dim: Dim, start: int, length: int) -> Self:
        """Return `length` indices of one axis, from `start`, which may count from the end."""
        form = (operand := self._operand).form
        axis = form.axis(dim)
        extent, start, length = form.shape[axis], integer(start, "start"), integer(length, "length")
        if length < 0:
            raise ValueError(f"length must be 0 or more, not {brief(length)}")
        first = start + extent if start < 0 else start
        if not 0 <= first <= extent - length:
            raise IndexError(
                f"{brief(length)} indices from {brief(start)} do not fit in axis {axis} "
                f"of size {extent}"
            )
        tag = tags.after_changing(form.tag, [] if length == extent else [axis])
        return self._viewed(operand, form.view.narrow(axis, first, length), tag)

    def permute(self, dims: Dim | Sequence[Dim] = (), *more: Dim) -> Self:
        """Return the axes in another order, given as one sequence or one by one.

        Examples
        --------
        >>> jt.zeros((4, 5, 3), "uint8", layout="HWC").permute(2, 0, 1).layout
        Layout('CHW')
        """
        form = (operand := self._operand).form
        order = form.permutation((dims, *more) if more else dims)
        return self._viewed(
            operand, form.view.permute(order), tags.after_permuting(form.tag, order)
        )

    def transpose(self, a: Dim, b: Dim) -> Self:
        """Return the tensor with two axes exchanged."""
        order = list(range(self.ndim))
        first, second = self._form.axis(a), self._form.axis(b)
        order[first], order[second] = second, first
        return self.permute(order)

    def flip(self, dims: Dim | Sequence[Dim]) -> Self:
        """Return the tensor with some axes reversed, by negative strides."""
        form = (operand := self._operand).form
        axes = form.axes(dims)
        return self._viewed(operand, form.view.flip(axes), tags.after_changing(form.tag, axes))

    def squeeze(self, dim: Dim | Sequence[Dim] | None = None) -> Self:
        """Drop the axes of size 1, or those of them that `dim` names."""
        form = (operand := self._operand).form
        axes = range(len(form.shape))
        dropped = tuple(i for i in (axes if dim is None else form.axes(dim)) if form.shape[i] == 1)
        view = form.view.permute([axis for axis in axes if axis not in dropped])
        return self._viewed(operand, view, tags.after_dropping(form.tag, dropped))

    def unsqueeze(self, dim: int) -> Self:
        """Add an axis of size 1 at position `dim` of the result."""
        return self[(slice(None),) * numbered_axis(dim, self.ndim + 1) + (None,)]

    def expand(self, shape: int | Sequence[int], *more: int) -> Self:
        """Repeat axes of size 1 and add leading axes, by zero strides. A -1 keeps a size."""
        form = (operand := self._operand).form
        asked = integers((shape, *more) if more else shape, "the shape")
        added = len(asked) - len(form.shape)
        target = tuple(
            form.shape[axis] if extent == -1 and 0 <= axis < len(form.shape) else extent
            for axis, extent in enumerate(asked, -added)
        )
        if min(target, default=0) < 0:
            raise ValueError(
                f"cannot expand {form.shape} to {brief(asked)}: sizes must be 0 or more, "
                "or -1 for an axis that exists"
            )
        check_broadcast(form.shape, target, "a tensor")
        check_size(target, form.dtype.itemsize)
        grown = (axis for axis, extent in enumerate(form.shape) if extent != target[axis])
        tag = None if added else tags.after_changing(form.tag, grown)
        return self._viewed(operand, form.view.broadcast(target), tag)

    def split(self, size_or_sizes: int | Sequence[int], dim: Dim = 0) -> tuple[Self, ...]:
        """Cut an axis into parts of the given sizes, or of one size and a shorter last part.

        Examples
        --------
        >>> [part.tolist() for part in jt.Tensor([1, 2, 3, 4, 5]).split(2)]
        [[1, 2], [3, 4], [5]]
        """
        axis = self._form.axis(dim)
        lengths = _part_lengths(size_or_sizes, self.shape[axis])
        starts = itertools.accumulate(lengths, initial=0)
        return tuple(map(self.narrow, itertools.repeat(axis), starts, lengths))


def _part_lengths(size_or_sizes: Any, extent: int) -> list[int]:
    if is_sequence(size_or_sizes):
        lengths = [integer(length, "each size") for length in size_or_sizes]
        if sum(lengths) != extent or min(lengths, default=0) < 0:
            raise ValueError(f"sizes {brief(lengths)} must be 0 or more, and add up to {extent}")
        return lengths
    size = integer(size_or_sizes, "the size")
    if size < (1 if extent else 0):
        raise ValueError(
            f"cannot split {extent} indices into parts of {brief(size)}: use 1 or more"
        )
    return [min(size, extent - start) for start in range(0, extent, size or 1)] or [0]
