"""flip: some axes reversed."""

from typing import Any

from jittensor._annotations import Axes, Axis, DTypeLike, Numbers
from jittensor._call.call import call
from jittensor._call.operation import Operation
from jittensor._call.scaling import scaling_of
from jittensor._geometry import tags
from jittensor._geometry.axes import axis_of, axis_set
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View, flipped
from jittensor._spellings import keyword_error


def flip(
    x: object,
    dims: Axes,
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    **unknown: object,
) -> Any:
    """Copy an array with some axes reversed.

    Parameters
    ----------
    x : array
    dims : int or str, or a sequence of them
        The axes to reverse: numbers, or letters of a Tensor's layout.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.flip(np.array([[10, 20, 30]]), -1)
    array([[30, 20, 10]])
    """
    if unknown:
        raise keyword_error("flip", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    return call(FLIP, x, dims, out, dtype, scaling)


def _recipe(x: View, tag: Tag | None, dims: Any) -> tuple[View, None, Tag | None]:
    axes = (axis_of(dims, x.ndim),) if type(dims) is int else axis_set(dims, x.ndim, tag)
    return flipped(x, axes), None, tag and tags.after_changing(tag, axes)


FLIP = Operation("flip", _recipe)
