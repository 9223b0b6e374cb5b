"""The driver's functions, called through the real cuda.bindings with the real C arguments."""

import contextlib
import ctypes
import itertools
import re
import threading
import traceback
from typing import NamedTuple

import numpy as np

from tests.cuda.fake.machine import BASE, CAPACITY, Memory, Stream
from tests.cuda.fake.ptx import Function

DEVICES = 2
INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, NOT_READY, LAUNCH_FAILED = 1, 2, 201, 600, 719
UNSUPPORTED_PTX_VERSION, CAPTURE_IMPLICIT = 222, 906
L2_BYTES, MAJOR, MINOR, HAS_POOLS = 38, 75, 76, 115
_IS_MANAGED, _DEVICE_ORDINAL = 8, 9
_GLOBAL_MODE, _RELAXED_MODE = 0, 2
_CONTEXTS = 0x100
_BLOCKS_AT_ONCE = 256


class Call(NamedTuple):
    """A launch as the driver saw it."""

    device: int
    grid: tuple
    threads: int
    stream: int
    arguments: list


class Event(NamedTuple):
    stream: Stream
    position: int
    is_captured: bool = False


def put(address, value, kind=ctypes.c_uint64):
    kind.from_address(address).value = value


def host_bytes(address, nbytes):
    return np.frombuffer((ctypes.c_char * nbytes).from_address(address), np.uint8)


def narrow(argument):
    """A 32-bit argument leaves the top of its register undefined."""
    return argument % 2**32


