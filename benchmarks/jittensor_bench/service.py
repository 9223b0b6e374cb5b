"""Varied calls in a new process, each timed alone, to show the stalls that a best time hides."""

import json
import math
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import jittensor as jt
from jittensor_bench import processes
from jittensor_bench.draw import COMMON_DTYPES, Draw
from jittensor_bench.measure import OURS, WRONG_RESULT, Result
from jittensor_bench.programs import PROGRAMS
from jittensor_bench.routines import Arguments, Routine
from jittensor_bench.small import SMALL

STALL_SECONDS = 0.02
RANDOM_CALLS = 20_000
LIMIT_SECONDS = 30
MOST_ITEMS = 1 << 18  # A call of this size is still far quicker than a stall.
DTYPES = (
    *COMMON_DTYPES,
    *("bool", "int8", "int16", "uint16", "uint32", "uint64", "bfloat16", "complex64", "complex128"),
)

Requests = Iterator[tuple[Routine, Arguments]]


def random_calls(scale: float, seed: int) -> Requests:
    """Yield calls of any function and dtype. The scale sets their number, and not their size."""
    import ml_dtypes  # noqa: F401 (registers bfloat16 by name)

    draw, routines = Draw(seed, 1, DTYPES, MOST_ITEMS), list(SMALL.values())
    for routine in draw.choices(routines, k=math.ceil(RANDOM_CALLS * scale)):
        yield routine, routine.draw(draw)


def first_calls(scale: float, seed: int) -> Requests:
    """Yield one call of each of the programs, and seven more that image code commonly makes."""
    draw = Draw(seed, 1)
    frame, maps = draw.array(480, 640, 3, dtype="uint8"), draw.array(2, 64, 28, 28)
    letterbox = SMALL["pad_constant"]._replace(
        ours=lambda x: jt.pad(x, ((80, 80), (0, 0), (0, 0)), value=114),
        numpy=lambda x: np.pad(x, ((80, 80), (0, 0), (0, 0)), constant_values=114),
    )
    calls = [(routine, routine.draw(draw)) for routine in PROGRAMS.values()] + [
        (SMALL["flip"], (frame, -1)),
        (SMALL["select"], (frame, 2, 1)),
        (letterbox, (frame,)),
        (SMALL["to_layout"], (maps,)),
        (SMALL["to_blocked"], (maps[0],)),
        (SMALL["pad_reflect"], (maps[0], 1, 1, 1, 1)),
        (SMALL["convert"], (maps, np.dtype("float16"))),
    ]
    yield from calls[: math.ceil(len(calls) * scale)]


LOADS = {"random_calls": random_calls, "first_calls": first_calls}


def measure(scale: float, seed: int, name: str, peers: Sequence[str], budget: float) -> Result:
    """Run a load with jittensor, and with NumPy to show the machine's own stalls and memory."""
    result, limit = Result(name), max(budget, LIMIT_SECONDS * min(scale, 1))
    for side in [OURS, *(["numpy"] if "numpy" in peers else [])]:
        process = processes.python(
            "-m",
            __name__,
            json.dumps([name, side, scale, seed, limit]),
            PYTHONPATH=os.pathsep.join(sys.path),  # A checkout adds this package at run time.
        )
        process.check_returncode()
        if figures := json.loads(process.stdout):
            result.figures[side] = figures
            result.seconds[side] = figures["seconds"] / figures["calls"]
        else:
            result.failures[side] = WRONG_RESULT
    return result


def serve(name: str, side: str, scale: float, seed: int, limit: float) -> dict[str, float] | None:
    """Serve a load until it ends or `limit` seconds pass. Return None at a wrong result."""
    times, deadline = [], time.perf_counter() + limit
    for routine, arguments in LOADS[name](scale, seed):
        function = routine.ours if side == OURS else routine.numpy
        start = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
        if side == OURS and not routine.is_right(result, arguments):
            return None
        if time.perf_counter() > deadline:
            break
    return summarise(times) | _peak_memory()


def summarise(times: Sequence[float]) -> dict[str, float]:
    stalls = [seconds for seconds in times if seconds > STALL_SECONDS]
    return {
        "calls": len(times),
        "seconds": sum(times),
        "stalls": len(stalls),
        "stalled_seconds": sum(stalls),
        "p999_seconds": float(np.quantile(times, 0.999, method="inverted_cdf")),
    }


def _peak_memory() -> dict[str, float]:
    """Read Linux's own record, since `getrusage` starts from the size of the parent process."""
    if sys.platform != "linux":
        return {}
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return {"resident_bytes": int(kibibytes) << 10}


if __name__ == "__main__":
    print(json.dumps(serve(*json.loads(sys.argv[1]))))
