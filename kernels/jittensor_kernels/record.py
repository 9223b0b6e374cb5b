"""Records in raw memory, which native code and Python read and write with the same syntax."""

import ctypes
import functools
import typing
from typing import Any, ClassVar, Self

WORD = 8
"""Bytes in a field."""

PAGE = 4096

_word_at = ctypes.c_int64.from_address
_calloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
    ("PyMem_RawCalloc", ctypes.pythonapi)
)


class RecordClass(type):
    """The type of every record's class, by which the compiler knows one."""


class Record(metaclass=RecordClass):
    """A pointer to words, one for each annotation of a subclass, after those of its base.

    A field is an integer, an `IntEnum`, or a pointer to another record. `Loop(address)` is a cast,
    and `loops[i]` is the record `i` places on. In native code, test `address` for a null pointer.
    """

    nbytes: ClassVar[int]
    defaults: ClassVar[dict[str, int]]
    """The values that the class gives to its fields. Whoever makes a record writes them."""
    address: int

    def __init_subclass__(cls) -> None:
        cls.nbytes = getattr(cls, "nbytes", 0) + WORD * len(cls.__annotations__)
        cls.defaults = {name: vars(cls)[name] for name in cls.__annotations__ if name in vars(cls)}
        for name in cls.defaults:
            delattr(cls, name)

    def __init__(self, address: int) -> None:
        vars(self)["address"] = address

    def __index__(self) -> int:
        return self.address

    def __getitem__(self, number: int) -> Self:
        return type(self)(self.address + number * self.nbytes)

    if not typing.TYPE_CHECKING:

        def __getattr__(self, name):
            if name not in fields(type(self)):
                raise AttributeError(f"{type(self).__name__} has no field {name!r}")
            offset, kind = fields(type(self))[name]
            return kind(_word_at(self.address + offset).value)

        def __setattr__(self, name, value):
            offset, _ = fields(type(self))[name]
            _word_at(self.address + offset).value = value


class Words(metaclass=RecordClass):
    """A pointer to a table of int64."""

    nbytes = WORD

    def __init__(self, address: int) -> None:
        self.address = address

    def __index__(self) -> int:
        return self.address

    def __getitem__(self, number: int) -> int:
        return _word_at(self.address + number * WORD).value

    def __setitem__(self, number: int, value: int) -> None:
        _word_at(self.address + number * WORD).value = value


@functools.cache
def fields(record: RecordClass) -> dict[str, tuple[int, Any]]:
    """Return the offset and type of each field."""
    hints = typing.get_type_hints(record)
    names = [name for name in hints if name not in Record.__annotations__]
    return {name: (number * WORD, hints[name]) for number, name in enumerate(names)}


def permanent(nbytes: int) -> int:
    """Allocate zeroed memory that outlives the interpreter, as workers and daemon threads do."""
    address = _calloc(nbytes + PAGE, 1)
    if not address:
        raise MemoryError(f"no memory for {nbytes} bytes of jittensor's own")
    return int(-(-address // PAGE) * PAGE)
