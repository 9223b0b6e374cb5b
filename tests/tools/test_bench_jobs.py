"""The suite of whole jobs, which runs the scripts of `examples/`."""

import sys

import numpy as np

import jittensor as jt
from jittensor._cli.main import main
from jittensor_bench import jobs
from tests.tools.checkout import ROOT

AUDIO = ["bench", "jobs", "-k", "wav", "--scale", "1e-3", "--seconds", "1e-4"]
EXAMPLES = ["--examples", str(ROOT / "examples")]


def test_a_job_is_timed_beside_its_plain_version(capsys):
    path = list(sys.path)
    assert main([*AUDIO, *EXAMPLES]) == 0
    printed = capsys.readouterr().out
    assert "plain code" in printed
    assert "Every result is right (1 checked" in printed
    assert sys.path == path


def test_a_wrong_job_fails_the_run(monkeypatch, capsys):
    monkeypatch.setattr(jt, "permute", lambda x, dims, **_: x.T.astype(np.float32))
    assert main([*AUDIO, *EXAMPLES]) == 1
    assert "WRONG RESULTS: wav_to_planar_floats" in capsys.readouterr().out


def test_a_job_without_its_script_says_so(tmp_path, capsys):
    assert main([*AUDIO, "--examples", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "run this in a clone, or pass --examples" in printed
    assert "(0 checked" in printed


def test_a_job_without_its_package_names_it(tmp_path, monkeypatch):
    (tmp_path / "lacking.py").write_text("import no_such_package")
    monkeypatch.setitem(jobs.JOBS, "lacking", ("lacking", None))
    result = jobs.measure(tmp_path, 1, "lacking", [], 0)
    assert result.failures == {jobs.SETUP: "it needs the package no_such_package"}
