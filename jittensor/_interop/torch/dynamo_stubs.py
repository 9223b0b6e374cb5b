"""Stubs that Dynamo traces in the place of our functions. PyTorch is not imported until it does.

Dynamo carries out an import for real, while it traces. It finds a stub by private attributes of
the function, which cost nothing where a release ignores them.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from jittensor._interop.torch.stubbed import IN_GRAPH, attach_stub


def put_in_graph(function: Any) -> None:
    """Have each call of a public function on PyTorch tensors become one node."""
    name = function.__name__
    IN_GRAPH[name] = function

    def stub(*args: Any, **kwargs: Any) -> Any:
        from jittensor._interop.torch.dynamo import compiled_call

        return compiled_call(name, args, kwargs)

    # These two serve `torch.compile(function)` itself.
    function._torchdynamo_orig_callable, function._torchdynamo_wrapper_id = stub, id(function)
    attach_stub(function, stub)


def keep_out_of_graph(function: Callable[..., Any]) -> None:
    """Have Dynamo run a function as it is, since it mistakes NumPy's views for tensors."""

    def stub(*args: Any, **kwargs: Any) -> Any:
        from jittensor._interop.torch.dynamo import outside_graph

        return outside_graph(run, args, kwargs)

    def run(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    attach_stub(function, stub)


def keep_methods_out_of_graph(public: type) -> None:
    for member in vars(public).values():
        function = member.fget if isinstance(member, property) else member
        if isinstance(function, FunctionType):
            keep_out_of_graph(function)
