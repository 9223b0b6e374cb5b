"""Device names, and the back end behind each."""

import re
from typing import Any

from jittensor._checks import brief
from jittensor_kernels.backend import Backend, DeviceError, backend_for

CPU = "cpu"

DeviceError.__module__ = "jittensor"  # for tracebacks, and for pickles from worker processes


def devices() -> list[str]:
    """Return the devices that can be used, the CPU first.

    Examples
    --------
    >>> jt.devices()[0]
    'cpu'
    """
    return [CPU]


def as_device(value: Any) -> str:
    """Return "cpu" or "cuda:N" for a name or a `torch.device`, whether or not it is present."""
    if not isinstance(value, str) and type(value).__module__ != "torch":
        raise TypeError(f"a device is a name such as 'cpu' or 'cuda:0', not {brief(value)}")
    name = str(value)
    if name in (CPU, "cpu:0"):
        return CPU
    if match := re.fullmatch(r"cuda(?::([0-9]{1,4}))?", name):
        return f"cuda:{int(match[1] or 0)}"
    raise DeviceError(f"unknown device {brief(name)}: use 'cpu', 'cuda' or 'cuda:N'")


def backend(device: str) -> Backend:
    """Return the back end of a device, or say why there is none."""
    if device != CPU:
        raise DeviceError(f"device {device!r} is not available: the devices are {devices()}")
    return backend_for(device)
