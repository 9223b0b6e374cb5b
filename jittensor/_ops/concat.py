"""concat: arrays end to end along an axis that they have."""

import itertools
from collections.abc import Sequence
from typing import Any

from jittensor._annotations import Axis, DTypeLike, Numbers
from jittensor._call.call import call, listed
from jittensor._call.operation import JOIN, Operation, Recipe, Tags
from jittensor._call.scaling import Scaling, scaling_of
from jittensor._geometry import tags
from jittensor._geometry.axes import axis_of, replaced
from jittensor._geometry.tags import check_same_sizes, shared_tag
from jittensor._geometry.views import View, narrowed
from jittensor._primitives.forms import shape_error
from jittensor._spellings import keyword_error


def concat(
    arrays: Sequence[object],
    dim: Axis | None = 0,
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    **unknown: object,
) -> Any:
    """Join arrays along an axis that they have.

    Parameters
    ----------
    arrays : sequence of arrays
        The result is the same kind of array as the first. Mixed dtypes need `dtype` or `out`.
    dim : int, str or None
        None flattens the arrays first.
    out, dtype, scale, bias, scale_dim
        As for `copy`. If `scale_dim` is `dim`, give a scale for each index of the result, or one
        set of scales that every input shares.

    Examples
    --------
    >>> jt.concat([np.array([1, 2]), np.array([3])])
    array([1, 2, 3])
    """
    if unknown:
        raise keyword_error("concat", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    return call(CONCAT, listed(arrays), dim, out, dtype, scaling)


def _recipe(views: tuple[View, ...], own: Tags, dim: Any) -> Recipe:
    if dim is None:
        return (JOIN, views, None), None, None
    ndim, tag = views[0].ndim, None
    if not ndim:
        raise ValueError("cannot concatenate arrays of shape (): stack them")
    if own is None:
        axis = dim if type(dim) is int and 0 <= dim < ndim else axis_of(dim, ndim)
    else:
        shared = shared_tag(own, ndim)
        axis = axis_of(dim, ndim, shared)
        if tag := tags.after_changing(shared, (axis,)):
            check_same_sizes(own, tag)
    return (JOIN, views, axis), None, tag


def _coefficient_index(
    views: tuple[View, ...], own: Tags, dim: Any, scaling: Scaling
) -> tuple[View, ...]:
    """Along the joined axis, a pair goes with each index of every input alike, or of them all."""
    if dim is None:
        return index_of_each(views, own, dim, scaling)
    (_, _, axis), _, tag = _recipe(views, own, dim)
    first = views[0]
    for number, x in enumerate(views):
        if x.ndim != first.ndim:
            raise shape_error(number, x, first, axis)
    edges = [0, *itertools.accumulate(x.shape[axis] for x in views)]
    is_along = isinstance(scaling.dim, str) or axis_of(scaling.dim, first.ndim) == axis
    if not is_along or scaling.length != edges[-1]:
        shared = shared_tag(own, first.ndim) if own else None
        return tuple([scaling.coefficient_index(x.shape, shared) for x in views])
    whole = scaling.coefficient_index(replaced(first.shape, axis, edges[-1]), tag)
    return tuple([narrowed(whole, axis, *ends) for ends in itertools.pairwise(edges)])


def index_of_each(
    views: tuple[View, ...], own: Tags, _: object, scaling: Scaling
) -> tuple[View, ...]:
    pairs = zip(views, own or [None] * len(views), strict=True)
    return tuple([scaling.coefficient_index(x.shape, tag) for x, tag in pairs])


CONCAT = Operation("concat", _recipe, takes_list=True, coefficient_index=_coefficient_index)
