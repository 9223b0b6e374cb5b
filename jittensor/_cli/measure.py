"""Checks and times every contender on one case, and compares them over a suite."""

import statistics
import time
import tracemalloc
from collections.abc import Sequence
from dataclasses import dataclass, field

from jittensor._cli.timing import Call, Trial, best_seconds, wait_until_idle

OURS = "jittensor"
BEST_PEER = "best peer"


class WrongResultError(Exception):
    """A contender's result differs from NumPy's."""


@dataclass
class Result:
    name: str
    nbytes: int
    """Bytes read plus written, or 0 where only latency matters."""
    baseline: str | None
    seconds: dict[str, float] = field(default_factory=dict)
    first_seconds: float = 0
    """jittensor's first call, which plans and may compile."""
    peak_bytes: int = 0
    """The most that one of jittensor's later calls allocated, a new result included."""
    failures: dict[str, str] = field(default_factory=dict)
    """Why a contender that has the operation has no time."""

    @property
    def best_peer(self) -> str | None:
        peers = [name for name in self.seconds if name not in (OURS, self.baseline)]
        return min(peers, key=self.seconds.__getitem__, default=None)

    def speedup(self, rival: str) -> float | None:
        """Return how many times as fast as `rival` jittensor is, if both have a time."""
        theirs = self.seconds.get((self.best_peer or "") if rival == BEST_PEER else rival)
        return theirs / self.seconds[OURS] if theirs and OURS in self.seconds else None


def measure(name: str, trial: Trial, peers: Sequence[str], budget: float) -> Result:
    """Time jittensor, `peers` and the baseline, for at least `budget` seconds an idiom."""
    result = Result(name, trial.nbytes, trial.baseline)
    for contender in [OURS, *peers, *filter(None, [trial.baseline])]:
        try:
            _measure_contender(result, trial, contender, budget)
        except Exception as error:
            # A peer may lack a dtype or a compiler. The report says so, and the run goes on.
            if contender == OURS and not isinstance(error, WrongResultError):
                raise
            reason = str(error).strip().partition("\n")[0]
            result.failures[contender] = f"{type(error).__name__}: {reason}"
    return result


def mean_speedups(results: Sequence[Result]) -> dict[str, float]:
    """Return the geometric mean of the speed-up over each rival, on the cases that it ran."""
    rivals = dict.fromkeys(name for result in results for name in result.seconds if name != OURS)
    speedups = {
        rival: [ratio for result in results if (ratio := result.speedup(rival))]
        for rival in [*rivals, BEST_PEER]
    }
    return {
        rival: statistics.geometric_mean(ratios) for rival, ratios in speedups.items() if ratios
    }


def _measure_contender(result: Result, trial: Trial, contender: str, budget: float) -> None:
    times = []
    for call in trial.calls(contender):
        if contender == OURS:
            start = time.perf_counter()
            call()
            result.first_seconds = time.perf_counter() - start
            result.peak_bytes = _peak_bytes(call)
        if contender == trial.baseline:
            call()
        elif not trial.is_right(call):
            raise WrongResultError("the result differs from NumPy's")
        times.append(best_seconds(call, trial.clock, budget))
    if times:
        result.seconds[contender] = min(times)
        wait_until_idle()


def _peak_bytes(call: Call) -> int:
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
