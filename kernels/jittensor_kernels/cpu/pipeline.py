"""Takes a function through Numba as far as LLVM's language, by the shortest way.

A first call waits for this. Native code has no exceptions, reference counts, generators or debug
information, so Numba's work on those is left out, and its look-ups are remembered. That, and never
loading its optimiser or its libraries for arrays and strings, makes it many times quicker.
"""

import collections
import contextlib
import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import (
    bytecode,
    callconv,
    compiler,
    cpu,
    funcdesc,
    interpreter,
    lowering,
    targetconfig,
    typeinfer,
    types,
)
from numba.core import ir as numba_ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing import builtins, enumdecl, templates  # noqa: F401 (these register types)
from numba.core.typing import collections as _collections  # noqa: F401
from numba.core.typing.context import BaseContext
from numba.cpython import builtins as _builtins  # noqa: F401 (these register instructions)
from numba.cpython import enumimpl, iterators, numbers, rangeobj, tupleobj  # noqa: F401

from jittensor_kernels.cpu.emit import Builder, Value


def translate(function: Callable[..., Any], signature: Any, inline: bool, library: Any) -> Any:
    """Give `library` a module that defines the function, and return its descriptor."""
    with global_compiler_lock, targetconfig.ConfigStack().enter(compiler.Flags()):
        context = _target_context()
        identity = bytecode.FunctionIdentity.from_function(function)
        body = _Interpreter(identity).interpret(bytecode.ByteCode(identity))
        variables, result, calls = _infer_types(context, body, signature)
        descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            body, variables, result, calls, context.mangler, inline, noalias=False, abi_tags=()
        )
        with context.push_code_library(library):
            _Lower(context, library, descriptor, body).lower()
    return descriptor


def emit_call(builder: Builder, descriptor: Any, *values: Value) -> Value:
    """Call a function that `translate` described."""
    context = _target_context()
    arguments = context.get_arg_packer(descriptor.argtypes).as_arguments(builder, values)
    result = builder.call(context.declare_function(builder.module, descriptor), arguments)
    return context.get_returned_value(builder, descriptor.restype, result)


class _Interpreter(interpreter.Interpreter):  # type: ignore[misc]
    def post_process(self, peepholes: Any, body: Any) -> Any:
        return body  # They rewrite `with`, `try`, lists and dictionaries.


class _NoWarnings:
    def catch_warnings(self, **_: Any) -> Any:
        return contextlib.nullcontext()


def _infer_types(context: Any, body: Any, signature: Any) -> Any:
    typing = context.typing_context
    inferer = typeinfer.TypeInferer(typing, body, _NoWarnings())
    with typing.callstack.register(context.target, inferer, body.func_id, signature.args):
        for number, (name, kind) in enumerate(zip(body.arg_names, signature.args, strict=True)):
            inferer.seed_argument(name, number, kind)
        inferer.seed_return(signature.return_type)
        inferer.build_constraint()
        inferer.propagate()
        return inferer.unify()


class _TypingContext(BaseContext):  # type: ignore[misc]
    """Leaves out what Numba writes in Python, since a mere look at that loads every library."""

    def __init__(self) -> None:
        super().__init__()
        every, plain = templates.builtin_registry, templates.Registry()
        plain.functions = list(filter(_is_plain, every.functions))
        plain.attributes = list(filter(_is_plain, every.attributes))
        plain.globals = [
            (value, kind)
            for value, kind in every.globals
            if all(map(_is_plain, getattr(kind, "templates", ())))
        ]
        self.install_registry(plain)
        self.install_registry(enumdecl.registry)
        self._call_type = functools.cache(super().resolve_function_type)
        self._function_type = functools.cache(super().resolve_value_type)
        self.find_matching_getattr_template = functools.cache(
            super().find_matching_getattr_template
        )

    def refresh(self) -> None:
        pass

    def resolve_function_type(self, function: Any, given: Any, keywords: Any) -> Any:
        if keywords:
            raise TypeError("native calls take no keywords")
        # Each literal is a type of its own, and only an index into a tuple needs to be.
        if not any(isinstance(kind, types.BaseTuple) for kind in given):
            given = map(types.unliteral, given)
        return self._call_type(function, tuple(given), _NO_KEYWORDS)

    def resolve_value_type(self, value: Any) -> Any:
        return self._function_type(value) if callable(value) else super().resolve_value_type(value)


