"""stack: arrays of one shape along a new axis."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

from jittensor._annotations import Axis, DTypeLike, Numbers
from jittensor._call.call import call, listed
from jittensor._call.operation import STACK, Operation, Recipe, Tags
from jittensor._call.scaling import Scaling, scaling_of
from jittensor._geometry.axes import numbered_axis
from jittensor._geometry.tags import check_same_sizes, shared_tag
from jittensor._geometry.views import View
from jittensor._spellings import keyword_error


def stack(
    arrays: Sequence[object],
    dim: SupportsIndex = 0,
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    **unknown: object,
) -> Any:
    """Join arrays of one shape along a new axis.

    Parameters
    ----------
    arrays : sequence of arrays
        The result is the same kind of array as the first. Mixed dtypes need `dtype` or `out`.
    dim : int
        The new axis's position in the result.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.stack([np.array([1, 2]), np.array([3, 4])], -1)
    array([[1, 3],
           [2, 4]])
    """
    if unknown:
        raise keyword_error("stack", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    return call(STACKING, listed(arrays), dim, out, dtype, scaling)


def _recipe(views: tuple[View, ...], own: Tags, dim: Any) -> Recipe:
    if own:
        check_same_sizes(own, shared_tag(own, views[0].ndim))
    ndim = views[0].ndim + 1
    axis = dim if type(dim) is int and 0 <= dim < ndim else numbered_axis(dim, ndim)
    return (STACK, views, axis), None, None


def shared_index(
    views: tuple[View, ...], own: Tags, _: object, scaling: Scaling
) -> tuple[View, ...]:
    tag = shared_tag(own, views[0].ndim) if own else None
    return (scaling.coefficient_index(views[0].shape, tag),) * len(views)


STACKING = Operation("stack", _recipe, takes_list=True, coefficient_index=shared_index)
