"""One pretend GPU, for `NUMBA_ENABLE_CUDASIM=1`: host memory, and kernels run by Numba's simulator.

Work ends before its call returns, so streams need no ordering.
"""

import bisect
import ctypes
import functools
import threading
import warnings
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor_kernels.address import address_of
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.cuda.launch import Buffers, Launch
from jittensor_kernels.cuda.runtime import Launcher
from jittensor_kernels.forks import loading

_ALIGNMENT = 256


class _Allocation:
    def __init__(self, nbytes: int) -> None:
        self._block = np.empty(nbytes + _ALIGNMENT, np.uint8)
        start = -address_of(self._block) % _ALIGNMENT
        self.address = address_of(self._block) + start
        self.bytes = self._block[start : start + nbytes].data


class _AddressSpace:
    """The memory that kernels may touch: live allocations, and the block's shared memory."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._live: weakref.WeakValueDictionary[int, _Allocation] = weakref.WeakValueDictionary()
        self._regions: list[tuple[int, memoryview]] = []
        self._shared = memoryview(bytearray())

    def allocate(self, nbytes: int) -> _Allocation:
        allocation = _Allocation(nbytes)
        with self.lock:
            self._live[allocation.address] = allocation
        return allocation

    def begin_launch(self, shared_bytes: int) -> None:
        self._regions = sorted((start, each.bytes) for start, each in self._live.items())
        self._shared = memoryview(bytearray(shared_bytes))

    def end_launch(self) -> None:
        self._regions = []

    def word(self, address: int, width: int, shared: bool) -> memoryview:
        start, region = 0, self._shared
        if not shared:
            start, region = self._regions[
                bisect.bisect(self._regions, address, key=lambda region: region[0]) - 1
            ]
        if address % width or not start <= address <= start + len(region) - width:
            space = "shared" if shared else "device"
            raise DeviceError(f"{address:#x} is no aligned word of {width} bytes in {space} memory")
        return region[address - start : address - start + width]


MEMORY = _AddressSpace()


class SimulatedGpu:
    name = "Numba's CUDA simulator"

    def allocate(self, nbytes: int) -> _Allocation:
        return MEMORY.allocate(nbytes)

    def allocate_pinned(self, nbytes: int) -> _Allocation:
        return _Allocation(nbytes)

    def upload(self, host: NDArray[Any], stream: int) -> _Allocation:
        memory = self.allocate(host.nbytes)
        self.transfer(memory.address, address_of(host), host.nbytes, stream)
        return memory

    def transfer(self, dst: int, src: int, nbytes: int, stream: int) -> None:
        ctypes.memmove(dst, src, nbytes)

    def fetch(self, dst: int, peer: Any, src: int, nbytes: int) -> None:
        ctypes.memmove(dst, src, nbytes)

    def synchronize(self, stream: int) -> None:
        pass

    def order(self, first: int, then: int) -> None:
        pass

    def hold(self, owners: object, stream: int) -> None:
        pass

    def lend(self, memory: object) -> None:
        pass

    def launcher(self, launch: Launch) -> Launcher:
        # numba-cuda's own deprecated uses of NumPy are nothing that our caller can act on.
        with loading(), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            from jittensor_kernels.cuda.device.kernels import kernel_for

        return functools.partial(_simulate, kernel_for(launch.variant), launch)


def _simulate(
    kernel: Any, launch: Launch, buffers: tuple[int, ...], rows: int, stream: int
) -> None:
    # The simulator keeps the running kernel in a global.
    with MEMORY.lock, warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A GPU overflows to infinity in silence.
        MEMORY.begin_launch(launch.shared_bytes)
        try:
            kernel[(launch.blocks, rows), launch.threads](Buffers(*buffers), *launch.arguments)
        finally:
            MEMORY.end_launch()


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def device_of(address: int) -> int:
    return 0


def open_gpu(index: int) -> SimulatedGpu:
    return SimulatedGpu()
