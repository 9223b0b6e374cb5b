"""What `tests.cuda.libraries` offers, with stand-ins for the two libraries on the fake driver."""

import contextlib
import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import jittensor as jt
from jittensor._arrays import dlpack, kinds
from jittensor._dtypes import as_dtype
from jittensor_kernels.cuda import runtime


class Library:
    """Its arrays are contiguous, live as long as it does, and use its current stream."""

    def __init__(self, driver):
        self.driver, self._current = driver, 0

    def allocate(self, shape, dtype):
        """As a caching allocator does, this calls nothing that a capture forbids."""
        nbytes = math.prod(shape) * as_dtype(dtype).itemsize
        address = self.driver.memory.reserve(nbytes + -nbytes % 16 or 16, 0)
        self.driver.memory.map(address)
        interface = {"shape": (nbytes,), "typestr": "|u1", "data": (address, False)}
        memory = jt.Tensor(SimpleNamespace(__cuda_array_interface__=interface))
        return self.wrap(jt.from_buffer(memory, shape, dtype))

    def put(self, array):
        x = self.allocate(array.shape, array.dtype)
        if array.size:
            self._bytes(x)[:] = array.ravel().view(np.uint8)
        return x

    def get(self, x):
        self.driver.peek(self._current).drain()
        return self._bytes(x).copy().view(x.tensor.dtype).reshape(x.shape)

    @contextlib.contextmanager
    def side_stream(self):
        self._current = self.driver.new_stream()
        yield
        self._current = 0

    def captured(self, function):
        with self.driver.capture(self.has_blocking_streams) as self._current:
            try:
                function()
            finally:
                graph, self._current = self.driver.peek(self._current).graph, 0
        return lambda: self.driver.peek(self._current).replay(graph)

    def stream(self):
        return self._current

    def stall(self):
        """The fake's streams never run ahead."""

    def assign(self, x, source):
        """As on a GPU, queued work keeps no array alive."""
        view, nbytes = self.driver.memory.view, x.tensor.nbytes
        dst, src = x.tensor.data_ptr, source.tensor.data_ptr
        self.driver.peek(self._current).put(lambda: np.copyto(view(dst, nbytes), view(src, nbytes)))

    def from_dlpack(self, tensor):
        capsule = tensor.__dlpack__(stream=self._current or runtime.LEGACY_STREAM)
        described, _ = dlpack._opened(capsule)
        assert (described.data, described.device_type) == (tensor.data_ptr, 2)
        alias = jt.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
        return self.wrap(alias)

    def _bytes(self, x):
        return self.driver.memory.view(x.tensor.data_ptr, x.tensor.nbytes)


class CupyArray:
    def __init__(self, shape, dtype, memptr, strides):
        self.shape, self.dtype, self.data, self.strides = shape, dtype, memptr, strides
        self.size, self.tensor = int(np.prod(shape)), memptr.tensor


class Cupy(Library):
    module = SimpleNamespace(ndarray=CupyArray)
    has_blocking_streams = True

    def __init__(self, driver, monkeypatch):
        super().__init__(driver)
        self.module.empty = self.allocate
        self.module.cuda = SimpleNamespace(
            Device=contextlib.nullcontext,
            get_current_stream=lambda device_id: SimpleNamespace(ptr=self._current),
        )
        monkeypatch.setitem(sys.modules, "cupy", self.module)

    def wrap(self, tensor):
        memory = SimpleNamespace(ptr=tensor.data_ptr, device_id=0, tensor=tensor)
        return CupyArray(tensor.shape, tensor.dtype, memory, tensor.strides)


class TorchTensor:
    is_cuda = True
    is_cpu = is_nested = requires_grad = False

    def __init__(self, tensor, dtype):
        self.tensor, self.shape, self.dtype = tensor, tensor.shape, dtype
        self.is_neg = self.is_conj = self.is_inference = lambda: False
        self.get_device = lambda: 0
        self.detach = lambda: TorchTensor(tensor, dtype)
        self.data_ptr = lambda: tensor.data_ptr
        storage = SimpleNamespace(data_ptr=self.data_ptr, nbytes=lambda: tensor.nbytes)
        self.untyped_storage = lambda: storage
        self.stride = lambda: tuple(step // tensor.dtype.itemsize for step in tensor.strides)


class Torch(Library):
    has_blocking_streams = False

    def __init__(self, driver, monkeypatch):
        super().__init__(driver)
        self.torch = torch = pytest.importorskip("torch")
        from jittensor._interop.torch.memory import TorchKind

        def empty_strided(shape, strides, dtype, device):
            assert str(device) == "cuda:0"
            return self.allocate(shape, dtype)

        kinds.register(TorchTensor, TorchKind())
        monkeypatch.setattr(torch, "empty_strided", empty_strided)
        monkeypatch.setattr(torch.autograd.graph, "increment_version", lambda x: None)
        current = "_cuda_getCurrentRawStream"
        monkeypatch.setattr(torch._C, current, lambda index: self._current, raising=False)
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(
            torch.cuda, "is_current_stream_capturing", lambda: driver.peek(self._current).capturing
        )

    def wrap(self, tensor):
        return TorchTensor(tensor, getattr(self.torch, tensor.dtype.name))
