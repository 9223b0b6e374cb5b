"""What a call needs to know about one library's arrays. The base class serves every protocol."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from jittensor._arrays.encoded import check_not_encoded
from jittensor._arrays.meanings import MASK_ERROR, bare, check_nothing_hidden
from jittensor._arrays.operand import Foreign, Operand, of_ndarray
from jittensor._arrays.protocols import own_memory, shared
from jittensor._checks import MismatchError, Shape, brief, check_ordered
from jittensor._devices.device import CPU, Device
from jittensor._dtypes import DType
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View, dense_strides
from jittensor_kernels.memory_views import Opaque

Allocator = int | Callable[[Shape, DType], View] | tuple[int, Callable[[Shape, DType], View]]
"""Makes a result, in one of the ways that the entry point's `run` lists."""

ALIGN_FROM = 8192
"""Below this many bytes, aligning a NumPy result costs more than the kernels gain from it."""

LITERALS = (list, tuple, range, int, float, complex, np.generic)
"""Values that have no memory to share, and go through NumPy."""


class Kind:
    """Arrays that speak a protocol and belong to no library that we know."""

    on_gpu: ClassVar["Kind"]
    """The kind of their results on a GPU. On the CPU those are NumPy's."""

    exchange = 0
    """The address of an `Exchange`, if the entry point can read these arrays itself."""

    is_mutable = True
    """Whether an update is made in place, rather than in a new array."""

    takes_layouts = True
    """Whether a plan can give its inputs' axes letters."""

    has_metadata = False
    """Whether an array may have a unit or a palette."""

    is_wrapper = False
    """Whether its arrays hold another kind's, so that it takes a call on several before that."""

    def __init__(self) -> None:
        self.on_host: Allocator = ALIGN_FROM
        """Makes a row-major result on the CPU."""

    def read(self, x: Any) -> Operand | None:
        """Return `x` as the input of a call, or None if the call is for `defer`."""
        return self.describe(x)

    def argument(self, x: Any) -> Operand | None:
        """Return `x` as indices or coefficients, or None if its library tracks it."""
        return self.describe(x)

    def is_tracked(self, x: Any) -> bool:
        """Say whether PyTorch or JAX is tracing `x` or recording its gradient."""
        return False

    def stacked(self, nested: Any, like: Any) -> Any:
        """Return nested lists as one array beside `like`, which is among them and is tracked."""
        raise NotImplementedError

    def is_stored(self, x: Any) -> bool:
        """Say whether `x` is written through its library, so that a call into it is for `defer`."""
        return False

    def defer(self, request: Any) -> Any:
        """Return the result of a whole `Request`, some other way than by running it now."""
        raise NotImplementedError

    def defer_elementwise(self, function: Any, arrays: Any, out: Any, dtype: Any) -> Any:
        """Return the result of `elementwise`, for an array that it cannot read or write itself."""
        raise TypeError(
            "elementwise needs its arrays' memory, so it cannot be traced or planned: "
            "call it eagerly"
        )

    def defer_tracked(self, request: Any) -> Any:
        """Return the result of a `Request` with an argument that is tracked."""
        raise TypeError(
            "an argument is being traced or differentiated, so every input must be a PyTorch "
            "tensor or a JAX array, as it is: convert the inputs, or detach the argument"
        )

    def describe(self, x: Any) -> Operand:
        """Return `x` for reading during one call."""
        if isinstance(x, LITERALS):
            return of_ndarray(bare(x))
        if operand := shared(x):
            check_nothing_hidden(x)
            if operand.device is CPU:
                check_not_encoded(x, operand.view)
            return operand
        check_ordered(x, "an array")
        if hasattr(x, "__array__") or (hasattr(x, "__len__") and not isinstance(x, str | dict)):
            return of_ndarray(bare(x))
        raise TypeError(
            f"{brief(x)} is not an array: pass a Tensor, a NumPy array, nested lists, or an object "
            "with DLPack, the buffer protocol or an array interface"
        )

    def outline(self, x: Any) -> Operand:
        """Return the geometry of `x`, whose items need not be anywhere yet."""
        return self.describe(x)

    def hold(self, x: Any) -> Operand:
        """Return `x` for a Tensor to keep."""
        return self.describe(x)

    def destination(self, x: Any) -> Operand:
        """Return the memory that a write to `x` must reach."""
        if not isinstance(x, LITERALS) and (operand := own_memory(x)):
            check_nothing_hidden(x)
            return operand
        raise MismatchError(f"out or target must be a writable array, not {brief(x)}")

    def current(self, held: Operand) -> Operand:
        """Return a view of what `hold` gave, in the place where its memory is now."""
        return held

    def lend(self, owner: Any) -> None:
        """Keep held memory where it is for as long as `owner` lives, since its address goes out."""

    def check_writable(self, x: Any) -> None:
        """Refuse a write that the library would, to an array whose memory a Tensor holds."""

    def written(self, x: Any) -> None:
        """Tell the library that the memory from `destination` has changed."""

    def stream(self, x: Any, index: int) -> int:
        """Return the stream of GPU `index` that work on `x` is queued on, or 0 for the default."""
        return x.stream if type(x) is Foreign else 0

    def allocator(self, device: Device, order: Shape | None) -> Allocator:
        """Return what makes a result whose axes lie in `order`, or else row-major."""
        return functools.partial(self._allocated, device, order)

    def _allocated(self, device: Device, order: Shape | None, shape: Shape, dtype: DType) -> View:
        view, owner = self.empty(shape, dense_strides(shape, dtype.itemsize, order), dtype, device)
        if isinstance(view, Opaque):
            view.owner = owner
        return view

    def empty(
        self, shape: Shape, strides: Shape, dtype: DType, device: Device
    ) -> tuple[View, object]:
        """Return the view and the owner of a new result."""
        return device.empty(shape, strides, dtype)

    def temporary(self, nbytes: int, device: Device) -> tuple[View, object]:
        """Return the view and the owner of bytes that only the work of one call uses."""
        return self.empty((nbytes,), (1,), np.dtype(np.uint8), device)

    def result(self, view: Any, tag: Tag | None, device: Device, like: Any) -> Any:
        """Return what the caller gets for the input `like`, once a new view is filled."""
        return view if device is CPU else self.on_gpu.result(view, tag, device, like)


class UnknownKind(Kind):
    has_metadata = True


class NumpyKind(Kind):
    has_metadata = True

    def describe(self, x: Any) -> Operand:
        if type(x) is not np.ndarray and type(x) is not np.memmap:
            if isinstance(x, np.ma.MaskedArray):
                raise TypeError(MASK_ERROR)
            check_nothing_hidden(x)
        return of_ndarray(np.asarray(x))

    read = destination = describe


NUMPY = NumpyKind()
