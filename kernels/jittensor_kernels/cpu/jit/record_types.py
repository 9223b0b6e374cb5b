"""Teaches Numba the records of `record.py`. In native code a record is just its address."""

import operator
import typing
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typeconv import Conversion

from jittensor_kernels.cpu.emit import I8, I64, Builder, Value
from jittensor_kernels.cpu.jit import internals
from jittensor_kernels.record import Record, RecordClass, Words, fields


class RecordType(types.Type):  # type: ignore[misc]
    """The type of `Job(address)`. It can stand for a record of any base class."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"{record.__module__}.{record.__name__}")

    def can_convert_to(self, context: Any, other: Any) -> Any:
        is_base = isinstance(other, RecordType) and issubclass(self.record, other.record)
        return Conversion.safe if is_base else None


class RecordClassType(internals.CallableValue):
    """The type of `Job` itself, which has `nbytes` and is called with an address."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"class {record.__module__}.{record.__name__}")

    def get_call_type(self, context: Any, given: Any, keywords: Any) -> Any:
        return RecordType(self.record)(types.int64)


def numba_type(hint: Any) -> Any:
    """Return Numba's type for an annotation. An `IntEnum` is an int64."""
    if isinstance(hint, RecordClass):
        return RecordType(hint)
    if parts := typing.get_args(hint):
        return types.BaseTuple.from_types(list(map(numba_type, parts)))
    return {type(None): types.none, bool: types.boolean}.get(hint, types.int64)


def _field_type(kind: RecordType, name: str) -> Any:
    if name == "address":
        return types.int64
    return numba_type(fields(kind.record)[name][1]) if name in fields(kind.record) else None


def _place(builder: Builder, address: Value, offset: Value) -> Value:
    # From one pointer, LLVM can tell that two fields of a record do not overlap.
    return builder.gep(builder.inttoptr(address, ir.PointerType()), [offset], source_etype=I8)


extending.register_model(RecordType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, I64)
)
extending.register_model(RecordClassType)(extending.models.OpaqueModel)
extending.typeof_impl.register(RecordClass)(lambda record, _: RecordClassType(record))
for _class in Record, Words:
    extending.typeof_impl.register(_class)(lambda value, _: RecordType(type(value)))
internals.type_attributes(RecordType, _field_type)
internals.type_attributes(RecordClassType, lambda _, name: {"nbytes": types.int64}.get(name))


@extending.lower_builtin(RecordClassType, types.int64)
def _from_address(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
    return values[0]


@extending.lower_cast(RecordType, RecordType)
@extending.lower_cast(RecordType, types.int64)
def _cast(context: Any, builder: Builder, old: Any, new: Any, address: Value) -> Value:
    return address


@extending.lower_getattr(RecordClassType, "nbytes")
def _size(context: Any, builder: Builder, kind: Any, value: Value) -> Value:
    return I64(kind.record.nbytes)


@extending.lower_getattr_generic(RecordType)
def _read_field(context: Any, builder: Builder, kind: Any, address: Value, name: str) -> Value:
    if name == "address":
        return address
    offset, hint = fields(kind.record)[name]
    word = builder.load(_place(builder, address, I64(offset)), typ=I64)
    return cgutils.is_true(builder, word) if hint is bool else word


@extending.lower_setattr_generic(RecordType)
def _write_field(context: Any, builder: Builder, signature: Any, values: Any, name: str) -> None:
    address, value = values
    offset, hint = fields(signature.args[0].record)[name]
    word = builder.zext(value, I64) if hint is bool else value
    builder.store(word, _place(builder, address, I64(offset)))


@extending.type_callable(operator.getitem)
def _type_item(context: Any) -> Any:
    def typer(table: Any, number: Any) -> Any:
        if isinstance(table, RecordType):
            return (types.int64 if table.record is Words else table)(table, types.int64)

    return typer


@extending.type_callable(operator.setitem)
def _type_set_item(context: Any) -> Any:
    def typer(table: Any, number: Any, value: Any) -> Any:
        if table == RecordType(Words):
            return types.none(table, types.int64, types.int64)

    return typer


@extending.lower_builtin(operator.getitem, RecordType, types.int64)
def _read_item(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
    record = signature.args[0].record
    offset = builder.mul(values[1], I64(record.nbytes))
    if record is Words:
        return builder.load(_place(builder, values[0], offset), typ=I64)
    return builder.add(values[0], offset)


@extending.lower_builtin(operator.setitem, RecordType, types.int64, types.int64)
def _write_item(context: Any, builder: Builder, signature: Any, values: Any) -> None:
    table, number, value = values
    builder.store(value, _place(builder, table, builder.mul(number, I64(Words.nbytes))))


@extending.unbox(RecordType)
def _from_python(kind: Any, value: Value, c: Any) -> Any:
    return c.unbox(types.int64, value)


@extending.box(RecordType)
def _to_python(kind: Any, address: Value, c: Any) -> Value:
    record = c.pyapi.unserialize(c.pyapi.serialize_object(kind.record))
    number = c.box(types.int64, address)
    result = c.pyapi.call_function_objargs(record, [number])
    c.pyapi.decref(number)
    c.pyapi.decref(record)
    return result
