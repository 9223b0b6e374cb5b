"""A transpose of a Dask array, beside Dask's own made contiguous.

Run as `python -m benchmarks.dask_arrays`, it prints every case.
"""

from importlib.util import find_spec
from typing import Any

import numpy as np

import jittensor as jt
from jittensor_bench.timing import best_seconds, wall_clock

from .suites import SCALE, SECONDS, SKIPPED

CASES = {
    "matrix": ("float32", (8192, 8192), (2048, 2048), (1, 0)),
    "images": ("uint8", (64, 1080, 1920, 3), (4, -1, -1, -1), (0, 3, 1, 2)),
    "volume": ("uint16", (512, 512, 512), (256, 256, 256), (2, 1, 0)),
    "small_chunks": ("float32", (4096, 4096), (128, 128), (1, 0)),
}
"""The dtype, shape, chunks and order of axes."""


def track_transpose(case: str, contender: str) -> float:
    """Time the graph and its run on Dask's threads, from chunks in memory to chunks in memory."""
    if not find_spec("dask"):
        return SKIPPED
    import dask.array as da

    dtype, (length, *rest), chunks, dims = CASES[case]
    shape = (max(round(length * SCALE), 1), *rest)
    noise = da.random.default_rng(0).integers(0, 256, shape, "uint8", chunks=chunks)
    x = noise.astype(dtype).persist()

    def transposed() -> Any:
        if contender == "dask":
            return x.transpose(dims).map_blocks(np.ascontiguousarray).persist()
        return jt.permute(x, dims).persist()

    assert (transposed() == x.transpose(dims)).all().compute()
    return best_seconds(transposed, wall_clock, SECONDS)


vars(track_transpose).update(
    params=[list(CASES), ["jittensor", "dask"]],
    param_names=["case", "contender"],
    pretty_name="transpose a Dask array",
    unit="seconds",
)

if __name__ == "__main__":
    if not find_spec("dask"):
        raise SystemExit('this benchmark needs Dask: pip install ".[dask]"')
    for name in CASES:
        ours, theirs = track_transpose(name, "jittensor"), track_transpose(name, "dask")
        print(f"{name:14}{ours * 1e3:7.0f} ms, Dask {theirs * 1e3:5.0f} ms: {theirs / ours:.1f}x")
