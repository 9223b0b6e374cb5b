"""JAX arrays. This module is imported only once one is passed in."""

from typing import Any

import jax
import jax.dlpack
import numpy as np

from jittensor._arrays.dlpack import of_dlpack
from jittensor._arrays.kind import Kind
from jittensor._arrays.operand import Operand, aligned_ndarray, of_ndarray
from jittensor._devices import CPU
from jittensor._dtypes import is_number
from jittensor._geometry.form import Form
from jittensor_kernels.address import address_of


class JaxKind(Kind):
    def describe(self, x: Any) -> Operand:
        if isinstance(x, jax.core.Tracer):
            raise TypeError("a traced JAX array has no memory yet: call jittensor outside jit")
        on_cpu = all(device.platform == "cpu" for device in x.devices())
        return (of_ndarray(np.asarray(x)) if on_cpu else of_dlpack(x))._replace(readonly=True)

    destination = describe

    def allocate(self, form: Form, like: Any) -> tuple[Any, int]:
        dtype = form.dtype
        if not (is_number(dtype) and dtype.isnative and dtype.char not in "gG"):
            raise TypeError(f"JAX has no dtype {dtype}: choose another, or pass a NumPy out=")
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise TypeError(
                f"JAX cannot hold {dtype} without jax_enable_x64: set it, or pass a NumPy out="
            )
        if not form.is_contiguous:
            raise TypeError("a JAX array has no dim_order: pass np.asarray(x) instead")
        if form.device != CPU:
            return super().allocate(form, like)
        # JAX adopts host memory without a copy only if it is aligned.
        array = aligned_ndarray(form, form.nbytes)
        return array, address_of(array)

    def finish(self, result: Any, like: Any) -> Any:
        if not isinstance(result, np.ndarray):
            return jax.dlpack.from_dlpack(result)
        devices = like.devices()
        device = next(iter(devices)) if like.committed and len(devices) == 1 else None
        return jax.device_put(result, device, may_alias=True)
