"""Permutes within the input's own memory, beside `fastremap` and our own permute into a copy."""

from functools import partial

import jittensor as jt
from jittensor_bench import data
from jittensor_bench.data import Array
from jittensor_bench.measure import OURS
from jittensor_bench.routines import HOST, Place
from jittensor_bench.timing import Action, Trial, wall_clock
from jittensor_bench.transforms import resized
from jittensor_bench.workloads import Shape

COPY = "copy"

REVERSALS = {
    "transpose_f32": ((4000, 5000), "float32"),
    "transpose_primes_f32": ((4001, 5003), "float32"),
    "fortran_to_c_u16": ((500, 400, 300), "uint16"),
}
"""The shape in memory and the dtype of arrays whose axes are reversed."""


def trial(shape: Shape, dtype: str, scale: float, place: Place = HOST) -> Trial:
    original = data.random_array(resized(shape, scale), dtype)
    x = place.arrays(original.copy())
    out, dims = x.reshape(x.shape[::-1]), tuple(range(x.ndim))[::-1]

    def calls(contender: str) -> list[Action]:
        if contender == "fastremap":
            import fastremap

            return [lambda: fastremap.ascontiguousarray(x.T)]
        own: dict[str, list[Action]] = {
            OURS: [partial(jt.permute, x, dims, out=out)],
            "numpy": [partial(_assigned, out, x.T)],
            COPY: [partial(jt.permute, x, dims)],
        }
        return own.get(contender, [])

    def is_right(call: Action) -> bool:
        x[...] = place.arrays(original)
        return data.matches(place.fetch(call()), original.T.copy(), 0)

    def clock(call: Action, count: int) -> float:
        place.wait()
        return wall_clock(call, count) + wall_clock(place.wait, 1)

    return Trial(calls, is_right, 2 * x.nbytes, COPY, clock)


def _assigned(out: Array, x: Array) -> Array:
    """NumPy sees the overlap, and goes through a whole copy."""
    out[...] = x
    return out
