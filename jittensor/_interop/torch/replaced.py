"""The functions that have a twin, and whose own bytecode Dynamo must not read."""

from collections.abc import Callable
from typing import Any

_functions: list[Any] = []
_watchers: list[Callable[[Any], None]] = []


def note_replaced(function: Any) -> None:
    _functions.append(function)
    for watcher in _watchers:
        watcher(function)


def watch_replaced(watcher: Callable[[Any], None]) -> None:
    """Call `watcher` with each such function, at least once, now and as more are loaded."""
    _watchers.append(watcher)
    for function in _functions:
        watcher(function)
