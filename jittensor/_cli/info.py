"""What jittensor sees of this machine."""

import platform
from importlib import metadata

import jittensor as jt
from jittensor_kernels.cache import cache_folder
from jittensor_kernels.cpu.host import host

REPORTED_PACKAGES = (
    "numpy",
    "numba",
    "numba-cuda",
    "torch",
    "jax",
    "onnxruntime",
    "opencv-python",
    "opencv-python-headless",
)


def facts() -> dict[str, str]:
    cpu = host()
    versions = {
        package: distribution.version
        for package in REPORTED_PACKAGES
        for distribution in metadata.distributions(name=package)
    }
    return {
        "jittensor": jt.__version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cpu": cpu.name,
        "vector width": f"{cpu.vector_bytes * 8} bits",
        "caches": f"L2 {cpu.l2_bytes >> 10} KiB, L3 {cpu.l3_bytes >> 10} KiB",
        "threads": str(jt.get_num_threads()),
        "devices": ", ".join(jt.devices()),
        "cache folder": str(cache_folder()),
    } | versions
