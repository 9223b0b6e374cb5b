"""Compiles every kernel for the first GPU on all cores, so that the report's steps only run them.

From a checkout: `python -m tests.cuda.precompile`.
"""

import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from jittensor_kernels.cpu.threads.count import usable_cpus
from jittensor_kernels.cuda import runtime
from jittensor_kernels.cuda.variants import every_variant

MOST_WORKERS = 32
"""Each loads Numba and NVVM, and takes some hundreds of megabytes."""


def main(variants):
    capability = runtime.gpu(0).capability
    workers = min(usable_cpus(), MOST_WORKERS)
    # CUDA does not survive a fork. The workers need no driver, so they take no memory on the GPU.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for done, _ in enumerate(pool.map(_compile, variants, itertools.repeat(capability)), 1):
            print(f"compiled {done} of {len(variants)}", flush=True)


def _compile(variant, capability):
    from jittensor_kernels.cuda import compiler

    compiler.compiled(variant, compiler.target_for(capability))


if __name__ == "__main__":
    main(every_variant())
