"""Shared fixtures, and seeds for Hypothesis."""

import gc
import importlib.util
import os
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import jittensor as jt
from jittensor_kernels.cpu import runtime
from tests.cuda.moves import tier

collect_ignore = [] if importlib.util.find_spec("torch") else ["interop/torch"]

# JAX would take most of the GPU in each test process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# A first use compiles a kernel, so nothing may be timed.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20 if tier() == "simulator" else 100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Compile every kernel once, before each worker would."""
    jt.warmup()


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """Numba and PyTorch keep millions of objects, which each `gc.collect()` would visit."""
    gc.collect()
    gc.freeze()


@dataclass(frozen=True)
class Device:
    """Where a test's arrays live, and as what."""

    name: str
    as_tensor: bool = True
    full_size: bool = True
    """Whether it is fast enough for large arrays."""

    def tensor(self, array, **options):
        """Return a Tensor on the device with the values, strides and alignment of `array`."""
        array = np.asarray(array)
        if self.name == "cpu":
            return jt.Tensor(array, **options)
        root = array
        while isinstance(root.base, np.ndarray):
            root = root.base
        memory = jt.Tensor(root.ravel("K").view(np.uint8)).to(self.name)
        offset = array.ctypes.data - root.ctypes.data if array.size else 0
        view = jt.from_buffer(
            memory, array.shape, array.dtype, offset=offset, strides=array.strides
        )
        return jt.Tensor(view, **options)

    def put(self, array):
        """Return `array` as an argument for a function. Read a write to it with `fetch`."""
        return self.tensor(array) if self.as_tensor else np.asarray(array)

    def fetch(self, x):
        """Return an array from the device as a NumPy array."""
        if isinstance(x, np.ndarray):
            assert not self.as_tensor
            return x
        assert x.device == self.name
        return x.to("cpu").numpy()


DEVICES = {"numpy": Device("cpu", as_tensor=False), "cpu": Device("cpu")}
if tier():
    DEVICES["cuda"] = Device("cuda:0", full_size=tier() == "hardware")


@pytest.fixture(scope="session", params=DEVICES)
def device(request):
    return DEVICES[request.param]


@pytest.fixture
def always_buffered():
    """Run every streamed transposition by the buffered kernel, whatever the processor."""
    with runtime.overridden(forced_buffered=True):
        yield
