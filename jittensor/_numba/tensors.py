"""A `Tensor` on the CPU arrives in an `njit` function as a NumPy array."""

from typing import Any

import numba
from numba import extending, types

from jittensor._tensor.tensor import Tensor
from jittensor_kernels.backend import DeviceError


class TensorType(types.Array):  # type: ignore[misc]
    """An array in every way, but for how it is read from Python."""

    def __init__(self, array: Any) -> None:
        self.array = array
        fields = array.dtype, array.ndim, array.layout, not array.mutable
        super().__init__(*fields, name=f"Tensor({array})", aligned=array.aligned)


extending.register_model(TensorType)(extending.models.ArrayModel)


@extending.typeof_impl.register(Tensor)  # type: ignore[untyped-decorator]
def _type_of(tensor: Tensor, _: object) -> TensorType:
    if tensor.device != "cpu":
        raise DeviceError(
            f"an njit function cannot read a Tensor on {tensor.device}: use its to('cpu')"
        )
    return TensorType(numba.typeof(tensor.numpy()))


@extending.unbox(TensorType)  # type: ignore[untyped-decorator]
def _unbox(kind: TensorType, tensor: Any, c: Any) -> Any:
    """The unboxed array keeps NumPy's view alive."""
    view = c.pyapi.call_method(tensor, "numpy")
    with c.builder.if_then(numba.core.cgutils.is_null(c.builder, view), likely=False):
        c.builder.ret(c.pyapi.get_null_object())
    array = c.unbox(kind.array, view)
    c.pyapi.decref(view)
    return array
