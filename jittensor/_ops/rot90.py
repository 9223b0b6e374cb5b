"""rot90: quarter turns in the plane of two axes."""

from typing import Any, SupportsIndex

from jittensor._annotations import Axes, Axis, DTypeLike, Numbers
from jittensor._call.call import call
from jittensor._call.operation import Operation, Recipe
from jittensor._call.scaling import scaling_of
from jittensor._checks import brief, integer
from jittensor._geometry import tags
from jittensor._geometry.axes import axes_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View, flipped
from jittensor._spellings import keyword_error


def rot90(
    x: object,
    k: SupportsIndex = 1,
    dims: Axes = (0, 1),
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    **unknown: object,
) -> Any:
    """Copy an array turned by quarters, as `numpy.rot90` views it.

    Parameters
    ----------
    x : array
    k : int
        How many quarter turns, from the first of `dims` towards the second. It may be negative.
    dims : pair of int or str
        The plane of the turn. A Tensor keeps its layout, so a turned HWC image is still HWC.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.rot90(np.array([[1, 2, 3], [4, 5, 6]]))
    array([[3, 6],
           [2, 5],
           [1, 4]])
    """
    if unknown:
        raise keyword_error("rot90", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    return call(ROT90, x, (k, dims), out, dtype, scaling)


def _recipe(x: View, tag: Tag | None, args: tuple[Any, Any]) -> Recipe:
    k, dims = args
    turns, axes = int(integer(k, "k") % 4), axes_of(dims, x.ndim, tag)
    if len(axes) != 2:
        raise ValueError(f"dims must name the two axes of a plane, not {brief(dims)}")
    if not turns:
        return x, None, tag
    tag = tags.after_changing(tag, axes)
    if turns == 2:
        return flipped(x, axes), None, tag
    (first, second), order = axes, list(range(x.ndim))
    order[first], order[second] = second, first
    return flipped(x, [second if turns == 1 else first]).transpose(order), None, tag


ROT90 = Operation("rot90", _recipe)
