"""Arrays that are read and written on demand, as h5py's are: a shape, a dtype and slicing."""

import contextlib
from typing import Any

import numpy as np

from jittensor._arrays.kind import LITERALS, UnknownKind
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.meanings import bare
from jittensor._arrays.operand import Operand, new_operand, of_ndarray
from jittensor._arrays.transfer import host_values, on_host
from jittensor._call.call import Request, call
from jittensor._call.hidden_fields import hides_fields
from jittensor._call.inference import infer, settled
from jittensor._call.paging import bare_table
from jittensor._call.scaling import Scaling, TrackedScaling, scaling_table
from jittensor._checks import as_shape
from jittensor._devices.device import CPU
from jittensor._dtypes import DType, movable
from jittensor._geometry.axes import replaced
from jittensor._geometry.views import ALL, View, shape_only
from jittensor._ops.copy import copy
from jittensor._stored.datasets import Dataset, check_writable, is_same_dataset, may_overlap
from jittensor._stored.indexed import stream_gather, stream_scatter
from jittensor._stored.limit import get_memory_limit
from jittensor._stored.opening import store_of
from jittensor._stored.stores import InMemory, Store, copy_items
from jittensor._stored.streaming import stream

_PROTOCOLS = ("__array_interface__", "__dlpack__", "__cuda_array_interface__", "__buffer__")
_RESCALED_BY = ("scale_factor", "add_offset", "slope")
"""With one of these, netCDF4 and NiBabel give another dtype than the stored one that they name."""

_SELECTIONS = ("select", "index_select")
_STREAMED = ("copy", "permute", "flip", *_SELECTIONS)
_SMALL_BYTES = 32 << 20
"""A dataset of up to this size is read in one piece, if the memory limit is well above that."""


def is_dataset(x: Any) -> bool:
    # pandas has its values in memory, and may take a slice for one of labels.
    if isinstance(x, LITERALS) or any(hasattr(type(x), name) for name in (*_PROTOCOLS, "iloc")):
        return False
    return hasattr(type(x), "__getitem__") and hasattr(x, "shape") and hasattr(x, "dtype")


class DatasetKind(UnknownKind):
    def read(self, x: Any) -> Operand | None:
        return self.describe(x) if _has_memory(x) else None

    def describe(self, x: Any) -> Operand:
        if hasattr(x, "__array__") or _has_memory(x) or _declared(x) is None:
            return super().describe(x)
        return of_ndarray(bare(x[(ALL,) * len(x.shape)]))

    def outline(self, x: Any) -> Operand:
        view = _declared(x)
        return self.describe(x) if view is None else Operand(view, None, CPU, None)

    def is_stored(self, x: Any) -> bool:
        return hasattr(type(x), "__setitem__") and not _has_memory(x)

    def defer(self, request: Request) -> Any:
        """Stream a call that reads or writes a dataset, or else make it on whole arrays."""
        operation, x, args, out, dtype, scaling = request
        for each in filter(_is_unread, (*(x if operation.takes_list else (x,)), out)):
            _check_is_array(each)
        is_stored = out is not None and kind_of(out).is_stored(out)
        if is_stored:
            check_writable(out)
            inputs = x[operation.updates :] if operation.takes_list else (x,)
            if any(is_same_dataset(each, out) for each in inputs):
                raise ValueError(
                    "out is the dataset that is read, so its items would be overwritten before "
                    "they are read: write to a new dataset"
                )
        request = request._replace(args=settled(args))
        if is_stored and operation.updates:
            return _scattered(request)
        if (result := _streamed(request, is_stored)) is not None:
            return result
        x = tuple(map(self._whole, x)) if operation.takes_list else self._whole(x)
        if not is_stored:
            return call(operation, x, request.args, out, dtype, scaling)
        whole = _geometry(out)
        _checked(request._replace(x=x, out=whole))
        result = host_values(call(operation, x, request.args, None, whole.dtype, scaling))
        stream(InMemory(result), Dataset(out, whole, whole, True))
        return out

    def defer_elementwise(self, function: Any, arrays: Any, out: Any, dtype: Any) -> Any:
        """Read each dataset whole, and write those of `out` once all the results are there."""
        from jittensor._elementwise.function import elementwise, outs_of

        outs, held = outs_of(out), []
        for x in outs:
            if is_stored := x is not None and kind_of(x).is_stored(x):
                check_writable(x)
            held.append(np.empty_like(_geometry(x), order="C", subok=False) if is_stored else x)
        given = tuple(map(self._whole, arrays))
        results = elementwise(function, *given, out=tuple(held) or None, dtype=dtype)
        if not outs:
            return results
        written = [
            result if x is own else copy(result, out=x)
            for result, x, own in zip(outs_of(results), outs, held, strict=True)
        ]
        return tuple(written) if type(results) is tuple else written[0]

    def _whole(self, x: Any) -> Any:
        return self.describe(x).view if _is_unread(x) else x


def _has_memory(x: Any) -> bool:
    with contextlib.suppress(TypeError), memoryview(x):
        return True
    return any(hasattr(x, name) for name in _PROTOCOLS)


def _is_unread(x: Any) -> bool:
    return isinstance(kind_of(x), DatasetKind) and not _has_memory(x)


