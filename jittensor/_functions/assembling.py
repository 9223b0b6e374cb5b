"""Functions that put a result together from parts."""

from collections.abc import Sequence
from typing import Any

from jittensor._arrays.transfer import host_values
from jittensor._calls.call import call, call_many
from jittensor._calls.coefficients import coefficients
from jittensor._checks import brief
from jittensor._geometry.form import Dim
from jittensor._operations import gather, join, padding

_SCALARS = (int, float, str, bytes)


def index_select(
    x: Any,
    dim: Dim,
    indices: Any,
    *,
    out: Any = None,
    dtype: Any = None,
    scale: Any = None,
    bias: Any = None,
    scale_dim: Dim | None = None,
) -> Any:
    """Copy the given indices of one axis, as `numpy.take` does. Only those items are read.

    Parameters
    ----------
    x : array
    dim : int or str
    indices : array of int
        Of any rank; its axes take the place of `dim`. Negative indices count from the end. All
        are checked before anything is written.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.index_select(np.array([10, 20, 30]), 0, [[2, 0], [-1, 1]])
    array([[30, 10],
           [30, 20]])
    """
    coefs = coefficients(scale, bias, scale_dim)
    table = host_values(indices)
    return call(gather.index_select, x, (dim, table.shape), out, dtype, coefs, table)


def concat(
    arrays: Sequence[Any],
    dim: Dim | None = 0,
    *,
    out: Any = None,
    dtype: Any = None,
    scale: Any = None,
    bias: Any = None,
    scale_dim: Dim | None = None,
) -> Any:
    """Join arrays along an axis that they have.

    Parameters
    ----------
    arrays : sequence of arrays
        The result is of the first one's kind. Mixed dtypes need `dtype` or `out`.
    dim : int, str or None
        None flattens the arrays first.
    out, dtype, scale, bias, scale_dim
        As for `copy`. Along `dim` itself, there is a coefficient for each index of every input
        alike, or of the result.

    Examples
    --------
    >>> jt.concat([np.array([1, 2]), np.array([3])])
    array([1, 2, 3])
    """
    return call_many(join.concat, arrays, (dim,), out, dtype, coefficients(scale, bias, scale_dim))


def stack(
    arrays: Sequence[Any],
    dim: int = 0,
    *,
    out: Any = None,
    dtype: Any = None,
    scale: Any = None,
    bias: Any = None,
    scale_dim: Dim | None = None,
) -> Any:
    """Join arrays of one shape along a new axis.

    Parameters
    ----------
    arrays : sequence of arrays
        The result is of the first one's kind. Mixed dtypes need `dtype` or `out`.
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
    return call_many(join.stack, arrays, (dim,), out, dtype, coefficients(scale, bias, scale_dim))


def pad(
    x: Any,
    widths: Any,
    *,
    mode: str = "constant",
    value: Any = 0,
    out: Any = None,
    dtype: Any = None,
    scale: Any = None,
    bias: Any = None,
    scale_dim: Dim | None = None,
) -> Any:
    """Copy an array with a border, as `numpy.pad` does.

    Parameters
    ----------
    x : array
    widths : int, pair, sequence of pairs, or mapping
        How much goes before and after: one number or pair for every axis, a pair for each axis,
        or a mapping from some axes or letters to theirs.
    mode : {"constant", "edge", "reflect", "wrap"}
        ``"constant"``, ``"edge"``, ``"reflect"`` or ``"wrap"``, as in ``numpy.pad``.
    value : scalar or array
        The border in mode "constant". It is in the result's units, is not scaled, and may
        broadcast against the result, as a colour does.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> jt.pad(np.array([1, 2, 3]), (2, 1), mode="reflect")
    array([3, 2, 1, 2, 3, 2])
    >>> jt.pad(np.array([[1, 2]]), ((0, 1), (0, 0)), value=[8, 9])
    array([[1, 2],
           [8, 9]])
    """
    coefs = coefficients(scale, bias, scale_dim)
    value_shape = ()
    if not isinstance(value, _SCALARS) and value is not None:
        value = host_values(value)
        value_shape = value.shape
    if mode in padding.MODES[1:] and (value_shape or value != 0):
        raise ValueError(f"value={brief(value)} needs mode='constant', not {mode!r}")
    return call(padding.pad, x, (widths, mode, value_shape), out, dtype, coefs, value)
