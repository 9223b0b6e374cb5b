"""A tensor that takes a view's place in a recipe, so that each step becomes a PyTorch operator."""

import math
from typing import Any

from jittensor._checks import Shape
from jittensor._dtypes import DType, as_dtype
from jittensor._geometry.axes import permutation
from jittensor._geometry.views import BEFORE


class Symbolic:
    """It has no strides, and its sizes may be symbols."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self.shape: Shape = tuple(tensor.shape)
        self.ndim = len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> DType:
        return as_dtype(self.tensor.dtype)

    def reshape(self, shape: Shape) -> "Symbolic":
        return Symbolic(self.tensor.reshape(shape))

    def transpose(self, dims: Any) -> "Symbolic":
        return Symbolic(self.tensor.permute(permutation(dims, self.shape)))

    def squeeze(self, axes: Shape) -> "Symbolic":
        return Symbolic(self.tensor.squeeze(axes)) if axes else self

    def broadcast(self, shape: Shape) -> "Symbolic":
        return Symbolic(self.tensor.expand(shape))

    def repeated(self, axis: int, count: int) -> "Symbolic":
        shape = (*self.shape[:axis], count, *self.shape[axis:])
        return Symbolic(self.tensor.unsqueeze(axis).expand(shape))

    def windows(self, axis: int, size: int, step: int, inner: int) -> "Symbolic":
        x = self.tensor.unfold(axis, size, step)
        return Symbolic(x if inner == self.ndim else x.movedim(-1, inner))

    def __getitem__(self, key: tuple[Any, ...]) -> "Symbolic":
        """Take integers, None, and slices that step forwards or reverse a whole axis."""
        x, axis = self.tensor, 0
        for entry in key:
            if entry is ...:
                axis += self.ndim - sum(each is not None and each is not ... for each in key)
                continue
            if entry is None:
                x = x.unsqueeze(axis)
            elif not isinstance(entry, slice):
                x, axis = x.select(axis, entry), axis - 1
            elif entry.step == -1:
                assert entry.start is entry.stop is None
                x = x.flip(axis)
            elif entry.start is not None or entry.stop is not None:
                x = x[(*BEFORE[axis], entry)]
            axis += 1
        return Symbolic(x)
