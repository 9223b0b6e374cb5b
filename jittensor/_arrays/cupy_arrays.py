"""CuPy arrays. This module is imported only once one is passed in."""

from typing import Any

import cupy

from jittensor._arrays.kind import Kind
from jittensor._arrays.operand import Foreign, Operand
from jittensor._checks import Shape
from jittensor._devices.cuda import cuda_device
from jittensor._devices.device import Device
from jittensor._dtypes import DType
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor_kernels.conversions import is_number
from jittensor_kernels.memory_views import opaque


class CupyKind(Kind):
    def describe(self, x: Any) -> Operand:
        memory = x.data
        view = opaque(memory.ptr, x.shape, x.strides, x.dtype)
        return Operand(view, None, cuda_device(memory.device_id), x)

    read = destination = describe

    def stream(self, x: Any, index: int) -> int:
        return int(cupy.cuda.get_current_stream(index).ptr)

    def empty(
        self, shape: Shape, strides: Shape, dtype: DType, device: Device
    ) -> tuple[View, object]:
        try:
            if not (is_number(dtype) and dtype.isnative):
                raise ValueError
            with cupy.cuda.Device(device.index):
                result = cupy.empty(shape, dtype)
        except ValueError:
            raise TypeError(
                f"CuPy has no dtype {dtype}: choose another, or pass jt.Tensor(x)"
            ) from None
        if result.strides != strides and result.size:
            result = cupy.ndarray(shape, dtype, result.data, strides)
        return opaque(result.data.ptr, shape, strides, dtype), result

    def temporary(self, nbytes: int, device: Device) -> tuple[View, object]:
        # Unlike PyTorch's allocator, CuPy's would reuse memory that a captured graph still needs.
        view, array = super().temporary(nbytes, device)
        return view, Foreign(array, self.stream(array, device.index))

    def result(self, view: Any, tag: Tag | None, device: Device, like: Any) -> Any:
        return view.owner
