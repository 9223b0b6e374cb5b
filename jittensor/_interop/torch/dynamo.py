"""Under `torch.compile`, a call enters the graph whole, and is then traced on fake tensors."""

from collections.abc import Iterator, Mapping, ValuesView
from typing import Any

import numpy as np
import torch

from jittensor._dtypes import as_dtype
from jittensor._geometry.layout import Layout
from jittensor._interop.torch import private
from jittensor._interop.torch.compiled import CompiledLibrary
from jittensor._interop.torch.standard import library_type
from jittensor._interop.torch.stubbed import IN_GRAPH, skip_own_frames

_skip_frames = private.frame_skipper()
_IS_SUPPORTED = _skip_frames is not None and hasattr(torch.compiler, "is_exporting")


def compiled_call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Dynamo traces this, so it is written in the Python that Dynamo knows."""
    args = tuple([_listed(value) for value in args])
    kwargs = {key: _listed(value) for key, value in kwargs.items()}
    if name in ("getitem", "setitem"):  # Lists become tuples below, which a key reads otherwise.
        if len(args) > 1:
            args = (args[0], _entries(args[1]), *args[2:])
        elif "key" in kwargs:
            kwargs["key"] = _entries(kwargs["key"])
    x = args[0] if args else kwargs.get("x", kwargs.get("arrays", kwargs.get("target")))
    if isinstance(x, (list, tuple)) and len(x) > 0:
        x = x[0]
    if not isinstance(x, torch.Tensor):
        return outside_graph(_by_name, (name, args, kwargs), {})
    return jittensor_call(name, _plain(args), _plain(kwargs))


def _entries(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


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
    if not _IS_SUPPORTED:
        raise RuntimeError(
            f"jittensor cannot run under torch.compile or a strict export in PyTorch "
            f"{torch.__version__}: it needs a release from {private.OLDEST_RELEASE} on"
        )
    if torch.compiler.is_exporting() or private.may_be_transforming():
        return _by_name(name, args, kwargs)
    before = library_type.set(CompiledLibrary)
    try:
        return _by_name(name, args, kwargs)
    finally:
        library_type.reset(before)


def _by_name(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return IN_GRAPH[name](*args, **kwargs)


torch.compiler.assume_constant_result(_dtype_name)
torch.compiler.allow_in_graph(jittensor_call)
outside_graph = torch.compiler.disable(lambda function, args, kwargs: function(*args, **kwargs))
if _skip_frames:
    skip_own_frames(_skip_frames)
