"""Operations in which each chunk of the result comes from one chunk of the input.

All but `select` return a Dask array with a blockwise layer, which Dask can fuse and cull.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from jittensor._call.call import call
from jittensor._call.operation import Operation
from jittensor._checks import Shape, position
from jittensor._geometry.axes import axis_of, axis_set, inverse, permutation
from jittensor._geometry.layout import Layout
from jittensor._geometry.patterns import regrouped
from jittensor._geometry.views import ALL, BACKWARDS, imagined
from jittensor._interop.dask.chunks import Box, Chunked, Chunks, Whole, lengths, longest
from jittensor._ops.copy import COPY, COPY_IN_ORDER
from jittensor._ops.flip import FLIP
from jittensor._ops.permute import PERMUTE
from jittensor._ops.rearrange import REARRANGE
from jittensor._ops.reshape import RESHAPE
from jittensor._ops.select import SELECT
from jittensor._ops.to_layout import TO_LAYOUT


class Link(NamedTuple):
    """Every `step` indices of an input axis fill the next `result_step` of an axis of the result.

    Only there can the two be cut. An axis with no link stays whole.
    """

    axis: int
    result_axis: int
    step: int = 1
    result_step: int = 1


def copy(x: Chunks, result: Whole, dim_order: Any) -> Any:
    return _in_place(x, COPY if dim_order is None else COPY_IN_ORDER, dim_order)


def flip(x: Chunks, result: Whole, dims: Any) -> Any:
    axes = axis_set(dims, len(x.shape))
    each = _in_place(x, FLIP, axes)
    key = [BACKWARDS if axis in axes and n > 1 else ALL for axis, n in enumerate(each.numblocks)]
    return each.blocks[tuple(key)] if BACKWARDS in key else each


def select(x: Chunks, result: Whole, args: tuple[Any, Any]) -> Chunked:
    dim, index = args
    axis, spans = axis_of(dim, len(x.shape)), x.spans()
    at = position(index, x.shape[axis], axis)
    spans[axis] = [range(at, at + 1)]
    tasks = [x.task(box, SELECT, (axis, 0)) for box in itertools.product(*spans)]
    return Chunked(list(map(lengths, spans[:axis] + spans[axis + 1 :])), tasks, [x.array])


def permute(x: Chunks, result: Whole, dims: Any) -> Any:
    order = permutation(dims, x.shape)
    links = [Link(axis, result_axis) for result_axis, axis in enumerate(order)]
    return _linked(x, result.shape, links, PERMUTE, functools.partial(_always, order))


def reshape(x: Chunks, result: Whole, _: object = None) -> Any:
    """Where both shapes start an axis at the same place in row-major order, those axes link."""
    old, new = _axis_starts(x.shape), _axis_starts(result.shape)
    links = []
    for start in old.keys() & new.keys():
        extent, result_extent = x.shape[old[start]], result.shape[new[start]]
        parts = math.gcd(extent, result_extent)
        links.append(Link(old[start], new[start], extent // parts, result_extent // parts))
    if x.excess(_nearest_edges(x, links)) > 1:
        return _reshaped_by_dask(_converted(x), result.shape)
    return _linked(x, result.shape, links, RESHAPE, _own_shape)


def rearrange(x: Chunks, result: Whole, call_args: tuple[str, dict[str, int]]) -> Any:
    """A factor that is outermost in its axis on both sides of the pattern links those axes."""
    moved, _, order = regrouped(imagined(x.shape, x.dtype), *call_args)
    if order == tuple(range(len(order))):
        return reshape(x, result)
    split = moved.transpose(inverse(order)).shape
    sizes = {f"f{number}": size for number, size in enumerate(split)}
    left = _grouped(list(sizes), sizes, x.shape)
    right = _grouped([f"f{number}" for number in order], sizes, result.shape)
    links = [
        Link(axis, result_axis, x.shape[axis] // size, result.shape[result_axis] // size)
        for axis, factors in enumerate(left)
        for result_axis, result_factors in enumerate(right)
        if factors and factors[:1] == result_factors[:1] and (size := sizes[factors[0]])
    ]
    if x.excess(_nearest_edges(x, links)) > 1:
        factored = call(PERMUTE, _reshaped_by_dask(_converted(x), split), order, None, None, None)
        return _reshaped_by_dask(factored, result.shape)
    sides = (" ".join(f"({' '.join(factors)})" for factors in side) for side in (left, right))
    # Each chunk infers the outermost factors from its own shape.
    args = " -> ".join(sides), {name: sizes[name] for group in left for name in group[1:]}
    return _linked(x, result.shape, links, REARRANGE, functools.partial(_always, args))


def to_layout(x: Chunks, result: Whole, call_args: tuple[Any, ...]) -> Any:
    """A letter is cut where a block ends in both layouts, so only its last chunk has padding."""
    assert result.tag
    _, source, _, swap_rb = call_args
    old, new, true = Layout(source), result.tag.layout, result.tag.sizes(result.shape)
    outer = {letter: old._digits(letter)[0] for letter in old._blocks}
    links = []
    for letter, (axis, block) in outer.items():
        if letter in true and not (swap_rb and letter == "C"):
            result_axis, result_block = new._digits(letter)[0]
            period = math.lcm(block, result_block)
            links.append(Link(axis, result_axis, period // block, period // result_block))
    args = functools.partial(_own_sizes, call_args, old, true)
    x = dataclasses.replace(x, layout=old)
    return _linked(x, result.shape, links, TO_LAYOUT, args)


def _in_place(x: Chunks, operation: Operation, args: Any) -> Any:
    links = [Link(axis, axis) for axis in range(len(x.shape))]
    return _linked(x, x.shape, links, operation, functools.partial(_always, args))


def _always(args: Any, box: Box, shape: Shape) -> Any:
    return args


def _own_shape(box: Box, shape: Shape) -> tuple[Shape, bool]:
    return shape, True


def _own_sizes(
    args: tuple[Any, ...], old: Layout, true: dict[str, int], box: Box, shape: Shape
) -> tuple[Any, ...]:
    sizes = {}
    for letter in old._blocks:
        axis, block = old._digits(letter)[0]
        sizes[letter] = min(box[axis].stop * block, true.get(letter, 1)) - box[axis].start * block
    return args[0], args[1], sizes, args[3]


def _linked(
    x: Chunks,
    shape: Shape,
    links: list[Link],
    operation: Operation,
    args: Callable[[Box, Shape], Any],
) -> Any:
    x = x.rechunked(_edges(x, sorted(links)))
    spans = x.spans()
    chunks: list[Shape] = [(extent,) for extent in shape]
    result_axes: list[int | None] = [None] * len(spans)
    for axis, result_axis, step, result_step in links:
        whole = [len(span) // step * result_step for span in spans[axis][:-1]]
        chunks[result_axis] = (*whole, shape[result_axis] - sum(whole))
        result_axes[axis] = result_axis
    return x.blockwise(result_axes, chunks, operation, args)


def _nearest_edges(x: Chunks, links: list[Link]) -> list[list[int]]:
    """Move each edge between chunks to the nearest place where its axis can be cut."""
    shape = x.shape
    edges = [[0, extent] for extent in shape]
    for axis, _, step, _ in links:
        nearest = [(edge + step // 2) // step * step for edge in x.edges[axis][1:-1]]
        edges[axis] = [0, *[min(edge, shape[axis]) for edge in nearest], shape[axis]]
    return edges


def _edges(x: Chunks, links: list[Link]) -> list[list[int]]:
    """Cut finer where axes that became whole would make a chunk too large for a worker."""
    shape, edges = x.shape, _nearest_edges(x, links)
    for axis, _, step, _ in links:
        if (excess := x.excess(edges)) > 1:
            length = max(longest(edges[axis]) // excess // step, 1) * step
            edges[axis] = [*range(0, shape[axis], length), shape[axis]]
    return edges


def _converted(x: Chunks) -> Any:
    return call(COPY, x.array, None, None, x.dtype, x.scaling)


def _reshaped_by_dask(array: Any, shape: Shape) -> Any:
    """Dask can cut the inner axes of a merge or a split too. Of dense chunks it makes views."""
    starts = _axis_starts(array.shape).keys() & _axis_starts(shape).keys()
    merged = [b // a for a, b in itertools.pairwise([*sorted(starts), math.prod(shape)])]
    # It cannot merge and split the same axes in one step.
    return array.reshape(merged).reshape(shape)


def _axis_starts(shape: Shape) -> dict[int, int]:
    """Return the axes that are longer than 1, by the product of the sizes before them."""
    return {math.prod(shape[:axis]): axis for axis, extent in enumerate(shape) if extent > 1}


def _grouped(factors: list[str], sizes: dict[str, int], shape: Shape) -> list[list[str]]:
    """Share out factors among the axes that they multiply to. Those of size 1 are dropped."""
    remaining = (name for name in factors if sizes[name] > 1)
    groups: list[list[str]] = [[] for _ in shape]
    for group, extent in zip(groups, shape, strict=True):
        while math.prod(sizes[name] for name in group) < extent:
            group.append(next(remaining))
    return groups
