import os
import subprocess
import sys

import pytest

from tests.cuda import report


@pytest.mark.slow
def test_the_report_says_how_each_step_ended_and_keeps_to_its_time(tmp_path):
    python, path = [sys.executable, "-S", "-c"], tmp_path / "report.txt"
    steps = [
        (9, [*python, "print(6 * 7)"]),
        (9, [*python, "1 / 0"]),
        (9, [str(tmp_path / "absent")]),
        (9, [*python, "pass"], "numpy", "absent"),
        (99, [*python, "import time; time.sleep(99)"]),
        (9, [*python, "pass"]),
    ]
    assert report.main(path, steps, seconds=5) == 1
    lines = path.read_text().splitlines()
    endings = ["[passed]", "[FAILED]", "[not installed]", "[needs absent]"]
    endings += ["[out of time]", "[not reached]"]
    assert [line for line in lines if line.startswith("[")] == endings
    assert {"42", "ZeroDivisionError: division by zero"} <= set(lines)


@pytest.mark.parametrize(
    ("last", "status"),
    [
        ((9, [sys.executable, "-S", "-c", "pass"]), 0),
        ((0.1, [sys.executable, "-S", "-c", "import time; time.sleep(99)"]), 2),
        ((9, ["a-program-that-is-absent"]), 2),
    ],
)
def test_the_status_is_0_only_if_every_step_passed(tmp_path, last, status):
    steps = [(9, [sys.executable, "-S", "-c", "pass"]), last]
    assert report.main(tmp_path / "report.txt", steps) == status


def test_the_report_starts_in_a_bare_checkout_and_its_steps_find_the_packages(tmp_path):
    modules = "jittensor", "jittensor_kernels", "jittensor_bench"
    check = f"from importlib.util import find_spec; assert all(map(find_spec, {modules}))"
    steps = [(30, [sys.executable, "-S", "-c", check])]
    path = str(tmp_path / "report.txt")
    script = f"from tests.cuda.report import main; raise SystemExit(main({path!r}, {steps}))"
    bare = os.environ | {"PYTHONPATH": ""}
    subprocess.run([sys.executable, "-S", "-c", script], cwd=report.ROOT, env=bare, check=True)
