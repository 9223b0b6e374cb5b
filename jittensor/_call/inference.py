"""Takes a call through all of its checks on arrays that have no memory, and runs nothing."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jittensor._arrays.kind import Kind
from jittensor._arrays.kinds import kind_of, register
from jittensor._arrays.operand import Operand
from jittensor._arrays.transfer import host_values
from jittensor._call.call import Request, call
from jittensor._checks import MAX_RANK, SETS, Shape, per_axis
from jittensor._devices.device import Cpu, Device
from jittensor._dtypes import DType
from jittensor._geometry.layout import Layout
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View, shape_only, unrepeated
from jittensor_kernels.address import address_of
from jittensor_kernels.exported import exported
from jittensor_kernels.memory_views import ORIGIN
from jittensor_kernels.move import Move

_MAX_DEPTH = 4
_FIXED = frozenset({int, str, bool, type(None)})
_OUT_ADDRESS = 2**62


class _Notebook(Cpu):
    """A device that only takes down its moves."""

    def __init__(self, name: str, phases: list[list[Move]] | None) -> None:
        self.name, self._phases = name, phases

    def empty(self, shape: Shape, strides: Shape, dtype: DType) -> tuple[View, object]:
        return shape_only(shape, dtype, strides), None

    def run(self, first: int, result: View, streams: Sequence[int], held: list[object]) -> None:
        if self._phases is not None:
            self._phases += exported(first, address_of(result), address_of, lambda *_: ORIGIN)[0]


class _ShapeOnly(NamedTuple):
    operand: Operand


class _ShapeOnlyKind(Kind):
    def describe(self, x: _ShapeOnly) -> Operand:
        return x.operand

    read = destination = describe

    def result(self, view: Any, tag: Tag | None, device: Device, like: Any) -> Any:
        return view, tag


register(_ShapeOnly, _ShapeOnlyKind())


def infer(
    request: Request, inputs: Sequence[Operand], phases: list[list[Move]] | None = None
) -> Operand:
    """Return the result of a request for inputs like these. Its moves are added to `phases`."""
    operation, _, args, out, dtype, scaling = request
    notebooks: dict[Device, Device] = {}

    def stand_in(x: Operand, address: int) -> _ShapeOnly:
        view, tag, device, _ = x
        notebook = notebooks.setdefault(device, _Notebook(device.name, phases))
        view = shape_only(view.shape, view.dtype, view.strides, address)
        return _ShapeOnly(Operand(view, tag, notebook, None))

    arrays = tuple([stand_in(x, ORIGIN) for x in inputs])
    x = arrays if operation.takes_list else arrays[0]
    if operation.updates:
        result = call(operation, x, args, arrays[0], dtype, scaling).operand
    elif out is None:
        result = call(operation, x, args, None, dtype, scaling)
    else:
        target = kind_of(out).destination(out)
        # It lies past the inputs, so that it overlaps none.
        place = stand_in(target, _OUT_ADDRESS).operand
        place = place.frozen() if target.readonly else place
        call(operation, x, args, _ShapeOnly(place), dtype, scaling)
        first = inputs[0]
        views: Any = tuple([each.view for each in inputs]) if operation.takes_list else first.view
        tags: Any = tuple([each.tag for each in inputs]) if operation.takes_list else first.tag
        result = place.view, operation.recipe(views, tags, args)[2]
    return Operand(result[0], result[1], inputs[0].device, None)


def settled(value: Any, depth: int = 0) -> Any:
    """Return a copy of a call's arguments that no later change, or use, can alter."""
    kind = type(value)
    if kind in _FIXED or (kind is tuple and _FIXED.issuperset(map(type, value))):
        return value
    if kind is tuple and depth <= _MAX_DEPTH and len(value) <= MAX_RANK:
        return tuple([settled(entry, depth + 1) for entry in value])
    if kind is dict and _FIXED.issuperset(map(type, value.values())):
        return value.copy()
    if isinstance(value, str):
        return str.__str__(value)  # An enum's own `str` gives its name.
    if isinstance(value, int | float | complex | bytes | np.generic | Layout | None):
        return value
    if hasattr(value, "shape") or isinstance(value, bytearray | memoryview):
        array = host_values(value)
        if 0 not in array.strides:
            return array.copy()
        # An axis that repeats its items is not written out.
        return np.broadcast_to(unrepeated(array).copy(), array.shape)
    if depth > _MAX_DEPTH:
        return value
    if isinstance(value, Mapping):
        return {key: settled(entry, depth + 1) for key, entry in value.items()}
    if isinstance(value, SETS):
        return frozenset(value)
    if isinstance(value, Iterable):
        entries = [settled(entry, depth + 1) for entry in per_axis(value, "an argument")]
        return entries if isinstance(value, list) else tuple(entries)
    return value
