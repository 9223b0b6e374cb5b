"""Source forms: the primitives that no strides can express, and the errors for their shapes.

Indices, counts and values are NumPy arrays, or arrays of the library that is tracing the call.
"""

from typing import Any, NamedTuple

from jittensor._checks import Shape
from jittensor._geometry.views import View

Widths = tuple[tuple[int, int], ...]
"""What goes before and after the input, on each axis."""


class Input(NamedTuple):
    """One of the call's arrays, by its position among them."""

    number: int


class Raveled(NamedTuple):
    """Indices into the row-major order of several axes, given as an array for each that is unread.

    A `Gather` or a `Scatter` has these only while it is traced.
    """

    arrays: tuple[Any, ...]
    extents: Shape
    axes: Shape
    """What an error calls each axis."""
    shape: Shape


class Gather(NamedTuple):
    """The axes of `indices` take the place of `axis`. They are unchecked, and may be negative."""

    axis: int
    indices: Any


class GatherAlong(NamedTuple):
    """Each line along `axis` has indices of its own. On the other axes, the two broadcast."""

    axis: int
    indices: Any


class Scatter(NamedTuple):
    """The first input, with the second where a `Gather` would read. The last equal index wins."""

    axis: int
    indices: Any


class Join(NamedTuple):
    """The inputs end to end along an axis that they have."""

    axis: int


class Stack(NamedTuple):
    """The inputs along a new axis."""

    axis: int


class Padded(NamedTuple):
    """The input inside a border, as by `numpy.pad`. A `value` is not scaled, and may broadcast.

    Widths are 0 or more, except that in mode "constant" a symbol may prove negative, and crops.
    """

    widths: Widths
    mode: str = "constant"
    value: Any = 0


class Roll(NamedTuple):
    """Items move along each axis by its shift, which has any sign and size, and wrap around."""

    axes: Shape
    shifts: tuple[Any, ...]


class Repeat(NamedTuple):
    """Each entry of an axis as often as traced `counts` say. The new extent is given as -1."""

    axis: int
    counts: Any


Form = Input | Gather | GatherAlong | Scatter | Join | Stack | Padded | Roll | Repeat


def along_error(indices: Shape, shape: Shape, axis: int) -> ValueError:
    return ValueError(
        f"indices of shape {indices} do not suit shape {shape}: they need "
        f"its rank, and on every axis but {axis} the sizes must be equal or 1"
    )


def ragged_error(number: int, x: View, first: View, wanted: Shape) -> ValueError:
    fits = f"does not fit in shape {wanted[1:]}"
    fault = fits if x.ndim == first.ndim else f"input 0 has another rank, {first.ndim}"
    return ValueError(f"input {number} has shape {x.shape}, and {fault}")


def shape_error(number: int, x: View, first: View, joined: int | None) -> ValueError:
    rule = "only arrays of one shape can be stacked"
    return ValueError(
        f"input {number} has shape {x.shape} and input 0 has {first.shape}: "
        + (rule if joined is None else f"they may differ only on axis {joined}")
    )
