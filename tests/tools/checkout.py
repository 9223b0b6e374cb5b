"""The checkout: its sample models, and running its programs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE_PATH = os.pathsep.join([str(ROOT), str(ROOT / "kernels")])


def shared_model(name):
    path = ROOT.parent / "shared" / "models" / name
    if not path.exists():
        pytest.skip(f"there is no sample model at {path}")
    return path


def copy_packages(site):
    """Put a copy of our packages in the folder `site`, without their kernels, and return it."""
    for name in "jittensor", "kernels/jittensor_kernels", "benchmarks/jittensor_bench":
        package = ROOT / name
        shutil.copytree(package, site / package.name, ignore=shutil.ignore_patterns("shipped"))
    return site


def run_python(*arguments, **variables):
    """Run Python on the checkout, in a process of its own, and return how it ended."""
    environment = os.environ | {"PYTHONPATH": SOURCE_PATH} | variables
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def output_of(*arguments, **variables):
    process = run_python(*arguments, **variables)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout
