"""Every private name of PyTorch's that we read, each with what stands in where a release lacks it.

A missing name costs speed, or `torch.compile` with a clear message. It never breaks a plain call.
"""

import contextlib
import functools
import pkgutil
from collections.abc import Callable, Iterator
from typing import Any

import torch

OLDEST_RELEASE = "2.7"


def _found(path: str) -> Any:
    """Return what ``module:attribute`` names, or None."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return None


def _variable(module: str, name: str) -> Callable[[], Any] | None:
    """Return what reads a module's variable with no Python frame, so that native code can ask."""
    variables = getattr(_found(module), "__dict__", {})
    return functools.partial(variables.get, name) if name in variables else None


_is_jit_tracing = _found("torch._C:_is_tracing")
_dual_level = _variable("torch.autograd.forward_ad", "_current_level")
_transforms_are_active = _found("torch._C:_are_functorch_transforms_active")
_get_tracing_state = _found("torch._C:_get_tracing_state")
_set_tracing_state = _found("torch._C:_set_tracing_state")
_dispatch_keys = _found("torch._C:_dispatch_keys")

WATCHES = (
    (_is_jit_tracing, False),
    (_found("torch._C:_len_torch_dispatch_stack"), 0),
    (_variable("torch.utils._python_dispatch", "_is_in_torch_dispatch_mode"), False),
    (_dual_level, -1),
)
"""Modes that leave no mark on a tensor, each with what it answers while it is off."""

empty_strided_cpu = _found("torch._C:_dynamo.guards._empty_strided_cpu")
"""Inductor's code allocates by this, in half the time of `torch.empty`."""

EXTENSION_FILE = _found("torch._C:__file__")
swap_memory = _found("torch:UntypedStorage._swap_data_ptr_")
assert_in_graph = _found("torch:_assert_async")

ALLOWS_NATIVE_READING = all([empty_strided_cpu, _dispatch_keys, *[ask for ask, _ in WATCHES]])


def may_be_watched() -> bool:
    return any(ask is None or ask() is not off for ask, off in WATCHES)


def is_jit_tracing() -> bool:
    # `torch.jit.trace` gives every size as a tensor.
    return bool(_is_jit_tracing() if _is_jit_tracing else type(torch.empty(0).numel()) is not int)


def may_have_duals() -> bool:
    return _dual_level is None or _dual_level() >= 0


def may_be_transforming() -> bool:
    """Say whether a transform of `torch.func`, such as `vmap`, may be running."""
    return _transforms_are_active is None or bool(_transforms_are_active())


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """Pause `torch.jit.trace`, which would warn of every constant."""
    with contextlib.ExitStack() as resume:
        if _get_tracing_state and _set_tracing_state:
            resume.callback(_set_tracing_state, _get_tracing_state())
            _set_tracing_state(None)
        yield


def current_stream(index: int) -> int:
    # What PyTorch's own generated kernels call. The public way costs more than a launch.
    raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return int(raw(index) if raw else torch.cuda.current_stream(index).cuda_stream)


def struct_address(x: Any) -> int:
    """Return the address of the C++ object behind a tensor or a storage, or AttributeError."""
    return int(x._cdata)


def base_of(x: Any) -> Any:
    """Return the tensor that `x` is a view of, or else `x`."""
    base = getattr(x, "_base", None)
    return x if base is None else base


def dispatch_keys(x: Any) -> int:
    return int(_dispatch_keys(x).raw_repr())


def frame_skipper() -> Callable[[Any], None] | None:
    """Return what keeps Dynamo out of a code object and all that it calls. This loads Dynamo."""
    set_strategy = _found("torch._dynamo.eval_frame:set_code_exec_strategy")
    strategy = _found("torch._dynamo.types:FrameExecStrategy")
    skip = _found("torch._dynamo.types:FrameAction.SKIP")
    if set_strategy is None or strategy is None or skip is None:
        return None
    return lambda code: set_strategy(code, strategy(skip, skip))
