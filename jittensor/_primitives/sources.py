"""Makes an expression of each source form, and of the tuple in which a recipe gives one."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from jittensor._checks import Shape
from jittensor._geometry.axes import check_broadcast, replaced
from jittensor._primitives import forms
from jittensor._primitives.expression import Expression, larger
from jittensor_kernels.structs import PadMode, SourceForm


def decoded(source: Any, shape: Shape | None, _tag: object = None) -> Expression:
    """Return what a recipe gave for expressions as one expression. Its shapes are checked."""
    match source:
        case Expression():
            return source if shape is None else source.reshape(shape)
        case SourceForm.PICK, x, axis, indices:
            return gathered(x, axis, indices)
        case SourceForm.ALONG, x, axis, indices:
            return _gathered_along(x, axis, indices)
        case SourceForm.PUT, rows, axis, indices, Expression() as target:
            return target.then(forms.Scatter(axis, indices), target.shape, rows)
        case SourceForm.JOIN, arrays, None:
            return joined([x.reshape((x.size,)) for x in arrays], 0)
        case SourceForm.JOIN, arrays, axis:
            return joined(arrays, axis)
        case SourceForm.STACK, arrays, axis:
            return stacked(arrays, axis)
        case SourceForm.RAGGED, arrays, halves, multiples, _, value:
            return _ragged(arrays, shape, halves, multiples, value)
        case SourceForm.PADDED, (x,), widths, mode, _, value:
            return padded(x, widths, PadMode(mode).name.lower(), value)
    raise NotImplementedError(
        "only our kernels can follow a recipe that lists pieces: "
        "give its Operation a decomposition into primitives"
    )


def gathered(x: Expression, axis: int, indices: Any) -> Expression:
    return x.then(forms.Gather(axis, indices), replaced(x.shape, axis, *indices.shape))


def _gathered_along(x: Expression, axis: int, indices: Any) -> Expression:
    given = tuple(indices.shape)
    pairs = [pair for n, pair in enumerate(zip(x.shape, given, strict=False)) if n != axis]
    if len(given) != x.ndim or any(a != 1 and b != 1 and a != b for a, b in pairs):
        raise forms.along_error(given, x.shape, axis)
    others = [b if a == 1 else a for a, b in pairs]
    return x.then(forms.GatherAlong(axis, indices), (*others[:axis], given[axis], *others[axis:]))


def joined(arrays: Sequence[Expression], axis: int) -> Expression:
    _check_shapes(arrays, axis)
    shape = replaced(arrays[0].shape, axis, sum([x.shape[axis] for x in arrays]))
    return arrays[0].then(forms.Join(axis), shape, *arrays[1:])


def stacked(arrays: Sequence[Expression], axis: int) -> Expression:
    _check_shapes(arrays, None)
    own = arrays[0].shape
    return arrays[0].then(forms.Stack(axis), (*own[:axis], len(arrays), *own[axis:]), *arrays[1:])


def _check_shapes(arrays: Sequence[Any], free: int | None) -> None:
    first = arrays[0]
    for number, x in enumerate(arrays):
        sizes = enumerate(zip(x.shape, first.shape, strict=False))
        if x.ndim != first.ndim or any(n != free and a != b for n, (a, b) in sizes):
            raise forms.shape_error(number, x, first, free)


def padded(
    x: Expression, widths: Sequence[tuple[int, int]], mode: str = "constant", value: Any = 0
) -> Expression:
    shape = tuple([before + n + after for n, (before, after) in zip(x.shape, widths, strict=True)])
    check_broadcast(tuple(getattr(value, "shape", ())), shape, "a pad value")
    return x.then(forms.Padded(tuple(widths), mode, value), shape)


def _ragged(
    arrays: Sequence[Any], shape: Shape | None, halves: int, multiples: Shape, value: Any
) -> Expression:
    for number, x in enumerate(arrays):
        if x.ndim != arrays[0].ndim or (shape and any(map(operator.gt, x.shape, shape[1:]))):
            raise forms.ragged_error(number, x, arrays[0], shape or ())
    if shape is None:
        axes = zip(*[x.shape for x in arrays], strict=True)
        largest = [functools.reduce(larger, extents) for extents in axes]
        rounded = [(n + m - 1) // m * m for n, m in zip(largest, multiples, strict=True)]
        shape = (len(arrays), *rounded)
    check_broadcast(tuple(getattr(value, "shape", ())), shape[1:], "a pad value")
    rows = []
    for x in arrays:
        gaps = [whole - extent for extent, whole in zip(x.shape, shape[1:], strict=True)]
        widths = tuple([(gap * halves // 2, gap - gap * halves // 2) for gap in gaps])
        rows.append(x.then(forms.Padded(widths, value=value), shape[1:]))
    return stacked(rows, 0)
