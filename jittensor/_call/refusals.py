"""What follows a refusal by the entry point: an error that names the cause, or a second attempt."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor._arrays.kind import NUMPY, Allocator
from jittensor._arrays.members import has_gaps, run_by_members
from jittensor._arrays.streams import Queue
from jittensor._call.in_place import permute_in_place
from jittensor._call.operation import (
    ALONG,
    CONSTANT,
    PIECES,
    PUT,
    RAGGED,
    STACK,
    Source,
    fields_of,
    unfilled,
)
from jittensor._call.overlap import beside, check_no_self_overlap, overwrites, written_files
from jittensor._call.paging import run_paged
from jittensor._call.signals import uninterrupted
from jittensor._checks import MismatchError, Shape, check_size, index_error, position
from jittensor._devices.device import CPU
from jittensor._dtypes import DType, movable
from jittensor._geometry.views import View, shape_only
from jittensor._primitives.forms import along_error, ragged_error, shape_error
from jittensor._stored.limit import get_memory_limit
from jittensor._stored.opening import is_streamed
from jittensor._stored.temporary import temporary_array
from jittensor_kernels import entry
from jittensor_kernels.conversions import conversion_for
from jittensor_kernels.entry import Refusal
from jittensor_kernels.memory_views import Opaque
from jittensor_kernels.structs import Reason

_ALWAYS_IN_MEMORY = 1 << 20
"""For a smaller temporary, finding the memory limit would take longer than the call."""

_UNBROKEN_BYTES = 16 << 20
"""Python's signal handlers never run during a smaller copy."""


def recover(
    details: tuple[int, ...],
    source: Any,
    shape: Shape | None,
    dtype: DType | None,
    dst: Any,
    table: Any,
    allocate: Allocator,
    queue: Any,
    checked: bool | None = None,
) -> View:
    """Return the result of `entry.run` on these arguments, which it has just refused."""
    reason = Reason(details[0])
    if reason is Reason.NEEDS_PAGING:
        checked = True
        if _is_streamed(source, dst):
            # A queue that runs nothing has the result made.
            dst = run(source, shape, dtype, dst, table, allocate, lambda *_: None, True)
            if run_paged(source, dst, table):
                return dst  # type: ignore[no-any-return]
    elif reason is Reason.INDEX_TYPE:
        form, x, axis, indices, *rest = source
        source = form, x, axis, native_indices(indices, _bound(source), axis), *rest
    elif reason is Reason.BY_MEMBERS:
        wanted = shape or details[3:] or (1,) * details[2]
        return _by_members(source, wanted, dtype, dst, table, allocate, queue, checked)
    elif reason is Reason.MAY_OVERLAP:
        check_no_self_overlap(dst)
        if overwrites(dst, _read_by(source)):
            return _read_first(source, shape, dst, table, allocate, queue)
        checked = False
    else:
        raise _error(
            reason, details[1], details[2], details[3:], source, shape, dtype, dst
        ) from None
    return run(source, shape, dtype, dst, table, allocate, queue, checked)


def run(*arguments: Any) -> View:
    """Call `entry.run`, and follow up a refusal."""
    try:
        result: View = entry.run(*arguments)
    except Refusal as refusal:
        return recover(refusal.args, *arguments)
    return result


def temporaries(queue: Queue | None) -> Any:
    """Return what allocates arrays for a call's own use, on its device."""
    return queue.temporary if queue else NUMPY.allocator(CPU, None)


def _is_streamed(source: Source, dst: View | None) -> bool:
    is_written = dst is not None and is_streamed(dst, True)
    return is_written or any(is_streamed(x, False) for x in fields_of(source).inputs)


def _by_members(
    source: Any,
    shape: Shape,
    dtype: DType | None,
    out: Any,
    table: Any,
    allocate: Allocator,
    queue: Any,
    checked: bool | None,
) -> View:
    """Check a call and make its result as the entry point would, and then fill that."""
    fields = fields_of(source)
    if dtype is None:
        dtype = next(x for x in (out, fields.target, fields.inputs[0]) if x is not None).dtype
    dst = run(unfilled(shape_only((), dtype)), shape, dtype, out, None, allocate, queue, checked)
    if out is None and has_gaps(dtype):  # No member would replace what the memory held.
        zero = np.zeros((), dtype)
        filling = PIECES, (zero,), lambda whole: [(CONSTANT, zero, whole)]
        run(filling, shape, None, dst, None, None, queue, True)
    if checked is None and out is not None and overwrites(dst, _read_by(source)):
        return _read_first(source, shape, dst, table, allocate, queue)
    if not (checked or queue) and _is_streamed(source, dst) and run_paged(source, dst, table):
        return dst
    return run_by_members(run, source, dst, table, queue)


def _read_first(
    source: Any, shape: Shape | None, dst: View, table: Any, allocate: Allocator, queue: Any
) -> View:
    """Overwrite an input. Whatever can fail comes before the first write, and signals wait."""
    files = written_files(dst)
    most = get_memory_limit() if files and dst.nbytes > _ALWAYS_IN_MEMORY else sys.maxsize
    apart = temporaries(queue)
    if not isinstance(source, tuple) and _permuted(source, dst, table, most, apart, queue):
        return dst

    def temporary(shape: Shape, dtype: DType) -> View:
        fits = math.prod(shape) * dtype.itemsize <= most or files[0].origin is None
        return (apart if fits else temporary_array)(shape, dtype)

    if fields_of(source).form == PUT:
        _, x, axis, indices, target = source
        held = run(x, None, dst.dtype, None, _of_array(table), temporary, queue, None)
        # A GPU copies its indices as it checks them.
        source = PUT, held, axis, indices if isinstance(indices, Opaque) else indices.copy(), target
    else:
        source = held = run(source, shape, dst.dtype, None, table, temporary, queue, None)
    return write_back(source, dst, allocate, queue, held.nbytes)


