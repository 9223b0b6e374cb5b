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
    "dequantize",
    "devices",
    "empty",
    "flip",
    "from_buffer",
    "from_dlpack",
    "get_num_threads",
    "index_copy",
    "index_select",
    "normalize",
    "pack",
    "pad",
    "pad_stack",
    "permute",
    "plan",
    "quantize",
    "rearrange",
    "repeat",
    "repeat_interleave",
    "reshape",
    "roll",
    "select",
    "set_num_threads",
    "stack",
    "take_along_dim",
    "tile",
    "to_layout",
    "unfold",
    "unpack",
    "warmup",
    "zeros",
]

_ON_DEMAND = {
    "jittensor._devices.names": ("DeviceError", "devices"),
    "jittensor._geometry.layout": ("Layout",),
    "jittensor._plan": ("Plan", "plan"),
    "jittensor._spec": ("Spec",),
    "jittensor._tensor.making": ("empty", "from_buffer", "from_dlpack", "zeros"),
    "jittensor._tensor.tensor": ("Tensor",),
    "jittensor._vector_view": ("VectorView",),
    "jittensor._warmup": ("warmup",),
    "jittensor_kernels.cpu.threads.count": ("get_num_threads", "set_num_threads"),
}
"""Where each name lives, but for the operations. A program loads only the parts that it uses."""

if _typing.TYPE_CHECKING:
    from jittensor._devices.names import devices
    from jittensor._functions import (
        concat,
        copy,
        dequantize,
        flip,
        index_copy,
        index_select,
        normalize,
        pack,
        pad,
        pad_stack,
        permute,
        quantize,
        rearrange,
        repeat,
        repeat_interleave,
        reshape,
        roll,
        select,
        stack,
        take_along_dim,
        tile,
        to_layout,
        unfold,
        unpack,
    )
    from jittensor._geometry.layout import Layout
    from jittensor._plan import Plan, plan
    from jittensor._spec import Spec
    from jittensor._tensor.making import empty, from_buffer, from_dlpack, zeros
    from jittensor._tensor.tensor import Tensor
    from jittensor._vector_view import VectorView
    from jittensor._warmup import warmup
    from jittensor_kernels.backend import DeviceError
    from jittensor_kernels.cpu.threads.count import get_num_threads, set_num_threads
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'jittensor' has no attribute {name!r}")
        homes = (module for module, names in _ON_DEMAND.items() if name in names)
        with _loading():
            _importlib.import_module("jittensor._libraries")
            home = _importlib.import_module(next(homes, f"jittensor._ops.{name}"))
        thing = getattr(home, name)
        # A pickle then names it here, and opening one in a new process comes through here too.
        thing.__module__ = __name__
        twins = _importlib.import_module("jittensor._interop.torch.twins")
        if home.__name__.startswith("jittensor._ops."):
            twins.put_in_graph(thing)
        elif not isinstance(thing, type):
            twins.keep_out_of_graph(thing)
        return globals().setdefault(name, thing)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
