"""normalize: a change of layout, with a scale and a bias for each channel."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any, SupportsFloat

import numpy as np

from jittensor._annotations import DTypeLike, Numbers
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.meanings import check_one_unit
from jittensor._arrays.operand import new_tuple
from jittensor._call.call import call
from jittensor._call.operation import Recipe
from jittensor._call.scaling import (
    Scaling,
    TrackedScaling,
    check_same_length,
    is_tracked,
    real_values,
)
from jittensor._checks import MismatchError, brief, flag
from jittensor._dtypes import DType
from jittensor._geometry.layout import Layout
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor._ops.to_layout import TO_LAYOUT, change_of, source_tag
from jittensor._primitives.expression import Expression
from jittensor_kernels import entry

_FLOAT32, _UINT8 = np.dtype(np.float32), np.dtype(np.uint8)


def normalize(
    x: object,
    layout: Layout | str,
    *,
    mean: Numbers = 0,
    std: Numbers = 1,
    source: Layout | str | None = None,
    sizes: Mapping[str, int] | None = None,
    value_range: Iterable[SupportsFloat] | None = None,
    swap_rb: bool = False,
    out: object = None,
    dtype: DTypeLike | None = None,
) -> Any:
    """Return ``((x - lo) / (hi - lo) - mean) / std`` in another layout, in one pass.

    Parameters
    ----------
    x : array
    layout, source, sizes
        As for `to_layout`.
    mean, std : float or sequence of float
        One value, or one for each channel of axis ``C``, in the result's order.
    value_range : (lo, hi), optional
        The pair ``(lo, hi)``. It is (0, 255) by default for uint8, and required for other dtypes.
    swap_rb : bool
        Exchange channels 0 and 2 first, as from BGR to RGB.
    out, dtype
        As for `copy`. The result is float32 unless they say otherwise.

    Examples
    --------
    >>> blue = np.array([[[255, 0, 0]]], np.uint8)
    >>> y = jt.normalize(blue, "NCHW", source="HWC", mean=0.5, std=0.5, swap_rb=True)
    >>> y.shape, y.ravel().round(3)
    ((1, 3, 1, 1), array([-1., -1.,  1.], dtype=float32))
    """
    if type(swap_rb) is not bool:
        swap_rb = flag(swap_rb, "swap_rb")
    low, high = (0.0, 255.0) if value_range is None else _as_range(value_range, x)
    pairs = entry.pairs(mean, std, low, high, swap_rb)
    if pairs is None:
        if kind_of(mean).has_metadata or kind_of(std).has_metadata:
            check_one_unit(x, mean, std)
        mean, std = real_values(mean, "mean"), real_values(std, "std")
        if (pairs := entry.pairs(mean, std, low, high, swap_rb)) is None:
            mean, std = _checked(mean, std)
    if dtype is None and out is None:
        dtype = _FLOAT32
    operation = NORMALIZE_BYTES if value_range is None else NORMALIZE
    scaling: Scaling | TrackedScaling
    if pairs is None:
        has_channels = any(getattr(each, "ndim", 0) for each in (mean, std))
        scaling = TrackedScaling(mean, std, "C" if has_channels else None, (low, high, swap_rb))
    else:
        scaling = new_tuple(Scaling, (pairs, "C" if pairs.ndim > 1 else None))
    return call(operation, x, (layout, source, sizes, swap_rb), out, dtype, scaling)


def _as_range(value_range: Any, x: Any) -> list[float]:
    pairs = entry.pairs(value_range, 0.0)
    if pairs is None:
        check_one_unit(x, value_range)
        if is_tracked(values := real_values(value_range, "value_range")):
            raise TypeError(
                "value_range is being traced or differentiated, but must be constant: "
                "pass numbers, and let mean and std vary"
            )
        pairs = entry.pairs(values, 0.0)
    ends = np.empty(0) if pairs is None else pairs[..., 0]
    if ends.shape == (2,):
        low, high = listed_ends = ends.tolist()
        if low != high and math.isfinite(low) and math.isfinite(high):
            return listed_ends
    raise ValueError(
        f"value_range must be (lo, hi), two different finite numbers, not {brief(value_range)}"
    )


def _checked(mean: Any, std: Any) -> list[Any]:
    """Say why the values make no pairs, unless it is that one of them is tracked."""
    both = []
    for values, what in (mean, "mean"), (std, "std"):
        if is_tracked(values):
            entries = []
            both.append(values[0] if getattr(values, "shape", ()) == (1,) else values)
            continue
        entries = np.ravel(values).tolist()
        if not all(map(math.isfinite, entries)):
            raise ValueError(f"{what} must be finite, not {brief(entries)}")
        both.append(entries[0] if len(entries) == 1 else values)
    check_same_length(both[0], both[1], "mean and std")
    if 0 in entries:
        raise ValueError(f"std must not be 0, and is {np.asarray(both[1]).tolist()}")
    return both


def _of_bytes(x: View, tag: Tag | None, args: tuple[Any, ...]) -> Recipe:
    recipe = TO_LAYOUT.recipe(x, tag, args)
    # A coefficient index is of bytes too.
    if x.dtype is not _UINT8 and x.dtype != _UINT8:
        raise _range_error(x.dtype)
    return recipe


def _decomposition_of_bytes(x: Expression, args: tuple[Any, ...]) -> Expression:
    result = TO_LAYOUT.expression([x], args)
    if x.dtype != _UINT8:
        raise _range_error(x.dtype)
    return result


def _range_error(dtype: DType) -> MismatchError:
    return MismatchError(
        f"normalize needs value_range=(lo, hi) for {dtype}, such as (0, 1): "
        "only uint8 has a default"
    )


def _coefficient_index(
    x: View, tag: Tag | None, args: tuple[Any, ...], scaling: Scaling
) -> View | int:
    layout, source, sizes, swap_rb = args
    change = change_of(x, tag, layout, source)
    if change.channels and not swap_rb and sizes is None and x.ndim == len(change.source._axes):
        own, moved = change.channels
        if (
            change.plain_tag
            and isinstance(x, np.ndarray)
            and not (tag and tag.blocked_sizes)
            and x.shape[own] == len(scaling.pairs)
        ):
            return moved
    named = source_tag(x, tag, change.source, change.target, sizes)
    check_channels(named.sizes(x.shape), scaling.length)
    return scaling.coefficient_index(x.shape, named)


def check_channels(sizes: Mapping[str, int], length: int | None) -> None:
    if (size := sizes.get("C", 1)) != length:
        raise ValueError(
            f"mean and std need one value, or one for each of the {size} channels of axis C, "
            f"not {length}"
        )


NORMALIZE = dataclasses.replace(TO_LAYOUT, name="normalize", coefficient_index=_coefficient_index)
NORMALIZE_BYTES = dataclasses.replace(
    NORMALIZE, recipe=_of_bytes, decomposition=_decomposition_of_bytes
)
