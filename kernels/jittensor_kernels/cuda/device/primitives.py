"""The operations that Python cannot spell, from the compiler or the simulator, as in use."""

from jittensor_kernels.cuda.runtime import is_simulated

if is_simulated():
    from jittensor_kernels.cuda.device import simulated as ops
else:
    from jittensor_kernels.cuda.device import intrinsics as ops  # type: ignore[no-redef]

__all__ = ["ops"]
