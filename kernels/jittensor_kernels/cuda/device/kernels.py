"""Builds the kernel of a variant."""

import functools
from typing import Any

from jittensor_kernels.cuda.device import direct_kernel, staged_kernel
from jittensor_kernels.cuda.launch import Direct, Variant


@functools.lru_cache(maxsize=256)
def kernel_for(variant: Variant) -> Any:
    if isinstance(variant, Direct):
        return direct_kernel.build(variant)
    return staged_kernel.build(variant)
