"""A real GPU, through NVIDIA's bindings to the driver.

Everything runs in the device's primary context, which PyTorch, CuPy and JAX use too. It is made
current only for the length of a call. Numba's own contexts are not involved: they keep a current
device of their own, and its launches cost several times the driver's.
"""

import collections
import contextlib
import ctypes
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from cuda.bindings import driver as cu
from cuda.pathfinder import DynamicLibNotFoundError
from numpy.typing import NDArray

from jittensor_kernels.address import address_of
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.cuda import compiler
from jittensor_kernels.cuda.arguments import SLOTS, Invocation
from jittensor_kernels.cuda.runtime import LEGACY_STREAM
from jittensor_kernels.cuda.variants import WIDEST, GpuVariant

_SUCCESS, _NOT_READY = cu.CUresult.CUDA_SUCCESS, cu.CUresult.CUDA_ERROR_NOT_READY
_OUT_OF_MEMORY = cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY
_RELAXED = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED

_MAX_HELD = 1024
"""The host waits when it is this many held calls ahead, as it would for the driver's own queue."""

_POOL_SHARE = 8
"""The pool keeps up to this fraction of the GPU's memory for reuse, and leaves others the rest."""

_HINTS = {
    "CUDA_ERROR_NO_DEVICE": "no GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES",
    "CUDA_ERROR_NOT_INITIALIZED": "CUDA does not survive a fork; start workers with 'spawn'",
    "CUDA_ERROR_STUB_LIBRARY": "only a stub of the NVIDIA driver was found; install the driver",
    "CUDA_ERROR_INVALID_IMAGE": "the driver is older than the installed CUDA packages",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "the driver is older than the installed CUDA packages",
    "CUDA_ERROR_INSUFFICIENT_DRIVER": "the driver is older than the installed CUDA packages",
}


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the driver, and return its result if it has one."""
    results = function(*arguments)
    if status := results[0]:
        name = status.name
        kind = MemoryError if status == _OUT_OF_MEMORY else DeviceError
        hint = f": {_HINTS[name]}" if name in _HINTS else ""
        raise kind(f"{function.__name__} failed with {name}{hint}")
    return results[-1]


def _unrecordable(action: str) -> DeviceError:
    return DeviceError(
        f"this call {action}, which a CUDA graph cannot record. Pass only arrays of the library "
        "that is capturing, and convert a Tensor with its from_dlpack before the capture. For "
        "indices and coefficients, make a plan, run it once, and capture its next run"
    )


def device_count() -> int:
    try:
        _call(cu.cuInit, 0)
    except DeviceError:
        raise
    except (RuntimeError, OSError) as error:
        raise DeviceError(
            "CUDA needs the NVIDIA driver, which was not found: install it from nvidia.com/drivers "
            "(in a container, pass the GPU in with --gpus), and check that nvidia-smi works"
        ) from error
    return int(_call(cu.cuDeviceGetCount))


def _torch_cuda() -> Any:
    """Return `torch.cuda` if the program has started to use it, and else None."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda if cuda is not None and cuda.is_initialized() else None


def current_device() -> int:
    # After work on another GPU, PyTorch puts off going back to one that it has not used yet.
    if torch := _torch_cuda():
        return int(torch.current_device())
    # Asking for the device with no context is an error, which compute-sanitizer would report.
    status, context = cu.cuCtxGetCurrent()
    return 0 if status or not int(context) else int(_call(cu.cuCtxGetDevice))


def device_of(address: int) -> int:
    ordinal = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, index = cu.cuPointerGetAttribute(ordinal, address)
    if status:
        raise DeviceError(f"address {address:#x} is not in the memory of any GPU")
    return int(index)


def _has_ended(event: Any) -> tuple[Any, bool]:
    """Act as `cuEventQuery` would if unfinished work were an answer, and not an error."""
    (status,) = cu.cuEventQuery(event)
    return (_SUCCESS, False) if status == _NOT_READY else (status, True)


class _Allocation:
    def __init__(self, address: int, free: Callable[[int], None]) -> None:
        self.address = address
        weakref.finalize(self, free, address).atexit = False