class Driver:
    def __init__(self):
        self.memory = Memory()
        self.ptx_of_cubin = {}
        self.launches, self.faults = [], []
        self.errors = []
        """The calls that returned an error, each of which compute-sanitizer would report."""
        self.version, self.newest_ptx = 13040, 9.9
        self.pinned, self.managed, self.plain = {}, set(), set()
        self.attributes = {L2_BYTES: 2**16, MAJOR: 9, MINOR: 0, HAS_POOLS: 1}
        self.images, self.copies = [], []
        self.status_of_init = 0
        self.only_outer_blocks = False
        self.legacy = [Stream(device) for device in range(DEVICES)]
        self._objects = {}
        self._handles = itertools.count(0x1000, 16)
        self._local = threading.local()
        self._lock = threading.RLock()
        self._callbacks = {}

    def resolve(self, name):
        method = getattr(self, name.decode(), None)
        if method is None:
            return None

        def call(*arguments):
            try:
                with self._lock:
                    status = method(*arguments) or 0
                if status not in (0, NOT_READY):
                    self.errors.append((name.decode(), status))
                return status
            except Exception:
                self.faults.append(traceback.format_exc())
                return LAUNCH_FAILED

        kind = ctypes.CFUNCTYPE(
            ctypes.c_int, *[ctypes.c_uint64] * (method.__code__.co_argcount - 1)
        )
        return ctypes.cast(self._callbacks.setdefault(name, kind(call)), ctypes.c_void_p).value

    @property
    def contexts(self):
        return vars(self._local).setdefault("contexts", [])

    @property
    def device(self):
        assert self.contexts, "no context is current"
        return self.contexts[-1] - _CONTEXTS

    def new(self, thing):
        handle = next(self._handles)
        self._objects[handle] = thing
        return handle

    def new_stream(self, device=0):
        return self.new(Stream(device))

    def stream(self, handle):
        assert handle != 0, "stream 0 may mean the per-thread stream"
        stream = self.legacy[self.device] if handle == 1 else self._objects[handle]
        assert stream.device == self.device, "the stream is another GPU's"
        assert handle != 1 or not self.blocks_legacy(), "the legacy stream broke a capture"
        return stream

    def blocks_legacy(self):
        return any(stream.blocking for stream in self.captures)

    def peek(self, handle, device=0):
        return self.legacy[device] if handle in (0, 1) else self._objects[handle]

    @property
    def streams(self):
        return [each for each in self._objects.values() if isinstance(each, Stream)] + self.legacy

    @property
    def captures(self):
        return [stream for stream in self.streams if stream.capturing]

    @contextlib.contextmanager
    def capture(self, blocking=False):
        """Capture a graph on a new stream, in the global mode, and give the stream's handle."""
        handle = self.new_stream()
        stream = self.peek(handle)
        stream.capturing, stream.blocking = True, blocking
        try:
            yield handle
        finally:
            stream.capturing = False

    def drain(self):
        with self._lock:
            for stream in self.streams:
                stream.drain()

    def unsafe(self):
        """A capture in the default, global mode forbids calls that it cannot record."""
        mode = vars(self._local).get("mode", _GLOBAL_MODE)
        assert mode == _RELAXED_MODE or not self.captures, "an unsafe call broke a capture"

    def cuThreadExchangeStreamCaptureMode(self, mode):
        before = vars(self._local).get("mode", _GLOBAL_MODE)
        self._local.mode = ctypes.c_int.from_address(mode).value
        put(mode, before, ctypes.c_int)

    def cuInit(self, flags):
        return self.status_of_init

    def cuDriverGetVersion(self, version):
        put(version, self.version, ctypes.c_int)

    def cuDeviceGetCount(self, count):
        put(count, DEVICES, ctypes.c_int)

    def cuDeviceGet(self, device, index):
        put(device, narrow(index), ctypes.c_int)

    def cuDeviceGetName(self, name, length, device):
        ctypes.memmove(name, b"Fake GPU\0", 9)

    def cuDeviceGetAttribute(self, value, attribute, device):
        if narrow(attribute) not in self.attributes:
            return INVALID_VALUE
        return put(value, self.attributes[narrow(attribute)], ctypes.c_int)

    def cuDeviceTotalMem(self, nbytes, device):
        put(nbytes, CAPACITY)

    def cuDevicePrimaryCtxRetain(self, context, device):
        put(context, _CONTEXTS + narrow(device))

    def cuCtxPushCurrent(self, context):
        assert context - _CONTEXTS in range(DEVICES)
        self.contexts.append(context)

    def cuCtxPopCurrent(self, context):
        put(context, self.contexts.pop())

    def cuCtxGetCurrent(self, context):
        put(context, self.contexts[-1] if self.contexts else 0)

    def cuCtxGetDevice(self, device):
        if not self.contexts:
            return INVALID_CONTEXT
        return put(device, self.device, ctypes.c_int)

    def cuCtxSynchronize(self):
        assert not self.captures, "waiting for the whole GPU broke a capture"
        self.drain()

    def cuPointerGetAttribute(self, value, attribute, address):
        assert narrow(attribute) in (_IS_MANAGED, _DEVICE_ORDINAL)
        if (device := self.memory.device_of(address)) is None:
            return INVALID_VALUE
        if narrow(attribute) == _IS_MANAGED:
            return put(value, address in self.managed, ctypes.c_int)
        return put(value, device, ctypes.c_int)

    def cuMemPoolCreate(self, pool, properties):
        assert self.attributes.get(HAS_POOLS), "this GPU has no pools"
        kind, handle_types, location, device = (ctypes.c_int * 4).from_address(properties)
        assert (kind, handle_types, location) == (1, 0, 1)
        put(pool, self.new(device))

    def cuMemPoolSetAttribute(self, pool, attribute, value):
        assert narrow(attribute) == 4
        assert 0 < ctypes.c_uint64.from_address(value).value < CAPACITY

    def cuMemAllocFromPoolAsync(self, result, nbytes, pool, stream):
        self.unsafe()
        assert nbytes > 0
        assert self._objects[pool] == self.device
        if self.memory.in_use(self.device) + nbytes > CAPACITY:
            return OUT_OF_MEMORY
        address = self.memory.reserve(nbytes, self.device)
        self.stream(stream).put(lambda: self.memory.map(address))
        return put(result, address)

    def cuMemAlloc(self, result, nbytes):
        self.unsafe()
        if self.memory.in_use(self.device) + nbytes > CAPACITY:
            return OUT_OF_MEMORY
        address = self.memory.reserve(nbytes, self.device)
        self.memory.map(address)
        self.plain.add(address)
        return put(result, address)

    def cuMemFree(self, address):
        """The driver is not bound to wait for the work that uses the memory."""
        self.unsafe()
        self.plain.remove(address)
        self.memory.free(address)

    def cuMemsetD8Async(self, address, value, nbytes, stream):
        self.stream(stream).put(lambda: self.memory.view(address, nbytes).fill(value % 256))

    def cuMemFreeAsync(self, address, stream):
        self.unsafe()
        assert address not in self.plain
        assert self.memory.reserved[address][1] == self.device
        self.stream(stream).put(lambda: self.memory.free(address))

    def cuMemHostAlloc(self, result, nbytes, flags):
        self.unsafe()
        assert self.contexts
        block = np.empty(nbytes + 256, np.uint8)
        address = block.ctypes.data + -block.ctypes.data % 256
        self.pinned[address] = block
        put(result, address)

    def cuMemFreeHost(self, address):
        self.unsafe()
        del self.pinned[address]

    def cuMemcpyAsync(self, dst, src, nbytes, stream):
        assert (dst >= BASE) or (src >= BASE), "a copy within the host"
        # No pool is opened to peers with cuMemPoolSetAccess, so only a peer copy may cross GPUs.
        for address in {dst, src} - self.plain:
            assert self.memory.device_of(address) in (None, self.device), "another GPU's pool"
        self._queue_copy(dst, src, nbytes, stream)

    def _queue_copy(self, dst, src, nbytes, stream):
        self.copies.append(nbytes)

        def copy():
            target, source = (
                (self.memory.view if at >= BASE else host_bytes)(at, nbytes) for at in (dst, src)
            )
            target[:] = source

        self.stream(stream).put(copy)

    def cuMemcpyPeerAsync(self, dst, dst_context, src, src_context, nbytes, stream):
        assert self.memory.device_of(dst) == dst_context - _CONTEXTS
        assert self.memory.device_of(src) == src_context - _CONTEXTS
        self._queue_copy(dst, src, nbytes, stream)

    def cuStreamCreate(self, result, flags):
        put(result, self.new_stream(self.device))

    def cuStreamIsCapturing(self, stream, status):
        if stream == 1 and self.blocks_legacy():
            return CAPTURE_IMPLICIT
        return put(status, self.stream(stream).capturing, ctypes.c_int)

    def cuStreamSynchronize(self, stream):
        self.unsafe()
        assert not self.stream(stream).capturing, "waiting for a capturing stream broke its capture"
        self.stream(stream).drain()

    def cuStreamWaitEvent(self, stream, event, flags):
        other, position, is_captured = self._objects[event]
        if self.stream(stream).capturing:
            assert is_captured, "a capture waited for work outside it, which is error 905"
        else:
            assert not is_captured, "another stream was drawn into a capture"
        self.stream(stream).put(lambda: other.drain(position))

    def cuEventCreate(self, result, flags):
        put(result, self.new(Event(self.legacy[self.device], 0)))

    def cuEventRecord(self, event, stream):
        assert self._objects[event].stream.device == self.device
        stream = self.stream(stream)
        self._objects[event] = Event(stream, stream.queued, stream.capturing)

    def _watched(self, event):
        self.unsafe()
        assert not self._objects[event].is_captured, "the host asked after a captured event"
        return self._objects[event]

    def cuEventQuery(self, event):
        stream, position, _ = self._watched(event)
        return NOT_READY if stream.finished < position else 0

    def cuEventSynchronize(self, event):
        stream, position, _ = self._watched(event)
        stream.drain(position)

    def cuEventElapsedTime(self, milliseconds, start, end):
        """Each piece of work takes a millisecond."""
        (stream, first, _), (_, last, _) = self._objects[start], self._objects[end]
        assert stream.finished >= last
        put(milliseconds, last - first, ctypes.c_float)

    def cuModuleLoadData(self, result, image):
        self.unsafe()
        is_machine_code = ctypes.string_at(image, 4) == b"\x7fELF"
        if is_machine_code:
            (ptx,) = (ptx for cubin, ptx in self.ptx_of_cubin.items() if _starts_with(image, cubin))
        else:
            ptx = ctypes.string_at(image).decode()
            if float(re.search(r"\.version (\S+)", ptx)[1]) > self.newest_ptx:
                return UNSUPPORTED_PTX_VERSION
        target = divmod(int(re.search(r"\.target sm_(\d+)", ptx)[1]), 10)
        capability = self.attributes[MAJOR], self.attributes[MINOR]
        assert target <= capability
        assert not is_machine_code or target[0] == capability[0], "code for another architecture"
        self.images.append((is_machine_code, target))
        return put(result, self.new((self.device, ptx)))

    def cuModuleGetFunction(self, result, module, name):
        device, ptx = self._objects[module]
        assert f".entry {ctypes.string_at(name).decode()}(" in ptx
        put(result, self.new((device, Function(ptx))))

    def cuLaunchKernel(self, handle, gx, gy, gz, bx, by, bz, shared, stream, pointers, extra):
        device, function = self._objects[handle]
        gx, gy, gz, bx, by, bz, shared = map(narrow, (gx, gy, gz, bx, by, bz, shared))
        assert device == self.device, "the kernel was loaded on another GPU"
        assert 0 < gx < 2**31
        assert 0 < gy <= 65535
        assert 0 < bx <= function.max_threads
        assert (gz, by, bz, extra) == (1, 1, 1, 0)
        assert shared <= 48 * 1024
        assert function.argument_bytes <= 4096
        start = ctypes.c_uint64.from_address(pointers).value
        arguments = host_bytes(start, function.argument_bytes).view(np.uint64).tolist()
        assert self.memory.device_of(arguments[1]) == device, "the destination is on another GPU"
        self.launches.append(Call(device, (gx, gy), bx, stream, arguments))
        blocks = (
            sorted({0, gx // 2, max(gx - 2, 0), gx - 1}) if self.only_outer_blocks else range(gx)
        )

        def run():
            for row, first in itertools.product(range(gy), range(0, len(blocks), _BLOCKS_AT_ONCE)):
                some = blocks[first : first + _BLOCKS_AT_ONCE]
                function.run(arguments, some, row, bx, shared, self.memory)

        self.stream(stream).put(run)


def _starts_with(address, data):
    # Compare the ELF header first, which fixes the length, so as not to read past the image.
    return (
        ctypes.string_at(address, 64) == data[:64] and ctypes.string_at(address, len(data)) == data
    )
