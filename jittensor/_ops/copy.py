"""copy: the input as it is, or with its axes in another order in memory."""

from typing import Any

from jittensor._annotations import Axes, Axis, DTypeLike, Numbers
from jittensor._call.call import call
from jittensor._call.operation import Operation, Recipe
from jittensor._call.scaling import scaling_of
from jittensor._checks import Shape
from jittensor._geometry.axes import permutation
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor._spellings import keyword_error
from jittensor._stored.progress import with_progress


def copy(
    x: object,
    *,
    dim_order: Axes | None = None,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    progress: bool = False,
    **unknown: object,
) -> Any:
    """Return the same values in new, C-contiguous memory.

    Parameters
    ----------
    x : array
        A Tensor, a NumPy, PyTorch, JAX, CuPy or Dask array, nested lists, or anything with DLPack,
        the buffer protocol or an array interface. The result is of the same kind and on the same
        device.
    dim_order : sequence of int or str, optional
        The order of the axes in memory, outermost first. The shape does not change.
    out : array, optional
        A writable array of the result's shape, with any strides. It is filled and returned, and
        its dtype is the result's. It may overlap `x`: the result is as if all of `x` were read
        before anything is written. It may also be an h5py or Zarr dataset other than `x`.
    dtype : dtype or str, optional
        The result's dtype. A float that becomes an integer is truncated and clamped to that type's
        range, and NaN gives 0.
    scale, bias : float or 1-D array, optional
        The result is ``x * scale + bias``, rounded half to even if it is an integer. An integer `x`
        then needs `dtype` or `out`.
    scale_dim : int or str, optional
        For a 1-D `scale` or `bias`, the axis of `x` that it lies along, such as the channels.
    progress : bool
        Show a bar on a terminal or in a notebook, for a long copy of files or datasets.

    Examples
    --------
    >>> jt.copy(np.array([0, 51, 255], np.uint8), dtype="float32", scale=2, bias=-1)
    array([ -1., 101., 509.], dtype=float32)
    >>> jt.copy(np.zeros((1, 3, 4, 5), np.uint8), dim_order=(0, 2, 3, 1)).strides
    (60, 1, 15, 3)
    """
    if unknown:
        raise keyword_error("copy", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    operation = COPY if dim_order is None else COPY_IN_ORDER
    if progress:
        return with_progress(progress, call, operation, x, dim_order, out, dtype, scaling)
    return call(operation, x, dim_order, out, dtype, scaling)


def _recipe(x: View, tag: Tag | None, _: object) -> Recipe:
    return x, None, tag


def _order(x: View, tag: Tag | None, dim_order: Any) -> Shape:
    return permutation(dim_order, x.shape, tag)


COPY = Operation("copy", _recipe)
COPY_IN_ORDER = Operation("copy", _recipe, order=_order)
