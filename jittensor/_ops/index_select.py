"""index_select: one axis is read through a table of indices."""

from typing import Any

from numpy import ndarray

from jittensor._annotations import Axis, DTypeLike, Indices, Numbers
from jittensor._call.call import call
from jittensor._call.indices import routed_indices
from jittensor._call.operation import PICK, Operation, Recipe
from jittensor._call.scaling import scaling_of
from jittensor._geometry import tags
from jittensor._geometry.axes import axis_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor._spellings import keyword_error


def index_select(
    x: object,
    dim: Axis,
    indices: Indices,
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    **unknown: object,
) -> Any:
    """Copy the given indices of one axis, as `numpy.take` does. Only those items are read.

    Parameters
    ----------
    x : array
    dim : int or str
    indices : array of int
        They may have any shape, whose axes take the place of `dim` in the result. Negative indices
        count from the end. All are checked before anything is written.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.index_select(np.array([10, 20, 30]), 0, [[2, 0], [-1, 1]])
    array([[30, 10],
           [30, 20]])
    """
    if unknown:
        raise keyword_error("index_select", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    route = call
    if type(indices) is not ndarray:
        indices, route = routed_indices(indices, scaling, x)
    return route(INDEX_SELECT, x, (dim, indices), out, dtype, scaling)


def _recipe(x: View, tag: Tag | None, args: tuple[Any, View]) -> Recipe:
    dim, indices = args
    axis = dim if type(dim) is int and 0 <= dim < x.ndim else axis_of(dim, x.ndim, tag)
    if tag and indices.ndim:
        tag = tags.after_changing(tag, (axis,)) if indices.ndim == 1 else None
    elif tag:
        tag = tags.after_dropping(tag, (axis,))
    return (PICK, x, axis, indices), None, tag


INDEX_SELECT = Operation("index_select", _recipe)
