"""Copies between devices. Each has ended when it returns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor._arrays.kind import LITERALS
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.operand import Operand, allocate, ndarray_at
from jittensor._arrays.streams import make_ready, stream_of
from jittensor._devices import CPU, gpu_of
from jittensor._geometry.form import Form
from jittensor_kernels.backend import backend_for
from jittensor_kernels.cuda.runtime import LEGACY_STREAM
from jittensor_kernels.move import Loop, Move


def transferred(dense: Operand, device: str) -> Operand:
    """Return a copy of a contiguous array on another device."""
    form = dense.form
    copy = allocate(Form.dense(form.shape, form.dtype, device, form.tag))
    if not form.nbytes:
        return copy
    if form.device == CPU:
        gpu_of(device).transfer(copy.address, dense.address, form.nbytes, LEGACY_STREAM)
    elif device == CPU:
        gpu_of(form.device).transfer(copy.address, dense.address, form.nbytes, stream_of(dense))
    else:
        make_ready(dense)
        gpu_of(device).fetch(copy.address, gpu_of(form.device), dense.address, form.nbytes)
    return copy


def on_host(operand: Operand) -> NDArray[Any]:
    """Return the values as a NumPy array, which on the CPU shares the memory."""
    if operand.form.device != CPU:
        operand = transferred(operand if operand.form.is_contiguous else _compacted(operand), CPU)
    return ndarray_at(operand)


def host_values(x: Any) -> NDArray[Any]:
    """Return a small argument of any kind, such as indices or coefficients, as a NumPy array."""
    if type(x) is np.ndarray or isinstance(x, LITERALS):
        return np.asarray(x)
    return on_host(kind_of(x).describe(x))


def _compacted(operand: Operand) -> Operand:
    """Close the gaps on the GPU, so that only the items cross the bus."""
    shape, strides, dtype, device, _ = operand.form
    dense = allocate(Form.dense(shape, dtype, device))
    move = Move(tuple(map(Loop, shape, strides, dense.form.strides)), dtype.itemsize)
    make_ready(operand)
    backend_for(device).prepare([[move]]).run([dense.address, operand.address])
    return dense
