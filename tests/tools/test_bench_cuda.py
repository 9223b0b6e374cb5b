"""`bench --device cuda`: against a GPU that the CPU plays, and a real one where there is one."""

import functools
import json
import math
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pytest

import jittensor as jt
from jittensor._cli.main import main
from jittensor_bench import cuda, routines
from tests.tools.checkout import output_of, run_python

L2_BYTES = 1 << 20
BENCH = ["bench", "--device", "cuda", "--seconds", "1e-4"]


class FakeDeviceArray(np.ndarray):
    """Plays CuPy's array."""

    def get(self):
        return np.array(self)


@pytest.fixture
def fake_gpu(monkeypatch):
    torch = pytest.importorskip("torch")
    gpu = SimpleNamespace(name="Fake", l2_bytes=L2_BYTES, synchronize=int)
    cupy = SimpleNamespace(
        __spec__=ModuleSpec("cupy", None),
        asarray=lambda x: x.copy().view(FakeDeviceArray),
        copyto=np.copyto,
        empty=lambda shape, dtype: np.empty(shape, dtype).view(FakeDeviceArray),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(cuda, "gpu", lambda: gpu)
    monkeypatch.setattr(cuda, "event_clock", cuda.wall_clock)
    monkeypatch.setattr(cuda, "_plain_copy", lambda nbytes: np.empty(nbytes, np.uint8).copy)
    monkeypatch.setattr(cuda, "_import_torch", lambda: torch)
    monkeypatch.setattr(cuda, "_to_tensor", lambda x: jt.Tensor(x.copy()))
    monkeypatch.setattr(torch.Tensor, "cuda", torch.Tensor.clone)
    # Dynamo still has to trace the whole idiom; only the code generator is left out.
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="eager"))


def check_record(path, l2_bytes):
    suites = json.loads(path.read_text())["suites"]
    (permute,), (planned,) = suites["everyday"]["cases"], suites["calls"]["cases"]
    assert permute["failures"] == planned["failures"] == {}
    assert permute["nbytes"] >= 2 * cuda.L2_MULTIPLE * l2_bytes
    assert 0 < planned["seconds"]["jittensor"] < math.inf
    return permute["seconds"].keys()


@pytest.mark.usefixtures("fake_gpu")
def test_every_contender_runs_on_data_larger_than_l2(tmp_path, capsys):
    path = tmp_path / "results.json"
    assert main([*BENCH, "-k", "one_map|planned", "--json", str(path)]) == 0
    assert check_record(path, L2_BYTES) == {"jittensor", "torch", "torch.compile", "cupy", "copy"}
    assert "on Fake" in capsys.readouterr().out


@pytest.mark.usefixtures("fake_gpu")
def test_the_other_cuda_suites_run(capsys):
    names = "nchw16c_50|stereo|^00"
    options = ["-k", names, "--scale", "1e-3", "--allocate"]
    assert main([*BENCH, "views", "everyday", "sweep", *options]) == 0
    assert "failed" not in capsys.readouterr().out


@pytest.mark.usefixtures("fake_gpu")
@pytest.mark.parametrize("suite", ["programs", "small", "joins", "moves", "weights", "in_place"])
def test_the_suites_of_a_model_run_beside_pytorch(suite, capsys, monkeypatch):
    monkeypatch.setattr(routines, "wait_until_idle", lambda: None)
    assert main([*BENCH, suite, "--scale", "1e-3"]) == 0
    assert "failed" not in capsys.readouterr().out


@pytest.mark.parametrize("simulated", ["0", "1"])
def test_no_gpu_is_a_clear_error(simulated):
    process = run_python(
        "-m", "jittensor", *BENCH, CUDA_VISIBLE_DEVICES="", NUMBA_ENABLE_CUDASIM=simulated
    )
    assert (process.returncode, process.stdout) == (2, "")
    assert process.stderr.startswith("python -m jittensor bench: error: ")
    assert "CUDA" in process.stderr.upper()


def test_on_a_real_gpu(tmp_path):
    try:
        l2_bytes = cuda.gpu().l2_bytes
    except jt.DeviceError as error:
        pytest.skip(str(error))
    path = tmp_path / "results.json"
    output_of("-m", "jittensor", *BENCH, "-k", "one_map|planned", "--json", path)
    assert {"jittensor", "copy"} <= check_record(path, l2_bytes)
