"""Checks and times every contender on one case, and compares them over a suite."""

import statistics
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from jittensor_bench.timing import Action, Trial, best_seconds, wait_until_idle, wall_clock

OURS = "jittensor"
OURS_ON_TORCH = "jittensor on torch"
PLAIN = "plain"
BEST_PEER = "best peer"
WRONG_RESULT = "the result differs from NumPy's"


class WrongResultError(Exception):
    """A contender's result differs from NumPy's."""


@dataclass
class Result:
    name: str
    nbytes: int = 0
    """Bytes read plus written, or 0 where only latency matters."""
    baseline: str | None = None
    first_seconds: float | None = None
    """The time of jittensor's first call, which may compile."""
    peak_bytes: int | None = None
    """The most that one of jittensor's later calls allocated, a new result included."""
    seconds: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Why a contender that has the operation has no time."""
    figures: dict[str, dict[str, float]] = field(default_factory=dict)
    """Each contender's stalls and memory, where a case measures them."""

    @property
    def is_wrong(self) -> bool:
        return OURS in self.failures or OURS_ON_TORCH in self.failures

    @property
    def best_peer(self) -> str | None:
        """The peer that does best against jittensor."""
        peers = [name for name in self.seconds if name not in (OURS, OURS_ON_TORCH, self.baseline)]
        return min(peers, key=lambda peer: self.speedup(peer) or self.seconds[peer], default=None)

    def gigabytes_per_second(self, contender: str) -> float | None:
        return self.nbytes / self.seconds[contender] / 1e9 if contender in self.seconds else None

    def speedup(self, rival: str) -> float | None:
        """Return how many times as fast as `rival` jittensor is, on the same kind of array."""
        rival = (self.best_peer or "") if rival == BEST_PEER else rival
        is_paired = rival == "torch" and OURS_ON_TORCH in {*self.seconds, *self.failures}
        ours = self.seconds.get(OURS_ON_TORCH if is_paired else OURS)
        return self.seconds[rival] / ours if ours and rival in self.seconds else None


Case = Callable[[str, Sequence[str], float], Result]
"""`case(name, peers, budget)` makes its data, then checks and times every contender."""


def measure(name: str, trial: Trial, peers: Sequence[str], budget: float) -> Result:
    """Time jittensor, `peers` and the baseline, for at least `budget` seconds an idiom."""
    (ours,) = trial.calls(OURS)
    result = Result(name, trial.nbytes, trial.baseline, wall_clock(ours, 1), _peak_bytes(ours))
    del ours  # On a GPU it holds memory.
    for contender in [OURS, *peers, *filter(None, [trial.baseline])]:
        try:
            if seconds := checked_seconds(trial, contender, budget):
                result.seconds[contender] = seconds
                wait_until_idle()
        except Exception as error:
            # A peer may lack a dtype or a compiler. The report says so, and the run goes on.
            if contender == OURS and not isinstance(error, WrongResultError):
                raise
            reason = str(error).strip().partition("\n")[0]
            result.failures[contender] = f"{type(error).__name__}: {reason}"
    return result


def mean_speedups(results: Sequence[Result]) -> dict[str, float]:
    """Return the geometric mean of the speed-up over each rival, on the cases that it ran."""
    rivals = dict.fromkeys(
        name for result in results for name in result.seconds if name not in (OURS, OURS_ON_TORCH)
    )
    speedups = {
        rival: [ratio for result in results if (ratio := result.speedup(rival))]
        for rival in [*rivals, BEST_PEER]
    }
    return {
        rival: statistics.geometric_mean(ratios) for rival, ratios in speedups.items() if ratios
    }


def checked_seconds(trial: Trial, contender: str, budget: float) -> float | None:
    """Check and time each of a contender's idioms, and return the best time if it has any."""
    times = []
    for call in trial.calls(contender):
        if contender == trial.baseline:
            call()
        elif not trial.is_right(call):
            raise WrongResultError(WRONG_RESULT)
        times.append(best_seconds(call, trial.clock, budget))
    return min(times, default=None)


def _peak_bytes(call: Action) -> int:
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
