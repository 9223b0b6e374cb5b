"""The tests that the installed NumPy ships, with `jittensor.numpy` in its place."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

FILES = {
    "lib": "arraypad shape_base function_base",
    "_core": "api shape_base item_selection numeric multiarray nep50_promotions regression",
}


@pytest.mark.slow
@pytest.mark.parametrize("package", FILES)
def test_numpys_own_tests_pass(package, tmp_path):
    folder = Path(np.__file__).parent / package / "tests"
    files = [folder / f"test_{name}.py" for name in FILES[package].split()]
    plugins = "-p", "tests.numpy_users.replacing", "-p", "no:cacheprovider"
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "not slow", *plugins, *files],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    print(run.stdout[-6000:], run.stderr)
    assert run.returncode == 0
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 100
    assert int(re.search(r"(\d+) calls ran in the kernels", run.stdout)[1]) > 100
