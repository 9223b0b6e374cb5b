"""Select, reshape, permute and convert tensors at memory speed.

Functions copy: they return a new C-contiguous array of the same kind as their input. `Tensor`
methods return views wherever a view exists.
"""

import importlib as _importlib
import typing as _typing

from jittensor._version import __version__
from jittensor_kernels.forks import loading as _loading

__all__ = [
    "DeviceError",
    "Layout",
    "Plan",
    "Spec",
    "Tensor",
    "VectorView",
    "__version__",
    "concat",
    "copy",
    "devices",
    "empty",
    "flip",
    "from_buffer",
    "from_dlpack",
    "get_num_threads",
    "index_select",
    "normalize",
    "pad",
    "permute",
    "plan",
    "rearrange",
    "reshape",
    "select",
    "set_num_threads",
    "stack",
    "to_layout",
    "warmup",
    "zeros",
]

_ON_DEMAND = {
    "jittensor._calls.spec": ("Spec",),
    "jittensor._devices": ("DeviceError", "devices"),
    "jittensor._geometry.layout": ("Layout",),
    "jittensor._plan": ("Plan", "plan"),
    "jittensor._tensor": ("Tensor",),
    "jittensor._tensor.making": ("empty", "from_buffer", "from_dlpack", "zeros"),
    "jittensor._vector_view": ("VectorView",),
    "jittensor._warmup": ("warmup",),
    "jittensor_kernels.cpu.threads": ("get_num_threads", "set_num_threads"),
}
"""Where each name but the functions lives. A program loads only the parts that it uses."""

if _typing.TYPE_CHECKING:
    from jittensor._calls.spec import Spec
    from jittensor._devices import devices
    from jittensor._functions import (
        concat,
        copy,
        flip,
        index_select,
        normalize,
        pad,
        permute,
        rearrange,
        reshape,
        select,
        stack,
        to_layout,
    )
    from jittensor._geometry.layout import Layout
    from jittensor._plan import Plan, plan
    from jittensor._tensor import Tensor
    from jittensor._tensor.making import empty, from_buffer, from_dlpack, zeros
    from jittensor._vector_view import VectorView
    from jittensor._warmup import warmup
    from jittensor_kernels.backend import DeviceError
    from jittensor_kernels.cpu.threads import get_num_threads, set_num_threads
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'jittensor' has no attribute {name!r}")
        homes = (module for module, names in _ON_DEMAND.items() if name in names)
        with _loading():
            home = _importlib.import_module(next(homes, "jittensor._functions"))
        return globals().setdefault(name, getattr(home, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
