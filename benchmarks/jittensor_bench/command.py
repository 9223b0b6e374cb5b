"""`python -m jittensor bench`: chooses the cases, runs them and reports."""

import argparse
import dataclasses
import json
import math
import re
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jittensor as jt
from jittensor_bench import cuda, suites
from jittensor_bench.measure import Case, Result, mean_speedups

# Each device's peers, with the modules that they need.
PEERS = {
    "cpu": {
        "numpy": ["numpy"],
        "torch": ["torch"],
        "gguf": ["gguf"],
        "onnxruntime": ["onnxruntime", "onnx"],
        "jax": ["jax"],
        "opencv": ["cv2"],
        "fastremap": ["fastremap"],
        "numba": ["numba"],
        "numexpr": ["numexpr"],
        "inductor": ["torch"],
    },
    "cuda": {"torch": ["torch"], "torch.compile": ["torch"], "cupy": ["cupy"]},
}
DEFAULT_PEERS = {"cpu": ["numpy", "torch"], "cuda": list(PEERS["cuda"])}
DEFAULT_SUITES = {
    "cpu": ["everyday", "fused", "programs"],
    "cuda": ["everyday", "programs", "calls"],
}
RECORDED_OPTIONS = ("device", "seed", "scale", "seconds", "allocate", "read", "own_copy")

Cases = dict[str, Case]


class UsageError(Exception):
    """The options ask for something that cannot be run."""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "suites:\n" + "\n".join(
        f"  {k:<12}{v.purpose}" for k, v in suites.SUITES.items()
    )
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add(
        "suites",
        nargs="*",
        metavar="SUITE",
        help="listed below, or all (default: everyday fused programs)",
    )
    add("-k", "--filter", default="", metavar="REGEX", help="run only cases with a matching name")
    add("--peers", metavar="LIST", help=f"all, none, or some of {','.join(PEERS['cpu'])}")
    add("--device", choices=list(PEERS), default="cpu")
    add("--threads", type=int, help="for every contender (default: jittensor's own count)")
    add("--seed", type=int, default=0, help="draw other shapes (default: 0)")
    add("--scale", type=_positive, default=1, help="multiply every tensor's size by this")
    add("--seconds", type=_positive, default=0.05, help="least time per timing (default: 0.05)")
    add("--allocate", action="store_true", help="make a new result rather than write into out=")
    add("--read", action="store_true", help="also time reading each copy's result")
    add("--own-copy", action="store_true", help="let the plain copy be jt.copy where it is faster")
    add("--examples", type=Path, default="examples", metavar="DIR", help="the scripts of jobs")
    add("--json", type=Path, metavar="FILE", help="also write the results here")


def run(options: argparse.Namespace, describe_machine: Callable[[], dict[str, str]]) -> int:
    """Run the benchmark, and return 1 if any of jittensor's results was wrong."""
    start = time.perf_counter()
    try:
        chosen, peers = _choose_cases(options), _choose_peers(options.peers, options.device)
        if options.threads is not None:
            jt.set_num_threads(options.threads)
        machine = describe_machine() | (
            {"gpu": cuda.gpu().name} if options.device == "cuda" else {}
        )
        if options.json:
            options.json.touch()  # Fail now rather than after the run.
    except (ValueError, OSError, re.error) as error:
        raise UsageError(error) from error
    where = machine.get("gpu") or f"{machine['cpu']}, threads: {machine['threads']}"
    print(f"jittensor {jt.__version__} on {where}")
    print("GB/s counts bytes read plus written. A bare speed-up is over the fastest peer.")
    results = {
        suite: _run_suite(suite, cases, peers, options.seconds) for suite, cases in chosen.items()
    }
    if options.json:
        options.json.write_text(json.dumps(_record(options, machine, results), indent=1) + "\n")
    everything = [result for suite in results.values() for result in suite]
    checked = sum(bool(result.seconds) or result.is_wrong for result in everything)
    wrong = [result.name for result in everything if result.is_wrong]
    verdict = f"WRONG RESULTS: {', '.join(wrong)}" if wrong else "Every result is right"
    print(f"\n{verdict} ({checked} checked in {time.perf_counter() - start:.0f} s).")
    return 1 if wrong else 0


def installed_peers(device: str) -> list[str]:
    return [peer for peer, modules in PEERS[device].items() if all(map(find_spec, modules))]


def _run_suite(name: str, cases: Cases, peers: list[str], budget: float) -> list[Result]:
    suite = suites.SUITES[name]
    peers = [peer for peer in peers if peer in suite.peers]
    table = suite.table(list(cases), peers)
    print(f"\n{name}: {suite.purpose}\n{table.header()}", flush=True)
    results = []
    for number, (label, case) in enumerate(cases.items(), 1):
        results.append(case(label, peers, budget))
        print(table.row(number, results[-1]), flush=True)
    for line in table.summary(results):
        print(line)
    return results


def _choose_cases(options: argparse.Namespace) -> dict[str, Cases]:
    names = options.suites or DEFAULT_SUITES[options.device]
    if names == ["all"]:
        names = suites.CUDA_SUITES if options.device == "cuda" else suites.SUITES
    settings = suites.Settings(
        options.device,
        options.scale,
        options.seed,
        allocates=options.allocate,
        reads=options.read,
        own_copy=options.own_copy,
        examples=options.examples,
    )
    chosen = {}
    for suite in names:
        cases = suites.cases(suite, settings)
        if matching := {k: case for k, case in cases.items() if re.search(options.filter, k)}:
            chosen[suite] = matching
    if not chosen:
        raise ValueError(f"no case in {', '.join(names)} has a name matching {options.filter!r}")
    return chosen


def _choose_peers(text: str | None, device: str) -> list[str]:
    known = PEERS[device]
    installed = installed_peers(device)
    if text is None:
        return [peer for peer in DEFAULT_PEERS[device] if peer in installed]
    if text in ("all", "none"):
        return installed if text == "all" else []
    peers = text.split(",")
    for peer in peers:
        if peer not in known:
            raise ValueError(f"unknown peer {peer!r}; on {device} there are {', '.join(known)}")
        if peer not in installed:
            raise ValueError(f"peer {peer!r} needs {' and '.join(known[peer])} to be installed")
    return peers


def _record(
    options: argparse.Namespace, machine: dict[str, str], results: dict[str, list[Result]]
) -> dict[str, Any]:
    return {
        "machine": machine,
        "options": {key: getattr(options, key) for key in RECORDED_OPTIONS},
        "suites": {
            suite: {
                "speedups": mean_speedups(cases),
                "cases": [dataclasses.asdict(case) for case in cases],
            }
            for suite, cases in results.items()
        },
    }


def _positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be a positive number, not {text}")
    return float(text)
