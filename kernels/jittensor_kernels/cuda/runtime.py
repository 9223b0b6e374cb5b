"""Finds GPUs, and says what the rest may ask of one. Only here are simulator and driver told apart.

A stream is its handle. Memory is allocated and freed in the order of the legacy default stream, so
work on another stream must be ordered before that one, or hold the memory until it ends. During a
graph capture, whatever would break the graph or be missing from it raises `DeviceError` instead.
"""

import functools
import importlib.util
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from jittensor_kernels.backend import DeviceError, Memory
from jittensor_kernels.forks import loading

if TYPE_CHECKING:
    from jittensor_kernels.cuda.arguments import Invocation
    from jittensor_kernels.cuda.variants import GpuVariant

LEGACY_STREAM = 1
"""The legacy default stream by its own handle. What 0 means depends on who was compiled how."""


class Gpu(Protocol):
    """One GPU. Any thread may call, and the thread's current device is left as it was."""

    @property
    def name(self) -> str: ...

    def allocate(self, nbytes: int) -> Memory:
        """Return memory, from the pool if the GPU has one, or raise `MemoryError`."""

    def allocate_pinned(self, nbytes: int) -> Memory:
        """Return page-locked host memory, which every GPU transfers at full speed."""

    def upload(self, host: NDArray[Any], stream: int) -> Memory:
        """Copy a C-contiguous array to new memory, which `stream` or any other may read at once."""

    def transfer(self, dst: int, src: int, nbytes: int, stream: int) -> None:
        """Copy between this GPU and the host after the work on `stream`, and wait for it."""

    def fetch(self, dst: int, peer: Any, src: int, nbytes: int) -> None:
        """Copy from GPU `peer` after the work on both legacy streams, and wait for it."""

    def synchronize(self, stream: int) -> None:
        """Wait for the work on `stream`."""

    def order(self, first: int, then: int) -> None:
        """Make later work on stream `then` wait for what is now queued on stream `first`."""

    def hold(self, owners: object, stream: int) -> None:
        """Keep `owners` alive until the work now queued on `stream` has ended."""

    def lend(self, memory: object) -> None:
        """If `memory` is from the pool, have its release wait for the work on every stream."""

    def is_managed(self, address: int) -> bool:
        """Return whether an address is in managed memory, which the host can read too."""

    def refuse_capture(self, stream: int, action: str) -> None:
        """Raise `DeviceError` if `stream` or this thread is capturing, and name the action."""

    def clear(self, address: int, nbytes: int, stream: int) -> None:
        """Queue a fill with zeros."""

    def compile(self, variant: "GpuVariant") -> object:
        """Put a kernel for this GPU in the disk cache."""

    def load(self, calls: Sequence["Invocation"]) -> None:
        """Compile and load the kernels of these calls."""

    def launch(self, calls: Sequence["Invocation"], stream: int) -> None:
        """Queue kernels in order. All are compiled and loaded before the first is queued."""


def is_simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0").strip() not in ("", "0")


@functools.cache
def _platform() -> Any:
    # Importing would prove nothing, since Numba has an older `numba.cuda` of its own.
    if importlib.util.find_spec("numba_cuda") is None:
        raise DeviceError(
            "CUDA needs the numba-cuda package, which is not installed: install jittensor with its "
            "cuda13 extra, or with cuda12 if nvidia-smi shows CUDA 12"
        )
    module = "simulator" if is_simulated() else "driver"
    with loading():
        return importlib.import_module(f"{__package__}.{module}")


@functools.cache
def device_count() -> int:
    """Return the number of GPUs, or raise `DeviceError` with the reason why there is none."""
    count: int = _platform().device_count()
    return count


def current_device() -> int:
    """Return the GPU that this thread last chose through any library, or 0."""
    device_count()
    index: int = _platform().current_device()
    return index


def device_of(address: int) -> int:
    """Return the GPU whose memory holds `address`."""
    device_count()
    index: int = _platform().device_of(address)
    return index


_opened: dict[int, Gpu] = {}


def gpu(index: int) -> Gpu:
    """Return GPU `index`, or raise `DeviceError` that says what is missing."""
    if index not in _opened:
        if not 0 <= index < (count := device_count()):
            present = ", ".join(f"cuda:{number}" for number in range(count))
            raise DeviceError(f"there is no device cuda:{index}; this machine has {present}")
        _opened.setdefault(index, _platform().open_gpu(index))
    return _opened[index]
