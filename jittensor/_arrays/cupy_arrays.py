"""CuPy arrays. This module is imported only once one is passed in."""

from typing import Any

import cupy

from jittensor._arrays.kind import Kind
from jittensor._arrays.operand import Operand
from jittensor._devices import index_of
from jittensor._dtypes import is_number
from jittensor._geometry.form import Form


class CupyKind(Kind):
    def describe(self, x: Any) -> Operand:
        memory = x.data
        return Operand(memory.ptr, Form(x.shape, x.strides, x.dtype, f"cuda:{memory.device_id}"), x)

    destination = describe

    def stream(self, x: Any, index: int) -> int:
        return int(cupy.cuda.get_current_stream(index).ptr)

    def allocate(self, form: Form, like: Any) -> tuple[Any, int]:
        try:
            if not (is_number(form.dtype) and form.dtype.isnative):
                raise ValueError
            with cupy.cuda.Device(index_of(form.device)):
                result = cupy.empty(form.shape, form.dtype)
        except ValueError:
            raise TypeError(
                f"CuPy has no dtype {form.dtype}: choose another, or pass jt.Tensor(x)"
            ) from None
        if result.strides != form.strides and result.size:
            result = cupy.ndarray(form.shape, form.dtype, result.data, form.strides)
        return result, result.data.ptr
