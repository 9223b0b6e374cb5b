"""Compiles a user's function, and the loop around it. Only this part of the package needs Numba."""

import functools
import re
from collections.abc import Callable, Sequence
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from jittensor._checks import MismatchError
from jittensor._dtypes import DType
from jittensor._elementwise.captures import (
    KNOWN_TO_NUMBA,
    is_dispatcher,
    is_jitable,
    names_in,
    signatures_of,
)
from jittensor._elementwise.values import Value

_WORD = ir.IntType(64)
_SCALARS = (types.Number, types.Boolean, types.NPDatetime, types.NPTimedelta)


def jitted(function: Any, jit: Callable[..., Any], done: dict[Any, Any] | None = None) -> Any:
    """Return a function under `jit`, with the values that it and its `njit` callees read now.

    An `njit` function that has already been compiled would go on using its old ones.
    """
    done = {} if done is None else done
    if function in done:
        return done[function]
    is_plain = not is_dispatcher(function)
    own = function if is_plain else function.py_func
    cells = tuple(CellType(cell.cell_contents) for cell in own.__closure__ or ())
    fresh = FunctionType(own.__code__, dict(own.__globals__), own.__name__, own.__defaults__, cells)
    fresh.__kwdefaults__ = own.__kwdefaults__
    # As in NumPy, dividing by zero gives an infinity. To check for it would stop vectorizing.
    options = {"error_model": "numpy"} if is_plain else dict(function.targetoptions)
    options.pop("nopython", None)
    options.pop("inline", None)  # Numba cannot inline a call with `*`, and LLVM does so anyway.
    result = done[function] = jit(
        fresh, **options, **({} if is_plain else {"locals": function.locals})
    )
    names = names_in(own.__code__)
    for name in fresh.__globals__.keys() & names:
        fresh.__globals__[name] = _as_now(fresh.__globals__[name], names, jit, done)
    for cell in cells:
        cell.cell_contents = _as_now(cell.cell_contents, names, jit, done)
    if not is_plain and (signatures := signatures_of(function)):
        for signature in signatures:
            result.compile(signature)
        result.disable_compile()
    return result


def _as_now(value: Any, names: tuple[str, ...], jit: Any, done: dict[Any, Any]) -> Any:
    """Return a captured value in a form that no later change reaches."""
    if is_dispatcher(value) or is_jitable(value):
        return jitted(value, jit, done)
    if isinstance(value, np.ndarray):
        return value.copy("K")
    if type(value) is tuple:
        return tuple([_as_now(each, names, jit, done) for each in value])
    if not isinstance(value, ModuleType) or value.__name__.partition(".")[0] in KNOWN_TO_NUMBA:
        return value
    if (value, names) not in done:
        # Under the module's own name, a pickle for a Dask worker would import the original.
        module = done[value, names] = ModuleType(f"<{value.__name__}>")
        for name in filter(functools.partial(hasattr, value), names):
            setattr(module, name, _as_now(getattr(value, name), names, jit, done))
    return done[value, names]


def snapshot(function: Any) -> Any:
    """Return an `njit` function that keeps the values which `function` reads now."""
    return jitted(function, numba.njit)


class Function:
    """A user's function, compiled for the dtypes of its arguments."""

    def __init__(self, function: Any, dtypes: Sequence[DType]) -> None:
        if numba.config.DISABLE_JIT:
            raise RuntimeError("elementwise compiles its function: unset NUMBA_DISABLE_JIT")
        self.call = call = snapshot(function)
        arguments = types.BaseTuple.from_types(list(map(numba.from_dtype, dtypes)))
        result = numba.typeof(call).get_call_type(call.typingctx, tuple(arguments), {})
        if result is None:
            raise TypeError(f"the function's own signatures do not take {tuple(arguments)}")
        self.gives_tuple = isinstance(result.return_type, types.BaseTuple)
        kinds = list(result.return_type) if self.gives_tuple else [result.return_type]
        if not kinds or not all(isinstance(kind, _SCALARS) for kind in kinds):
            raise MismatchError(
                f"the function must return a scalar or a tuple of them, not {result.return_type}"
            )
        self.may_raise = _may_raise(call.inspect_llvm(tuple(result.args)))
        self.result_count = len(kinds)
        self.result_dtypes: list[DType] = [np.dtype(as_dtype(types.unliteral(k))) for k in kinds]


def _may_raise(code: str) -> bool:
    """Numba's code starts with the function itself, which returns the status 0 unless it raises."""
    body = code.partition("\ndefine ")[2].partition("\n}")[0]
    return set(re.findall(r"\n +ret (.*)", body)) != {"i32 0"}


class Loop:
    """A C function that applies a `Function` to dense values, as `ElementwiseMove` describes."""

    def __init__(
        self, function: Function, outputs: Sequence[Value], inputs: Sequence[Value]
    ) -> None:
        call, (find, load, store) = function.call, _accesses(outputs, inputs)

        def loop(addresses: int, count: int) -> int:
            places = find(addresses)
            for position in range(count):
                store(places, position, call(*load(places, position)))
            return 0

        def guarded_loop(addresses: int, count: int) -> int:
            places = find(addresses)
            for position in range(count):
                try:
                    store(places, position, call(*load(places, position)))
                except Exception:
                    return position + 1
            return 0

        signature = types.int64(types.int64, types.int64)
        self._compiled = numba.cfunc(signature)(guarded_loop if function.may_raise else loop)
        self.address: int = self._compiled.address


def _accesses(outputs: Sequence[Value], inputs: Sequence[Value]) -> tuple[Any, Any, Any]:
    """Return intrinsics that read the operands' addresses, load arguments, and store results.

    The addresses and the scalars are read once, since LLVM could not tell that they stay the same.
    """
    operands = [*outputs, *inputs]
    kinds = [numba.from_dtype(operand.dtype) for operand in operands]
    held = [k if p.is_scalar else types.CPointer(k) for p, k in zip(operands, kinds, strict=True)]
    places, arguments = map(types.BaseTuple.from_types, (held, kinds[len(outputs) :]))

    def write_find(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, found = builder.inttoptr(values[0], _WORD.as_pointer()), []
        for number, (operand, kind) in enumerate(zip(operands, kinds, strict=True)):
            address = builder.load(builder.gep(table, [_WORD(number)]))
            pointer = builder.inttoptr(address, context.get_data_type(kind).as_pointer())
            found.append(
                context.unpack_value(builder, kind, pointer, 1) if operand.is_scalar else pointer
            )
        return context.make_tuple(builder, places, found)

    def write_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = []
        for number in range(len(outputs), len(operands)):
            value = builder.extract_value(values[0], number)
            if not operands[number].is_scalar:
                value = context.unpack_value(
                    builder, kinds[number], builder.gep(value, [values[1]])
                )
            loaded.append(value)
        return context.make_tuple(builder, arguments, loaded)

    def write_store(context: Any, builder: Any, signature: Any, values: Any) -> None:
        given, is_tuple = signature.args[2], isinstance(signature.args[2], types.BaseTuple)
        for number, kind in enumerate(given if is_tuple else [given]):
            value = builder.extract_value(values[2], number) if is_tuple else values[2]
            place = builder.gep(builder.extract_value(values[0], number), [values[1]])
            value = context.cast(builder, value, kind, kinds[number])
            context.pack_value(builder, kinds[number], value, place)

    return (
        intrinsic(lambda _, table: (places(types.int64), write_find)),
        intrinsic(lambda _, found, at: (arguments(places, types.int64), write_load)),
        intrinsic(
            lambda _, found, at, result: (types.none(places, types.int64, result), write_store)
        ),
    )
