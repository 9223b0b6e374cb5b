"""unfold: windows along an axis, each on a new last axis."""

from typing import Any, SupportsIndex

from jittensor._annotations import Axis, DTypeLike, Numbers
from jittensor._call.call import call
from jittensor._call.operation import Operation
from jittensor._call.scaling import scaling_of
from jittensor._checks import brief, integer
from jittensor._geometry.axes import axis_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View, windows


def unfold(
    x: object,
    dim: Axis,
    size: SupportsIndex,
    step: SupportsIndex,
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
) -> Any:
    """Copy windows of an axis, as `torch.Tensor.unfold` views them.

    In the result, `dim` counts the windows, and a new last axis holds their items. To multiply by a
    window function, take the view from `Tensor.unfold`, and `copy` it with ``scale_dim=-1``.

    Parameters
    ----------
    x : array
    dim : int or str
    size : int
        The length of a window. Items after the last whole one are left out.
    step : int
        How far each window starts after the one before.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.unfold(np.arange(6), 0, 3, 2)
    array([[0, 1, 2],
           [2, 3, 4]])
    """
    return call(UNFOLD, x, (dim, size, step), out, dtype, scaling_of(scale, bias, scale_dim))


def _recipe(x: View, tag: Tag | None, args: tuple[Any, Any, Any]) -> tuple[View, None, None]:
    dim, size, step = args
    axis = axis_of(dim, x.ndim, tag)
    if type(size) is not int or type(step) is not int:
        size, step = integer(size, "size"), integer(step, "step")
    if not 0 <= size <= x.shape[axis]:
        raise ValueError(
            f"size must be from 0 to {x.shape[axis]} for axis {axis} of shape {x.shape}, "
            f"not {brief(size)}"
        )
    if step < 1:
        raise ValueError(f"step must be 1 or more, not {brief(step)}")
    return windows(x, axis, size, step, x.ndim), None, None


UNFOLD = Operation("unfold", _recipe)
