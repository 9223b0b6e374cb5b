"""Which CUDA stream an array's work is queued on.

Each array has a home stream, and is safe to use there between calls: PyTorch's or CuPy's current
one for their memory, the one that an array interface names, and else the legacy default. A call
that runs on another stream waits for the home stream first, and makes it wait afterwards.
"""

import math
from collections.abc import Iterable

from jittensor._arrays.kind import NUMPY
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.operand import Foreign, Operand
from jittensor._checks import Shape
from jittensor._devices.cuda import CudaDevice
from jittensor._devices.device import CPU, DEFAULT_STREAM, Device
from jittensor._dtypes import DType
from jittensor._geometry.views import View, dense_strides
from jittensor_kernels.address import address_of
from jittensor_kernels.memory_views import opaque


def home_stream(owner: object, device: Device) -> int:
    """Return the home stream of the memory that `owner` keeps alive."""
    return (
        DEFAULT_STREAM
        if device is CPU
        else kind_of(owner).stream(owner, device.index) or DEFAULT_STREAM
    )


def make_ready(operand: Operand, stream: int = DEFAULT_STREAM) -> None:
    """Make `stream` wait for the work that is queued on an array."""
    _, _, device, owner = operand
    if (home := home_stream(owner, device)) != stream:
        # A consumer lets go of an array once its work is queued, not once that has ended.
        device.order(home, stream, None if stream == DEFAULT_STREAM else owner)


class Queue:
    """Runs the engine's moves on a device, in order with the work on the arrays of one call."""

    __slots__ = ("device", "owners")

    def __init__(self, device: Device, owners: Iterable[object]) -> None:
        self.device, self.owners = device, [*owners]

    def temporary(self, shape: Shape, dtype: DType) -> View:
        """Allocate a row-major array on the call's GPU, for its own use.

        On a library's side stream it comes from that library, since our memory belongs to the
        default stream, which a graph capture cannot wait for.
        """
        device = self.device
        kinds = (
            kind_of(each)
            for each in self.owners
            if type(each) is not Foreign and home_stream(each, device) != DEFAULT_STREAM
        )
        kind = next(kinds, NUMPY)
        memory, owner = kind.temporary(math.prod(shape) * dtype.itemsize, device)
        view = opaque(address_of(memory), shape, dense_strides(shape, dtype.itemsize), dtype)
        view.owner = owner
        return view

    def __call__(self, first: int, result: View) -> None:
        if (owner := getattr(result, "owner", None)) is not None:
            self.owners.insert(0, owner)
        if first:
            self.device.run(first, result, *self._streams_and_held())

    def apply(self, variant: object, count: int, words: list[int]) -> None:
        """Queue the kernel of a user's function on the call's GPU."""
        assert isinstance(self.device, CudaDevice)
        self.device.apply(variant, count, words, *self._streams_and_held())

    def _streams_and_held(self) -> tuple[list[int], list[object]]:
        # Our memory, PyTorch's and CuPy's is reused only in the order of its home stream. Holding
        # it too would keep every result of a loop alive while the host runs ahead.
        held: list[object] = [each for each in self.owners if type(each) is Foreign]
        return [home_stream(each, self.device) for each in self.owners], held
