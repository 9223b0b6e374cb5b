"""What the front end asks of a device, and the CPU's answers."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._geometry.views import View
from jittensor_kernels.address import address_of
from jittensor_kernels.backends import backend_for
from jittensor_kernels.exported import exported
from jittensor_kernels.memory_views import readable
from jittensor_kernels.structs import room_for

DEFAULT_STREAM = 1
"""CUDA's legacy default stream, by the handle that DLPack and the array interface use."""


class Device(Protocol):
    """The CPU or one GPU. There is one object for each, whether or not it is present."""

    name: str
    index: int

    def view(
        self,
        address: int,
        shape: Shape,
        strides: Shape,
        dtype: DType,
        owner: object,
        readonly: bool,
    ) -> View:
        """Return a view of memory on this device."""

    def empty(self, shape: Shape, strides: Shape, dtype: DType) -> tuple[View, object]:
        """Return new memory for strides with no gaps, aligned to 64 bytes, and its owner."""

    def is_managed(self, view: View) -> bool:
        """Say whether this is CUDA's managed memory, which moves between host and GPU."""

    def run(self, first: int, result: View, streams: Sequence[int], held: list[object]) -> None:
        """Run a call's moves in order with the work on `streams`, and hold `held` meanwhile."""

    def load(self, first: int, result: View) -> None:
        """Load the kernels that `run` would need for these moves, and write nothing."""

    def order(self, first: int, then: int, lent: object = None) -> None:
        """Make stream `then` wait for stream `first`, and the release of `lent` wait for both."""

    def transfer(self, dst: View, to: "Device", src: View, stream: int) -> None:
        """Copy dense memory to `to` after the work on `stream`, and wait for it.

        The source is on this device or, if `to` is this device, on the host.
        """


class Cpu:
    name, index = "cpu", 0

    def view(
        self,
        address: int,
        shape: Shape,
        strides: Shape,
        dtype: DType,
        owner: object,
        readonly: bool,
    ) -> View:
        return readable(address, shape, strides, dtype, owner, readonly)

    def empty(self, shape: Shape, strides: Shape, dtype: DType) -> tuple[View, object]:
        nbytes = dtype.itemsize
        for extent in shape:
            nbytes *= extent
        room, alignment = room_for(nbytes)
        raw = np.empty(room, np.uint8)
        view = np.ndarray(shape, dtype, raw, -address_of(raw) % alignment, strides)
        return view, raw if nbytes else None

    def is_managed(self, view: View) -> bool:
        return False

    def run(self, first: int, result: View, streams: Sequence[int], held: list[object]) -> None:
        phases, addresses = exported(first, address_of(result), address_of, _in_place)
        backend_for(self.name).prepare(phases).run(addresses)

    def load(self, first: int, result: View) -> None:
        backend: Any = backend_for(self.name)
        backend.load(first)

    def order(self, first: int, then: int, lent: object = None) -> None:
        """Work on the CPU has ended when its call returns."""

    def transfer(self, dst: View, to: Device, src: View, stream: int) -> None:
        to.transfer(dst, to, src, stream)


def _in_place(indices: NDArray[Any], bound: int, scatters: bool) -> int:
    return address_of(indices)


CPU: Device = Cpu()