class DriverGpu:
    def __init__(self, index: int) -> None:
        device = _call(cu.cuDeviceGet, index)
        self.name = _call(cu.cuDeviceGetName, 256, device).partition(b"\0")[0].decode()
        self.context = _call(cu.cuDevicePrimaryCtxRetain, device)
        major = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
        minor = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
        self.capability = (
            _call(cu.cuDeviceGetAttribute, major, device),
            _call(cu.cuDeviceGetAttribute, minor, device),
        )
        l2_size = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE
        self.l2_bytes = _call(cu.cuDeviceGetAttribute, l2_size, device)
        self._index, self._process = index, os.getpid()
        self._capacity = _call(cu.cuDeviceTotalMem, device)
        self._lock = threading.RLock()
        self._functions: dict[GpuVariant, Any] = {}
        self._held: collections.deque[tuple[Any, object]] = collections.deque()
        self._captured: list[object] = []
        self._lent: set[int] = set()
        self._spare_events: list[Any] = []
        self._unfreed: collections.deque[int] = collections.deque()
        self._arguments = ctypes.create_string_buffer(8 * SLOTS)
        self._parameters = ctypes.c_void_p(ctypes.addressof(self._arguments))
        self._pool = self._new_pool(device)
        non_blocking = cu.CUstream_flags.CU_STREAM_NON_BLOCKING.value
        self._upload_stream = self.call(cu.cuStreamCreate, non_blocking)

    def allocate(self, nbytes: int) -> _Allocation:
        self.refuse_capture(LEGACY_STREAM, "allocates a Tensor")
        return self._allocate(nbytes, LEGACY_STREAM)

    def allocate_pinned(self, nbytes: int) -> _Allocation:
        self.refuse_capture(LEGACY_STREAM, "allocates pinned memory")
        address = self.call(cu.cuMemHostAlloc, max(nbytes, 1), cu.CU_MEMHOSTALLOC_PORTABLE)
        return _Allocation(int(address), self._free_pinned)

    def upload(self, host: NDArray[Any], stream: int) -> _Allocation:
        self.refuse_capture(stream, "sends indices or coefficients to the GPU")
        # On a stream of its own, the wait is for this copy and not for the caller's queued work.
        memory = self._allocate(host.nbytes, self._upload_stream)
        self.transfer(memory.address, address_of(host), host.nbytes, self._upload_stream)
        return memory

    def transfer(self, dst: int, src: int, nbytes: int, stream: int) -> None:
        self.refuse_capture(stream, "waits for a copy between the host and the GPU")
        if nbytes:
            self.call(cu.cuMemcpyAsync, dst, src, nbytes, stream)
        self.synchronize(stream)

    def fetch(self, dst: int, peer: Any, src: int, nbytes: int) -> None:
        # Unlike a plain copy, a peer copy needs no access to the other GPU's pool.
        peer.synchronize(LEGACY_STREAM)
        self.call(cu.cuMemcpyPeerAsync, dst, self.context, src, peer.context, nbytes, LEGACY_STREAM)
        self.synchronize(LEGACY_STREAM)

    def synchronize(self, stream: int) -> None:
        self.call(cu.cuStreamSynchronize, stream)
        self._release()
        self._free_put_off()

    def order(self, first: int, then: int) -> None:
        if first != then:
            if self._is_capturing(first) != self._is_capturing(then):
                raise _unrecordable("has arrays on a stream that is not being captured")
            event = self._record(first)
            self.call(cu.cuStreamWaitEvent, then, event, 0)
            self._spare_events.append(event)

    def hold(self, owners: object, stream: int) -> None:
        if self._is_capturing(stream):
            # A graph may be replayed at any time.
            self._captured.append(owners)
            return
        self._held.append((self._record(stream), owners))
        self._release(keep=_MAX_HELD)

    def lend(self, memory: object) -> None:
        if isinstance(memory, _Allocation):
            self._lent.add(memory.address)

    def is_managed(self, address: int) -> bool:
        attribute = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_IS_MANAGED
        status, managed = cu.cuPointerGetAttribute(attribute, address)
        return not status and bool(managed)

    def refuse_capture(self, stream: int, action: str) -> None:
        if self._is_capturing(stream) or self._caller_is_capturing():
            raise _unrecordable(action)

    def clear(self, address: int, nbytes: int, stream: int) -> None:
        self.call(cu.cuMemsetD8Async, address, 0, nbytes, stream)

    def compile(self, variant: GpuVariant) -> compiler.GpuCode:
        try:
            target = compiler.target_for(self.capability)
            code = compiler.compiled(variant, target)
        except DynamicLibNotFoundError as error:
            raise DeviceError(
                "CUDA needs NVIDIA's compiler libraries, which were not all found: install "
                "jittensor with its cuda13 extra, or with cuda12 if nvidia-smi shows CUDA 12"
            ) from error
        # Machine code suits one architecture, so the driver compiles the PTX for a newer one.
        return code if target == self.capability else code._replace(cubin=b"")

    def load(self, calls: Sequence[Invocation]) -> None:
        for launch, _, _ in calls:
            if launch.variant not in self._functions:
                self._load(launch.variant)

    def launch(self, calls: Sequence[Invocation], stream: int) -> None:
        if self._caller_is_capturing() and not self._is_capturing(stream):
            raise _unrecordable("runs on a stream that is not being captured")
        self.load(calls)
        functions = self._functions
        parameters = ctypes.addressof(self._parameters)
        _call(cu.cuCtxPushCurrent, self.context)
        try:
            # The driver copies the arguments during the call, with the GIL released.
            with self._lock:
                for (variant, blocks, threads, _, shared_bytes, _), members, arguments in calls:
                    self._arguments.raw = arguments
                    shape = blocks, members, 1, threads, 1, 1, shared_bytes
                    _call(cu.cuLaunchKernel, functions[variant], *shape, stream, parameters, 0)
        finally:
            cu.cuCtxPopCurrent()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the driver with this GPU current, and in the relaxed mode of graph capture.

        In the default mode, an allocation, a query or a wait breaks a capture on any thread.
        """
        _call(cu.cuCtxPushCurrent, self.context)
        _, mode = cu.cuThreadExchangeStreamCaptureMode(_RELAXED)
        try:
            return _call(function, *arguments)
        finally:
            cu.cuThreadExchangeStreamCaptureMode(mode)
            cu.cuCtxPopCurrent()

    def _load(self, variant: GpuVariant) -> None:
        code = self.compile(variant)
        try:
            module = self.call(cu.cuModuleLoadData, code.cubin or code.ptx.encode() + b"\0")
        except DeviceError as error:
            major, minor = divmod(_call(cu.cuDriverGetVersion) // 10, 100)
            raise DeviceError(
                f"{error}. The driver is for CUDA {major}.{minor}, and {compiler.diagnosis(code)}"
            ) from None
        self._functions[variant] = self.call(cu.cuModuleGetFunction, module, code.name.encode())

    def _new_pool(self, device: Any) -> Any:
        """Return a stream-ordered pool, or None where the GPU or its driver has none."""
        supported = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED
        status, has_pools = cu.cuDeviceGetAttribute(supported, device)
        if status or not has_pools:
            return None
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self._index
        pool = self.call(cu.cuMemPoolCreate, properties)
        threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        kept = cu.cuuint64_t(self._capacity // _POOL_SHARE)
        self.call(cu.cuMemPoolSetAttribute, pool, threshold, kept)
        return pool

    def _allocate(self, nbytes: int, stream: Any) -> _Allocation:
        self._free_put_off()
        # A kernel loads the whole of the word in which an array ends.
        words = max(nbytes + -nbytes % WIDEST, WIDEST)
        for _ in range(2 if nbytes <= self._capacity else 0):
            try:
                if self._pool is None:
                    address = self.call(cu.cuMemAlloc, words)
                else:
                    address = self.call(cu.cuMemAllocFromPoolAsync, words, self._pool, stream)
                return _Allocation(int(address), self._free)
            except MemoryError:
                # What queued work holds, or has yet to free, may be enough.
                self._release(keep=0)
                self.synchronize(LEGACY_STREAM)
        raise MemoryError(
            f"cannot allocate {nbytes} bytes on cuda:{self._index}, of {self._capacity} in all"
        )

    def _free(self, address: int) -> None:
        """A finalizer may run during anyone's capture, so it puts off whatever could break one."""
        if os.getpid() != self._process:  # A forked child does not own the memory.
            return
        if self._pool is not None and address not in self._lent:
            with contextlib.suppress(DeviceError):
                # This fails, harmlessly, where a capture would conflict with the legacy stream.
                self.call(cu.cuStreamIsCapturing, LEGACY_STREAM)
                self.call(cu.cuMemFreeAsync, address, LEGACY_STREAM)
                return
        self._unfreed.append(address)

    def _free_put_off(self) -> None:
        """Free what finalizers could not, from a call that no graph can capture."""
        if not self._unfreed:
            return
        with self._lock:
            addresses = [self._unfreed.popleft() for _ in range(len(self._unfreed))]
        # A borrower's stream may be destroyed by now, so it cannot be waited for by name.
        self.call(cu.cuCtxSynchronize)
        for address in addresses:
            self._lent.discard(address)
            if self._pool is None:
                self.call(cu.cuMemFree, address)
            else:
                self.call(cu.cuMemFreeAsync, address, LEGACY_STREAM)

    def _free_pinned(self, address: int) -> None:
        if os.getpid() == self._process:
            # A failed context has no memory left.
            with contextlib.suppress(DeviceError):
                self.call(cu.cuMemFreeHost, address)

    def _caller_is_capturing(self) -> bool:
        """The driver answers only for a given stream, so this asks PyTorch and CuPy."""
        if (torch := _torch_cuda()) and torch.is_current_stream_capturing():
            return True
        cupy = getattr(sys.modules.get("cupy"), "cuda", None)
        stream = cupy and cupy.get_current_stream(self._index).ptr
        return bool(stream and self._is_capturing(stream))

    def _is_capturing(self, stream: int) -> bool:
        return stream != LEGACY_STREAM and bool(self.call(cu.cuStreamIsCapturing, stream))

    def _record(self, stream: int) -> Any:
        try:
            event = self._spare_events.pop()
        except IndexError:
            event = self.call(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_DISABLE_TIMING.value)
        self.call(cu.cuEventRecord, event, stream)
        return event

    def _release(self, keep: int = _MAX_HELD) -> None:
        """Let go of the owners whose work has ended, and wait until at most `keep` remain."""
        with self._lock:
            while self._held:
                event = self._held[0][0]
                if len(self._held) > keep:
                    self.call(cu.cuEventSynchronize, event)
                elif not self.call(_has_ended, event):
                    break
                self._held.popleft()
                self._spare_events.append(event)


open_gpu = DriverGpu
