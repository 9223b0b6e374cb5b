"""Each form of a recipe's source as PyTorch's operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from jittensor._call.operation import ALONG, JOIN, PICK, STACK, Recipe
from jittensor._call.refusals import native_indices
from jittensor._checks import position
from jittensor._dtypes import as_dtype
from jittensor._geometry.axes import replaced
from jittensor._interop.torch.conversions import is_inexact
from jittensor._interop.torch.symbolic import Symbolic
from jittensor._interop.torch.tracing import as_tensor
from jittensor._primitives.forms import along_error, shape_error


def realised(recipe: Recipe) -> Any:
    """Return a new, dense tensor of the items of a recipe on `Symbolic` views."""
    source: Any
    source, shape, _ = recipe
    if isinstance(source, Symbolic):
        result = dense(source.tensor)
    elif source[0] in (PICK, ALONG):
        form, x, axis, indices = source
        indices = as_indices(indices, x.shape[axis], axis, x.tensor.device)
        result = dense((_picked if form == PICK else _along)(x, axis, indices))
    else:
        assert source[0] in (JOIN, STACK)
        result = dense(joined(*source))
    return result if shape is None else result.reshape(shape)


def dense(x: Any) -> Any:
    """A compiler drops this copy where it is needless."""
    return x.clone(memory_format=torch.contiguous_format)


def as_indices(indices: Any, extent: int, axis: int, device: Any) -> Any:
    """Return int64 indices that count from the start. PyTorch checks those that are traced."""
    if isinstance(indices, np.ndarray):
        if indices.size:
            indices = native_indices(indices, extent, axis)
            position(int(indices.max()), extent, axis), position(int(indices.min()), extent, axis)
        indices = indices.astype(np.int64)
        if not (indices < 0).any():
            return as_tensor(indices, device)
    indices = as_tensor(indices, device)
    if is_inexact(indices.dtype) or indices.dtype is torch.bool:
        raise TypeError(f"indices must be integers, not {as_dtype(indices.dtype)}")
    indices = indices.long()
    # One that is too low is sent past the end, since a compiler would count it back again.
    return torch.where(indices < 0, torch.where(indices < -extent, 0, indices) + extent, indices)


def _picked(x: Symbolic, axis: int, indices: Any) -> Any:
    shape = replaced(x.shape, axis, *indices.shape)
    return x.tensor.index_select(axis, indices.reshape(-1)).reshape(shape)


def _along(x: Symbolic, axis: int, indices: Any) -> Any:
    given = tuple(indices.shape)
    pairs = [pair for n, pair in enumerate(zip(x.shape, given, strict=False)) if n != axis]
    if len(given) != x.ndim or any(a != 1 and b != 1 and a != b for a, b in pairs):
        raise along_error(given, x.shape, axis)
    others = [b if a == 1 else a for a, b in pairs]

    def spread(tensor: Any) -> Any:
        return tensor.expand([*others[:axis], tensor.shape[axis], *others[axis:]])

    return spread(x.tensor).gather(axis, spread(indices))


def joined(form: int, views: Sequence[Any], axis: int | None) -> Any:
    if axis is None:
        return torch.cat([x.tensor.reshape(-1) for x in views])
    first, free = views[0], None if form == STACK else axis
    for number, x in enumerate(views):
        sizes = enumerate(zip(x.shape, first.shape, strict=False))
        if x.ndim != first.ndim or any(n != free and a != b for n, (a, b) in sizes):
            raise shape_error(number, x, first, free)
    return (torch.stack if form == STACK else torch.cat)([x.tensor for x in views], axis)
