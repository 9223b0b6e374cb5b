"""The driver's functions, called through the real cuda.bindings with the real C arguments."""

import ctypes
import itertools
import threading
import traceback
from typing import NamedTuple

import numpy as np

from tests.cuda.fake.machine import BASE, CAPACITY, Memory, Stream
from tests.cuda.fake.ptx import Function

DEVICES = 2
INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, NOT_READY, LAUNCH_FAILED = 1, 2, 201, 600, 719
ATTRIBUTES = {38: 2**16, 75: 9, 76: 0}
"""The size of L2, and the compute capability."""
_CONTEXTS = 0x100
_BLOCKS_AT_ONCE = 256


class Call(NamedTuple):
    """A launch as the driver saw it."""

    device: int
    grid: tuple
    threads: int
    stream: int
    arguments: list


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
        self.pinned = {}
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
                    return method(*arguments) or 0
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
        return stream

    def peek(self, handle, device=0):
        return self.legacy[device] if handle in (0, 1) else self._objects[handle]

    def drain(self):
        streams = [each for each in self._objects.values() if isinstance(each, Stream)]
        with self._lock:
            for stream in streams + self.legacy:
                stream.drain()

    def cuInit(self, flags):
        return self.status_of_init

    def cuDeviceGetCount(self, count):
        put(count, DEVICES, ctypes.c_int)

    def cuDeviceGet(self, device, index):
        put(device, narrow(index), ctypes.c_int)

    def cuDeviceGetName(self, name, length, device):
        ctypes.memmove(name, b"Fake GPU\0", 9)

    def cuDeviceGetAttribute(self, value, attribute, device):
        put(value, ATTRIBUTES[narrow(attribute)], ctypes.c_int)

    def cuDeviceTotalMem(self, nbytes, device):
        put(nbytes, CAPACITY)

    def cuDevicePrimaryCtxRetain(self, context, device):
        put(context, _CONTEXTS + narrow(device))

    def cuCtxPushCurrent(self, context):
        assert context - _CONTEXTS in range(DEVICES)
        self.contexts.append(context)

    def cuCtxPopCurrent(self, context):
        put(context, self.contexts.pop())

    def cuCtxGetDevice(self, device):
        if not self.contexts:
            return INVALID_CONTEXT
        return put(device, self.device, ctypes.c_int)

    def cuCtxSynchronize(self):
        self.drain()

    def cuPointerGetAttribute(self, value, attribute, address):
        assert narrow(attribute) == 9
        if (device := self.memory.device_of(address)) is None:
            return INVALID_VALUE
        return put(value, device, ctypes.c_int)

    def cuMemPoolCreate(self, pool, properties):
        kind, handle_types, location, device = (ctypes.c_int * 4).from_address(properties)
        assert (kind, handle_types, location) == (1, 0, 1)
        put(pool, self.new(device))

    def cuMemPoolSetAttribute(self, pool, attribute, value):
        assert narrow(attribute) == 4
        assert 0 < ctypes.c_uint64.from_address(value).value < CAPACITY

    def cuMemAllocFromPoolAsync(self, result, nbytes, pool, stream):
        assert nbytes > 0
        assert self._objects[pool] == self.device
        if self.memory.in_use(self.device) + nbytes > CAPACITY:
            return OUT_OF_MEMORY
        address = self.memory.reserve(nbytes, self.device)
        self.stream(stream).put(lambda: self.memory.map(address))
        return put(result, address)

    def cuMemFreeAsync(self, address, stream):
        assert self.memory.reserved[address][1] == self.device
        self.stream(stream).put(lambda: self.memory.free(address))

    def cuMemHostAlloc(self, result, nbytes, flags):
        assert self.contexts
        block = np.empty(nbytes + 256, np.uint8)
        address = block.ctypes.data + -block.ctypes.data % 256
        self.pinned[address] = block
        put(result, address)

    def cuMemFreeHost(self, address):
        del self.pinned[address]

    def cuMemcpyAsync(self, dst, src, nbytes, stream):
        assert (dst >= BASE) or (src >= BASE), "a copy within the host"

        def copy():
            target, source = (
                (self.memory.view if at >= BASE else host_bytes)(at, nbytes) for at in (dst, src)
            )
            target[:] = source

        self.stream(stream).put(copy)

    def cuMemcpyPeerAsync(self, dst, dst_context, src, src_context, nbytes, stream):
        assert self.memory.device_of(dst) == dst_context - _CONTEXTS
        assert self.memory.device_of(src) == src_context - _CONTEXTS
        self.cuMemcpyAsync(dst, src, nbytes, stream)

    def cuStreamCreate(self, result, flags):
        put(result, self.new_stream(self.device))

    def cuStreamIsCapturing(self, stream, status):
        put(status, self.stream(stream).capturing, ctypes.c_int)

    def cuStreamSynchronize(self, stream):
        self.stream(stream).drain()

    def cuStreamWaitEvent(self, stream, event, flags):
        other, position = self._objects[event]
        self.stream(stream).put(lambda: other.drain(position))

    def cuEventCreate(self, result, flags):
        put(result, self.new((self.legacy[self.device], 0)))

    def cuEventRecord(self, event, stream):
        assert self._objects[event][0].device == self.device
        self._objects[event] = (self.stream(stream), self.stream(stream).queued)

    def cuEventQuery(self, event):
        stream, position = self._objects[event]
        return NOT_READY if stream.finished < position else 0

    def cuEventSynchronize(self, event):
        stream, position = self._objects[event]
        stream.drain(position)

    def cuEventElapsedTime(self, milliseconds, start, end):
        """Each piece of work takes a millisecond."""
        (stream, first), (_, last) = self._objects[start], self._objects[end]
        assert stream.finished >= last
        put(milliseconds, last - first, ctypes.c_float)

    def cuModuleLoadData(self, result, image):
        assert ctypes.string_at(image, 4) == b"\x7fELF"
        (ptx,) = (ptx for cubin, ptx in self.ptx_of_cubin.items() if _starts_with(image, cubin))
        put(result, self.new((self.device, ptx)))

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
        assert 8 * len(function.parameters) <= 4096
        slots = (ctypes.c_uint64 * len(function.parameters)).from_address(pointers)
        arguments = [ctypes.c_uint64.from_address(slot).value for slot in slots]
        assert self.memory.device_of(arguments[1]) == device, "the destination is on another GPU"
        self.launches.append(Call(device, (gx, gy), bx, stream, arguments))
        blocks = sorted({0, gx // 2, gx - 1}) if self.only_outer_blocks else range(gx)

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
