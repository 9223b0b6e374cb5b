"""diagonal: the items whose indices on two axes differ by a constant."""

from typing import Any, SupportsIndex

from jittensor._annotations import Axis, DTypeLike, Numbers
from jittensor._call.call import call
from jittensor._call.operation import Operation, Recipe
from jittensor._call.scaling import scaling_of
from jittensor._checks import integer
from jittensor._geometry.axes import axes_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import BEFORE, View
from jittensor._spellings import keyword_error


def diagonal(
    x: object,
    offset: SupportsIndex = 0,
    dim1: Axis = 0,
    dim2: Axis = 1,
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    **unknown: object,
) -> Any:
    """Copy a diagonal of two axes, as `numpy.diagonal` views it.

    Parameters
    ----------
    x : array
    offset : int
        How far the diagonal lies above the main one, or below if it is negative. One that lies
        outside the array is empty.
    dim1, dim2 : int or str
        The axes of the rows and of the columns. Both are dropped, and the diagonal comes last.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.diagonal(np.arange(9).reshape(3, 3), 1)
    array([1, 5])
    """
    if unknown:
        raise keyword_error("diagonal", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    return call(DIAGONAL, x, (offset, dim1, dim2), out, dtype, scaling)


def _recipe(x: View, tag: Tag | None, args: tuple[Any, Any, Any]) -> Recipe:
    offset, *dims = args
    rows, columns = axes_of(dims, x.ndim, tag)
    # NumPy's own offset has only 32 bits, and a slice takes any.
    if (offset := integer(offset, "offset")) > 0:
        x = x[(*BEFORE[columns], slice(offset, None))]
    elif offset < 0:
        x = x[(*BEFORE[rows], slice(-offset, None))]
    return x.diagonal(0, rows, columns), None, None


DIAGONAL = Operation("diagonal", _recipe)
