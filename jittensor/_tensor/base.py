"""A Tensor's state and facts."""

from typing import Self

from jittensor._arrays.operand import Operand
from jittensor._checks import Shape, brief
from jittensor._geometry.facts import Facts
from jittensor._geometry.form import Form

BORROWED = -1


class TensorBase(Facts):
    __slots__ = ("__weakref__", "_capacity", "_lent", "_name", "_operand")

    _operand: Operand
    """It is replaced whole, so a call on another thread never sees half of a change."""
    _capacity: int
    """The bytes of own memory at the operand's address, or `BORROWED`."""
    _name: str
    _lent: dict[int, object]
    """Owners of memory whose bare address has been given out. It is unset until then."""

    @classmethod
    def _wrap(cls, operand: Operand, name: str, capacity: int = BORROWED) -> Self:
        tensor = object.__new__(cls)
        tensor._operand, tensor._name, tensor._capacity = operand, name, capacity
        return tensor

    @property
    def _form(self) -> Form:  # type: ignore[override]
        return self._operand.form

    @property
    def strides(self) -> Shape:
        """The step of each axis, in bytes."""
        return self._form.strides

    @property
    def name(self) -> str:
        """A label, which views and copies keep. It can be assigned."""
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = as_name(name)

    @property
    def data_ptr(self) -> int:
        """The address of the first item, or 0 if there is no memory."""
        return self._operand.address

    @property
    def is_contiguous(self) -> bool:
        """Whether the items lie in row-major order with no gaps."""
        return self._form.is_contiguous

    @property
    def is_external(self) -> bool:
        """Whether the memory is borrowed, as a view's is."""
        return self._capacity == BORROWED

    @property
    def readonly(self) -> bool:
        """Whether the memory's owner forbids writing."""
        return self._operand.readonly


def as_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a name must be a string, not {brief(name)}")
    return name
