"""The functions that have a stub for Dynamo, which must not read their own bytecode."""

from collections.abc import Callable
from typing import Any

IN_GRAPH: dict[str, Callable[..., Any]] = {}
"""The functions that become one node. A graph can hold their names, but not them."""

_stubbed: list[Any] = []
_watchers: list[Callable[[Any], None]] = []


def attach_stub(function: Any, stub: Callable[..., Any]) -> None:
    function._torchdynamo_inline = stub
    _stubbed.append(function)
    for watcher in _watchers:
        watcher(function)


def skip_own_frames(skip: Callable[[Any], None]) -> None:
    """Keep Dynamo out of the code of each function with a stub, now and as more are loaded.

    After a graph break, it would try again on the frame of the function itself.
    """

    def watcher(function: Any) -> None:
        skip(function.__code__)
        if "." in function.__qualname__:
            # Dynamo would resume by calling a method's stub without `self`. It has led us here.
            vars(function).pop("_torchdynamo_inline", None)
            function._torchdynamo_disable = True

    _watchers.append(watcher)
    for function in _stubbed:
        watcher(function)
