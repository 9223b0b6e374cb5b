"""JAX arrays, and calls that JAX traces. This module is imported only once one is passed in."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.dlpack
import jax.numpy as jnp
import numpy as np

from jittensor._arrays.dlpack import of_dlpack
from jittensor._arrays.kind import Allocator, Kind
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.operand import Operand, of_ndarray
from jittensor._arrays.transfer import argument_values
from jittensor._call.call import Request
from jittensor._checks import MismatchError, Shape
from jittensor._devices.device import CPU, Device
from jittensor._dtypes import DType, as_dtype
from jittensor._geometry.axes import replaced
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import BEFORE, View, shape_only
from jittensor._interop.lowering.calls import check_untagged, lowered, result_dtype
from jittensor._interop.lowering.library import Array, Library
from jittensor_kernels.conversions import is_number

_NO_ORDER = "a JAX array has no dim_order: pass np.asarray(x) instead"


class JaxKind(Kind):
    is_mutable = False

    def __init__(self) -> None:
        # JAX adopts host memory without a copy only if it is aligned, as ours is.
        self.on_host: Allocator = self.allocator(CPU, None)

    def describe(self, x: Any) -> Operand:
        if isinstance(x, jax.core.Tracer):
            raise TypeError(
                "a traced JAX array has no memory: pass it as a function's input, "
                "and take the result"
            )
        on_cpu = all(device.platform == "cpu" for device in x.devices())
        return (of_ndarray(np.asarray(x)) if on_cpu else of_dlpack(x)).frozen()

    destination = describe

    def read(self, x: Any) -> Operand | None:
        return None if isinstance(x, jax.core.Tracer) else self.describe(x)

    argument = read

    def is_tracked(self, x: Any) -> bool:
        return isinstance(x, jax.core.Tracer)

    def outline(self, x: Any) -> Operand:
        if not self.is_tracked(x):
            return self.describe(x)
        return Operand(shape_only(x.shape, x.dtype), None, CPU, None)

    def stacked(self, nested: Any, like: Any) -> Any:
        return jnp.asarray(nested)

    def defer(self, request: Request) -> Any:
        operation, lib = request.operation, JaxLibrary()
        check_untagged(request)
        if request.out is not None:
            raise MismatchError("JAX is tracing this call, so it takes no out=: use its result")
        given = request.x if operation.takes_list else (request.x,)
        if not isinstance(given[0], jax.Array):
            return super().defer_tracked(request)
        # The kernels' arithmetic is in 64 bits for some types, whatever JAX's setting.
        with jax.enable_x64(True):
            arrays = [lib.asarray(x if self.is_tracked(x) else argument_values(x)) for x in given]
        _check_dtype(dtype := result_dtype(request, arrays))
        order = operation.order and operation.order(arrays[0], None, request.args)
        if order and order != tuple(sorted(order)):
            raise TypeError(_NO_ORDER)
        with jax.enable_x64(True):
            result = lowered(lib, request, arrays, dtype)
            return result if result.dtype == dtype else lib.bitcast(result, dtype)

    defer_tracked = defer

    def defer_elementwise(self, function: Any, arrays: Any, out: Any, dtype: Any) -> Any:
        raise TypeError(
            "elementwise needs the arrays' memory, so JAX cannot trace it: call it outside jit, "
            "grad and vmap, or through jax.pure_callback"
        )

    def empty(
        self, shape: Shape, strides: Shape, dtype: DType, device: Device
    ) -> tuple[View, object]:
        _check_dtype(dtype)
        view, owner = device.empty(shape, strides, dtype)
        if not view.flags.c_contiguous:
            raise TypeError(_NO_ORDER)
        return view, owner

    def result(self, view: Any, tag: Tag | None, device: Device, like: Any) -> Any:
        if device is not CPU:
            return jax.dlpack.from_dlpack(super().result(view, tag, device, like))
        devices = like.devices()
        home = next(iter(devices)) if like.committed and len(devices) == 1 else None
        return jax.device_put(view, home, may_alias=True)


def _check_dtype(dtype: DType) -> None:
    if not (
        is_number(dtype) and dtype.isnative and dtype.type not in (np.longdouble, np.clongdouble)
    ):
        raise TypeError(f"JAX has no dtype {dtype}: choose another, or pass a NumPy out=")
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise TypeError(
            f"JAX cannot hold {dtype} without jax_enable_x64: set it, or pass a NumPy out="
        )


class JaxLibrary(Library):
    name, xp = "JAX", jnp

    def __init__(self) -> None:
        # JAX reverses a gather after the call, when 64 bits may no longer be enabled.
        self._index_type = jax.dtypes.canonicalize_dtype(np.int64)

    def asarray(self, values: Any) -> Array:
        if not isinstance(values, jax.Array) and kind_of(values).is_tracked(values):
            raise TypeError("JAX and PyTorch cannot both track one call: detach the tensor")
        if isinstance(values, np.ndarray):
            values = values.astype(values.dtype.newbyteorder("="))
        return jnp.asarray(values)

    def arange(self, count: int) -> Array:
        return jnp.arange(count)

    def astype(self, x: Array, dtype: DType) -> Array:
        return x.astype(dtype)

    def complex(self, real: Array, imaginary: Array) -> Array:
        return jax.lax.complex(real, imaginary)

    def rounded(self, x: Array, dtype: DType) -> Array:
        return jax.lax.optimization_barrier(x.astype(dtype))

    def bitcast(self, x: Array, dtype: DType) -> Array:
        # JAX packs a type of under 8 bits, so it is cast through an integer of its own width.
        bits = jax.dtypes.itemsize_bits(x.dtype if dtype == np.uint8 else dtype)
        same_width = as_dtype(f"uint{bits}")
        if dtype == np.uint8:
            return jax.lax.bitcast_convert_type(x, same_width).astype(dtype)
        return jax.lax.bitcast_convert_type(x.astype(same_width), dtype)

    def detached(self, x: Array) -> Array:
        return jax.lax.stop_gradient(x)

    def needs_gradient(self, x: Array) -> bool:
        return False  # JAX does not say, and gives whatever is rounded a gradient of zero.

    def divide(self, x: Array, divisor: Array) -> Array:
        return x / jax.lax.optimization_barrier(jnp.broadcast_to(divisor, x.shape))

    def require(self, condition: Array, error: Exception) -> Array:
        def check(holds: Any) -> None:
            if not holds:  # Under `vmap`, both branches of a `cond` run.
                raise error

        holds = condition.all()
        jax.lax.cond(holds, lambda: None, functools.partial(jax.debug.callback, check, holds))
        return holds

    def permute(self, x: Array, order: Shape) -> Array:
        return x.transpose(order)

    def select(self, x: Array, axis: int, at: int) -> Array:
        return x[(*BEFORE[axis], at)]

    def flip(self, x: Array, axes: Shape) -> Array:
        return jnp.flip(x, axes)

    def windows(self, x: Array, axis: int, size: int, step: int) -> Array:
        starts = jnp.arange(0, x.shape[axis] - size + 1, step)
        taken = self.take(x, axis, (starts[:, None] + jnp.arange(size)).ravel())
        return jnp.moveaxis(taken.reshape(replaced(x.shape, axis, len(starts), size)), axis + 1, -1)

    def pad(self, x: Array, widths: Sequence[tuple[int, int]], value: float = 0) -> Array:
        return jax.lax.pad(x, jnp.asarray(value, x.dtype), [(*pair, 0) for pair in widths])

    def take(self, x: Array, axis: int, indices: Array) -> Array:
        return jnp.take(x, indices.astype(self._index_type), axis, mode="clip")

    def take_along(self, x: Array, axis: int, indices: Array) -> Array:
        return jnp.take_along_axis(x, indices.astype(self._index_type), axis, mode="clip")

    def scatter(self, target: Array, axis: int, indices: Array, rows: Array) -> Array:
        # JAX lets any of equal indices win, so all but the last are sent past the end.
        extent, turns = target.shape[axis], jnp.arange(len(indices))
        last = jnp.zeros(extent, turns.dtype).at[indices].max(turns)[indices]
        places = jnp.where(last == turns, indices, extent + turns).astype(self._index_type)
        return target.at[(*BEFORE[axis], places)].set(rows, mode="drop", unique_indices=True)

    def repeat(self, x: Array, axis: int, counts: Array) -> Array:
        raise TypeError(
            "JAX needs the result's shape before it has the values of traced repeats: "
            "pass an int or a NumPy array"
        )
