"""Select, reshape, permute and convert tensors at memory speed.

Functions copy: they return a new C-contiguous array of the same kind as their input. `Tensor`
methods return views wherever a view exists.
"""

import importlib as _importlib
import sys as _sys

from jittensor._ops import FUNCTIONS as _FUNCTIONS
from jittensor._spellings import name_error as _name_error
from jittensor._version import __version__ as __version__
from jittensor_kernels.forks import loading as _loading

_ON_DEMAND = {
    "jittensor._devices.names": ("devices",),
    "jittensor._elementwise.function": ("elementwise",),
    "jittensor._geometry.layout": ("Layout",),
    "jittensor._plan": ("Plan", "plan"),
    "jittensor._spec": ("Spec",),
    "jittensor._stored.limit": ("get_memory_limit", "set_memory_limit"),
    "jittensor._tensor.making": ("empty", "from_buffer", "from_dlpack", "zeros"),
    "jittensor._tensor.tensor": ("Tensor",),
    "jittensor._vector_view": ("VectorView",),
    "jittensor._warmup": ("warmup",),
    "jittensor_kernels.backend": ("DeviceError",),
    "jittensor_kernels.cpu.threads.count": ("get_num_threads", "set_num_threads"),
}
"""Where each name lives, but for the operations. A program loads only the parts that it uses."""

__all__ = sorted(["__version__", *_FUNCTIONS, *(n for names in _ON_DEMAND.values() for n in names)])
__all__ += ["weights"]  # With "numpy", a star import would hide NumPy itself.


def __getattr__(name: str) -> object:
    if name in ("numpy", "weights"):
        with _loading():
            return _importlib.import_module(f"jittensor.{name}")
    if name not in __all__:
        raise _name_error(name)
    homes = (module for module, names in _ON_DEMAND.items() if name in names)
    with _loading():
        _importlib.import_module("jittensor._libraries")
        home = _importlib.import_module(next(homes, f"jittensor._ops.{name}"))
    thing = getattr(home, name)
    # A pickle then names it here, and opening one in a new process comes through here too.
    thing.__module__ = __name__
    stubs = _importlib.import_module("jittensor._interop.torch.dynamo_stubs")
    if name in _FUNCTIONS:
        stubs.put_in_graph(thing)
    elif not isinstance(thing, type):
        stubs.keep_out_of_graph(thing)
    thing = globals().setdefault(name, thing)
    # Numba finds an installed package's extension by itself, but not that of a bare checkout.
    if hasattr(_sys.modules.get("numba"), "njit"):
        with _loading():
            _importlib.import_module("jittensor._numba").register_late()
    return thing


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "numpy"})
