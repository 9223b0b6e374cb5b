"""concat and stack: one piece for each input."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from jittensor._geometry import tags
from jittensor._geometry.form import Form, numbered_axis
from jittensor._geometry.view import View, replaced
from jittensor._operations.recipe import Piece, Recipe, Stages, coefficients_along


def concat(inputs: Sequence[Form], dim: Any) -> Recipe:
    if dim is None:
        return _end_to_end([math.prod(x.shape) for x in inputs], (0,), 0, None)
    if not inputs[0].shape:
        raise ValueError("cannot concatenate arrays of shape (): stack them")
    first = _shared_layout(inputs)
    axis = first.axis(dim)
    others = replaced(first.shape, axis)
    for number, x in enumerate(inputs):
        if len(x.shape) != len(first.shape) or replaced(x.shape, axis) != others:
            raise ValueError(
                f"input {number} has shape {x.shape} and input 0 has {first.shape}: "
                f"they may differ only on axis {axis}"
            )
    tag = tags.after_changing(first.tag, (axis,))
    if tag:
        _check_same_sizes(inputs, first)
    lengths = [x.shape[axis] for x in inputs]
    recipe = _end_to_end(lengths, first.shape, axis, tag)

    def coefficients(scale_dim: int | str, count: int | None) -> list[View]:
        """Along the joined axis, take one value per index of each input or of them all."""
        if count != sum(lengths):
            return [coefficients_along(x.tagged(first.tag), scale_dim, count) for x in inputs]
        joined = first._replace(shape=recipe.shape, tag=tag)
        (pieces,) = recipe.cut(
            [x.view for x in inputs], coefficients_along(joined, scale_dim, count)
        )
        return [piece.dst for piece in pieces]

    return recipe._replace(coefficients=coefficients)


def _end_to_end(
    lengths: list[int], shape: tuple[int, ...], axis: int, tag: tags.Tag | None
) -> Recipe:
    starts = [0, *itertools.accumulate(lengths)]

    def cut(sources: Sequence[View], dst: View) -> Stages:
        return [
            [
                Piece(src, dst.narrow(axis, starts[n], lengths[n]), n)
                for n, src in enumerate(sources)
            ]
        ]

    return Recipe(replaced(shape, axis, starts[-1]), tag, cut)


def stack(inputs: Sequence[Form], dim: Any) -> Recipe:
    first = stackable(inputs)
    axis = numbered_axis(dim, len(first.shape) + 1)

    def cut(sources: Sequence[View], dst: View) -> Stages:
        return [[Piece(src, dst.select(axis, n), n) for n, src in enumerate(sources)]]

    return Recipe(
        first.view.insert(axis, (len(inputs),)).shape,
        None,
        cut,
        coefficients=lambda dim, count: [coefficients_along(first, dim, count)] * len(inputs),
    )


def stackable(inputs: Sequence[Form]) -> Form:
    """Check that the inputs are alike, and return the first with the tag that they share."""
    for number, x in enumerate(inputs):
        if x.shape != inputs[0].shape:
            raise ValueError(
                f"input {number} has shape {x.shape} and input 0 has {inputs[0].shape}: "
                "only arrays of one shape can be stacked"
            )
    first = _shared_layout(inputs)
    _check_same_sizes(inputs, first)
    return first


def _shared_layout(inputs: Sequence[Form]) -> Form:
    tagged = [x for x in inputs if x.tag]
    layouts = {str(x.tag.layout) for x in tagged if x.tag}
    if len(layouts) > 1:
        raise ValueError(
            f"the inputs have layouts {', '.join(sorted(layouts))}: "
            "bring them to one with to_layout"
        )
    if not tagged or len(tagged[0].shape) != len(inputs[0].shape):
        return inputs[0]
    return inputs[0].tagged(tagged[0].tag)


def _check_same_sizes(inputs: Sequence[Form], first: Form) -> None:
    for number, x in enumerate(inputs):
        if x.tag and x.tag != first.tag:
            raise ValueError(f"input {number} is {x.tag}, but an earlier one is {first.tag}")
