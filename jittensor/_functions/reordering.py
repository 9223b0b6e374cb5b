"""Functions that copy one view of their input."""

from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from jittensor._calls.call import call, call_select
from jittensor._calls.coefficients import coefficients
from jittensor._checks import MAX_RANK
from jittensor._geometry.form import Dim
from jittensor._operations import basic

_AROUND: dict[int, tuple[tuple[Any, ...], tuple[Any, ...]]] = {
    **{dim: ((slice(None),) * dim, (...,)) for dim in range(MAX_RANK)},
    **{-1 - dim: ((...,), (slice(None),) * dim) for dim in range(MAX_RANK)},
}
"""What goes before and after an index to apply it to an axis. The ellipsis prevents a scalar."""


def copy(
    x: Any,
    *,
    dim_order: Sequence[Dim] | None = None,
    out: Any = None,
    dtype: Any = None,
    scale: Any = None,
    bias: Any = None,
    scale_dim: Dim | None = None,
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
        its dtype is the result's. It may overlap `x`, which counts as read first.
    dtype : dtype or str, optional
        The result's dtype. Floats saturate to integers, and NaN gives 0.
    scale, bias : float or 1-D array, optional
        The result is ``x * scale + bias``, rounded half to even if it is an integer.
    scale_dim : int or str, optional
        The axis of `x` that a 1-D `scale` or `bias` lies along.

    Examples
    --------
    >>> jt.copy(np.array([0, 51, 255], np.uint8), dtype="float32", scale=2, bias=-1)
    array([ -1., 101., 509.], dtype=float32)
    >>> jt.copy(np.zeros((1, 3, 4, 5), np.uint8), dim_order=(0, 2, 3, 1)).strides
    (60, 1, 15, 3)
    """
    return call(basic.copy, x, (dim_order,), out, dtype, coefficients(scale, bias, scale_dim))


def select(
    x: Any,
    dim: Dim,
    index: int,
    *,
    out: Any = None,
    dtype: Any = None,
    scale: Any = None,
    bias: Any = None,
    scale_dim: Dim | None = None,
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
    coefs = coefficients(scale, bias, scale_dim)
    if type(x) is ndarray and type(dim) is type(index) is int and scale_dim is None:
        # NumPy's own view can take the short way in.
        try:
            before, after = _AROUND[dim]
            view = x[(*before, index, *after)]
        except (LookupError, OverflowError):
            pass  # the operation has the better message
        else:
            return call(basic.copy, view, (), out, dtype, coefs)
    return call_select(x, dim, index, out, dtype, coefs)


def reshape(
    x: Any,
    shape: int | Sequence[int],
    *,
    allowzero: bool | None = None,
    out: Any = None,
    dtype: Any = None,
    scale: Any = None,
    bias: Any = None,
    scale_dim: Dim | None = None,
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
    coefs = coefficients(scale, bias, scale_dim)
    return call(basic.reshape, x, (shape, allowzero), out, dtype, coefs)


def permute(
    x: Any,
    dims: Sequence[Dim],
    *,
    out: Any = None,
    dtype: Any = None,
    scale: Any = None,
    bias: Any = None,
    scale_dim: Dim | None = None,
) -> Any:
    """Copy an array with its axes in another order.

    Parameters
    ----------
    x : array
    dims : sequence of int or str
        Axis ``i`` of the result is axis ``dims[i]`` of `x`.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.permute(np.arange(6).reshape(2, 3), (1, 0))
    array([[0, 3],
           [1, 4],
           [2, 5]])
    """
    return call(basic.permute, x, (dims,), out, dtype, coefficients(scale, bias, scale_dim))


def flip(
    x: Any,
    dims: Dim | Sequence[Dim],
    *,
    out: Any = None,
    dtype: Any = None,
    scale: Any = None,
    bias: Any = None,
    scale_dim: Dim | None = None,
) -> Any:
    """Copy an array with some axes reversed.

    Parameters
    ----------
    x : array
    dims : int or str, or a sequence of them
        The axes to reverse: numbers, or letters of a Tensor's layout.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.flip(np.array([[10, 20, 30]]), -1)
    array([[30, 20, 10]])
    """
    return call(basic.flip, x, (dims,), out, dtype, coefficients(scale, bias, scale_dim))
