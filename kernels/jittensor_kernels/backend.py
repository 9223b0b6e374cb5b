"""What the front end asks of a device."""

from collections.abc import Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from jittensor_kernels.move import Move

Phases = Sequence[Sequence[Move]]
"""Phases run in order. The moves of one phase write different bytes, and run in any order."""


class DeviceError(RuntimeError):
    """A device is missing, or the arrays of one call are on different devices."""


class Memory(Protocol):
    """Memory on a device. It is freed when the last reference to this object goes."""

    @property
    def address(self) -> int: ...


class Program(Protocol):
    """Moves that are scheduled for one device. Any number of threads may run it at once."""

    def run(self, addresses: Sequence[int], owners: object = None, stream: int = 0) -> None:
        """Run on the buffers at `addresses`, which the caller has checked against the moves.

        A back end that returns before the work ends queues it on `stream`, and holds `owners`
        until then.
        """

    def explain(self) -> str:
        """Say in words which loops, kernels and threads a run uses."""


class Backend(Protocol):
    """One device. `stream` is a CUDA stream's handle, or 0 for the legacy default and the CPU."""

    def prepare(self, phases: Phases) -> Program:
        """Simplify and schedule moves, dropping empty ones. Kernels compile at the first run."""

    def allocate(self, nbytes: int, stream: int = 0) -> Memory:
        """Return uninitialised memory, aligned to at least 64 bytes, or raise `MemoryError`."""

    def upload(self, host: NDArray[Any], stream: int = 0) -> Memory:
        """Make a C-contiguous host array readable by moves. The CPU borrows it; a GPU copies it."""
