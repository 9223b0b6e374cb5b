"""Chooses chunks for a call in which each chunk of the input becomes one chunk of the result."""

from typing import Any, NamedTuple

from jittensor._call.operation import Operation
from jittensor._checks import Shape
from jittensor._interop.dask.chunks import Arguments, Chunks, longest


class Link(NamedTuple):
    """Every `step` indices of an input axis fill the next `result_step` of an axis of the result.

    Only there can the two be cut. An axis with no link stays whole.
    """

    axis: int
    result_axis: int
    step: int = 1
    result_step: int = 1


def nearest_edges(x: Chunks, links: list[Link]) -> list[list[int]]:
    """Move each edge between chunks to the nearest place where its axis can be cut."""
    shape = x.shape
    edges = [[0, extent] for extent in shape]
    for axis, _, step, _ in links:
        nearest = [(edge + step // 2) // step * step for edge in x.edges[axis][1:-1]]
        edges[axis] = [0, *[min(edge, shape[axis]) for edge in nearest], shape[axis]]
    return edges


def linked(
    x: Chunks, shape: Shape, links: list[Link], operation: Operation | None, arguments: Arguments
) -> Any:
    """Return what `Chunks.blockwise` does, for a result of this shape."""
    edges = nearest_edges(x, links)
    # Cut finer where axes that became whole would make a chunk too large for a worker.
    for axis, _, step, _ in sorted(links):
        if (excess := x.excess(edges)) > 1:
            length = max(longest(edges[axis]) // excess // step, 1) * step
            edges[axis] = [*range(0, x.shape[axis], length), x.shape[axis]]
    x = x.rechunked(edges)
    spans = x.spans()
    chunks: list[Shape] = [(extent,) for extent in shape]
    axes: list[int | None] = [None] * len(shape)
    for axis, result_axis, step, result_step in links:
        whole = [len(span) // step * result_step for span in spans[axis][:-1]]
        chunks[result_axis], axes[result_axis] = (*whole, shape[result_axis] - sum(whole)), axis
    return x.blockwise(axes, chunks, operation, arguments)
