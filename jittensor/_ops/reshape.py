"""reshape: the same items in row-major order, in another shape."""

from typing import Any

from jittensor._annotations import Axis, DTypeLike, Integers, Numbers
from jittensor._call.call import call
from jittensor._call.operation import Operation, Recipe
from jittensor._call.scaling import scaling_of
from jittensor._geometry.axes import reshaped
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor._spellings import keyword_error


def reshape(
    x: object,
    shape: Integers,
    *,
    allowzero: bool | None = None,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    **unknown: object,
) -> Any:
    """Copy the items of any strided array, in row-major order, into a new shape.

    Parameters
    ----------
    x : array
    shape : int or sequence of int
        One size may be -1, and is inferred.
    allowzero : bool, optional
        If true, a 0 is a size of zero, as in NumPy. If false, it keeps the input's size at that
        position, as in ONNX. By default it is true only for an empty input.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.reshape(np.zeros((2, 3, 4)), (0, -1)).shape
    (2, 12)
    """
    if unknown:
        raise keyword_error("reshape", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    return call(RESHAPE, x, (shape, allowzero), out, dtype, scaling)


def _recipe(x: View, _: Tag | None, args: tuple[Any, Any]) -> Recipe:
    shape, allowzero = args
    return x, reshaped(x.shape, x.size, shape, allowzero), None


RESHAPE = Operation("reshape", _recipe)
