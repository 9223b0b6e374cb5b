"""take_along_dim: each line along an axis is read through indices of its own."""

from typing import Any

from numpy import ndarray

from jittensor._annotations import Axis, DTypeLike, Indices, Numbers
from jittensor._arrays.meanings import check_dims_order
from jittensor._call.call import call
from jittensor._call.indices import routed_indices
from jittensor._call.operation import ALONG, Operation, Recipe
from jittensor._call.scaling import scaling_of
from jittensor._geometry import tags
from jittensor._geometry.axes import axis_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor._spellings import keyword_error


def take_along_dim(
    x: object,
    indices: Indices,
    dim: Axis,
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    **unknown: object,
) -> Any:
    """Pick items along an axis, with other indices for each row, as `numpy.take_along_axis` does.

    Parameters
    ----------
    x : array
    indices : array of int
        They have as many axes as `x`. On every axis but `dim`, the two broadcast. Negative indices
        count from the end. All are checked before anything is written.
    dim : int or str
        Where NumPy takes None, use `index_select` on the flattened array.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.take_along_dim(np.array([[10, 20, 30], [40, 50, 60]]), [[2], [0]], 1)
    array([[30],
           [40]])
    """
    if unknown:
        raise keyword_error("take_along_dim", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    route = call
    if type(indices) is not ndarray:
        check_dims_order((indices,), getattr(x, "dims", ()))
        indices, route = routed_indices(indices, scaling, x)
    return route(TAKE_ALONG_DIM, x, (indices, dim), out, dtype, scaling)


def _recipe(x: View, tag: Tag | None, args: tuple[View, Any]) -> Recipe:
    indices, dim = args
    axis = dim if type(dim) is int and 0 <= dim < x.ndim else axis_of(dim, x.ndim, tag)
    if tag:
        grown = [number for number, n in enumerate(indices.shape[: x.ndim]) if n > x.shape[number]]
        tag = tags.after_changing(tag, (axis, *grown))
    return (ALONG, x, axis, indices), None, tag


TAKE_ALONG_DIM = Operation("take_along_dim", _recipe)
