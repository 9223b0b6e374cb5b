"""rearrange: einops parses the pattern, and a stand-in array records the steps that it takes."""

import functools
import itertools
import operator
import re
from collections.abc import Sequence
from typing import Any

from jittensor._checks import Shape, brief, check_size, integer
from jittensor._geometry.form import Form
from jittensor._geometry.view import View
from jittensor._operations.join import stackable
from jittensor._operations.recipe import Piece, Recipe, Stages, coefficients_along
from jittensor_kernels.forks import loading


@functools.lru_cache(maxsize=256)
def axis_names(pattern: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", pattern))


class _Recorder:
    """Stands in for an array and its namespace while einops splits, permutes and merges axes."""

    def __init__(self, shape: Shape) -> None:
        self.shape = self.split = shape
        self.ndim = len(shape)
        self.order: Sequence[int] | None = None

    def __array_namespace__(self) -> "_Recorder":
        return self

    def reshape(self, _: object, shape: Sequence[int]) -> "_Recorder":
        self.shape = tuple(shape)
        return self

    def permute_dims(self, _: object, order: Sequence[int]) -> "_Recorder":
        self.split, self.order = self.shape, order
        self.shape = tuple(self.shape[axis] for axis in order)
        return self


def rearrange(
    inputs: Sequence[Form], pattern: str, lengths: dict[str, Any], listed: bool
) -> Recipe:
    x = stackable(inputs)
    shape = (len(inputs), *x.shape) if listed else x.shape
    steps = _record(shape, pattern, lengths)

    def cut(sources: Sequence[View], dst: View) -> Stages:
        views = _in_source_order(dst, steps, len(inputs))
        return [[Piece(src, views[number], number) for number, src in enumerate(sources)]]

    def coefficients(dim: int | str, count: int | None) -> list[View]:
        """A number counts the axes of the pattern's left side, where a list is the first."""
        if isinstance(dim, str) or not listed:
            return [coefficients_along(x, dim, count)] * len(inputs)
        stacked = coefficients_along(Form.dense(shape, x.dtype, x.device), dim, count)
        return [stacked.select(0, number) for number in range(len(inputs))]

    return Recipe(steps.shape, None, cut, coefficients=coefficients)


@functools.cache
def _einops() -> Any:
    with loading():
        import einops.array_api
    return einops


def _record(shape: Shape, pattern: str, lengths: dict[str, Any]) -> _Recorder:
    einops = _einops()

    known = {
        name: integer(length, f"the length of axis {name}") for name, length in lengths.items()
    }
    context = f"cannot rearrange shape {shape} by {pattern!r}"
    if any(length < 0 for length in known.values()):
        raise ValueError(f"{context}: lengths must be 0 or more, not {brief(known)}")
    if pattern.count("->") != 1:
        raise ValueError(f"{context}: a pattern has one '->', as in 'h w c -> c h w'")
    # Under their own names, these axes would collide with einops's arguments.
    renamed: dict[str, str] = {
        name: f"{name}_axis" for name in ("tensor", "pattern", "reduction") if name in known
    }
    safe = re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), pattern)
    steps = _Recorder(shape)
    try:
        einops.array_api.rearrange(steps, safe, **{renamed.get(k, k): n for k, n in known.items()})
    except einops.EinopsError as error:
        raise ValueError(f"{context}: {str(error).splitlines()[-1].strip()}") from None
    except ZeroDivisionError:
        raise ValueError(f"{context}: beside a length of 0, no other can be inferred") from None
    check_size(steps.shape, 1)
    return steps


def _in_source_order(dst: View, steps: _Recorder, count: int) -> list[View]:
    """Undo the steps on the destination, and divide it into `count` equal runs."""
    if steps.order is not None:
        dst = _split(dst, tuple(steps.split[axis] for axis in steps.order))
        dst = dst.permute(sorted(range(len(steps.order)), key=steps.order.__getitem__))
    # The input's first axis may end inside an axis that the pattern merged.
    ends = sorted({count, *itertools.accumulate(dst.shape, operator.mul, initial=1)})
    views = [_split(dst, tuple(inner // outer for outer, inner in itertools.pairwise(ends)))]
    while len(views) < count:
        views = [view.select(0, at) for view in views for at in range(view.shape[0])]
    return views


def _split(view: View, shape: Shape) -> View:
    """Split axes into their factors, which any strides allow."""
    split = view.reshape(shape, 0)
    assert split is not None
    return split
