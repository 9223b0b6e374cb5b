"""The suites that start other processes: `busy` and `service`."""

import json
import sys
from types import SimpleNamespace

import pytest

import jittensor as jt
from jittensor._cli.main import main
from jittensor_bench import busy, service
from jittensor_bench.measure import OURS
from jittensor_bench.small import SMALL


def test_spinners_are_reaped_after_an_error():
    running = []

    def interrupted():
        with busy.busy_cores(60) as spinners:
            running.extend(spinner for spinner in spinners if spinner.poll() is None)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert running
    assert all(spinner.returncode not in (None, 0) for spinner in running)


def test_spinners_end_by_themselves():
    with busy.busy_cores(0.01) as spinners:
        assert {spinner.wait(60) for spinner in spinners} == {0}


def test_busy_times_both_thread_counts_and_restores_the_first(monkeypatch):
    before = jt.get_num_threads()
    monkeypatch.setattr(busy, "mean_seconds", lambda *_: jt.get_num_threads())
    result = busy.measure(1e-3, "busy", [], 0)
    assert result.seconds == pytest.approx({OURS: before, busy.ONE_THREAD: 1})
    assert jt.get_num_threads() == before


def test_the_mean_counts_a_rare_long_call(monkeypatch):
    monkeypatch.setattr(busy, "time", SimpleNamespace(perf_counter=iter([0, 1, 2, 12]).__next__))
    assert busy.mean_seconds(lambda: None, span=10) == 4


def test_stalls_and_the_percentile():
    figures = service.summarise([0.001] * 1996 + [0.019, 0.021, 0.5, 2])
    assert figures == pytest.approx(
        {
            "calls": 2000,
            "seconds": 4.536,
            "stalls": 3,
            "stalled_seconds": 2.521,
            "p999_seconds": 0.021,
        }
    )


def test_random_calls_are_seeded_and_cover_every_routine_and_dtype():
    def described(seed):
        calls = service.random_calls(0.025, seed)
        return [
            (routine, x.shape, x.dtype.name) for routine, (x, *_) in calls if hasattr(x, "shape")
        ]

    calls = described(0)
    assert calls == described(0) != described(1)
    assert {routine for routine, _ in service.random_calls(0.025, 0)} == set(SMALL.values())
    assert {dtype for *_, dtype in calls} == set(service.DTYPES)


def test_the_first_calls_are_right():
    assert service.serve("first_calls", OURS, 1, 0, limit=600)["calls"] == 21


def test_a_shift_ends_at_its_limit():
    assert service.serve("random_calls", "numpy", 1, 0, limit=0)["calls"] == 1


def test_a_wrong_result_ends_a_shift(monkeypatch):
    monkeypatch.setattr(jt, "concat", lambda arrays, dim: arrays[0])
    assert service.serve("first_calls", OURS, 1, 0, limit=600) is None


@pytest.mark.slow
def test_new_processes_serve_the_calls(tmp_path, capsys):
    path = tmp_path / "results.json"
    options = ["-k", "random", "--scale", "1e-4", "--seconds", "600", "--json", str(path)]
    assert main(["bench", "service", *options]) == 0
    (case,) = json.loads(path.read_text())["suites"]["service"]["cases"]
    assert list(case["figures"]) == [OURS, "numpy"]
    assert case["figures"]["numpy"]["calls"] == 2
    if sys.platform == "linux":
        assert case["figures"][OURS]["resident_bytes"] > 10e6
    assert "stalls" in capsys.readouterr().out
