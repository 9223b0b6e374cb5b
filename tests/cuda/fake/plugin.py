"""Loads the fake driver under the name of the real one, before anything asks for CUDA."""

import ctypes
import gc
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.cuda.fake.driver import Driver


def install():
    driver = Driver()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "libcuda.so.1")
        source = Path(__file__).with_name("libcuda.c")
        build = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, source]
        subprocess.run(build, check=True)
        library = ctypes.CDLL(path)
    driver.resolver = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(driver.resolve)
    address = ctypes.cast(driver.resolver, ctypes.c_void_p).value
    ctypes.c_void_p.in_dll(library, "resolve").value = address

    from jittensor_kernels.cuda import compiler

    compiled = compiler.compiled

    def compiled_and_noted(*arguments):
        kernel = compiled(*arguments)
        if kernel.cubin:
            driver.ptx_of_cubin[kernel.cubin] = kernel.ptx
        return kernel

    compiler.compiled = compiled_and_noted
    return driver


DRIVER = install()


@pytest.fixture(autouse=True)
def fake_driver():
    """The fake driver. A test fails if it breaks one of CUDA's rules, or leaves a context set."""
    DRIVER.launches.clear()
    DRIVER.errors.clear()
    gc.disable()  # Memory is then freed at the same points in every run.
    yield DRIVER
    gc.enable()
    DRIVER.drain()
    DRIVER.only_outer_blocks = False
    faults, DRIVER.faults = DRIVER.faults, []
    assert not faults, faults[0]
    assert not DRIVER.contexts
