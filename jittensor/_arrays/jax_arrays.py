"""JAX arrays. This module is imported only once one is passed in."""

from typing import Any

import jax
import jax.dlpack
import numpy as np

from jittensor._arrays.dlpack import of_dlpack
from jittensor._arrays.kind import Allocator, Kind
from jittensor._arrays.operand import Operand, of_ndarray
from jittensor._checks import Shape
from jittensor._devices.device import CPU, Device
from jittensor._dtypes import DType
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor_kernels.conversions import is_number


class JaxKind(Kind):
    is_mutable = False

    def __init__(self) -> None:
        # JAX adopts host memory without a copy only if it is aligned, as ours is.
        self.on_host: Allocator = self.allocator(CPU, None)

    def describe(self, x: Any) -> Operand:
        if isinstance(x, jax.core.Tracer):
            raise TypeError("a traced JAX array has no memory yet: call jittensor outside jit")
        on_cpu = all(device.platform == "cpu" for device in x.devices())
        return (of_ndarray(np.asarray(x)) if on_cpu else of_dlpack(x)).frozen()

    read = destination = describe

    def empty(
        self, shape: Shape, strides: Shape, dtype: DType, device: Device
    ) -> tuple[View, object]:
        if not (is_number(dtype) and dtype.isnative and dtype.char not in "gG"):
            raise TypeError(f"JAX has no dtype {dtype}: choose another, or pass a NumPy out=")
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise TypeError(
                f"JAX cannot hold {dtype} without jax_enable_x64: set it, or pass a NumPy out="
            )
        view, owner = device.empty(shape, strides, dtype)
        if not view.flags.c_contiguous:
            raise TypeError("a JAX array has no dim_order: pass np.asarray(x) instead")
        return view, owner

    def result(self, view: Any, tag: Tag | None, device: Device, like: Any) -> Any:
        if device is not CPU:
            return jax.dlpack.from_dlpack(super().result(view, tag, device, like))
        devices = like.devices()
        home = next(iter(devices)) if like.committed and len(devices) == 1 else None
        return jax.device_put(view, home, may_alias=True)
