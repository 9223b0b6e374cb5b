"""All that we use of Numba beyond its documented API. A new release can break only this file."""

from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I32, I64, Builder, Value

OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True}
"""Without its runtime for reference counts, Numba makes code that needs nothing of its own."""


def leave_out_python_wrappers() -> None:
    """Compile sooner, in a process that wants only object files and never calls a function."""
    OPTIONS["no_cpython_wrapper"] = True


def type_attributes(kind: type, type_of: Callable[[Any, str], Any]) -> None:
    """Give a type attributes. `overload_attribute` would make them read-only."""

    @infer_getattr
    class Attributes(AttributeTemplate):  # type: ignore[misc]
        key = kind

        def generic_resolve(self, owner: Any, name: str) -> Any:
            return type_of(owner, name)


class CallableValue(types.Callable, types.Dummy):  # type: ignore[misc]
    """The type of a constant that can be called. A subclass says by `get_call_type` how."""

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, signature: Any) -> Any:
        return type(self)


def emit_call(builder: Builder, function: Any, words: Sequence[Value]) -> Value:
    """Call a compiled `njit` function by Numba's convention, and return its result as an int64.

    The function returns a status, and takes the places for its result and for an exception first.
    """
    (compiled,) = function.overloads.values()
    values = [
        builder.trunc(word, emit.I8) if kind == types.boolean else word
        for word, kind in zip(words, compiled.signature.args, strict=True)
    ]
    result, exception = builder.alloca(I64), builder.alloca(I64)
    builder.store(I64(0), result)
    emit.call(builder, compiled.fndesc.mangled_name, I32, result, exception, *values)
    return builder.load(result)
