"""A pickled Tensor's state: (version, shape, dtype, device, layout, sizes, name, data)."""

from pickle import PickleBuffer
from typing import Any

import numpy as np

from jittensor._arrays.interface import of_buffer
from jittensor._arrays.operand import Operand, inside
from jittensor._arrays.transfer import on_host
from jittensor._checks import as_name
from jittensor._devices.device import Device
from jittensor._devices.names import as_device
from jittensor._dtypes import as_dtype
from jittensor._geometry.tags import as_tag
from jittensor._pickling import FORMAT_VERSION, fields_of
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.conversions import is_extension


def save(dense: Operand, name: str, protocol: int) -> tuple[Any, ...]:
    view, tag, device, _ = dense
    raw, dtype = on_host(dense.at(0, (view.nbytes,), (1,), np.dtype(np.uint8))), view.dtype
    # A string depends on nobody's pickle format, but cannot spell every dtype.
    spelling = dtype.name if is_extension(dtype) else dtype.str
    return (
        FORMAT_VERSION,
        view.shape,
        spelling if as_dtype(spelling) == dtype else dtype,
        device.name,
        str(tag.layout) if tag else None,
        dict(tag.blocked_sizes) if tag else None,
        name,
        PickleBuffer(raw.data) if protocol >= 5 else raw.tobytes(),
    )


def load(state: object) -> tuple[Operand, Device, str, type]:
    """Return the array in the state's own buffer, its device and name, and that buffer's type."""
    shape, dtype, device, layout, sizes, name, data = fields_of(state, "Tensor", 7)
    try:
        buffer = of_buffer(data)
        operand = inside(buffer, shape, as_dtype(dtype), 0, None)
        if operand.view.nbytes != buffer.view.nbytes:
            raise ValueError(f"{buffer.view.nbytes} bytes of data, not {operand.view.nbytes}")
        tag = as_tag(layout, sizes, operand.view.shape)
        name, device = as_name(name), as_device(device)
    except (TypeError, ValueError, DeviceError) as error:
        raise ValueError(f"damaged pickle of a Tensor: {error}") from None
    return operand.tagged(tag), device, name, type(data)
