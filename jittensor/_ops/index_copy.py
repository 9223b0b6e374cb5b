"""index_copy: one axis is written through a table of indices."""

from typing import Any

from numpy import ndarray

from jittensor._annotations import AnyArray, Axis, Indices, Numbers
from jittensor._arrays.constants import as_constant
from jittensor._arrays.kind import LITERALS, Kind
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.operand import of_ndarray
from jittensor._arrays.transfer import argument_values, host_values, transferred
from jittensor._call.call import call, route_for
from jittensor._call.indices import routed_indices
from jittensor._call.operation import PUT, Operation, Recipe, Tags
from jittensor._call.scaling import Scaling, scaling_of
from jittensor._devices.device import CPU, Device
from jittensor._dtypes import as_dtype
from jittensor._geometry.axes import axis_of
from jittensor._geometry.views import ALL, BEFORE, View, span
from jittensor._ops.assign import assigned

_VALUES = (*LITERALS, str, bytes, type(None))

_MANY_INDICES = 2**16
_MAX_REREADS = 2**28
"""Overlapping windows can show far more indices than memory holds, and each takes its time."""


def index_copy(
    target: AnyArray,
    dim: Axis,
    indices: Indices,
    source: object,
    *,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
) -> AnyArray:
    """Write to the given indices of one axis: ``target[..., indices, ...] = source``.

    Parameters
    ----------
    target : array
        It is written in place, and returned. A JAX or Dask array cannot be changed, so an updated
        copy is returned.
    dim : int or str
    indices : array of int
        They may have any shape. A negative index counts from the end, so -1 writes the last entry
        and is not skipped. If an index is repeated, its last write wins. All are checked before
        anything is written.
    source : array or scalar
        It is converted, and broadcast to the shape of ``index_select(target, dim, indices)``. It
        may overlap `target`, and is read before anything is written.
    scale, bias, scale_dim
        As for `copy`, of `source`.

    Examples
    --------
    >>> jt.index_copy(np.zeros((3, 2), int), 0, [2, 0], [[1, 2], [3, 4]])
    array([[3, 4],
           [0, 0],
           [1, 2]])
    """
    route, scaling = call, scaling_of(scale, bias, scale_dim)
    if type(source) is not ndarray:
        source = as_source(target, source, scaling)
    if type(indices) is not ndarray:
        indices, route = routed_indices(indices, scaling, target, source)
    out = target if type(target) is ndarray or kind_of(target).is_mutable else None
    result: AnyArray = route(INDEX_COPY, (target, source), (dim, indices), out, None, scaling)
    return result


def as_source(target: Any, value: Any, scaling: object) -> Any:
    """Return Python's numbers or lists as an array on the target's device, and arrays as given."""
    if not isinstance(value, _VALUES):
        return value
    if type(value) in (list, tuple) and route_for(value) is not call:
        return argument_values(value)
    if (kind := kind_of(target)).is_tracked(target):
        device: Device = CPU
        dtype = as_dtype(target.dtype)
    else:
        view, _, device, _ = kind.outline(target)
        dtype = view.dtype
    array = host_values(value) if scaling else as_constant(value, dtype)
    if device is CPU:
        return array
    sent: Any = transferred(of_ndarray(array), device)
    sent.view.owner = sent.owner
    return Kind.on_gpu.result(sent.view, None, device, None)


def _recipe(views: tuple[View, View], own: Tags, args: tuple[Any, View]) -> Recipe:
    (target, source), (dim, indices) = views, args
    shape = target.shape
    axis = axis_of(dim, len(shape), own[0] if own else None)
    shape = shape[:axis] + indices.shape + shape[axis + 1 :]
    if source.shape != shape:
        source = assigned(source, shape)
    if isinstance(indices, ndarray) and indices.size > _MANY_INDICES:
        source, indices = without_repeats(source, axis, indices)
    return (PUT, source, axis, indices, target), None, None


def without_repeats(source: View, axis: int, indices: View) -> tuple[View, View]:
    """Along an axis on which the indices are broadcast, only the last write counts."""
    last = tuple([ALL if stride else slice(-1, None) for stride in indices.strides])
    if 0 in indices.strides:
        owner, indices = getattr(indices, "owner", None), indices[last]
        if owner is not None:  # A view of a GPU's array does not carry it.
            indices.owner = owner  # type: ignore[attr-defined]
        source = source[(*BEFORE[axis], *last)]
    low, high = span(indices.shape, indices.strides, 1)
    if indices.size > _MAX_REREADS + high - low:
        raise ValueError(
            f"indices of shape {indices.shape} are overlapping windows of only {high - low} bytes, "
            "so nearly every write would be overwritten: pass each index once"
        )
    return source, indices


def _coefficient_index(
    views: tuple[View, View], own: Tags, _: object, scaling: Scaling
) -> tuple[View, View]:
    """The target is not scaled, and stands for itself."""
    target, source = views
    return target, scaling.coefficient_index(source.shape, own[1] if own else None)


INDEX_COPY = Operation(
    "index_copy", _recipe, takes_list=True, coefficient_index=_coefficient_index, updates=True
)
