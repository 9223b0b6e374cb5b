"""Checks every function on a GPU against NumPy, with no test tools, and goes on after a failure.

From a checkout: `python -m tests.cuda.smoke [SCALE]`. Where PyTorch has CUDA, its tensors are
checked too.
"""

import sys
import traceback
from importlib.util import find_spec

from jittensor_bench import suites
from jittensor_bench.cpu import import_torch

SUITES = ("small", "moves", "weights", "programs", "in_place")


def outcome(case, name, peers):
    try:
        return "WRONG" if case(name, peers, 0).is_wrong else "right"
    except ModuleNotFoundError as error:
        return f"needs {error.name}"
    except Exception:
        traceback.print_exc(file=sys.stdout)
        return "FAILED"


def main(scale=0.1, names=SUITES):
    failed = False
    peers = ["torch"] if find_spec("torch") and import_torch().cuda.is_available() else []
    for suite in names:
        for name, case in suites.cases(suite, suites.Settings("cuda", float(scale))).items():
            ending = outcome(case, name, peers)
            print(f"{suite} {name}: {ending}", flush=True)
            failed |= ending.isupper()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
