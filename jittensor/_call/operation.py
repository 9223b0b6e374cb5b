"""What an operation is: geometry on views, which serves every device and kind of array."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jittensor._checks import Shape
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor._primitives.expression import Expression
from jittensor._primitives.sources import decoded
from jittensor_kernels.structs import Role, SourceForm

PICK, ALONG, PUT, JOIN, STACK, RAGGED, PADDED, PIECES = map(int, SourceForm)
INPUT, CONSTANT, QUANTIZED = map(int, Role)

Source = View | tuple[Any, ...]
"""Where a result's items come from: one view, or a tuple that starts with a `SourceForm`."""

Recipe = tuple[Source, Shape | None, Tag | None]
"""A source, the result's shape if it is not the source's own, and the result's tag."""

Piece = tuple[int, View, View]
"""A `Role`, a view, and a part of the result with as many items. They pair in row-major order."""

Tags = tuple[Tag | None, ...] | None
"""The tags of a list of inputs, or None if none has one."""


class Fields(NamedTuple):
    """The entries of a `Source` by name. Recipes give plain tuples, which are quicker to make."""

    form: int | None
    inputs: tuple[View, ...]
    axis: Any = None
    indices: Any = None
    target: Any = None


def unfilled(*inputs: View) -> Source:
    """Return a source that has the call checked and its result made, and writes nothing."""
    return PIECES, inputs, lambda _: []


def fields_of(source: Source) -> Fields:
    if not isinstance(source, tuple):
        return Fields(None, (source,))
    form, given, *rest = source
    if form in (PICK, ALONG, PUT):
        return Fields(form, (given,), *rest)
    return Fields(form, given, *rest) if form in (JOIN, STACK) else Fields(form, given)


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Operation:
    name: str
    recipe: Callable[[Any, Any, Any], Recipe]
    """Takes the input's view, its tag and the call's arguments, and checks the arguments.

    It must not depend on the view's strides or dtype, since it is also applied to a coefficient
    index and to an `Expression`.
    """
    takes_list: bool = False
    """Whether the input is a tuple of arrays, so that `recipe` gets a tuple of views and `Tags`."""
    decomposition: Callable[[Any, Any], Expression] | None = None
    """Takes the input as an `Expression` and the arguments, and gives the result in primitives.

    It is needed only where the recipe lists pieces, or would have to read a traced argument.
    """
    coefficient_index: Callable[[Any, Any, Any, Any], Any] | None = None
    """Takes what `recipe` does and a `Scaling`, and returns the coefficient index of each input.

    By default that is the scaling's own index for the input's shape and tag. An integer is the
    axis of the recipe's view that the coefficients lie along.
    """
    order: Callable[[View, Tag | None, Any], Shape] | None = None
    """Returns the order of a new result's axes in memory, if it is not row-major."""
    zeroes_padding: bool = False
    """Whether the recipe itself fills the result's block padding."""
    updates: bool = False
    """Whether the result is the first input with some items changed: in place, given as `out`."""
    takes_queue: bool = False
    """Whether the arguments hold arrays that may stay on a GPU, where the `Queue` follows them."""
    run: Callable[..., View] | None = None
    """Takes the place of `entry.run`, where one run will not do. It alone reads the source."""
    fixed_tag: tuple[Any] | None = None
    """A plan's tag, or tags, in place of the input's own."""
    needs_setup: bool = dataclasses.field(init=False)
    """Whether it has an order, a run or a fixed tag, which one test can then rule out."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "needs_setup", bool(self.order or self.run or self.fixed_tag))

    def expression(self, inputs: Sequence[Expression], args: Any) -> Expression:
        """Return a call as a tree of primitives, for a back end that has no memory to view."""
        x = tuple(inputs) if self.takes_list else inputs[0]
        if self.decomposition:
            return self.decomposition(x, args)
        return decoded(*self.recipe(x, None, args))
