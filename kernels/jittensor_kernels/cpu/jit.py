"""The part of Numba's nopython mode that native code is written in.

Values are int64, bool, tuples of them, and pointers to records. A variable keeps one type. There
are no arrays, exceptions or reference counts, so the code calls nothing in Numba's runtime.

`pipeline` takes each function only as far as LLVM's language, once in a process. `compiler` then
links and optimises them for a target of our choosing.
"""

import functools
import inspect
import operator
import typing
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_cast, lower_constant
from numba.core.typeconv import Conversion
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
)
from numba.core.typing.typeof import typeof_impl
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from jittensor_kernels.cpu import emit, pipeline
from jittensor_kernels.cpu.emit import I64, Builder, Value
from jittensor_kernels.record import RecordClass, Words, fields

Function = TypeVar("Function", bound=Callable[..., Any])
Emitter = Callable[..., Value]
"""`emitter(builder, *int64 values)` writes instructions, and returns an int64 or nothing."""


class Callee:
    """Something that native code can call."""

    def result(self, given: Sequence[Any]) -> Any:
        """Return the Numba type of a call's result, given those of its arguments."""
        return types.int64

    def lower(self, context: Any, builder: Builder, values: list[Value]) -> Value:
        raise NotImplementedError

    def __call__(self, *arguments: Any) -> int:
        raise TypeError("native code cannot run as Python")


class Instructions(Callee):
    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter

    def lower(self, context: Any, builder: Builder, values: list[Value]) -> Value:
        result = self._emitter(builder, *values)
        return I64(0) if result is None else result


class Blank(Callee):
    """A function that each variant of a kernel fills in, with an emitter or a constant."""

    def __init__(self, name: str) -> None:
        self.symbol = f"blank.{name}"

    def lower(self, context: Any, builder: Builder, values: list[Value]) -> Value:
        context.active_code_library.blanks[self] = len(values)
        return emit.call(builder, self.symbol, I64, *values)


class Translation:
    """A function in LLVM's language. It takes the place of Numba's code library."""

    def __init__(self) -> None:
        self.text = ""
        self.callees: dict[Helper, None] = {}
        self.blanks: dict[Blank, int] = {}

    def create_ir_module(self, name: str) -> Any:
        return ir.Module()

    def add_ir_module(self, module: Any) -> None:
        self.text = str(module)


class Helper(Callee):
    def __init__(self, function: Callable[..., Any], inline: bool) -> None:
        self._function, self._inline = function, inline

    @functools.cached_property
    def signature(self) -> Any:
        hints = typing.get_type_hints(self._function)
        parameters = inspect.signature(self._function).parameters
        return _numba_type(hints["return"])(*[_numba_type(hints[name]) for name in parameters])

    @functools.cached_property
    def _lowered(self) -> tuple[Any, Translation]:
        translation = Translation()
        descriptor = pipeline.translate(self._function, self.signature, self._inline, translation)
        return descriptor, translation

    @property
    def translation(self) -> Translation:
        return self._lowered[1]

    def result(self, given: Sequence[Any]) -> Any:
        wanted = self.signature.args
        if len(given) != len(wanted) or not all(map(_fits, given, wanted)):
            raise TypeError(f"{self._function.__name__} takes {wanted}, not {given}")
        return self.signature.return_type

    def lower(self, context: Any, builder: Builder, values: list[Value]) -> Value:
        context.active_code_library.callees[self] = None
        return self.emit_call(builder, *values)

    def emit_call(self, builder: Builder, *values: Value) -> Value:
        values = tuple(
            cgutils.is_true(builder, value) if kind == types.boolean else value
            for value, kind in zip(values, self.signature.args, strict=True)
        )
        return pipeline.emit_call(builder, self._lowered[0], *values)


def helper(function: Function) -> Function:
    """Make an annotated function native. It is inlined into its callers."""
    return cast(Function, Helper(function, inline=True))


def subroutine(function: Function) -> Function:
    """Make an annotated function native. LLVM decides whether to inline it."""
    return cast(Function, Helper(function, inline=False))


def instructions(emitter: Emitter) -> Callable[..., int]:
    """Make an emitter callable from native code. Records and bools reach it as int64."""
    return Instructions(emitter)


class Native(NamedTuple):
    """What a module's `build` returns: a C function of int64, and what fills its blanks."""

    entry: Any
    """A helper, or a blank if the function is written as instructions alone."""
    blanks: dict[Blank, Emitter | int] = {}  # noqa: RUF012 (never changed)
    arguments: int = 0
    """How many a blank entry takes."""


class _Pointer(types.Type):  # type: ignore[misc]
    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"{record.__module__}.{record.__name__}*")

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if _fits(self, other) else None


