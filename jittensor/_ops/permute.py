"""permute: the axes in another order."""

from typing import Any

from jittensor._annotations import Axes, Axis, DTypeLike, Numbers
from jittensor._call.call import call
from jittensor._call.operation import Operation
from jittensor._call.scaling import scaling_of
from jittensor._geometry import tags
from jittensor._geometry.axes import permutation
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor._spellings import keyword_error
from jittensor._stored.progress import with_progress


def permute(
    x: object,
    dims: Axes,
    *,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    progress: bool = False,
    **unknown: object,
) -> Any:
    """Copy an array with its axes in another order.

    Parameters
    ----------
    x : array
    dims : sequence of int or str
        Axis ``i`` of the result is axis ``dims[i]`` of `x`.
    out, dtype, scale, bias, scale_dim, progress
        As for `copy`.

    Examples
    --------
    >>> jt.permute(np.arange(6).reshape(2, 3), (1, 0))
    array([[0, 3],
           [1, 4],
           [2, 5]])
    """
    if unknown:
        raise keyword_error("permute", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    if progress:
        return with_progress(progress, call, PERMUTE, x, dims, out, dtype, scaling)
    return call(PERMUTE, x, dims, out, dtype, scaling)


def _recipe(x: View, tag: Tag | None, dims: Any) -> tuple[View, None, Tag | None]:
    if tag is None and dims is not None:
        try:
            return x.transpose(dims), None, None
        except (TypeError, ValueError, OverflowError):
            pass  # We take more spellings than NumPy, and name the cause of a refusal.
    order = permutation(dims, x.shape, tag)
    return x.transpose(order), None, tags.after_permuting(tag, order)


PERMUTE = Operation("permute", _recipe)
