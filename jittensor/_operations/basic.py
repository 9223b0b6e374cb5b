"""Operations that copy one view of their input."""

from collections.abc import Callable, Sequence
from typing import Any

from jittensor._checks import Shape, position
from jittensor._geometry import tags
from jittensor._geometry.form import Form, check_broadcast
from jittensor._geometry.tags import Tag
from jittensor._geometry.view import View, replaced
from jittensor._operations.recipe import Piece, Recipe


def _of_view(shape: Shape, tag: Tag | None, step: Callable[[View], View]) -> Recipe:
    return Recipe(shape, tag, lambda sources, dst: [[Piece(step(sources[0]), dst)]])


def copy(inputs: Sequence[Form], dim_order: Any = None) -> Recipe:
    (x,) = inputs
    recipe = _of_view(x.shape, x.tag, lambda src: src)
    return recipe if dim_order is None else recipe._replace(order=x.permutation(dim_order))


def select(inputs: Sequence[Form], dim: Any, index: Any) -> Recipe:
    (x,) = inputs
    axis = x.axis(dim)
    at = position(index, x.shape[axis], axis)
    tag = tags.after_dropping(x.tag, (axis,))
    return _of_view(replaced(x.shape, axis), tag, lambda src: src.select(axis, at))


def reshape(inputs: Sequence[Form], shape: Any, allowzero: Any) -> Recipe:
    return _of_view(inputs[0].reshaped(shape, allowzero), None, lambda src: src)


def permute(inputs: Sequence[Form], dims: Any) -> Recipe:
    (x,) = inputs
    order = x.permutation(dims)
    shape = tuple([x.shape[axis] for axis in order])
    return _of_view(shape, tags.after_permuting(x.tag, order), lambda src: src.permute(order))


def flip(inputs: Sequence[Form], dims: Any) -> Recipe:
    (x,) = inputs
    axes = x.axes(dims)
    return _of_view(x.shape, tags.after_changing(x.tag, axes), lambda src: src.flip(axes))


def assign(inputs: Sequence[Form], shape: Shape) -> Recipe:
    """Broadcast a value as NumPy's assignment does, which drops spare leading axes of size 1."""
    own = inputs[0].shape
    spare = max(len(own) - len(shape), 0)
    if any(extent != 1 for extent in own[:spare]):
        spare = 0
    check_broadcast(own[spare:], shape, "a value")
    kept = range(spare, len(own))
    return _of_view(shape, None, lambda src: src.permute(kept).broadcast(shape))
