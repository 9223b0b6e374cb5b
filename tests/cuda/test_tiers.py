"""Runs the tests that need a GPU in processes where something stands in for one."""

import shutil
import subprocess
import sys

import pytest

from jittensor_kernels.backend import DeviceError
from jittensor_kernels.cuda import runtime
from tests.cuda.moves import ROOT, environment, only

VALUES = [
    f"tests/cuda/test_{name}.py"
    for name in ("moves", "conversions", "tensors", "indices", "quantized", "elementwise")
]
DRIVER = [f"tests/cuda/test_{name}.py" for name in ("driver", "other_gpus", "streams", "graphs")]
MODEL_MOVES = [f"tests/api/test_{name}.py" for name in ("model_moves", "in_place")] + [
    " ".join(
        f"tests/ops/test_{name}.py"
        for name in ("roll", "tile", "repeat", "repeat_interleave", "index_copy")
    )
]
HOST = only(None, "hardware")


def run_pytest(*arguments, **variables):
    pytest.importorskip("numba_cuda")
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *arguments]
    run = subprocess.run(
        command, cwd=ROOT, env=environment(**variables), capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr[-2000:]
    assert " passed" in run.stdout.splitlines()[-1], run.stdout[-2000:]


@HOST
@pytest.mark.parametrize(
    "paths", [VALUES[:1], pytest.param(VALUES[1:], marks=pytest.mark.slow)], ids=["moves", "others"]
)
def test_values_in_the_simulator(paths):
    run_pytest(*paths, NUMBA_ENABLE_CUDASIM="1")


@pytest.mark.slow
@HOST
def test_the_api_in_the_simulator():
    run_pytest(
        "tests/api",
        "tests/ops",
        "tests/interop/test_protocols.py",
        "-k",
        "cuda",
        NUMBA_ENABLE_CUDASIM="1",
    )


@pytest.mark.slow
@only(None)
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")
@pytest.mark.parametrize("path", VALUES + DRIVER + MODEL_MOVES)
def test_on_the_fake_driver(path):
    run_pytest("-p", "tests.cuda.fake.plugin", *path.split(), "-k", "cuda")


@only(None)
def test_without_a_gpu_the_error_says_what_is_missing():
    with pytest.raises(DeviceError, match=r"numba-cuda package|NVIDIA driver|no GPU is visible"):
        runtime.gpu(0)


def test_without_the_package_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(DeviceError, match="install jittensor with its cuda13 extra"):
        runtime._platform.__wrapped__()
