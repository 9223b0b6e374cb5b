"""Runs everything that needs a GPU, most telling first, and writes one report.

From a checkout: `python -m tests.cuda.report [REPORT]`. The exit status is 0 if every step passed,
1 if one failed, and otherwise 2: a step ran out of time, or lacked a tool.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE_ROOTS = [str(ROOT / folder) for folder in ("", "kernels", "benchmarks")]
SECONDS = 590

PYTHON = [sys.executable, "-m"]
PYTEST = [*PYTHON, "pytest", "-q", "--tb=short", "--maxfail=5", "-rf"]
SMOKE = [*PYTHON, "tests.cuda.smoke"]
BENCH = [*PYTHON, "jittensor", "bench", "--device", "cuda"]
OPEN_GPU = "from jittensor_kernels.cuda.runtime import gpu; print(gpu(0).name)"
TEST_TOOLS = ("pytest", "hypothesis", "ml_dtypes", "einops")


def tests(*names):
    return [*PYTEST, *(f"tests/cuda/test_{name}.py" for name in names)]


STEPS = [
    (10, ["nvidia-smi"]),
    (20, [*PYTHON, "jittensor", "info"]),
    (20, [sys.executable, "-c", OPEN_GPU]),
    (120, [*PYTHON, "tests.cuda.precompile"]),
    (90, SMOKE),
    (60, [*tests("moves"), "-k", "test_case or dense or like_moves"], *TEST_TOOLS),
    (60, tests("streams", "graphs", "indices", "tensors", "quantized"), *TEST_TOOLS),
    (90, [*BENCH, "everyday", "calls", "--peers", "torch"], "torch"),
    (60, ["compute-sanitizer", "--error-exitcode=1", *SMOKE, "0.01"]),
    (60, [*BENCH, "programs", "moves", "--peers", "torch"], "torch", "einops"),
    (60, [*BENCH, "weights", "--peers", "torch"], "torch", "ml_dtypes"),
    (60, tests("conversions"), *TEST_TOOLS),
    (
        SECONDS,
        [*tests("moves"), "tests/api", "tests/ops", "-k", "cuda and not test_case"],
        *TEST_TOOLS,
    ),
]
"""The most seconds that a command may take, the command, and the modules that it needs."""


def run_step(command, seconds, report):
    """Run a command with its output in the report, and return how it ended."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(SOURCE_ROOTS)}
    try:
        process = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=report, stderr=report, start_new_session=True
        )
    except FileNotFoundError:
        return "not installed"
    try:
        return "FAILED" if process.wait(seconds) else "passed"
    except subprocess.TimeoutExpired:
        return "out of time"
    finally:
        if hasattr(os, "killpg"):  # The sanitizer runs the tests in a child.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()


def main(path="cuda-report.txt", steps=STEPS, seconds=SECONDS):
    deadline, endings = time.monotonic() + seconds, []
    with open(path, "w", buffering=1) as report:
        for limit, command, *needs in steps:
            print(f"\n$ {' '.join(command)}", file=report)
            left = min(limit, deadline - time.monotonic())
            if missing := [name for name in needs if not find_spec(name)]:
                endings.append(f"needs {', '.join(missing)}")
            else:
                endings.append(run_step(command, left, report) if left > 0 else "not reached")
            print(f"[{endings[-1]}]", file=report)
            print(f"{endings[-1]:>13}: {' '.join(command)}", flush=True)
    print(f"{endings.count('passed')} of {len(endings)} steps passed. The report is in {path}")
    return 1 if "FAILED" in endings else 0 if set(endings) == {"passed"} else 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
