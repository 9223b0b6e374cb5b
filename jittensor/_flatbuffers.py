"""Vector fields of FlatBuffers tables, read through their generated accessors.

The official runtime checks nothing, so the accessors are run on a table that checks every read.
"""

import copy
from collections.abc import Callable
from typing import Any

from flatbuffers import number_types
from flatbuffers.table import Table
from numpy.typing import NDArray

OFFSET_BYTES = 4


class CheckedTable(Table):  # type: ignore[misc]
    """A table whose reads raise `ValueError` if they leave the buffer, a byte `memoryview`."""

    __slots__ = ()

    def require(self, start: int, nbytes: int, what: str) -> None:
        if start < 0 or start + nbytes > len(self.Bytes):
            raise ValueError(
                f"the FlatBuffer is cut or damaged: {what} takes bytes {start} to "
                f"{start + nbytes}, but the buffer has {len(self.Bytes)}"
            )

    def Get(self, flags: Any, off: int) -> Any:
        self.require(off, flags.bytewidth, f"a {flags.name}")
        return super().Get(flags, off)

    def Indirect(self, off: int) -> int:
        target: int = off + self._word(off)
        self.require(target, OFFSET_BYTES, "the target of an offset")
        return target

    def String(self, off: int) -> bytes:
        header = self.Indirect(off)
        start, length = header + OFFSET_BYTES, self._word(header)
        self.require(start, length + 1, "a string")
        if self.Bytes[start + length] != 0:
            raise ValueError(
                f"the FlatBuffer is damaged: the string of {length} bytes at byte {start} does "
                "not end in a zero"
            )
        return bytes(self.Bytes[start : start + length])

    def Vector(self, off: int) -> int:
        return self.Indirect(self.Pos + off) + OFFSET_BYTES

    def VectorLen(self, off: int) -> int:
        start = self.Vector(off)
        length = self._word(start - OFFSET_BYTES)
        self.require(start, length, f"a vector of {length} items, at the least,")
        return length

    def GetVectorAsNumpy(self, flags: Any, off: int) -> Any:
        length = self.VectorLen(off)
        self.require(self.Vector(off), length * flags.bytewidth, f"a vector of {length} items")
        return super().GetVectorAsNumpy(flags, off)

    def _word(self, off: int) -> int:
        return int(self.Get(number_types.UOffsetTFlags, off))


class _Blank(Table):  # type: ignore[misc]
    """Zeros in which every field is present, so that an accessor shows what it would return."""

    def __init__(self) -> None:
        super().__init__(bytes(4 * OFFSET_BYTES), 0)
        self.slot = 0

    def Offset(self, slot: int) -> int:
        self.slot = slot
        return OFFSET_BYTES


class Objects:
    """A vector of strings, tables or structs, read on demand. The caller checks the index."""

    def __init__(self, accessor: Callable[[int], Any], length: int) -> None:
        self._accessor = accessor
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        item = self._accessor(index)
        if isinstance(item, bytes):
            return item.decode()
        item._tab = CheckedTable(item._tab.Bytes, item._tab.Pos)
        return item


def open_vector(table: Any, field: str) -> NDArray[Any] | Objects:
    """Return a vector field, whose extent is checked, without reading any of its items."""
    _check_field(table, field)
    # The memoryview also keeps a bytearray from shrinking, and an mmap from closing.
    tab = CheckedTable(memoryview(table._tab.Bytes).cast("B").toreadonly(), table._tab.Pos)
    checked = _reading(table, tab)
    length = getattr(checked, f"{field}Length")()
    if hasattr(table, f"{field}AsNumpy"):
        # An absent vector would come back as the integer 0.
        holder = checked if length else _reading(table, _Blank())
        numbers: NDArray[Any] = getattr(holder, f"{field}AsNumpy")()
        return numbers
    if length:
        slot, stride = _slot_and_stride(table, field)
        tab.require(tab.Vector(tab.Offset(slot)), length * stride, f"a vector of {length} items")
    return Objects(getattr(checked, field), length)


def _check_field(table: Any, field: str) -> None:
    if not isinstance(getattr(table, "_tab", None), Table):
        raise TypeError(
            "expected a table of a class that `flatc --python` generated, as its `GetRootAs` "
            f"returns, not {type(table).__name__}"
        )
    if not isinstance(field, str):
        raise TypeError(f"the field's name must be a str, not {field!r}")
    if not _is_vector(table, field):
        vectors = ", ".join(name for name in dir(table) if _is_vector(table, name))
        raise ValueError(
            f"{type(table).__name__} has no vector field {field!r}; it has {vectors or 'none'}"
        )


def _is_vector(table: Any, field: str) -> bool:
    # A scalar `name_length` beside a string `name` has accessors of the same names.
    accessor = getattr(getattr(table, field, None), "__code__", None)
    return hasattr(table, f"{field}Length") and accessor is not None and accessor.co_argcount == 2


def _slot_and_stride(table: Any, field: str) -> tuple[int, int]:
    """Return the field's place in the vtable, and the bytes per item: an offset, or a struct."""
    blank = _Blank()
    accessor = getattr(_reading(table, blank), field)
    first, second = accessor(0), accessor(1)
    stride = OFFSET_BYTES if isinstance(first, bytes) else second._tab.Pos - first._tab.Pos
    return blank.slot, stride


def _reading(table: Any, tab: Any) -> Any:
    twin = copy.copy(table)
    twin._tab = tab
    return twin
