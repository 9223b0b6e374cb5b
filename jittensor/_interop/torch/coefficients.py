"""Scale and bias, as values that broadcast against each input of a call."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from jittensor._call.call import Request
from jittensor._call.scaling import FollowedScaling, Scaling, check_length
from jittensor._checks import Shape
from jittensor._geometry.axes import Dim, axis_of, replaced
from jittensor._geometry.tags import Tag
from jittensor._interop.torch.tracing import as_tensor
from jittensor._ops.normalize import check_channels
from jittensor._ops.to_layout import change_of, source_tag

Pair = tuple[Any, Any]
"""A scale and a bias. Each is a number, a tensor, or None if it would change nothing."""


def coefficients(request: Request, views: Sequence[Any], dtype: Any, device: Any) -> list[Pair]:
    """Return a pair for each input. The views serve for their shapes alone."""
    operation, _, args, _, _, scaling = request
    assert scaling is not None
    pair, dim, first = _values(scaling, device), scaling.dim, views[0]
    pair = _mapped(pair, lambda values: values.to(dtype))
    length = next((each.shape[0] for each in pair if getattr(each, "ndim", 0)), None)
    if dim is None or (operation.name == "normalize" and length is None):
        return [pair] * len(views)
    tag = None
    if operation.name in ("to_layout", "normalize"):
        change = change_of(first, None, *args[:2])
        tag = source_tag(first, None, change.source, change.target, args[2])
        if operation.name == "normalize":
            check_channels(tag.sizes(first.shape), length)
    elif operation.name in ("rearrange", "repeat") and operation.takes_list:
        whole = _along(pair, length, dim, (len(views), *first.shape), None)
        return [
            _mapped(whole, lambda x, n=n: x[n % x.shape[0]] if x.ndim else x)
            for n in range(len(views))
        ]
    elif operation.name == "concat" and args is not None and length is not None:
        axis = axis_of(args, first.ndim)
        extents = [x.shape[axis] for x in views]
        if axis == axis_of(dim, first.ndim) and length == sum(extents):
            whole = _along(pair, length, axis, replaced(first.shape, axis, length), None)
            pairs, start = [], 0
            for extent in extents:
                part = axis, start, extent
                pairs.append(_mapped(whole, lambda x, part=part: x.narrow(*part) if x.ndim else x))
                start = start + extent
            return pairs
    return [_along(pair, length, dim, x.shape, tag) for x in views]


def _mapped(pair: Pair, step: Callable[..., Any]) -> Pair:
    scale, bias = (step(each) if isinstance(each, torch.Tensor) else each for each in pair)
    return scale, bias


def _values(scaling: Scaling | FollowedScaling, device: Any) -> Pair:
    if isinstance(scaling, Scaling):
        if scaling.length is None:
            scale, bias = scaling.pairs.tolist()
            return scale, None if bias == 0 and math.copysign(1, bias) < 0 else bias
        return as_tensor(scaling.pairs[:, 0], device), as_tensor(scaling.pairs[:, 1], device)
    first, second = (as_tensor(x, device) if hasattr(x, "ndim") else x for x in scaling[:2])
    if scaling.normalization is None:
        return first, second
    low, high, swap_rb = scaling.normalization
    mean, std = _mapped((first, second), lambda values: values.double())
    pair = 1 / ((high - low) * std), (low / (low - high) - mean) / std
    return _mapped(pair, lambda x: swapped(x, 0) if swap_rb and x.ndim and x.shape[0] > 2 else x)


def swapped(x: Any, axis: int) -> Any:
    """Exchange channels 0 and 2."""
    colours = x.narrow(axis, 0, 3).flip(axis)
    if x.shape[axis] == 3:
        return colours
    return torch.cat([colours, x.narrow(axis, 3, x.shape[axis] - 3)], axis)


def _along(pair: Pair, length: int | None, dim: Dim, shape: Shape, tag: Tag | None) -> Pair:
    if isinstance(dim, str) and tag:
        tag.layout.axis(dim)
        size = tag.sizes(shape)[dim.upper()]
        axes = [axis for axis, _ in tag.layout._digits(dim.upper())]
    else:
        axes = [axis_of(dim, len(shape))]
        size = shape[axes[0]]
    check_length(length, size, dim, shape)
    spread = [extent if axis in axes else 1 for axis, extent in enumerate(shape)]

    def placed(values: Any) -> Any:
        if values.ndim and len(axes) > 1:
            values = torch.constant_pad_nd(values, (0, math.prod(spread) - size))
        return values.reshape(spread) if values.ndim else values

    return _mapped(pair, placed)
