"""rearrange: an einops pattern, on one array or on a list of them."""

from typing import Any

import numpy as np
from numpy import ndarray

from jittensor._arrays.kind import LITERALS
from jittensor._call.call import call, listed
from jittensor._call.operation import INPUT, PIECES, Operation, Piece, Recipe, Tags
from jittensor._call.scaling import Scaling, TrackedScaling, scaling_of
from jittensor._checks import brief, check_size
from jittensor._geometry.axes import inverse
from jittensor._geometry.patterns import axis_names, regrouped
from jittensor._geometry.tags import Tag, check_same_sizes, shared_tag
from jittensor._geometry.views import View, repeated, shape_only
from jittensor._ops.stack import shared_index
from jittensor._primitives.expression import Expression
from jittensor._primitives.forms import shape_error
from jittensor._primitives.sources import decoded, stacked

_OPTIONS = frozenset({"out", "dtype", "scale", "bias", "scale_dim"})
_LISTS = (list, tuple)
_BYTE = np.dtype(np.uint8)


def rearrange(x: Any, pattern: str, /, **axis_lengths: Any) -> Any:
    """Copy an array by an einops pattern, in one pass.

    Parameters
    ----------
    x : array or list of arrays
        It may be a list of arrays, which the pattern's first axis then counts.
    pattern : str
    **axis_lengths
        The length of each axis that cannot be worked out from the shape. ``out``, ``dtype``,
        ``scale``, ``bias`` and ``scale_dim`` are also given here, as for `copy`. A keyword that
        names an axis of the pattern is always that axis's length.

    Examples
    --------
    >>> image = np.zeros((224, 224, 3), np.uint8)
    >>> jt.rearrange(image, "(h p) (w q) c -> (h w) (p q c)", p=16, q=16).shape
    (196, 768)
    """
    out, dtype, scaling = pattern_options(pattern, axis_lengths)
    if type(x) is not ndarray and is_array_list(x):
        return call(REARRANGE_LIST, listed(x), (pattern, axis_lengths), out, dtype, scaling)
    return call(REARRANGE, x, (pattern, axis_lengths), out, dtype, scaling)


def pattern_options(
    pattern: Any, keywords: dict[str, Any]
) -> tuple[Any, Any, Scaling | TrackedScaling | None]:
    """Take `out`, `dtype` and the scaling from among the keywords, which leaves the lengths."""
    if not isinstance(pattern, str):
        raise TypeError(
            f"a pattern is a string such as 'h w c -> c h w', not {brief(pattern)}. "
            "For axes use jt.permute, and for NumPy's repeat use jt.repeat_interleave"
        )
    if _OPTIONS.isdisjoint(keywords):
        return None, None, None
    options = {name: keywords.pop(name, None) for name in _OPTIONS - axis_names(pattern)}
    scaling = scaling_of(options.get("scale"), options.get("bias"), options.get("scale_dim"))
    return options.get("out"), options.get("dtype"), scaling


def is_array_list(x: Any) -> bool:
    """Tell a list of arrays from nested lists of numbers, which are one array."""
    return isinstance(x, _LISTS) and not (x and all(isinstance(e, LITERALS) for e in x))


def of_array(x: View, _: Tag | None, args: Any, repeats: bool = False) -> Recipe:
    pattern, lengths = args
    view, shape, _order = regrouped(x, pattern, lengths, repeats)
    return view, shape, None


def of_list(views: tuple[View, ...], own: Tags, args: Any, repeats: bool = False) -> Recipe:
    (pattern, lengths), first, count = args, views[0], len(views)
    for number, x in enumerate(views):
        if x.shape != first.shape:
            raise shape_error(number, x, first, None)
    if own:
        check_same_sizes(own, shared_tag(own, first.ndim))
    check_size((count, *first.shape), 1)
    split, shape, order = regrouped(
        shape_only((count, *first.shape), _BYTE), pattern, lengths, repeats
    )

    def list_pieces(dst: View) -> list[Piece]:
        """Undo the steps on the result, and divide it among the inputs."""
        if not dst.size:
            return []
        parts = [dst.reshape(split.shape).transpose(inverse(order))]
        while len(parts) < count:
            parts = [part[at, ...] for part in parts for at in range(len(part))]
        # The new axes of a repeat are now the last.
        times = parts[0].size // first.size
        inputs = views if times == 1 else [repeated(x, x.ndim, times) for x in views]
        return [(INPUT, x, part) for x, part in zip(inputs, parts, strict=True)]

    return (PIECES, views, list_pieces), shape, None


def of_stacked(views: tuple[Any, ...], args: Any, repeats: bool = False) -> Expression:
    whole: Any = stacked(views, 0)
    return decoded(*of_array(whole, None, args, repeats))


def list_index(views: tuple[View, ...], own: Tags, args: Any, scaling: Scaling) -> tuple[View, ...]:
    """A number counts the axes of the pattern's left side, where the list is the first."""
    if isinstance(scaling.dim, str):
        return shared_index(views, own, args, scaling)
    whole = scaling.coefficient_index((len(views), *views[0].shape), None)
    # While tracing, an axis that the coefficients do not lie along has a size of 1.
    return tuple([whole[number % whole.shape[0], ...] for number in range(len(views))])


REARRANGE = Operation("rearrange", of_array)
REARRANGE_LIST = Operation(
    "rearrange", of_list, takes_list=True, decomposition=of_stacked, coefficient_index=list_index
)