class _CalleeType(types.Callable, types.Dummy):  # type: ignore[misc]
    """The type of a `Callee`, or of a record's class, which casts an address."""

    def __init__(self, callee: Any) -> None:
        self.callee = callee
        super().__init__(f"native {id(callee)}")

    def get_call_type(self, context: Any, given: Any, keywords: Any) -> Any:
        is_cast = isinstance(self.callee, RecordClass)
        result = _Pointer(self.callee) if is_cast else self.callee.result(given)
        words = [kind if isinstance(kind, _Pointer) else types.int64 for kind in given]
        return result(*words).replace(recvr=self)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, signature: Any) -> Any:
        return _CalleeType


def _numba_type(hint: Any) -> Any:
    if isinstance(hint, RecordClass):
        return _Pointer(hint)
    if parts := typing.get_args(hint):
        return types.BaseTuple.from_types(list(map(_numba_type, parts)))
    return {type(None): types.none, bool: types.boolean}.get(hint, types.int64)


def _fits(given: Any, wanted: Any) -> bool:
    if isinstance(given, _Pointer) and isinstance(wanted, _Pointer):
        return issubclass(given.record, wanted.record)
    return not isinstance(given, _Pointer) and not isinstance(wanted, _Pointer)


register_model(_Pointer)(lambda manager, kind: models.PrimitiveModel(manager, kind, I64))
register_model(_CalleeType)(models.OpaqueModel)
lower_constant(_CalleeType)(lambda context, *_: context.get_dummy_value())
lower_cast(_Pointer, _Pointer)(lambda context, builder, old, new, pointer: pointer)
for _class in Callee, RecordClass:
    typeof_impl.register(_class)(lambda callee, _: _CalleeType(callee))


@lower_builtin(_CalleeType, _CalleeType, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _lower_call(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
    callee = signature.args[0].callee
    if isinstance(callee, RecordClass):
        return values[1]
    return callee.lower(context, builder, list(values[1:]))


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Pointer

    def generic_resolve(self, pointer: _Pointer, name: str) -> Any:
        if name == "address":
            return types.int64
        return _numba_type(fields(pointer.record)[name][1])


@infer_getattr
class _Size(AttributeTemplate):  # type: ignore[misc]
    key = _CalleeType

    def resolve_nbytes(self, record: _CalleeType) -> Any:
        return types.int64


@lower_getattr_generic(_CalleeType)  # type: ignore[untyped-decorator]
def _lower_size(context: Any, builder: Builder, kind: Any, value: Value, name: str) -> Value:
    return I64(kind.callee.nbytes)


def _field(builder: Builder, pointer: Value, offset: Value) -> Value:
    # From one pointer, LLVM can tell that two fields of a record do not overlap.
    return builder.gep(builder.inttoptr(pointer, ir.PointerType()), [offset], source_etype=emit.I8)


@lower_getattr_generic(_Pointer)  # type: ignore[untyped-decorator]
def _lower_read(context: Any, builder: Builder, kind: Any, pointer: Value, name: str) -> Value:
    if name == "address":
        return pointer
    offset, hint = fields(kind.record)[name]
    word = builder.load(_field(builder, pointer, I64(offset)), typ=I64)
    return cgutils.is_true(builder, word) if hint is bool else word


@lower_setattr_generic(_Pointer)  # type: ignore[untyped-decorator]
def _lower_write(context: Any, builder: Builder, signature: Any, values: Any, name: str) -> None:
    pointer, value = values
    offset, hint = fields(signature.args[0].record)[name]
    word = builder.zext(value, I64) if hint is bool else value
    builder.store(word, _field(builder, pointer, I64(offset)))


@infer_global(operator.getitem)
class _Item(AbstractTemplate):  # type: ignore[misc]
    def generic(self, given: Any, keywords: Any) -> Any:
        if isinstance(pointer := given[0], _Pointer):
            return (types.int64 if pointer.record is Words else pointer)(pointer, types.int64)
        return None


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, given: Any, keywords: Any) -> Any:
        is_table = given[0] == _Pointer(Words)
        return types.none(given[0], types.int64, types.int64) if is_table else None


@lower_builtin(operator.getitem, _Pointer, types.int64)  # type: ignore[untyped-decorator]
def _lower_item(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
    record = signature.args[0].record
    offset = builder.mul(values[1], I64(record.nbytes))
    if record is Words:
        return builder.load(_field(builder, values[0], offset), typ=I64)
    return builder.add(values[0], offset)


@lower_builtin(operator.setitem, _Pointer, types.int64, types.int64)  # type: ignore[untyped-decorator]
def _lower_set_item(context: Any, builder: Builder, signature: Any, values: Any) -> None:
    table, number, value = values
    builder.store(value, _field(builder, table, builder.mul(number, I64(Words.nbytes))))
