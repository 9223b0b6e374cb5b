"""The cases of `python -m jittensor bench`, checked and timed by the same code."""

import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jittensor as jt
from jittensor_bench import busy, in_place, jobs, numba_jobs, suites
from jittensor_bench.command import PEERS, installed_peers
from jittensor_bench.measure import OURS, OURS_ON_TORCH, PLAIN, WrongResultError, checked_seconds
from jittensor_kernels.cuda.runtime import is_simulated

SCALE = float(os.environ.get("JITTENSOR_ASV_SCALE", "1"))
SECONDS = 0.25 * min(SCALE, 1)
SETTINGS = suites.Settings(scale=SCALE, examples=Path(__file__).parents[1] / "examples")
SKIPPED = math.nan
USUAL_RIVALS = ("numpy", "torch", "copy")
PAIRS = {OURS: [], "numpy": ["numpy"], OURS_ON_TORCH: ["torch"], "torch": ["torch"]}

Track = Callable[[str, str], float]


def _benchmark(
    name: str, rivals: tuple[str, ...] | None = None, suite: str = "", **changes: Any
) -> Track:
    """Return a suite as one asv benchmark, whose parameters are the case and the contender."""
    suite, settings = suite or name, SETTINGS._replace(**changes)
    cases, device = suites.trials(suite, settings), settings.device

    def track(case: str, contender: str) -> float:
        if contender in PEERS[device] and contender not in installed_peers(device):
            return SKIPPED
        try:
            return checked_seconds(cases[case](), contender, SECONDS) or SKIPPED
        except jt.DeviceError:
            if contender == OURS and len(jt.devices()) > 1 and not is_simulated():
                raise  # There is a GPU, so this is a failure and no skip.
            return SKIPPED

    peers = [peer for peer in PEERS[device] if peer in suites.SUITES[suite].peers]
    return _described(track, name, cases, [OURS, *(rivals or (*peers, "copy"))])


def _whole_cases(
    suite: str, contenders: dict[str, list[str]], figure: str = "", unit: str = "seconds"
) -> Track:
    """Return a suite whose cases time their contenders together. Each comes with its peers."""
    cases = suites.cases(suite, SETTINGS)

    def track(case: str, contender: str) -> float:
        if not {*contenders[contender]} <= {*installed_peers("cpu")}:
            return SKIPPED
        # With no time to fill, every commit runs the same number of the same passes.
        result = cases[case](case, contenders[contender], 0)
        if jobs.SETUP in result.failures:
            return SKIPPED
        if result.failures:
            raise WrongResultError(result.failures)
        return (
            result.figures[contender].get(figure, SKIPPED) if figure else result.seconds[contender]
        )

    return _described(track, f"{suite}_{figure}" if figure else suite, cases, contenders, unit)


def _described(
    track: Track, name: str, cases: Iterable[str], contenders: Iterable[str], unit: str = "seconds"
) -> Track:
    track.__name__ = track.__qualname__ = f"track_{name}"
    vars(track).update(
        params=[list(cases), list(contenders)],
        param_names=["case", "contender"],
        pretty_name=name,
        unit=unit,
    )
    return track


track_everyday = _benchmark("everyday")
track_ttc57 = _benchmark("ttc57")
track_map = _benchmark("map", rivals=USUAL_RIVALS)
track_sweep = _benchmark("sweep", rivals=USUAL_RIVALS)
track_allocating = _benchmark("allocating", USUAL_RIVALS, "everyday", allocates=True)
track_then_read = _benchmark("then_read", USUAL_RIVALS, "everyday", reads=True)
track_views = _benchmark("views", rivals=USUAL_RIVALS)
track_fused = _benchmark("fused", rivals=("numpy", "torch", "opencv", "copy"))
track_mixed = _benchmark("mixed", rivals=("numpy", "torch", "opencv"))
track_in_place = _benchmark("in_place", rivals=("numpy", "fastremap", in_place.COPY))
track_autograd = _benchmark("autograd", rivals=("torch",))
track_weights = _benchmark("weights", rivals=("numpy", "torch", "gguf", "copy"))
track_numpy = _benchmark("numpy", rivals=("numpy",))
track_numba = _benchmark(
    "numba", rivals=("numpy", "torch", "numexpr", "numba", numba_jobs.FROM_PYTHON, "copy")
)
track_calls = _benchmark("calls", rivals=("numpy", "torch", "import numpy", "import numba"))

track_jobs = _whole_cases("jobs", {OURS: [], PLAIN: []})
track_programs = _whole_cases("programs", PAIRS)
track_small = _whole_cases("small", PAIRS)
track_joins = _whole_cases("joins", PAIRS)
track_moves = _whole_cases("moves", PAIRS)
track_busy = _whole_cases("busy", {OURS: [], busy.ONE_THREAD: []})
track_service_stalled_seconds = _whole_cases("service", {OURS: []}, "stalled_seconds")
track_service_p999_seconds = _whole_cases("service", {OURS: []}, "p999_seconds")
track_service_resident_bytes = _whole_cases("service", {OURS: []}, "resident_bytes", "bytes")

track_cuda_everyday = _benchmark("cuda_everyday", None, "everyday", device="cuda")
track_cuda_ttc57 = _benchmark("cuda_ttc57", None, "ttc57", device="cuda")
track_cuda_views = _benchmark("cuda_views", ("torch", "cupy", "copy"), "views", device="cuda")
track_cuda_weights = _benchmark("cuda_weights", ("torch", "copy"), "weights", device="cuda")
track_cuda_calls = _benchmark("cuda_calls", ("torch",), "calls", device="cuda")
