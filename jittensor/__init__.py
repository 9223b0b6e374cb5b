"""Select, reshape, permute and convert tensors at memory speed.

Functions copy: they return a new C-contiguous array of the same kind as their input. `Tensor`
methods return views wherever a view exists.
"""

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
from jittensor._version import __version__
from jittensor._warmup import warmup
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.cpu.threads import get_num_threads, set_num_threads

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

# Pickles and tracebacks name a class by its module, and only this one is permanent.
DeviceError.__module__ = Layout.__module__ = Spec.__module__ = Tensor.__module__ = __name__
