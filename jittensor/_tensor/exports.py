"""The ways in which data leaves a Tensor."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from jittensor._arrays import dlpack
from jittensor._arrays.interface import interface_of
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.operand import on_host
from jittensor._checks import MismatchError, brief
from jittensor._devices import CPU
from jittensor._dtypes import is_extension
from jittensor._tensor.copies import CopyMethods


class ExportMethods(CopyMethods):
    __slots__ = ()

    def numpy(self) -> NDArray[Any]:
        """Return the values as a NumPy array. On the CPU it shares this tensor's memory."""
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

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("==, != and `in` do not compare Tensors: use equals(), or numpy() first")

    __ne__ = __contains__ = __eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        values = np.array2string(self.numpy(), separator=", ", prefix="Tensor(")
        name = f", name={self.name!r}" if self.name else ""
        gap = "\n       " if "\n" in values else " "
        return f"Tensor({values},{gap}{self._summary()}{name})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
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
        return self._lend()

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
        return dlpack.export((self.clone() if copy else self)._operand, max_version, bool(copy))
