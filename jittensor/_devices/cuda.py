"""A GPU as a `Device`: it queues moves on the right stream, with their constants."""

import contextvars
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jittensor._checks import Shape
from jittensor._devices.device import CPU, DEFAULT_STREAM, Device
from jittensor._dtypes import DType
from jittensor._geometry.views import View
from jittensor_kernels.address import address_of
from jittensor_kernels.backend import DeviceError, Memory
from jittensor_kernels.backends import backend_for
from jittensor_kernels.cuda import runtime
from jittensor_kernels.exported import exported
from jittensor_kernels.memory_views import Opaque, opaque

_SMALL_CONSTANT_BYTES = 4096

Uploads = dict[tuple[int, bytes], Memory]

kept_uploads: contextvars.ContextVar[Uploads | None] = contextvars.ContextVar("kept", default=None)
"""A plan's own store, by GPU and content. Any other call sends its large constants afresh."""


class Pinned(NamedTuple):
    """The owner of page-locked host memory."""

    memory: Memory


class CudaDevice:
    def __init__(self, index: int) -> None:
        self.name, self.index = f"cuda:{index}", index

    @property
    def gpu(self) -> runtime.Gpu:
        """The GPU itself. It raises a `DeviceError` that says what is missing."""
        return runtime.gpu(self.index)

    def view(
        self,
        address: int,
        shape: Shape,
        strides: Shape,
        dtype: DType,
        owner: object,
        readonly: bool,
    ) -> View:
        view = opaque(address, shape, strides, dtype)
        if readonly:
            view.flags.writeable = False
        return view

    def empty(self, shape: Shape, strides: Shape, dtype: DType) -> tuple[View, object]:
        gpu, nbytes = self.gpu, math.prod(shape) * dtype.itemsize
        memory = gpu.allocate(nbytes) if nbytes else None
        return opaque(memory.address if memory else 0, shape, strides, dtype), memory

    def is_managed(self, view: View) -> bool:
        return view.nbytes > 0 and self.gpu.is_managed(address_of(view))

    def compile_all(self, progress: Callable[[int, int], object] | None) -> None:
        """Fill the disk cache with every kernel for this GPU."""
        self._backend.compile_all(progress)

    @functools.cached_property
    def _backend(self) -> Any:
        return backend_for(self.name)

    def run(self, first: int, result: View, streams: Sequence[int], held: list[object]) -> None:
        gpu, (stream, others) = self.gpu, _chosen(streams)
        uploads: list[Memory] = []

        def place(constant: NDArray[Any]) -> int:
            uploads.append(self._uploaded(constant, stream))
            return uploads[-1].address

        def place_indices(indices: NDArray[Any], bound: int, scatters: bool) -> int:
            if isinstance(indices, Opaque):
                where = address_of(indices), indices.dtype, indices.shape, indices.strides
                uploads.append(self._backend.checked_indices(*where, bound, stream, scatters))
                return uploads[-1].address
            table = indices.astype(np.int64, order="C")
            table += (table >> 63) & bound
            # Another thread may have changed them since the check.
            table = np.asarray(np.clip(table, 0, bound - 1))
            return place(_winners(table.ravel()) if scatters else table)

        for other in others:
            gpu.order(other, stream)
        try:
            phases, addresses = exported(first, address_of(result), place, place_indices)
            # Memory is freed in the order of the default stream, so only another must hold it.
            owners = held + uploads if stream != DEFAULT_STREAM else held
            self._backend.prepare(phases).run(addresses, owners or None, stream)
        finally:
            for other in others:
                gpu.order(stream, other)

    def apply(
        self, variant: Any, count: int, words: list[int], streams: Sequence[int], held: list[object]
    ) -> None:
        """Queue the kernel of a user's function, as `run` does moves."""
        stream, others = _chosen(streams)
        for other in others:
            self.gpu.order(other, stream)
        try:
            self._backend.apply(variant, count, words, held or None, stream)
        finally:
            for other in others:
                self.gpu.order(stream, other)

    def load(self, first: int, result: View) -> None:
        # Tables are not sent, since no kernel is chosen by their addresses.
        phases, addresses = exported(first, address_of(result), lambda _: 0, lambda *_: 0)
        self._backend.prepare(phases).load(addresses)

    def order(self, first: int, then: int, lent: object = None) -> None:
        self.gpu.order(first, then)
        if lent is not None:
            self.gpu.lend(lent)

    def transfer(self, dst: View, to: Device, src: View, stream: int) -> None:
        if to is self or to is CPU:
            self.gpu.transfer(address_of(dst), address_of(src), src.nbytes, stream)
            return
        self.gpu.order(stream, DEFAULT_STREAM)
        runtime.gpu(to.index).fetch(address_of(dst), self.gpu, address_of(src), src.nbytes)

    def _uploaded(self, constant: NDArray[Any], stream: int) -> Memory:
        is_small = constant.nbytes <= _SMALL_CONSTANT_BYTES
        if not is_small and kept_uploads.get() is None:
            return self.gpu.upload(constant, stream)
        key = self.index, constant.tobytes()
        store = _small_uploads(key) if is_small else kept_uploads.get()
        assert store is not None
        return store.get(key) or store.setdefault(key, self.gpu.upload(constant, stream))


def _chosen(streams: Sequence[int]) -> tuple[int, set[int]]:
    """Return the stream that a call runs on, and the others that its arrays have."""
    stream = next((each for each in streams if each != DEFAULT_STREAM), DEFAULT_STREAM)
    return stream, {*streams} - {stream}


def _winners(indices: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the indices with -1 for each that a later one repeats."""
    places, from_end = np.unique(indices[::-1], return_index=True)
    table = np.full_like(indices, -1)
    table[-1 - from_end] = places
    return table


@functools.lru_cache(maxsize=256)
def _small_uploads(key: tuple[int, bytes]) -> Uploads:
    """Return the place for one upload, which is empty at first."""
    return {}


_devices: dict[int, CudaDevice] = {}


def cuda_device(index: int) -> CudaDevice:
    return _devices.get(index) or _devices.setdefault(index, CudaDevice(index))


def gpu_count() -> int:
    try:
        return runtime.device_count()
    except DeviceError:
        return 0


def current_gpu() -> CudaDevice:
    """Return what a bare "cuda" means: as in PyTorch and CuPy, the thread's current device."""
    try:
        return cuda_device(runtime.current_device())
    except DeviceError:
        return cuda_device(0)


def gpu_at(address: int) -> CudaDevice:
    return cuda_device(runtime.device_of(address))


def pinned_empty(shape: Shape, strides: Shape, dtype: DType) -> tuple[View, Pinned]:
    """Return new host memory that every GPU transfers at full speed."""
    owner = Pinned(current_gpu().gpu.allocate_pinned(math.prod(shape) * dtype.itemsize))
    return CPU.view(owner.memory.address, shape, strides, dtype, owner, False), owner
