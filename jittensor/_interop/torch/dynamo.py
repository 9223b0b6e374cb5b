"""Under `torch.compile`, a call enters the graph whole, and is then traced on fake tensors."""

import sys
from collections.abc import Iterator, Mapping, ValuesView
from typing import Any

import numpy as np
import torch
from torch._dynamo.eval_frame import set_code_exec_strategy
from torch._dynamo.types import FrameAction, FrameExecStrategy

from jittensor._dtypes import as_dtype
from jittensor._geometry.layout import Layout
from jittensor._interop.torch.replaced import watch_replaced

_PACKAGE = sys.modules["jittensor"]


def compiled_call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Dynamo traces this, so it is written in the Python that Dynamo knows."""
    args = tuple([_listed(value) for value in args])
    kwargs = {key: _listed(value) for key, value in kwargs.items()}
    x = args[0] if args else kwargs.get("x", kwargs.get("arrays", kwargs.get("target")))
    if isinstance(x, (list, tuple)) and len(x) > 0:
        x = x[0]
    if not isinstance(x, torch.Tensor):
        return outside_graph(_by_name, (name, args, kwargs), {})
    return jittensor_call(name, _plain(args), _plain(kwargs))


def _listed(value: Any) -> Any:
    return tuple(value) if isinstance(value, (Iterator, ValuesView)) else value


def _plain(value: Any) -> Any:
    """Spell an argument with the few types that a graph can hold."""
    if isinstance(value, (list, tuple, range)):
        return tuple([_plain(entry) for entry in value])
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, Layout):
        return value._text
    if isinstance(value, (type, np.dtype)):
        return _dtype_name(value)
    return value


def _dtype_name(value: Any) -> str:
    return str(as_dtype(value))


def jittensor_call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(ends := kwargs.get("value_range"), tuple):
        # Dynamo leaves floats open, and these are checked.
        fixed = [float(x) if isinstance(x, torch.SymFloat | torch.SymInt) else x for x in ends]
        kwargs = {**kwargs, "value_range": fixed}
    return _by_name(name, args, kwargs)


def _by_name(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return getattr(_PACKAGE, name)(*args, **kwargs)


def _skip_frame(function: Any) -> None:
    """After a graph break, Dynamo would try again on the frame of the function itself."""
    set_code_exec_strategy(function.__code__, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))
    if "." in function.__qualname__:
        # Dynamo would resume by calling a method's twin without `self`. It has led us here.
        vars(function).pop("_torchdynamo_inline", None)
        function._torchdynamo_disable = True


torch.compiler.assume_constant_result(_dtype_name)
torch.compiler.allow_in_graph(jittensor_call)
outside_graph = torch.compiler.disable(lambda function, args, kwargs: function(*args, **kwargs))
watch_replaced(_skip_frame)
