"""What a call needs to know about one library's arrays. The base class serves every protocol."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from jittensor._arrays.dlpack import of_dlpack
from jittensor._arrays.interface import of_buffer, of_interface
from jittensor._arrays.operand import Foreign, Operand, aligned_ndarray, of_ndarray
from jittensor._checks import MismatchError, brief
from jittensor._devices import CPU
from jittensor._geometry.form import Form
from jittensor_kernels.address import address_of

ALIGN_FROM = 8192
"""Below this many bytes, aligning a NumPy result costs more than the kernels gain from it."""

LITERALS = (list, tuple, range, int, float, complex, np.generic)
"""Values that have no memory to share, and go through NumPy."""


class Kind:
    """Arrays that speak a protocol and belong to no library that we know."""

    on_gpu: ClassVar["Kind"]
    """The kind of their results on a GPU. On the CPU those are NumPy's."""

    def describe(self, x: Any) -> Operand:
        """Return `x` for reading during one call."""
        if isinstance(x, LITERALS):
            return of_ndarray(np.asarray(x))
        if operand := _shared(x):
            return operand
        if hasattr(x, "__array__") or (hasattr(x, "__len__") and not isinstance(x, str | dict)):
            return of_ndarray(np.asarray(x))
        raise TypeError(
            f"{brief(x)} is not an array: pass a Tensor, a NumPy array, nested lists, or an object "
            "with DLPack, the buffer protocol or an array interface"
        )

    def hold(self, x: Any) -> Operand:
        """Return `x` for a Tensor to keep."""
        return self.describe(x)

    def destination(self, x: Any) -> Operand:
        """Return the memory that a write to `x` must reach."""
        if not isinstance(x, LITERALS) and (operand := _shared(x)):
            return operand
        raise MismatchError(f"out must be a writable array, not {brief(x)}")

    def written(self, x: Any) -> None:
        """Tell the library that the memory from `destination` has changed."""

    def stream(self, x: Any, index: int) -> int:
        """Return the stream of GPU `index` that work on `x` is queued on, or 0 for the default."""
        return x.stream if type(x) is Foreign else 0

    def allocate(self, form: Form, like: Any) -> tuple[Any, int]:
        """Return a result for the input `like`, not yet filled, and its address."""
        if form.device != CPU:
            return self.on_gpu.allocate(form, like)
        array = new_ndarray(form, form.nbytes)
        return array, address_of(array)

    def finish(self, result: Any, like: Any) -> Any:
        """Return what the caller gets, once the result from `allocate` is filled."""
        return result


class NumpyKind(Kind):
    def describe(self, x: Any) -> Operand:
        if type(x) is not np.ndarray and hasattr(x, "mask") and isinstance(x, np.ma.MaskedArray):
            raise TypeError("a masked array would lose its mask: pass its .filled() or its .data")
        return of_ndarray(np.asarray(x))

    destination = describe


def new_ndarray(form: Form, nbytes: int) -> NDArray[Any]:
    if nbytes < ALIGN_FROM:
        return np.ndarray(form.shape, form.dtype, strides=form.strides)
    return aligned_ndarray(form, nbytes)


def _shared(x: Any) -> Operand | None:
    """Describe `x` through the first protocol that it speaks, without a copy."""
    if (interface := getattr(x, "__array_interface__", None)) is not None:
        return of_interface(interface, x)
    if hasattr(x, "__dlpack__"):
        return of_dlpack(x)
    if (interface := getattr(x, "__cuda_array_interface__", None)) is not None:
        return of_interface(interface, x, on_gpu=True)
    try:
        buffer = memoryview(x)
    except TypeError:
        return None
    return of_buffer(buffer)
