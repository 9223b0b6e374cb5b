"""What an operation returns: its result's shape, and how to cut it into plain copies."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._geometry.form import Form
from jittensor._geometry.tags import Tag
from jittensor._geometry.view import View, replaced

# What a piece may read, besides an input, which it names by position.
TABLE = -1
"""The call's fill values. Their view counts entries, not bytes."""
ZERO = -2
WRITTEN = -3
"""The destination, where an earlier stage wrote."""


class Piece(NamedTuple):
    """Two views of equal size, whose items pair up in row-major order."""

    src: View
    dst: View
    source: int = 0
    indices: View | None = None
    """Entries of the table, which pick along one more axis at the front of `src`."""


Stages = list[list[Piece]]


class Recipe(NamedTuple):
    shape: Shape
    tag: Tag | None
    cut: Callable[[Sequence[View], View], Stages]
    """Cuts views of the inputs and of a result that is not empty.

    It must not depend on strides, since it also cuts the views of the coefficients.
    """
    order: Sequence[int] | None = None
    """The order of the result's axes in memory, if it is not row-major."""
    dtype: DType | None = None
    """The result's dtype by default, if it is not the input's."""
    table: Callable[[Any, DType], NDArray[Any]] | None = None
    """Checks a call's indices or fill value, and returns them in new C-contiguous memory."""
    coefficients: Callable[[int | str, int | None], list[View]] | None = None
    """Replaces `coefficients_along` for each input."""
    skips_padding: bool = False
    """Whether the pieces leave the result's block padding alone."""


Operation = Callable[..., Recipe]


def coefficients_along(form: Form, dim: int | str, count: int | None) -> View:
    """Return the number of each item's coefficient, given `count` of them (or any) along `dim`."""
    strides = (0,) * len(form.shape)
    if isinstance(dim, str) and form.tag:
        form.letter_axis(dim)
        size = form.tag.sizes(form.shape)[dim.upper()]
        for axis, weight in form.tag.layout._digits(dim.upper()):
            strides = replaced(strides, axis, weight)
    else:
        axis = form.axis(dim)
        size, strides = form.shape[axis], replaced(strides, axis, 1)
    if count not in (None, size):
        raise ValueError(
            f"scale and bias need {size} values along axis {dim!r} of shape {form.shape}, "
            f"not {count}"
        )
    return View(form.shape, strides)
