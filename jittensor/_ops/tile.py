"""tile: the whole array several times along each axis."""

from typing import Any

from jittensor._annotations import Axis, DTypeLike, Integers, Numbers
from jittensor._call.call import call
from jittensor._call.operation import Operation, Recipe
from jittensor._call.scaling import scaling_of
from jittensor._checks import brief, integers
from jittensor._geometry import tags
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View, repeated


def tile(
    x: object,
    reps: Integers,
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
) -> Any:
    """Lay copies of an array side by side, as `numpy.tile` does.

    Parameters
    ----------
    x : array
    reps : int or sequence of int
        How many copies go along each of the last axes. If there are more numbers than `x` has axes,
        the result gains axes at the front.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.tile(np.array([1, 2]), (2, 3))
    array([[1, 2, 1, 2, 1, 2],
           [1, 2, 1, 2, 1, 2]])
    """
    return call(TILE, x, reps, out, dtype, scaling_of(scale, bias, scale_dim))


def _recipe(x: View, tag: Tag | None, reps: Any) -> Recipe:
    counts = integers(reps, "reps")
    if len(counts) > x.ndim:
        x, tag = x[(None,) * (len(counts) - x.ndim)], None
    shape, axis = [*x.shape], x.ndim
    for count in reversed(counts):
        axis -= 1
        if count < 0:
            raise ValueError(f"reps must be 0 or more, not {brief(counts)}")
        if count != 1:
            x, shape[axis] = repeated(x, axis, count), shape[axis] * count
            tag = tag and tags.after_changing(tag, (axis,))
    return x, tuple(shape), tag


TILE = Operation("tile", _recipe)
