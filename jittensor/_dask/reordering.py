"""Operations in which each chunk of the result comes from one chunk of the input."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from jittensor._calls.call import call
from jittensor._checks import Shape, position
from jittensor._dask.source import Box, Chunked, Source, lengths, longest
from jittensor._geometry.form import Form
from jittensor._geometry.layout import Layout
from jittensor._operations import basic, patterns, relayout
from jittensor._operations.recipe import Operation


class Link(NamedTuple):
    """Every `step` indices of an input axis fill the next `result_step` of an axis of the result.

    Only there can the two be cut. An axis with no link stays whole.
    """

    axis: int
    result_axis: int
    step: int = 1
    result_step: int = 1


def copy(x: Source, result: Form, dim_order: Any = None) -> Chunked:
    return _in_place(x, x.spans(), basic.copy, (dim_order,))


def flip(x: Source, result: Form, dims: Any) -> Chunked:
    axes = x.form.axes(dims)
    spans = [own[::-1] if axis in axes else own for axis, own in enumerate(x.spans())]
    return _in_place(x, spans, basic.flip, (axes,))


def select(x: Source, result: Form, dim: Any, index: Any) -> Chunked:
    axis, spans = x.form.axis(dim), x.spans()
    at = position(index, x.form.shape[axis], axis)
    spans[axis] = [range(at, at + 1)]
    chunks, tasks, arrays = _in_place(x, spans, basic.select, (axis, 0))
    return Chunked([*chunks[:axis], *chunks[axis + 1 :]], tasks, arrays)


def permute(x: Source, result: Form, dims: Any) -> Chunked:
    order = x.form.permutation(dims)
    links = [Link(axis, result_axis) for result_axis, axis in enumerate(order)]
    return _linked(x, result.shape, links, basic.permute, lambda box, shape: (order,))


def reshape(x: Source, result: Form, *args: Any) -> Chunked:
    """Where both shapes start an axis at the same place in row-major order, those axes link."""
    old, new = _axis_starts(x.form.shape), _axis_starts(result.shape)
    links = []
    for start in old.keys() & new.keys():
        extent, result_extent = x.form.shape[old[start]], result.shape[new[start]]
        parts = math.gcd(extent, result_extent)
        links.append(Link(old[start], new[start], extent // parts, result_extent // parts))
    if x.excess(_nearest_edges(x, links)) > 1:
        return _as_it_is(_reshaped_by_dask(_converted(x), result.shape))
    return _linked(x, result.shape, links, basic.reshape, lambda box, shape: (shape, True))


def rearrange(x: Source, result: Form, pattern: str, known: dict[str, int], _: bool) -> Chunked:
    """A factor that is outermost in its axis on both sides of the pattern links those axes."""
    steps = patterns._record(x.form.shape, pattern, known)
    if steps.order is None:
        return reshape(x, result)
    sizes = {f"f{number}": size for number, size in enumerate(steps.split)}
    left = _grouped(list(sizes), sizes, x.form.shape)
    right = _grouped([f"f{number}" for number in steps.order], sizes, result.shape)
    links = [
        Link(axis, result_axis, x.form.shape[axis] // size, result.shape[result_axis] // size)
        for axis, factors in enumerate(left)
        for result_axis, result_factors in enumerate(right)
        if factors and factors[:1] == result_factors[:1] and (size := sizes[factors[0]])
    ]
    if x.excess(_nearest_edges(x, links)) > 1:
        split = _reshaped_by_dask(_converted(x), tuple(steps.split))
        moved = call(basic.permute, split, (tuple(steps.order),))
        return _as_it_is(_reshaped_by_dask(moved, result.shape))
    sides = (" ".join(f"({' '.join(factors)})" for factors in side) for side in (left, right))
    # Each chunk infers the outermost factors from its own shape.
    args = " -> ".join(sides), {name: sizes[name] for group in left for name in group[1:]}, False
    return _linked(x, result.shape, links, patterns.rearrange, lambda box, shape: args)


def to_layout(
    x: Source, result: Form, layout: Any, source: Any, _: Any, swap_rb: bool = False, *checked: Any
) -> Chunked:
    """A letter is cut where a block ends in both layouts, so only its last chunk has padding."""
    assert result.tag
    old, new, true = Layout(source), result.tag.layout, result.tag.sizes(result.shape)
    outer = {letter: old._digits(letter)[0] for letter in old._blocks}
    links = []
    for letter, (axis, block) in outer.items():
        if letter in true and not (swap_rb and letter == "C"):
            result_axis, result_block = new._digits(letter)[0]
            period = math.lcm(block, result_block)
            links.append(Link(axis, result_axis, period // block, period // result_block))

    def args(box: Box, shape: Shape) -> tuple[Any, ...]:
        sizes = {
            letter: min(box[axis].stop * block, true.get(letter, 1)) - box[axis].start * block
            for letter, (axis, block) in outer.items()
        }
        return layout, source, sizes, swap_rb

    x = dataclasses.replace(x, layout=old)
    return _linked(x, result.shape, links, relayout.to_layout, args)


def _in_place(
    x: Source, spans: list[list[range]], operation: Operation, args: tuple[Any, ...]
) -> Chunked:
    tasks = [x.task(box, operation, args) for box in itertools.product(*spans)]
    return Chunked(list(map(lengths, spans)), tasks, [x.array])


def _linked(
    x: Source,
    shape: Shape,
    links: list[Link],
    operation: Operation,
    args: Callable[[Box, Shape], tuple[Any, ...]],
) -> Chunked:
    """`args` gives the operation's arguments for a box, and the shape that it is to become."""
    x = x.rechunked(_edges(x, sorted(links)))
    links = sorted(links, key=lambda link: link.result_axis)
    spans = x.spans()
    chunks: list[Shape] = [(extent,) for extent in shape]
    for axis, result_axis, step, result_step in links:
        whole = [len(span) // step * result_step for span in spans[axis][:-1]]
        chunks[result_axis] = (*whole, shape[result_axis] - sum(whole))
    tasks = []
    in_result_order = itertools.product(*[spans[link.axis] for link in links])
    for picked, chunk_shape in zip(in_result_order, itertools.product(*chunks), strict=True):
        box = [own[0] for own in spans]
        for link, span in zip(links, picked, strict=True):
            box[link.axis] = span
        tasks.append(x.task(box, operation, args(box, chunk_shape)))
    return Chunked(chunks, tasks, [x.array])


def _nearest_edges(x: Source, links: list[Link]) -> list[list[int]]:
    """Move each edge between chunks to the nearest place where its axis can be cut."""
    shape = x.form.shape
    edges = [[0, extent] for extent in shape]
    for axis, _, step, _ in links:
        nearest = [(edge + step // 2) // step * step for edge in x.edges[axis][1:-1]]
        edges[axis] = [0, *[min(edge, shape[axis]) for edge in nearest], shape[axis]]
    return edges


def _edges(x: Source, links: list[Link]) -> list[list[int]]:
    """Cut finer where axes that became whole would make a chunk too large for a worker."""
    shape, edges = x.form.shape, _nearest_edges(x, links)
    for axis, _, step, _ in links:
        if (excess := x.excess(edges)) > 1:
            length = max(longest(edges[axis]) // excess // step, 1) * step
            edges[axis] = [*range(0, shape[axis], length), shape[axis]]
    return edges


def _converted(x: Source) -> Any:
    return call(basic.copy, x.array, (None,), None, x.dtype, x.coefs)


def _reshaped_by_dask(array: Any, shape: Shape) -> Any:
    """Dask can cut the inner axes of a merge or a split too. Of dense chunks it makes views."""
    starts = _axis_starts(array.shape).keys() & _axis_starts(shape).keys()
    merged = [b // a for a, b in itertools.pairwise([*sorted(starts), math.prod(shape)])]
    # It cannot merge and split the same axes in one step.
    return array.reshape(merged).reshape(shape)


def _as_it_is(array: Any) -> Chunked:
    keys = itertools.product([array.name], *map(range, array.numblocks))
    return Chunked(array.chunks, list(keys), [array])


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
