"""The ways in which data leaves a Tensor."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from jittensor._arrays import dlpack
from jittensor._arrays.interface import as_stream, interface_of
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.streams import make_ready, stream_of
from jittensor._arrays.transfer import on_host
from jittensor._calls.call import call
from jittensor._checks import MismatchError, brief
from jittensor._devices import CPU
from jittensor._dtypes import is_extension
from jittensor._operations.gather import index_select
from jittensor._tensor.copies import CopyMethods
from jittensor_kernels.cuda.runtime import LEGACY_STREAM


class ExportMethods(CopyMethods):
    __slots__ = ()

    def numpy(self) -> NDArray[Any]:
        """Return the values as a NumPy array: this tensor's memory, or from a GPU a copy."""
        return on_host(self._operand)

    def tolist(self) -> Any:
        """Return the values as nested lists of Python scalars."""
        return self.numpy().tolist()

    def item(self) -> Any:
        """Return the only item as a Python scalar."""
        if self.size != 1:
            raise MismatchError(
                f"a tensor of shape {self.shape} has {self.size} items, and a scalar needs one"
            )
        return self.numpy().item()

    def equals(self, other: Any) -> bool:
        """Say whether an array of any kind has the same shape, dtype and values.

        As in NumPy and PyTorch, NaN equals nothing.

        Examples
        --------
        >>> jt.Tensor([1, 2]).equals(np.array([1, 2]))
        True
        """
        theirs = kind_of(other).describe(other)
        if (self.shape, self.dtype) != (theirs.form.shape, theirs.form.dtype):
            return False
        return bool(np.array_equal(self.numpy(), on_host(theirs)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(f"an index is an integer of shape (), not {self.dtype} of {self.shape}")
        return int(self)

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("==, != and `in` do not compare Tensors: use equals(), or numpy() first")

    __ne__ = __contains__ = __eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        values = self._printed()
        name = f", name={self.name!r}" if self.name else ""
        gap = "\n       " if "\n" in values else " "
        return f"Tensor({values},{gap}{self._summary()}{name})"

    def _printed(self) -> str:
        """Of a large tensor on a GPU, fetch only the edges that NumPy would show."""
        options = np.get_printoptions()
        threshold, edge = options["threshold"], options["edgeitems"]
        shown = self._viewed(self._operand, self._form.view, None)
        if self.device != CPU and self.size > threshold:
            threshold, edges = 0, np.r_[: edge + 1, -edge:0]
            for axis, extent in enumerate(self.shape):
                if extent > len(edges):
                    shown = call(index_select, shown, (axis, edges.shape), table=edges)
        return np.array2string(shown.numpy(), separator=", ", prefix="Tensor(", threshold=threshold)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self.device != CPU:
            raise ValueError(f"NumPy cannot share memory on {self.device}: leave out copy=False")
        return np.array(self.numpy(), dtype, copy=copy)

    @property
    def __array_struct__(self) -> object:
        # NumPy tries this before `__array_interface__`, and its capsule holds the memory.
        self._check_described(AttributeError)
        return self.numpy().__array_struct__

    @property
    def __array_interface__(self) -> dict[str, Any]:
        self._check_described(AttributeError)
        return self._lend()

    def __buffer__(self, flags: int) -> memoryview:
        self._check_described(BufferError)
        return self.numpy().data

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device == CPU:
            raise AttributeError("a tensor on the CPU has no __cuda_array_interface__")
        return self._lend() | {"stream": stream_of(self._operand)}

    def _check_described(self, error: type[Exception]) -> None:
        """Refuse the protocols that would lose the dtype, so that NumPy goes on to `__array__`."""
        if self.device != CPU or self.dtype.kind not in "biufc" or is_extension(self.dtype):
            raise error(f"this protocol cannot carry {self.dtype} on {self.device}: use numpy()")

    def _lend(self) -> dict[str, Any]:
        """A consumer holds this Tensor and not its memory, so that must outlast a resize."""
        operand = self._operand
        self._lent = getattr(self, "_lent", {}) | {id(operand.owner): operand.owner}
        return interface_of(operand)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.dlpack_device(self.device)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(
                f"cannot export a tensor on {self.device} to DLPack device {brief(dl_device)}: "
                "move it with to() first"
            )
        if self.device == CPU and stream not in (None, -1):
            raise BufferError(f"the CPU has no streams: pass stream=None, not {brief(stream)}")
        operand = (self.clone() if copy else self)._operand
        if stream != -1:
            make_ready(operand, as_stream(0 if stream is None else stream) or LEGACY_STREAM)
        return dlpack.export(operand, max_version, bool(copy))
