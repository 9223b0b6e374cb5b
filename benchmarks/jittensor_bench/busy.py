"""The mean time of a mid-sized call while other processes keep every core busy.

A worker thread that loses its core keeps the caller waiting. That is rare and long, so it shows in
the mean and never in the best time.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import jittensor as jt
from jittensor_bench import data
from jittensor_bench.measure import OURS, WRONG_RESULT, Result
from jittensor_bench.programs import PROGRAMS
from jittensor_bench.timing import Action
from jittensor_bench.transforms import resized

ONE_THREAD = "one thread"
LEAST_SECONDS = 2
TURNS = 8  # The sides alternate, so that a change in the machine's speed falls on both.
# A spinner ends by itself this long after it is needed, in case this process is killed.
SPARE_SECONDS = 30
SPIN = """
import sys, time
end = time.monotonic() + float(sys.argv[1])
print(flush=True)
while time.monotonic() < end:
    pass
"""


def measure(scale: float, name: str, _: Sequence[str], budget: float) -> Result:
    """Time a 224x224 `normalize` on the current number of threads, and on one."""
    routine, threads = PROGRAMS["normalize_crops"], jt.get_num_threads()
    image = data.random_array((*resized((224, 224), scale), 3), "uint8")
    span, counts = max(budget, LEAST_SECONDS * min(scale, 1)), {OURS: threads, ONE_THREAD: 1}
    means: dict[str, list[float]] = {side: [] for side in counts}
    try:
        for count in counts.values():
            jt.set_num_threads(count)
            if not routine.is_right(routine.ours(image), (image,)):
                return Result(name, failures={OURS: WRONG_RESULT})
        with busy_cores(len(counts) * span + SPARE_SECONDS):
            for side in [*counts] * TURNS:
                jt.set_num_threads(counts[side])
                means[side].append(mean_seconds(lambda: routine.ours(image), span / TURNS))
    finally:
        jt.set_num_threads(threads)
    # Turns are equally long, so this is the whole time over the whole number of calls.
    seconds = {side: statistics.harmonic_mean(turns) for side, turns in means.items()}
    return Result(name, baseline=ONE_THREAD, seconds=seconds)


@contextmanager
def busy_cores(seconds: float) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Keep a process spinning for each core that this one may use, for `seconds` at most."""
    cores = os.sched_getaffinity(0) if sys.platform == "linux" else range(os.cpu_count() or 1)
    with ExitStack() as stack:
        spinners = []
        for core in cores:
            command = [sys.executable, "-I", "-S", "-c", SPIN, str(seconds)]
            spinners.append(stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)))
            stack.callback(spinners[-1].kill)
            if sys.platform == "linux":  # Or two may share a core, and leave another free.
                os.sched_setaffinity(spinners[-1].pid, {core})
        for spinner in spinners:
            assert spinner.stdout
            spinner.stdout.readline()
        yield spinners


def mean_seconds(call: Action, span: float) -> float:
    """Return the mean time of the calls that fill `span` seconds."""
    start, count, elapsed = time.perf_counter(), 0, 0.0
    while not count or elapsed < span:
        call()
        count, elapsed = count + 1, time.perf_counter() - start
    return elapsed / count
