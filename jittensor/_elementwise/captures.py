"""What a function reads besides its arguments. Numba freezes those values into the code.

So compiled code is found by a key that holds them all, and a changed value compiles anew.
"""

import contextlib
import functools
import sys
import weakref
from collections.abc import Hashable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PLAIN = frozenset({type(None), bool, int, str, bytes})
KNOWN_TO_NUMBA = frozenset({"numba", "numpy", *sys.stdlib_module_names})
"""Numba has its own code for these packages, which it finds by the identity of their objects."""

_jitable: weakref.WeakSet[FunctionType] = weakref.WeakSet()


class _Identity:
    """Compares an object by identity, and keeps it alive so that its `id` is not reused."""

    def __init__(self, thing: object) -> None:
        self._thing = thing

    def __hash__(self) -> int:
        return id(self._thing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._thing is self._thing


def is_dispatcher(thing: object) -> bool:
    """Say whether this is an `njit` function, without importing Numba."""
    return type(thing).__module__.startswith("numba") and hasattr(thing, "py_func")


def is_jitable(thing: Any) -> bool:
    """Say whether `register_jitable` has marked a function, which Numba then compiles only once."""
    if type(thing) is not FunctionType or "numba.extending" not in sys.modules:
        return False
    if thing not in _jitable and str(thing.__module__).partition(".")[0] not in KNOWN_TO_NUMBA:
        from numba.core.compiler_lock import global_compiler_lock
        from numba.core.registry import cpu_target

        context = cpu_target.typing_context
        with global_compiler_lock, contextlib.suppress(ValueError):  # Numba may not know it at all.
            context.refresh()
            templates = context.resolve_value_type(thing).templates
            names = [template(context).get_template_info()["name"] for template in templates]
            if all(name.startswith("register_jitable.") for name in names):
                _jitable.add(thing)
    return thing in _jitable


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> tuple[str, ...]:
    """Return the names of the globals and attributes that a function and those inside it use."""
    inner = (name for each in code.co_consts if type(each) is CodeType for name in names_in(each))
    return tuple(dict.fromkeys([*code.co_names, *inner]))


def key_of(function: Any, callers: tuple[object, ...] = ()) -> Hashable:
    """Return a value that is equal for two functions only if they compile to the same code."""
    if callers and function in callers:
        return callers.index(function)
    plain, options = function, None
    if type(function) is not FunctionType:
        # Explicit signatures and options belong to the object.
        plain, options = function.py_func, repr((function.targetoptions, signatures_of(function)))
    names, callers = names_in(plain.__code__), (*callers, function)
    return plain.__code__, options, *[_key(each, names, callers) for each in _read_by(plain, names)]


def signatures_of(dispatcher: Any) -> list[Any] | None:
    """Return the signatures that an `njit` function was declared with, if any."""
    return None if getattr(dispatcher, "_can_compile", True) else dispatcher.nopython_signatures


def _read_by(function: FunctionType, names: tuple[str, ...]) -> Iterator[object]:
    yield from map(function.__globals__.get, names)
    for cell in function.__closure__ or ():
        yield cell.cell_contents
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()


def _key(value: Any, names: tuple[str, ...], callers: tuple[object, ...]) -> Hashable:
    kind: Any = type(value)
    if kind in _PLAIN:
        return kind, value
    if isinstance(value, float | complex):
        return kind, repr(value)  # 0.0 and -0.0 are equal, and NaN is not even equal to itself.
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return kind, *[_key(each, names, callers) for each in value]
    if isinstance(value, ModuleType) and value not in callers:
        used = map(vars(value).get, names)
        return value, *[_key(each, names, (*callers, value)) for each in used]
    return key_of(value, callers) if is_dispatcher(value) or is_jitable(value) else _Identity(value)
