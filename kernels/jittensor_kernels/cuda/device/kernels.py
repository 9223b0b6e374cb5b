"""Builds the kernel of a variant."""

import functools
from collections.abc import Callable
from typing import Any

from jittensor_kernels.cuda.device import (
    direct_kernel,
    elementwise_kernel,
    index_kernel,
    quantized_kernel,
    ranges_kernel,
    shared_kernel,
)
from jittensor_kernels.cuda.variants import GpuFamily, GpuVariant

_BUILDERS: dict[GpuFamily, Callable[[Any], Any]] = {
    GpuFamily.ROWS: direct_kernel.build,
    GpuFamily.STEPPED: direct_kernel.build,
    GpuFamily.GENERAL: direct_kernel.build,
    GpuFamily.SHARED: shared_kernel.build,
    GpuFamily.QUANTIZED: quantized_kernel.build,
    GpuFamily.QUANTIZED_WORDS: quantized_kernel.build,
    GpuFamily.RANGES: ranges_kernel.build,
    GpuFamily.INDEX_CHECK: index_kernel.build,
    GpuFamily.ELEMENTWISE: elementwise_kernel.build,
}


@functools.cache
def kernel_for(variant: GpuVariant) -> Any:
    return _BUILDERS[variant.family](variant)
