"""The one timing loop, and what it is given to time."""

import time
import timeit
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Action = Callable[[], Any]
Clock = Callable[[Action, int], float]
"""`clock(call, count)` returns the seconds that `count` calls take."""

MIN_SAMPLES = 3
SAMPLE_SECONDS = 1e-3  # Quicker calls are timed in batches this long.
IDLE_WINDOW = 0.01  # Other threads' CPU time advances only at the scheduler's tick.
IDLE_TRIES = 50


def wall_clock(call: Action, count: int) -> float:
    return timeit.timeit(call, number=count)


class Trial(NamedTuple):
    """A case with its data, ready to run."""

    calls: Callable[[str], Sequence[Action]]
    """Sets up a contender: one call for each of its idioms, or none if it lacks the operation."""
    is_right: Callable[[Action], bool]
    """Runs a call once and checks its result."""
    nbytes: int = 0
    """Bytes read plus written, or 0 where only latency matters."""
    baseline: str | None = None
    """A contender that gives a yardstick rather than the result, such as a contiguous copy."""
    clock: Clock = wall_clock


def best_seconds(call: Action, clock: Clock, budget: float) -> float:
    """Return the time of a warmed-up call, as the best of the samples that fit in `budget`."""
    deadline = time.perf_counter() + budget
    once = clock(call, 1)
    count = max(1, int(SAMPLE_SECONDS / once))
    samples = [once] if count == 1 else []
    while len(samples) < MIN_SAMPLES or time.perf_counter() < deadline:
        samples.append(clock(call, count) / count)
    return min(samples)


def wait_until_idle() -> None:
    """Let the last contender's worker threads stop spinning, so that they slow nobody else."""
    for _ in range(IDLE_TRIES):
        before = time.process_time()
        time.sleep(IDLE_WINDOW)
        if time.process_time() - before < IDLE_WINDOW / 10:
            return
