"""An array as the kernels need it: an address, a form, and whatever keeps the memory alive."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jittensor._checks import ALIGNMENT, as_shape, as_strides, integer, position
from jittensor._devices import CPU, current_gpu, gpu_of
from jittensor._dtypes import DType, movable
from jittensor._geometry import tags
from jittensor._geometry.form import Dim, Form
from jittensor._geometry.view import View, dense_strides
from jittensor_kernels.address import address_of
from jittensor_kernels.backend import Memory, backend_for

record = tuple.__new__
"""Makes a named tuple in half the time of its own constructor."""


class Operand(NamedTuple):
    address: int
    form: Form
    owner: object
    readonly: bool = False

    def with_form(self, form: Form, offset: int = 0) -> "Operand":
        return Operand(self.address and self.address + offset, form, self.owner, self.readonly)

    def select(self, dim: Dim, index: int) -> "Operand":
        # Loops call this once per item, so it spells out what the other views leave to helpers.
        address, form, owner, readonly = self
        shape, strides, dtype, device, tag = form
        axis = dim if type(dim) is int and 0 <= dim < len(shape) else form.axis(dim)
        if type(index) is not int or not 0 <= index < shape[axis]:
            index = position(index, shape[axis], axis)
        kept_shape, kept_strides = [*shape], [*strides]
        del kept_shape[axis]
        offset = index * kept_strides.pop(axis)
        tag = tag and tags.after_dropping(tag, (axis,))
        form = record(Form, (tuple(kept_shape), tuple(kept_strides), dtype, device, tag))
        return record(Operand, (address and address + offset, form, owner, readonly))


class Foreign(NamedTuple):
    """The owner of GPU memory that may be reused as soon as it is let go, whatever is queued."""

    owner: object
    stream: int = 0


class Pinned(NamedTuple):
    """The owner of page-locked host memory."""

    memory: Memory


def of_ndarray(array: NDArray[Any]) -> Operand:
    form = Form(array.shape, array.strides, movable(array.dtype), CPU)
    return Operand(address_of(array), form, array, not array.flags.writeable)


def at_address(address: int, form: Form, owner: object, readonly: bool) -> Operand:
    """Accept another library's word for an address, if it is possible at all."""
    low, high = form.view.span(form.dtype.itemsize)
    if low < high and not (address + low > 0 and address + high <= 2**64):
        raise ValueError(f"an array of shape {form.shape} cannot have its data at {address:#x}")
    return Operand(address if low < high else 0, form, owner, readonly)


def allocate(form: Form, pinned: bool = False) -> Operand:
    """Return new, aligned memory for a form with no gaps."""
    nbytes = form.nbytes
    if pinned:
        memory = gpu_of(current_gpu()).allocate_pinned(nbytes)
        return Operand(memory.address if nbytes else 0, form, Pinned(memory))
    if not nbytes:
        if form.device != CPU:
            gpu_of(form.device)
        return Operand(0, form, None)
    memory = backend_for(form.device).allocate(nbytes)
    return record(Operand, (memory.address, form, memory, False))


def aligned_ndarray(form: Form, nbytes: int) -> NDArray[Any]:
    raw = np.empty(nbytes + ALIGNMENT, np.uint8)
    return np.ndarray(form.shape, form.dtype, raw, -address_of(raw) % ALIGNMENT, form.strides)


def inside(buffer: Operand, shape: Any, dtype: DType, offset: Any, strides: Any) -> Operand:
    """Return an array that lies in the bytes of a contiguous buffer."""
    if not buffer.form.is_contiguous:
        raise ValueError(
            f"a buffer must be C-contiguous, but this one has shape {buffer.form.shape} and "
            f"strides {buffer.form.strides}: wrap it with Tensor(buffer), or copy it"
        )
    form = strided_form(shape, strides, dtype, buffer.form.device)
    start = integer(offset, "offset")
    low, high = View(form.shape, form.strides, start).span(dtype.itemsize)
    if low < 0 or high > buffer.form.nbytes:
        raise ValueError(
            f"shape {form.shape} of {dtype} with strides {form.strides} at offset {start} needs "
            f"bytes {low} to {high}, but the buffer has {buffer.form.nbytes}"
        )
    return buffer.with_form(form, start)


def strided_form(shape: Any, strides: Any, dtype: DType, device: str) -> Form:
    """Check a shape and byte strides that come from outside. No strides means row-major."""
    shape = as_shape(shape, dtype.itemsize)
    if strides is None:
        return Form(shape, dense_strides(shape, dtype.itemsize), dtype, device)
    return Form(shape, as_strides(strides, shape), dtype, device)


class _Exported:
    def __init__(self, operand: Operand) -> None:
        self.owner = operand.owner
        self.__array_interface__ = {
            "version": 3,
            "shape": operand.form.shape,
            "strides": operand.form.strides,
            "typestr": f"|V{operand.form.dtype.itemsize}",
            "data": (operand.address, operand.readonly),
        }


def ndarray_at(operand: Operand) -> NDArray[Any]:
    """Return a NumPy array at the operand's address. Off the CPU it must never be read."""
    form = operand.form
    if form.nbytes:
        return np.asarray(_Exported(operand)).view(form.dtype)
    array = np.empty(form.shape, form.dtype)
    array.flags.writeable = not operand.readonly
    return array
