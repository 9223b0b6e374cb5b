"""One pretend GPU, for `NUMBA_ENABLE_CUDASIM=1`: host memory, and kernels run by Numba's simulator.

Work ends before its call returns, so streams need no ordering.
"""

import ctypes
import warnings
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from jittensor_kernels.address import address_of
from jittensor_kernels.backend import Memory
from jittensor_kernels.cuda.arguments import Invocation
from jittensor_kernels.cuda.simulated_memory import MEMORY, Allocation
from jittensor_kernels.cuda.variants import GpuVariant
from jittensor_kernels.forks import loading


class SimulatedGpu:
    name = "Numba's CUDA simulator"

    def allocate(self, nbytes: int) -> Memory:
        return MEMORY.allocate(nbytes)

    def allocate_pinned(self, nbytes: int) -> Memory:
        return Allocation(nbytes)

    def upload(self, host: NDArray[Any], stream: int) -> Memory:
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

    def is_managed(self, address: int) -> bool:
        return False

    def refuse_capture(self, stream: int, action: str) -> None:
        pass

    def clear(self, address: int, nbytes: int, stream: int) -> None:
        ctypes.memset(address, 0, nbytes)

    def compile(self, variant: GpuVariant) -> Any:
        # numba-cuda's own deprecated uses of NumPy are nothing that our caller can act on.
        with loading(), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            from jittensor_kernels.cuda.device.kernels import kernel_for

            return kernel_for(variant)

    def load(self, calls: Sequence[Invocation]) -> None:
        for launch, _, _ in calls:
            self.compile(launch.variant)

    def launch(self, calls: Sequence[Invocation], stream: int) -> None:
        for launch, members, arguments in calls:
            kernel = self.compile(launch.variant)
            # The simulator keeps the running kernel in a global. A GPU overflows in silence.
            with MEMORY.lock, warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                MEMORY.begin_launch(launch.shared_bytes, arguments)
                try:
                    kernel[(launch.blocks, members), launch.threads]()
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
