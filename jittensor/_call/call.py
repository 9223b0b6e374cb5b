"""Describes a call's arrays, applies its operation to their views, and runs the moves."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy import ndarray

from jittensor._arrays.kind import ALIGN_FROM, Allocator, Kind
from jittensor._arrays.kinds import kind_of, known_kinds
from jittensor._arrays.meanings import check_no_palette, check_one_unit
from jittensor._arrays.streams import Queue
from jittensor._arrays.transfer import argument_values, tracked_entry
from jittensor._call.hidden_fields import hides_fields, run_by_fields
from jittensor._call.operation import PIECES, Operation
from jittensor._call.refusals import recover
from jittensor._call.scaling import Scaling, Shift, TrackedScaling, scaling_table
from jittensor._checks import MAX_PARTS, check_ordered
from jittensor._devices.device import CPU, Device
from jittensor._dtypes import as_dtype
from jittensor._geometry.blocks import zero_padding
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor_kernels import entry
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.entry import Refusal


class Request(NamedTuple):
    """The arguments of `call`, for a kind of array that defers it."""

    operation: Operation
    x: Any
    args: Any
    out: Any = None
    dtype: Any = None
    scaling: Scaling | TrackedScaling | None = None


def call(
    operation: Operation,
    x: Any,
    args: Any,
    out: Any,
    dtype: Any,
    scaling: Scaling | TrackedScaling | None,
) -> Any:
    # A small call is mostly this function, so it does nothing for what is not there.
    kind = tag = table = queue = None
    allocate: Allocator = ALIGN_FROM
    view, dst, run = x, out, entry.run
    if (
        type(x) is not ndarray
        or operation.needs_setup
        or (dst is not None and type(dst) is not ndarray)
    ):
        like = x[0] if operation.takes_list else x
        kind = known_kinds.get(type(like)) or kind_of(like)
        allocate, device = kind.on_host, CPU
        if (view := entry.views(x, kind.exchange, operation.takes_list)) is None:
            operand: Any
            if operation.takes_list:
                operand = _read_each(x, out, scaling)
            else:
                if kind.has_metadata:
                    _check_meanings((x,), out, scaling)
                operand = kind.read(x) or kind
            if not isinstance(operand, tuple):
                return operand.defer(Request(operation, x, args, out, dtype, scaling))
            view, tag, device, owner = operand
        if out is not None and (into := known_kinds.get(type(out)) or kind_of(out)).is_stored(out):
            return into.defer(Request(operation, x, args, out, dtype, scaling))
        if device is not CPU or operation.needs_setup:
            (tag,), run = operation.fixed_tag or (tag,), operation.run or run
            order = operation.order and operation.order(view, tag, args)
            if order or device is not CPU:
                allocate = kind.allocator(device, order)
            if device is not CPU:
                queue = Queue(device, owner if operation.takes_list else [owner])
                args = (*args, queue) if operation.takes_queue else args

    if dtype is not None:
        dtype = as_dtype(dtype)
    if scaling is not None:
        if isinstance(scaling, TrackedScaling):
            return call_tracked(operation, x, args, out, dtype, scaling)
        args, table = scaling_table(scaling, operation, view, tag, args, dtype, out)
    source, shape, tag = operation.recipe(view, tag, args)
    if kind is not None and out is not None:
        dst = _destination(out, device, tag, queue)
    if dst is not None and dst.dtype.names and hides_fields(dst):
        run = functools.partial(run_by_fields, operation.run)
    try:
        result = run(source, shape, dtype, dst, table, allocate, queue, None)
    except Refusal as refusal:
        result = recover(refusal.args, source, shape, dtype, dst, table, allocate, queue)
    if kind is None:
        return result

    if tag is not None and tag.blocked_sizes and not operation.zeroes_padding:
        zero_block_padding(result, tag, queue)
    if out is None:
        return kind.result(result, tag, device, like)
    if dst is not out:
        kind_of(out).written(out)
    return out


def call_tracked(*arguments: Any) -> Any:
    """Take the place of `call` when PyTorch or JAX tracks one of the other arguments."""
    request = Request(*arguments)
    return kind_of(request.x[0] if request.operation.takes_list else request.x).defer_tracked(
        request
    )


def route_for(*arguments: Any) -> Callable[..., Any]:
    """Return `call` or what takes its place, given array arguments that a recipe reads itself."""
    for each in arguments:
        if type(each) in (list, tuple) and tracked_entry(each) is not None:
            return call_tracked
        if (known_kinds.get(type(each)) or kind_of(each)).is_tracked(each):
            return call_tracked
    return call


def routed(argument: Any) -> tuple[Any, Callable[..., Any]]:
    """Return an array argument as a recipe takes it, and `call` or what takes its place."""
    values = argument_values(argument)
    return values, call if type(values) is ndarray else call_tracked


def listed(arrays: Any) -> tuple[Any, ...]:
    """Return a list of arrays as a tuple, which no other thread can change."""
    try:
        entries = tuple(arrays) if type(arrays) is list else _entries(arrays)
    except TypeError:
        if hasattr(arrays, "__iter__") and getattr(arrays, "ndim", None) != 0:
            raise
        raise TypeError(f"expected a list of arrays, not {type(arrays).__name__}") from None
    if not entries:
        raise ValueError("the list of arrays is empty: pass at least one")
    return entries


def _entries(arrays: Any) -> tuple[Any, ...]:
    if type(arrays) is tuple:
        return arrays
    check_ordered(arrays, "the arrays")
    entries = tuple(itertools.islice(arrays, MAX_PARTS + 1))
    if len(entries) > MAX_PARTS:
        raise ValueError(f"an iterator may give at most {MAX_PARTS} arrays")
    return entries


def _check_meanings(arrays: Sequence[Any], out: Any, scaling: object) -> None:
    """A scale may well be a change of unit, so `out` and a bias are compared only without one."""
    if scaling is not None:
        check_no_palette(arrays)
    if type(scaling) is Shift:
        check_one_unit(*arrays, out, scaling.bias)
    elif len(arrays) > 1 or (out is not None and scaling is None):
        check_one_unit(*arrays, None if scaling else out)


def _read_each(arrays: tuple[Any, ...], out: Any, scaling: object) -> tuple[Any, ...] | Kind:
    """Return the views, tags, device and owners of arrays, or the first kind that defers."""
    kinds = [known_kinds.get(type(x)) or kind_of(x) for x in arrays]
    if any(kind.has_metadata for kind in set(kinds)):
        _check_meanings(arrays, out, scaling)
        if wrapper := next((kind for kind in kinds if kind.is_wrapper), None):
            return wrapper
    operands = []
    for x, kind in zip(arrays, kinds, strict=True):
        if (operand := kind.read(x)) is None:
            return kind
        operands.append(operand)
    views, tags, devices, owners = zip(*operands, strict=True)
    if any(untyped := [type(x) is list and not x for x in arrays]) and not all(untyped):
        # An empty list has no dtype of its own.
        empty = ndarray(0, views[untyped.index(False)].dtype)
        views = tuple([empty if is_so else x for x, is_so in zip(views, untyped, strict=True)])
    check_one_device(*[device.name for device in set(devices)])
    return views, tags if any(tags) else None, devices[0], owners


def _destination(out: Any, device: Device, tag: Tag | None, queue: Queue | None) -> View:
    if type(out) is ndarray and device is CPU:
        return out
    target = kind_of(out).destination(out)
    if target.device is not device:
        check_one_device(device.name, target.device.name)
    if target.tag and tag and target.tag != tag:
        raise ValueError(
            f"out is tagged {target.tag}, but the result is {tag}: "
            "give out the same layout= and sizes=, or none"
        )
    if queue:
        queue.owners.insert(0, target.owner)
    return target.view


def check_one_device(*devices: str) -> None:
    if len(names := set(devices)) > 1:
        raise DeviceError(
            f"the arrays of one call must be on one device, not {' and '.join(sorted(names))}: "
            "move them with Tensor.to"
        )


def zero_block_padding(result: Any, tag: Tag, queue: Any) -> None:
    if tag.is_padded:
        source = PIECES, (result,), functools.partial(zero_padding, tag=tag)
        entry.run(source, None, None, result, None, None, queue, True)
