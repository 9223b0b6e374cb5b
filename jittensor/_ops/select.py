"""select: one index of one axis."""

from typing import Any, SupportsIndex

from jittensor._annotations import Axis, DTypeLike, Numbers
from jittensor._call.call import call, route_for
from jittensor._call.indices import is_traced_integer
from jittensor._call.operation import Operation
from jittensor._call.scaling import scaling_of
from jittensor._checks import index_error, integer
from jittensor._geometry import tags
from jittensor._geometry.axes import axis_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import BEFORE, View
from jittensor._primitives.expression import Expression
from jittensor._primitives.sources import decoded, gathered
from jittensor._spellings import keyword_error


def select(
    x: object,
    dim: Axis,
    index: SupportsIndex,
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    **unknown: object,
) -> Any:
    """Copy one index of one axis, and drop that axis.

    Parameters
    ----------
    x : array
    dim : int or str
        The axis: a number, or a letter of a Tensor's layout.
    index : int
        A negative index counts from the end.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.select(np.arange(6).reshape(2, 3), 1, -1)
    array([2, 5])
    """
    if unknown:
        raise keyword_error("select", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    route = call if type(index) is int else route_for(index)
    return route(SELECT, x, (dim, index), out, dtype, scaling)


def _recipe(x: View, tag: Tag | None, args: tuple[Any, Any]) -> tuple[View, None, Tag | None]:
    dim, index = args
    axis = dim if type(dim) is int and 0 <= dim < x.ndim else axis_of(dim, x.ndim, tag)
    if type(index) is not int:
        index = integer(index, "an index")
    try:
        # The ellipsis keeps NumPy from reading a lone item.
        view = x[BEFORE[axis] + (index, ...)]
    except (IndexError, OverflowError):
        raise index_error(index, x.shape[axis], axis) from None
    return view, None, tag and tags.after_dropping(tag, (axis,))


def _decomposition(x: Any, args: tuple[Any, Any]) -> Expression:
    dim, index = args
    if is_traced_integer(index):
        return gathered(x, axis_of(dim, x.ndim), index)
    return decoded(*_recipe(x, None, args))


SELECT = Operation("select", _recipe, decomposition=_decomposition)
