"""PyTorch and CuPy on a GPU, behind the few operations that the tests need."""

import numpy as np
import pytest


class Torch:
    def __init__(self):
        self.torch = pytest.importorskip("torch")
        if not self.torch.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")

    def put(self, array):
        x = self.torch.from_numpy(array).cuda()
        self.torch.cuda.synchronize()
        return x

    def get(self, x):
        return x.cpu().numpy()

    def side_stream(self):
        return self.torch.cuda.stream(self.torch.cuda.Stream())

    def captured(self, function):
        """Capture what `function` queues, and return what replays it on the current stream."""
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph):
            function()
        return graph.replay

    def stream(self):
        return self.torch.cuda.current_stream().cuda_stream

    def stall(self):
        """Keep the current stream busy for long enough that a missing wait shows."""
        self.torch.cuda._sleep(200_000_000)

    def assign(self, x, source):
        x.copy_(source)

    def from_dlpack(self, tensor):
        return self.torch.from_dlpack(tensor)


class Cupy:
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        self._ballast = self.cupy.empty(2**30, np.uint8)

    def put(self, array):
        x = self.cupy.asarray(array)
        self.cupy.cuda.runtime.deviceSynchronize()
        return x

    def get(self, x):
        return x.get()

    def side_stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    def captured(self, function):
        self.cupy.cuda.runtime.deviceSynchronize()
        with self.side_stream() as stream:
            stream.begin_capture()
            try:
                function()
            finally:
                graph = stream.end_capture()
        return graph.launch

    def stream(self):
        return self.cupy.cuda.get_current_stream().ptr

    def stall(self):
        for _ in range(200):
            self._ballast.data.memset_async(0, self._ballast.nbytes)

    def assign(self, x, source):
        x.data.copy_from_device_async(source.data, x.nbytes)

    def from_dlpack(self, tensor):
        return self.cupy.from_dlpack(tensor)