def _check_is_array(x: Any) -> None:
    """HDF5 has two kinds of dataset that no array is like."""
    if x.shape is None:
        raise TypeError("this dataset has no shape, and so holds nothing to read or write")
    if getattr(x.dtype, "subdtype", None):
        raise TypeError(
            f"each item of this dataset is an array, {x.dtype}: read it with [...], or store it "
            "with those axes as its own"
        )


def _geometry(x: Any) -> View:
    dtype = movable(np.dtype(x.dtype))
    shape = as_shape(x.shape, dtype.itemsize)
    if any(hasattr(x, name) for name in _RESCALED_BY) and 0 not in shape:
        dtype = np.asarray(x[(slice(0, 1),) * len(shape)]).dtype
    return shape_only(shape, dtype)


def _declared(x: Any) -> View | None:
    """Return the geometry that `x` says it has, if that is an array's."""
    if _has_memory(x):
        return None
    try:
        view = _geometry(x)
    except (TypeError, ValueError, AttributeError):
        return None
    return view if view.ndim and view.nbytes else None


def _checked(request: Request) -> tuple[Operand, list[Operand]]:
    """Return a call's result and inputs without reading them, or raise what the call would."""
    if isinstance(request.scaling, TrackedScaling):
        raise TypeError("a dataset cannot record a gradient: pass scale and bias detached")
    arrays = request.x if request.operation.takes_list else (request.x,)
    inputs = [kind_of(x).outline(x) for x in arrays]
    return infer(request, [each._replace(device=CPU) for each in inputs]), inputs


def _source_of(request: Request, inputs: list[Operand], dtype: DType) -> tuple[Any, Any]:
    """Return the source that a checked call has on these inputs, and its scaling."""
    operation, _, args, _, _, scaling = request
    view: Any = tuple([each.view for each in inputs]) if operation.takes_list else inputs[0].view
    tag: Any = tuple([each.tag for each in inputs]) if operation.takes_list else inputs[0].tag
    (tag,), table = operation.fixed_tag or (tag,), None
    if isinstance(scaling, Scaling):
        args, table = scaling_table(scaling, operation, view, tag, args, dtype, None)
    source = operation.recipe(view, tag, args)[0]
    return source, bare_table(table, source)


def _streamed(request: Request, is_stored: bool) -> Any:
    """Return the result of a call on one array, or None if it cannot stream or need not."""
    operation, x, _, out, _, _ = request
    if operation.takes_list or operation.name not in _STREAMED:
        return None
    if is_unread := _is_unread(x):
        if (declared := _declared(x)) is None:
            return None
        is_small = declared.nbytes <= min(_SMALL_BYTES, get_memory_limit() // 8)
        if is_small and not is_stored and operation.name not in _SELECTIONS:
            return None
    whole = _geometry(out) if is_stored else None
    result, (operand,) = _checked(request._replace(out=whole) if is_stored else request)
    if operand.device is not CPU or (result.tag and result.tag.blocked_sizes):
        return None
    if out is not None and not is_stored and hides_fields(kind_of(out).destination(out).view):
        return None
    source, table = _source_of(request, [operand], result.view.dtype)
    view = source[1] if isinstance(source, tuple) else source
    if not result.view.nbytes:
        return _empty_result(result, out)
    target: Store
    with contextlib.ExitStack() as opened:
        if whole is not None:
            dst, target = out, Dataset(out, whole, whole, True)
        else:
            dst = _empty_result(result, None) if out is None else kind_of(out).destination(out).view
            target = store_of(dst, True, opened)
        store: Store = (
            Dataset(x, operand.view, view, False) if is_unread else store_of(view, False, opened)
        )
        reads_first = out is not None and may_overlap(x if is_unread else view, dst)
        if isinstance(source, tuple):
            stream_gather(store, source[2], source[3], target, table, reads_first)
        else:
            stream(store, target, table, reads_first)
    if out is None:
        return dst
    kind_of(out).written(out)
    return out


def _empty_result(result: Operand, out: Any) -> Any:
    view = result.view
    return CPU.empty(view.shape, view.strides, view.dtype)[0] if out is None else out


def _scattered(request: Request) -> Any:
    """Write rows to indices of a dataset."""
    out, given = request.out, request.x[1]
    whole, kind = _geometry(out), kind_of(given)
    is_unread = _is_unread(given) and _declared(given) is not None
    _checked(request._replace(x=(whole, given)))
    operand = kind.outline(given) if is_unread else kind.describe(given)
    inputs = [Operand(whole, None, CPU, None), operand._replace(view=on_host(operand))]
    (_, rows, axis, indices, _), table = _source_of(request, inputs, whole.dtype)
    if is_unread and (indices.ndim != 1 or rows.shape != operand.view.shape):
        return _scattered(request._replace(x=(out, kind.describe(given).view)))
    if indices.ndim != 1:  # Strides may not join the indices' axes, so the rows are copied.
        dense = copy_items(rows, new_operand(rows.shape, whole.dtype, CPU).view, table)
        rows, table = dense.reshape(replaced(whole.shape, axis, indices.size)), None
    if not rows.nbytes:
        return out
    with contextlib.ExitStack() as opened:
        store = Dataset(given, rows, rows, False) if is_unread else store_of(rows, False, opened)
        target, reads_first = (
            Dataset(out, whole, whole, True),
            may_overlap(given if is_unread else rows, out),
        )
        stream_scatter(store, axis, indices.ravel(), target, table, reads_first)
    return out
