"""pad_stack: arrays of any sizes along a new first axis, each with a border to make them equal."""

from collections.abc import Sequence
from typing import Any

from jittensor._annotations import Axis, DTypeLike, Fill, Integers, Numbers, Side
from jittensor._arrays.constants import as_constant
from jittensor._call.call import call, listed
from jittensor._call.operation import RAGGED, Operation, Recipe, Tags
from jittensor._call.scaling import scaling_of
from jittensor._checks import Shape, as_shape, brief, check_size, integers
from jittensor._geometry.axes import check_broadcast
from jittensor._geometry.tags import shared_tag
from jittensor._geometry.views import View, broadcast
from jittensor._ops.concat import index_of_each
from jittensor._ops.pad import routed_value

HALVES_BEFORE = {"right": 0, "center": 1, "left": 2}
"""For each side, how many halves of the border come before the input."""


def pad_stack(
    arrays: Sequence[object],
    *,
    value: Fill = 0,
    shape: Integers | None = None,
    multiple_of: Integers = 1,
    side: Side = "right",
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
) -> Any:
    """Pad arrays of one rank to the same shape, and stack them on a new first axis.

    Parameters
    ----------
    arrays : sequence of arrays
        The result is the same kind of array as the first. Mixed dtypes need `dtype` or `out`.
    value : scalar or array
        The border. `scale` and `bias` do not apply to it. Several values broadcast against one
        padded array, as a colour does.
    shape : int or sequence of int, optional
        The shape that each array is padded to, which none may exceed. By default it has the
        largest size on each axis.
    multiple_of : int or sequence of int
        Round each of those largest sizes up to a multiple of this. A single number applies to every
        axis, so for (length, features) pass ``(8, 1)``.
    side : {"right", "left", "center"}
        Where the border goes on every axis. "center" puts half on each side, and an odd item after.
    out, dtype, scale, bias, scale_dim
        As for `copy`. `scale_dim` is an axis of the inputs, and they must all have the same length
        on it.

    Examples
    --------
    >>> jt.pad_stack([np.array([1, 2, 3]), np.array([4])], value=-1, multiple_of=4)
    array([[ 1,  2,  3, -1],
           [ 4, -1, -1, -1]])
    """
    arrays = listed(arrays)
    route = call
    if type(value) is not int:
        value, route = routed_value(value, arrays, scale)
    args = value, shape, multiple_of, side
    return route(PAD_STACK, arrays, args, out, dtype, scaling_of(scale, bias, scale_dim))


def _recipe(views: tuple[View, ...], own: Tags, args: tuple[Any, Any, Any, Any]) -> Recipe:
    value, shape, multiple_of, side = args
    ndim = views[0].ndim
    if not isinstance(side, str) or side not in HALVES_BEFORE:
        raise ValueError(f"side must be one of {', '.join(HALVES_BEFORE)}, not {brief(side)}")
    if own:
        shared_tag(own, ndim)
    is_plain = type(multiple_of) is int and multiple_of == 1
    multiples = (1,) * ndim if is_plain else _multiples(multiple_of, ndim)
    if shape is not None:
        shape = (len(views), *_checked_shape(shape, multiples))

    return (RAGGED, views, HALVES_BEFORE[side], multiples, _border, value), shape, None


def _border(value: Any, dst: View) -> View:
    constant = as_constant(value, dst.dtype)
    if not constant.ndim:
        return constant
    check_broadcast(constant.shape, dst.shape[1:], "a pad value")
    return broadcast(constant, dst.shape[1:])


def _multiples(multiple_of: Any, ndim: int) -> Shape:
    multiples = integers(multiple_of, "multiple_of")
    if len(multiples) not in (1, ndim) or min(multiples, default=1) < 1:
        raise ValueError(
            f"multiple_of must be a number from 1, or {ndim} of them, not {brief(multiple_of)}"
        )
    check_size((max(multiples, default=1),), 1)
    return multiples if len(multiples) == ndim else multiples * ndim


def _checked_shape(given: Any, multiples: Shape) -> Shape:
    shape = as_shape(given, 1)
    if len(shape) != len(multiples):
        raise ValueError(f"shape {shape} must have the inputs' rank, which is {len(multiples)}")
    if any(extent % multiple for extent, multiple in zip(shape, multiples, strict=True)):
        raise ValueError(f"shape {shape} is not a multiple of {multiples}: leave out one of them")
    return shape


PAD_STACK = Operation("pad_stack", _recipe, takes_list=True, coefficient_index=index_of_each)
