"""What jittensor sees of this machine."""

import platform
from importlib import metadata

import jittensor as jt
from jittensor._warmup import stored_share
from jittensor_kernels.cache import cache_folder
from jittensor_kernels.cpu.host import host
from jittensor_kernels.cpu.toolchain import llvm

REPORTED_PACKAGES = (
    "numpy",
    "numba",
    "llvmlite",
    "numba-cuda",
    "torch",
    "jax",
    "onnxruntime",
    "opencv-python",
    "opencv-python-headless",
)


def facts() -> dict[str, str]:
    cpu = host()
    line = f"lines of {cpu.line_bytes} bytes"
    versions = {
        package: distribution.version
        for package in REPORTED_PACKAGES
        for distribution in metadata.distributions(name=package)
    }
    return {
        "jittensor": jt.__version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cpu": llvm.get_host_cpu_name(),
        "instruction level": cpu.level.value,
        "vector width": f"{cpu.vector_bytes * 8} bits",
        "caches": f"L2 {cpu.l2_bytes >> 10} KiB, L3 {cpu.l3_bytes >> 10} KiB, {line}",
        "threads": str(jt.get_num_threads()),
        "devices": ", ".join(jt.devices()),
        "cache folder": str(cache_folder()),
        "kernels cached": "{} of {}".format(*stored_share(cpu.level)),
    } | versions
