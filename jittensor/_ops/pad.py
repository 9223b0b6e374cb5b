"""pad: the input inside a border."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy import ndarray

from jittensor._annotations import Axis, DTypeLike, Fill, Mode, Numbers, WidthsLike
from jittensor._arrays.constants import as_constant
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.meanings import check_one_unit
from jittensor._call.call import call, routed
from jittensor._call.operation import PADDED, Operation, Recipe
from jittensor._call.scaling import scaling_of
from jittensor._checks import brief, integer, is_sequence, per_axis
from jittensor._geometry import tags
from jittensor._geometry.axes import axes_of, check_broadcast
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View, broadcast, narrowed
from jittensor._primitives.expression import Expression
from jittensor._primitives.forms import Widths
from jittensor._primitives.sources import decoded, padded
from jittensor._spellings import keyword_error
from jittensor_kernels.structs import PadMode

MODES = {mode.name.lower(): int(mode) for mode in PadMode}

_SCALARS = (int, float, str, bytes)


def pad(
    x: object,
    widths: WidthsLike,
    *,
    mode: Mode = "constant",
    value: Fill = 0,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
    **unknown: object,
) -> Any:
    """Copy an array with a border, as `numpy.pad` does.

    Parameters
    ----------
    x : array
    widths : int, pair, sequence of pairs, or mapping
        How many items go before and after. Give a (before, after) pair for each axis, or a dict
        from some axes to their pairs. A single number or pair pads every axis, as in NumPy and
        unlike PyTorch. A negative width crops, as in PyTorch and ONNX, and the borders are then
        made from what is left.
    mode : {"constant", "edge", "reflect", "symmetric", "wrap"}
        ``"constant"``, ``"edge"``, ``"reflect"``, ``"symmetric"`` or ``"wrap"``, as in
        ``numpy.pad``.
    value : scalar or array
        The border in mode "constant". `scale` and `bias` do not apply to it. Several values
        broadcast against the result, as a colour does, and are not NumPy's (before, after). For an
        integer result a float saturates, so ``-inf`` gives the least value, and NaN is refused.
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
    if unknown:
        raise keyword_error("pad", unknown)
    scaling = None if scale is bias is scale_dim is None else scaling_of(scale, bias, scale_dim)
    route = call
    if type(value) is not int:
        value, route = routed_value(value, x, scale)
    return route(PAD, x, (widths, mode, value), out, dtype, scaling)


def routed_value(value: Any, x: Any, scale: Any) -> tuple[Any, Callable[..., Any]]:
    if isinstance(value, _SCALARS) or value is None:
        return value, call
    if scale is None and type(value) is not ndarray and kind_of(value).has_metadata:
        check_one_unit(x, value)
    return routed(value)


def _recipe(x: View, tag: Tag | None, args: tuple[Any, Any, Any]) -> Recipe:
    widths, mode, value = args
    if not isinstance(mode, str) or mode not in MODES:
        raise ValueError(f"mode must be one of {', '.join(MODES)}, not {brief(mode)}")
    widths, shape = as_widths(widths, x.ndim, tag), [*x.shape]
    axis = 0
    for before, after in widths:
        if before < 0 or after < 0:
            return _recipe(*_cropped(x, tag, widths, axis, mode, value))
        shape[axis] += before + after
        axis += 1  # noqa: SIM113 (`enumerate` costs as much as the rest of the loop)
    is_array = type(value) is ndarray and value.ndim > 0
    if mode != "constant":
        if is_array or value != 0:
            raise ValueError(f"value={brief(value)} needs mode='constant', not {mode!r}")
        for axis, extent in enumerate(() if x.size else x.shape):
            if shape[axis] and not extent:
                raise ValueError(
                    f"cannot extend empty axis {axis} of shape {x.shape} in mode {mode!r}: "
                    "use mode='constant'"
                )
    elif is_array:
        check_broadcast(value.shape, tuple(shape), "a pad value")

    if tag:
        tag = tags.after_changing(tag, [axis for axis, pair in enumerate(widths) if any(pair)])
    return (PADDED, (x,), widths, MODES[mode], _border, value), tuple(shape), tag


def _border(value: Any, dst: View) -> View:
    constant = as_constant(value, dst.dtype)
    return broadcast(constant, dst.shape) if constant.ndim else constant


def _cropped(x: View, tag: Tag | None, widths: Widths, axis: int, *rest: Any) -> tuple[Any, ...]:
    """Return the recipe's arguments without the negative widths of one axis."""
    before, after = widths[axis]
    start, stop = max(-before, 0), x.shape[axis] + min(after, 0)
    if start > stop:
        raise ValueError(
            f"widths {brief((before, after))} crop more than axis {axis} has, {x.shape[axis]}"
        )
    widths = (*widths[:axis], (max(before, 0), max(after, 0)), *widths[axis + 1 :])
    return narrowed(x, axis, start, stop), tags.after_changing(tag, (axis,)), (widths, *rest)


def as_widths(widths: Any, ndim: int, tag: Tag | None) -> Widths:
    if type(widths) is tuple or not isinstance(widths, Mapping):
        return _pairs(widths, ndim)
    pairs = [(0, 0)] * ndim
    for axis, own in zip(axes_of(tuple(widths), ndim, tag), widths.values(), strict=True):
        (pairs[axis],) = _pairs(own, 1)
    return tuple(pairs)


def _pairs(widths: Any, ndim: int) -> Widths:
    """Widths broadcast to (ndim, 2), as in NumPy."""
    rows = widths if type(widths) is tuple else _entries(widths)
    if rows is None or (rows and type(rows[0]) is not tuple and _entries(rows[0]) is None):
        rows = [widths if rows is None else rows]
    for row in rows:
        if not (type(row) is tuple and len(row) == 2 and type(row[0]) is type(row[1]) is int):
            rows = [_pair(row, len(rows) == 1, widths, ndim) for row in rows[: ndim + 2]]
            break
    if len(rows) == ndim:
        return tuple(rows)
    if len(rows) != 1:
        raise _width_error(widths, ndim)
    return tuple(rows) * ndim


def _pair(row: Any, is_lone: bool, widths: Any, ndim: int) -> tuple[int, int]:
    pair = _entries(row)
    if pair is None and is_lone:
        pair = (row,)
    if pair is None or not 0 < len(pair) <= 2:
        raise _width_error(widths, ndim)
    before, after = pair[0], pair[-1]
    if type(before) is not int or type(after) is not int:
        if is_sequence(before) or is_sequence(after):
            raise _width_error(widths, ndim)
        before, after = integer(before, "a pad width"), integer(after, "a pad width")
    return before, after


def _entries(value: Any) -> Sequence[Any] | None:
    if type(value) is tuple:
        return value
    if type(value) is int or isinstance(value, str) or not is_sequence(value):
        return None
    return per_axis(value, "widths")


def _width_error(widths: Any, ndim: int) -> ValueError:
    return ValueError(
        f"widths must be one number, one (before, after) pair, or {ndim} such pairs, "
        f"not {brief(widths)}"
    )


def _decomposition(x: Any, args: tuple[Any, Any, Any]) -> Expression:
    """The recipe asks whether each width crops, which would tie a graph to the answer."""
    widths, mode, value = args
    widths = as_widths(widths, x.ndim, None)
    if mode == "constant" and any(type(width) is not int for pair in widths for width in pair):
        return padded(x, widths, mode, value)
    return decoded(*_recipe(x, None, (widths, mode, value)))


PAD = Operation("pad", _recipe, decomposition=_decomposition)