class _NoKeywords(dict[str, Any]):
    __hash__ = object.__hash__  # type: ignore[assignment]


_NO_KEYWORDS = _NoKeywords()


def _is_plain(template: type) -> bool:
    in_python = templates._OverloadFunctionTemplate, templates._OverloadAttributeTemplate
    return not issubclass(template, in_python)


class _PlainCalls(callconv.BaseCallConv):  # type: ignore[misc]
    """A function returns its result, with no status beside it."""

    def get_function_type(self, result: Any, arguments: Any) -> Any:
        packed = self._get_arg_packer(arguments).argument_types
        return ir.FunctionType(self.get_return_type(result).pointee, packed)

    def decorate_function(self, function: Any, *_: Any, **__: Any) -> None:
        function.attributes.add("nounwind")

    def get_arguments(self, function: Any) -> Any:
        return function.args

    def init_call_helper(self, builder: Builder) -> None:
        pass

    def return_value(self, builder: Builder, value: Value) -> None:
        builder.ret(value)

    def return_user_exc(self, builder: Builder, *_: Any, **__: Any) -> None:
        """Numba checks a range's step and a tuple's index. A failed check returns zero."""
        builder.ret(builder.function.ftype.return_type(None))


class _TargetContext(cpu.CPUContext):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(_TypingContext())
        self.error_model = callconv.create_error_model("numpy", self)
        self.enable_boundscheck = self.enable_debuginfo = self.enable_nrt = False
        self.get_arg_packer = functools.cache(super().get_arg_packer)
        self.get_getattr = functools.cache(super().get_getattr)
        self._implementations: dict[Any, Any] = {}
        self.refresh()

    @functools.cached_property
    def call_conv(self) -> Any:
        return _PlainCalls(self)

    def get_function(self, function: Any, signature: Any, _firstcall: bool = True) -> Any:
        key = function, signature
        if key not in self._implementations:
            self._implementations[key] = super().get_function(function, signature, _firstcall)
        return self._implementations[key]

    def subtarget(self, **_: Any) -> Any:
        return self

    def load_additional_registries(self) -> None:
        pass

    def post_lowering(self, module: Any, library: Any) -> None:
        pass


_target_context = functools.cache(_TargetContext)


class _Lower(lowering.Lower):  # type: ignore[misc]
    def init(self) -> None:
        """Find the temporaries that need no place on the stack: those that are set only once."""
        assigned = collections.Counter(
            statement.target.name
            for block in self.blocks.values()
            for statement in block.find_insts(numba_ir.Assign)
        )
        self._singly_assigned_vars = {
            name
            for name, times in assigned.items()
            if times == 1 and name.startswith("$") and not name.startswith("$phi")
        }
        self._blk_local_varmap: dict[str, Value] = {}

    def emit_environment_object(self) -> None:
        pass

    def lower_block(self, block: Any) -> None:
        for statement in block.body:
            self.loc = statement.loc
            try:
                if isinstance(statement, numba_ir.Assign):
                    name = statement.target.name
                    self.storevar(self.lower_assign(self.typeof(name), statement), name)
                else:
                    self.lower_inst(statement)
            except Exception as error:
                error.add_note(f"while lowering {statement} at {self.loc}")
                raise

    def lower_binop(self, kind: Any, expression: Any, operation: Any) -> Value:
        signature = self.fndesc.calltypes[expression]
        operands = [
            self.context.cast(self.builder, self.loadvar(side.name), self.typeof(side.name), wanted)
            for side, wanted in zip((expression.lhs, expression.rhs), signature.args, strict=True)
        ]
        typing = self.context.typing_context
        function = typing.resolve_value_type(operation)
        exact = typing.resolve_function_type(function, signature.args, {})
        result = self.context.get_function(function, exact)(self.builder, operands)
        return self.context.cast(self.builder, result, signature.return_type, kind)

    def storevar(self, value: Value, name: str, argidx: int | None = None) -> None:
        if name in self._singly_assigned_vars or isinstance(self.typeof(name), types.Callable):
            self._blk_local_varmap[name] = value
        else:
            self.builder.store(value, self.getvar(name))

    def alloca(self, name: str, kind: Any) -> Value:
        with self.builder.goto_entry_block():
            place = self.builder.alloca(self.context.get_value_type(kind))
            self.builder.store(place.allocated_type(None), place)
        return place