def write_back(held: Source, dst: View, allocate: Allocator, queue: Any, nbytes: int) -> View:
    """Overwrite a call's input with so many bytes from a temporary."""

    def write(queue: Any) -> None:
        run(held, None, None, dst, None, allocate, queue, True)

    all_or_none(write, dst, queue, is_brief=nbytes < _UNBROKEN_BYTES)
    return dst


def all_or_none(write: Callable[[Any], None], dst: View, queue: Any, is_brief: bool) -> None:
    """Call `write` with a queue, so that its kernels are loaded first and signals wait for it.

    It `is_brief` if no signal handler can run during it. Then only a file could be left half done.
    """
    if not written_files(dst) and (queue or is_brief):
        write(queue)
        return
    write(CPU.load)
    with uninterrupted():
        write(None)


def _permuted(x: View, dst: View, table: Any, most: int, apart: Any, queue: Queue | None) -> bool:
    device = queue.device if queue else CPU

    def allocate(shape: Shape, dtype: DType) -> View:
        scratch: View = apart(shape, dtype)
        if queue:
            queue(0, scratch)  # Its parts do not name their owner.
        return scratch[...]

    def load(src: View, part: View, scaling: Any) -> View:
        return run(src, None, None, part, scaling, None, device.load, True)

    def copy(src: View, part: View, scaling: Any) -> View:
        return run(src, None, None, part, scaling, None, queue, True)

    return permute_in_place(beside(x, dst), dst, table, most // 2, allocate, load, copy)


def _read_by(source: Source) -> tuple[View, ...]:
    fields = fields_of(source)
    return fields.inputs if fields.indices is None else (*fields.inputs, fields.indices)


def _bound(source: Source) -> int:
    """Return the size of the axis that a source's indices lead through."""
    fields = fields_of(source)
    extent: int = (fields.target if fields.form == PUT else fields.inputs[0]).shape[fields.axis]
    return extent


def _of_array(table: Any) -> Any:
    """Return the scaling of a source with indices as that of its bare array."""
    return table and (table[0], table[1] and table[1][1], *table[2:])


def _error(
    reason: Reason,
    culprit: int,
    rank: int,
    wanted: Shape,
    source: Any,
    shape: Shape | None,
    dtype: DType | None,
    dst: Any,
) -> Exception:
    form, inputs, axis, indices, _ = fields_of(source)
    first, other = inputs[0], inputs[culprit]
    result_dtype = dst.dtype if dst is not None else first.dtype if dtype is None else dtype
    match reason:
        case Reason.OBJECTS:
            movable(first.dtype), movable(result_dtype)
        case Reason.TOO_BIG:
            check_size(shape or wanted or (1,) * rank, result_dtype.itemsize)
            return ValueError("the result is too big: its size overflows 64 bits")
        case Reason.INDEX:
            extent, highest = _bound(source), int(indices.max())
            return index_error(highest if highest >= extent else int(indices.min()), extent, axis)
        case Reason.MIXED_DTYPES:
            movable(other.dtype)
            return mixed_dtypes_error(inputs, other)
        case Reason.MIXED_SHAPES if form == ALONG:
            return along_error(indices.shape, first.shape, axis)
        case Reason.MIXED_SHAPES if form == RAGGED:
            return ragged_error(culprit, other, first, wanted)
        case Reason.MIXED_SHAPES:
            return shape_error(culprit, other, first, None if form == STACK else axis)
        case Reason.SCALED_INTEGERS:
            return scaled_integers_error(first.dtype)
        case Reason.OUT_DTYPE:
            return out_dtype_error(dtype, dst.dtype)
        case Reason.OUT_SHAPE:
            return out_shape_error(dst.shape, wanted)
        case Reason.READ_ONLY:
            return ValueError("cannot write to a read-only array: use a writable one")
    return RuntimeError("an array changed its shape or dtype while a call was using it")


def mixed_dtypes_error(inputs: tuple[View, ...], other: View) -> MismatchError:
    return MismatchError(
        f"the inputs mix {inputs[0].dtype} and {other.dtype}: {_advice_on_mixing(inputs)}"
    )


def scaled_integers_error(dtype: DType) -> MismatchError:
    return MismatchError(
        f"scaling {dtype} needs dtype= or out=, to say whether the result is float or rounded"
    )


def out_dtype_error(asked: DType | None, own: DType) -> MismatchError:
    return MismatchError(f"the result's dtype is {asked}, but out has {own}: they must agree")


def out_shape_error(own: Shape, wanted: Shape) -> ValueError:
    return ValueError(f"out has shape {own}, but the result has {wanted}")


def _advice_on_mixing(inputs: tuple[View, ...]) -> str:
    try:
        for dtype in {x.dtype for x in inputs}:
            conversion_for(dtype, inputs[0].dtype, False)
    except TypeError:
        return "jittensor does not convert these, so give them one dtype first, with their astype"
    return "choose the result's with dtype= or out="


def native_indices(indices: NDArray[Any], extent: int, axis: int) -> NDArray[Any]:
    if indices.dtype.hasobject and all(type(index) is int for index in indices.flat):
        # NumPy keeps integers as objects when they overflow 64 bits.
        return np.array([position(index, extent, axis) for index in indices.flat]).reshape(
            indices.shape
        )
    if indices.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, not {indices.dtype}") from None
    return indices.astype(indices.dtype.newbyteorder("="))
