"""Functions that move axes by name."""

from collections.abc import Mapping, Sequence
from typing import Any

from jittensor._arrays.kind import LITERALS
from jittensor._calls.call import Deferred, call, call_many
from jittensor._calls.coefficients import coefficients, normalization
from jittensor._checks import brief, flag
from jittensor._geometry.form import Dim
from jittensor._geometry.layout import Layout
from jittensor._operations import patterns, relayout

_OPTIONS = ("out", "dtype", "scale", "bias", "scale_dim")


def to_layout(
    x: Any,
    layout: Layout | str,
    *,
    source: Layout | str | None = None,
    sizes: Mapping[str, int] | None = None,
    out: Any = None,
    dtype: Any = None,
    scale: Any = None,
    bias: Any = None,
    scale_dim: Dim | None = None,
) -> Any:
    """Copy an array from one layout to another, blocked or not, in one pass.

    Parameters
    ----------
    x : array
    layout : Layout or str
        The result's layout. A letter that only it has is added with size 1, and a letter that it
        lacks must have size 1. Block padding is zero.
    source : Layout or str, optional
        The layout of `x`; by default a Tensor's own.
    sizes : mapping, optional
        The true size of each blocked letter of `source`; by default a Tensor's own. Without it,
        the padding of a bare array is kept as data.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> image = np.ones((4, 5, 3), np.uint8)
    >>> blocked = jt.to_layout(image, "NCHW8c", source="HWC")
    >>> blocked.shape, blocked[0, 0, 0, 0].tolist()
    ((1, 1, 4, 5, 8), [1, 1, 1, 0, 0, 0, 0, 0])
    >>> jt.to_layout(blocked, "CHW", source="NCHW8c", sizes={"C": 3}).shape
    (3, 4, 5)
    """
    coefs = coefficients(scale, bias, scale_dim)
    return call(relayout.to_layout, x, (layout, source, sizes), out, dtype, coefs)


def normalize(
    x: Any,
    layout: Layout | str,
    *,
    mean: Any = 0,
    std: Any = 1,
    source: Layout | str | None = None,
    sizes: Mapping[str, int] | None = None,
    value_range: Sequence[float] | None = None,
    swap_rb: bool = False,
    out: Any = None,
    dtype: Any = None,
) -> Any:
    """Return ``((x - lo) / (hi - lo) - mean) / std`` in another layout, in one pass.

    Parameters
    ----------
    x : array
    layout, source, sizes
        As for `to_layout`.
    mean, std : float or sequence of float
        One value, or one for each channel of axis ``C``, in the result's order.
    value_range : (lo, hi), optional
        (0, 255) by default for uint8, and required for other dtypes.
    swap_rb : bool
        Exchange channels 0 and 2 first, as from BGR to RGB.
    out, dtype
        As for `copy`. The result is float32 unless they say otherwise.

    Examples
    --------
    >>> blue = np.array([[[255, 0, 0]]], np.uint8)
    >>> y = jt.normalize(blue, "NCHW", source="HWC", mean=0.5, std=0.5, swap_rb=True)
    >>> y.shape, y.ravel().round(3)
    ((1, 3, 1, 1), array([-1., -1.,  1.], dtype=float32))
    """
    swap_rb = flag(swap_rb, "swap_rb")
    coefs = normalization(mean, std, value_range, swap_rb)
    args = (layout, source, sizes, swap_rb, value_range is not None, coefs.scaling.length)
    return call(relayout.normalize, x, args, out, dtype, coefs)


def rearrange(x: Any, pattern: str, /, **axis_lengths: Any) -> Any:
    """Copy an array by an einops pattern, in one pass.

    Parameters
    ----------
    x : array or list of arrays
        A list is stacked, and is the pattern's first axis.
    pattern : str
    **axis_lengths
        The lengths of axes that the shape does not settle, and ``out``, ``dtype``, ``scale``,
        ``bias`` and ``scale_dim`` as for `copy`. A keyword that names an axis of the pattern is
        always that axis's length.

    Examples
    --------
    >>> image = np.zeros((224, 224, 3), np.uint8)
    >>> jt.rearrange(image, "(h p) (w q) c -> (h w) (p q c)", p=16, q=16).shape
    (196, 768)
    """
    if not isinstance(pattern, str):
        raise TypeError(f"a pattern is a string such as 'h w c -> c h w', not {brief(pattern)}")
    names = patterns.axis_names(pattern)
    out, dtype, *scaling = [
        None if name in names else axis_lengths.pop(name, None) for name in _OPTIONS
    ]
    many = is_array_list(x)
    args = (pattern, axis_lengths, many)
    run = call_many if many else call
    return run(patterns.rearrange, x, args, out, dtype, coefficients(*scaling))


def is_array_list(x: Any) -> bool:
    """Tell a list of arrays from nested lists of numbers, which are one array."""
    if isinstance(x, Deferred):
        return x.is_list
    return isinstance(x, list | tuple) and not (x and all(isinstance(e, LITERALS) for e in x))
