"""Stubs that Dynamo traces in the place of our functions. PyTorch is not imported until it does.

Dynamo carries out an import for real, while it traces. It finds a stub by private attributes of
the function, which cost nothing where a release ignores them.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

IN_GRAPH: dict[str, Callable[..., Any]] = {}
"""The functions that become one node. A graph can hold their names, but not them."""

_replaced: list[Any] = []
_watchers: list[Callable[[Any], None]] = []


def put_in_graph(function: Any) -> None:
    """Have each call of a public function on PyTorch tensors become one node."""
    name = function.__name__
    IN_GRAPH[name] = function

    def stub(*args: Any, **kwargs: Any) -> Any:
        from jittensor._interop.torch.dynamo import compiled_call

        return compiled_call(name, args, kwargs)

    # These two serve `torch.compile(function)` itself.
    function._torchdynamo_orig_callable, function._torchdynamo_wrapper_id = stub, id(function)
    _replace(function, stub)


def keep_out_of_graph(function: Callable[..., Any]) -> None:
    """Have Dynamo run a function as it is, since it mistakes NumPy's views for tensors."""

    def stub(*args: Any, **kwargs: Any) -> Any:
        from jittensor._interop.torch.dynamo import outside_graph

        return outside_graph(run, args, kwargs)

    def run(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    _replace(function, stub)


def keep_methods_out_of_graph(public: type) -> None:
    for member in vars(public).values():
        function = member.fget if isinstance(member, property) else member
        if isinstance(function, FunctionType):
            keep_out_of_graph(function)


def _replace(function: Any, stub: Callable[..., Any]) -> None:
    function._torchdynamo_inline = stub
    _replaced.append(function)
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
    for function in _replaced:
        watcher(function)
