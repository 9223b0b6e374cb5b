"""Device names, and the GPU behind each."""

import functools
import re
from typing import Any

from jittensor._checks import brief
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.cuda import runtime

CPU = "cpu"

DeviceError.__module__ = "jittensor"  # for tracebacks, and for pickles from worker processes


def devices() -> list[str]:
    """Return the devices that can be used, the CPU first.

    Examples
    --------
    >>> jt.devices()[0]
    'cpu'
    """
    try:
        count = runtime.device_count()
    except DeviceError:
        count = 0
    return [CPU, *(f"cuda:{index}" for index in range(count))]


def as_device(value: Any) -> str:
    """Return "cpu" or "cuda:N" for a name or a `torch.device`, whether or not it is present."""
    if not isinstance(value, str) and type(value).__name__ != "device":
        raise TypeError(f"a device is a name such as 'cpu' or 'cuda:0', not {brief(value)}")
    name = str.__str__(value) if isinstance(value, str) else str(value)  # an enum's value
    if name in (CPU, "cpu:0"):
        return CPU
    if match := re.fullmatch(r"cuda(?::([0-9]{1,4}))?", name):
        return f"cuda:{int(match[1])}" if match[1] else current_gpu()
    raise DeviceError(f"unknown device {brief(name)}: use 'cpu', 'cuda' or 'cuda:N'")


def current_gpu() -> str:
    """Return what a bare "cuda" means: as in PyTorch and CuPy, the thread's current device."""
    try:
        return f"cuda:{runtime.current_device()}"
    except DeviceError:
        return "cuda:0"


@functools.lru_cache(maxsize=64)
def index_of(device: str) -> int:
    return int(device.removeprefix("cuda:"))


def gpu_of(device: str) -> runtime.Gpu:
    """Return the GPU of a name, or raise `DeviceError` that says what is missing."""
    return runtime.gpu(index_of(device))
