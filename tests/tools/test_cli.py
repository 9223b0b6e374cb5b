"""`python -m jittensor`, at sizes too small for its times to mean anything."""

import json
import math
from xml.etree import ElementTree

import numpy as np
import pytest

import jittensor as jt
from jittensor._cli.main import main
from jittensor_bench import suites, timing, workloads
from jittensor_bench.measure import Result, mean_speedups, measure
from jittensor_bench.report import RateTable
from tests.tools.checkout import ROOT, output_of

TINY = ["--scale", "1e-3", "--seconds", "1e-4"]


def bench_record(path, *arguments):
    """Peers change their libraries' global settings, so these runs get a process of their own."""
    output_of("-m", "jittensor", "bench", *arguments, *TINY, "--json", path)
    return json.loads(path.read_text())


def test_info_names_devices_vectors_threads_and_cache():
    lines = output_of("-m", "jittensor", "info", JITTENSOR_NUM_THREADS="3").splitlines()
    facts = {name: value.strip() for name, value in (line.split("  ", 1) for line in lines)}
    assert (facts["threads"], facts["jittensor"]) == ("3", jt.__version__)
    assert facts["devices"].startswith("cpu")
    assert facts["vector width"].endswith(" bits")
    assert facts["cache folder"]


@pytest.mark.slow
def test_plain_bench_checks_every_case_of_its_three_suites(tmp_path):
    record = bench_record(tmp_path / "results.json", "--threads", "1")
    assert record["machine"]["threads"] == "1"
    assert {name: len(suite["cases"]) for name, suite in record["suites"].items()} == {
        "everyday": 27,
        "fused": len(suites.FUSED),
        "programs": 14,
    }
    for name, suite in record["suites"].items():
        assert {"numpy", "best peer"} <= suite["speedups"].keys()
        assert ("copy" in suite["speedups"]) == (name != "programs")
        assert [case["failures"] for case in suite["cases"] if case["failures"]] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("peer", "module"), [("onnxruntime", "onnxruntime"), ("jax", "jax"), ("opencv", "cv2")]
)
@pytest.mark.parametrize("extra", [[], ["--allocate"]])
def test_each_peer_gives_right_results(tmp_path, peer, module, extra):
    pytest.importorskip(module)
    names = "u8|f64|keys_t|patchify$|rgb_rotate|qubits|1080p|letterbox"
    arguments = ["everyday", "fused", "--peers", peer, "-k", names, *extra]
    record = bench_record(tmp_path / "results.json", *arguments)
    cases = [case for suite in record["suites"].values() for case in suite["cases"]]
    assert [case["failures"] for case in cases if case["failures"]] == []
    assert sum(peer in case["seconds"] for case in cases) >= 10


@pytest.mark.parametrize("option", ["--allocate", "--read", "--own-copy", "--seed=1"])
def test_each_way_to_run_a_copy_is_checked(option, capsys):
    names = "^00|^oihw|uint8_odd_100KB|merge_heads|nchw16c_50|last_axis_f32"
    arguments = ["sweep", "everyday", "map", "views", "--peers", "numpy", "-k", names, option]
    assert main(["bench", *arguments, *TINY]) == 0
    assert "failed" not in capsys.readouterr().out


def test_an_allocating_case_makes_a_new_result():
    for allocates in False, True:
        trial = suites.trials("everyday", suites.Settings(scale=1e-3, allocates=allocates))[
            "keys_t"
        ]
        (call,) = trial().calls("jittensor")
        assert (call() is not call()) == allocates


def test_other_seeds_draw_other_shapes():
    assert workloads.everyday(0) == workloads.EVERYDAY
    for draw in workloads.everyday, workloads.matrices:
        assert draw(1) == draw(1)
        assert sum(a.shape != b.shape for a, b in zip(draw(1), draw(2), strict=True)) > 20
    cases = [case for seed in range(1, 50) for case in workloads.everyday(seed)]
    sizes = [math.prod(case.shape) * np.dtype(case.dtype).itemsize for case in cases]
    assert 64 << 10 < min(sizes) < max(sizes) < 192 << 20


@pytest.mark.parametrize("fault", ["one wrong byte", "nothing written"])
def test_a_wrong_result_fails_the_run(fault, monkeypatch, capsys):
    def permute(x, dims, out):
        if fault == "one wrong byte":
            out[...] = x.transpose(dims)
            out.flat[-1] ^= 1
        return out

    monkeypatch.setattr(jt, "permute", permute)
    assert main(["bench", "-k", "hwc_to_chw_u8", "--peers", "numpy", *TINY]) == 1
    assert "WRONG RESULTS: hwc_to_chw_u8" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "unknown suite 'nothing'; choose from jobs, everyday"),
        (["-k", "nothing"], "no case in everyday, fused, programs has a name matching 'nothing'"),
        (["-k", "("], "unterminated"),
        (["--peers", "cupy"], "unknown peer 'cupy'; on cpu there are numpy"),
        (["--threads", "0"], "threads must be from 1"),
        (["--json", "/no/such/folder/results.json"], "/no/such/folder"),
        (["busy", "--device", "cuda"], "does not run on CUDA"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(arguments, message, capsys):
    assert main(["bench", *arguments]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out


@pytest.mark.parametrize("name", ["everyday", "ttc57"])
def test_the_workloads_match_their_source(name):
    path = ROOT.parent / "shared" / "workloads" / f"{name}.json"
    if not path.exists():
        pytest.skip(f"there is no {path}")
    assert getattr(workloads, name.upper()) == [
        (case["name"], case["dtype"], tuple(case["shape"]), tuple(case["perm"]))
        for case in json.loads(path.read_text())
    ]


def test_the_sweep_is_seeded_and_covers_its_ranges():
    cases = workloads.sweep(0)
    assert cases == workloads.sweep(0) != workloads.sweep(1)
    assert {len(case.shape) for case in cases} == set(range(2, 9))
    assert {np.dtype(case.dtype).itemsize for case in cases} == {1, 2, 4, 8, 16}
    sizes = [math.prod(case.shape) * np.dtype(case.dtype).itemsize for case in cases]
    assert 64 << 10 <= min(sizes) <= 128 << 10
    assert 100 << 20 < max(sizes) <= 200 << 20


def test_a_time_is_the_best_of_several_samples():
    samples = iter([3.0, 1.0, 2.0])
    assert timing.best_seconds(None, lambda call, count: next(samples) * count, budget=0) == 1


def test_a_peer_gets_its_best_idiom_and_may_fail_alone():
    def broken():
        raise RuntimeError("no such dtype\nand a long trace")

    idioms = {"jittensor": [lambda: 1.0], "numpy": [lambda: 5.0, lambda: 2.0], "jax": [broken]}
    trial = timing.Trial(idioms.get, lambda call: call() > 0, clock=lambda call, count: call())
    result = measure("case", trial, ["jax", "numpy"], budget=0)
    assert result.seconds == {"jittensor": 1, "numpy": 2}
    assert result.failures == {"jax": "RuntimeError: no such dtype"}


def test_the_summary_gives_geometric_means_and_losses():
    results = [
        Result("won", 10**9, "copy", 0, 0, {"jittensor": 1, "numpy": 16, "torch": 8, "copy": 0.5}),
        Result("lost", 10**9, "copy", 0, 0, {"jittensor": 1, "numpy": 0.5, "copy": 0.125}),
    ]
    means = {"numpy": 8**0.5, "torch": 8, "copy": 0.25, "best peer": 2}
    assert mean_speedups(results) == pytest.approx(means)
    lines = list(RateTable(["won", "lost"], ["numpy", "torch"]).summary(results))
    assert lines[0].split() == ["geometric", "mean", "1.0", "0.4", "0.1", "4.0", "2.00x"]
    assert lines[2:] == ["Behind a peer in 1 of 2 cases:", "  lost: 0.50x the speed of NumPy"]


def test_the_chart_shows_each_case(tmp_path):
    pytest.importorskip("matplotlib")
    results, chart = tmp_path / "results.json", tmp_path / "chart.svg"
    assert main(["bench", "-k", "u8", "--peers", "numpy", "--json", str(results), *TINY]) == 0
    output_of("benchmarks/chart.py", results, chart)
    words = set(ElementTree.parse(chart).getroot().itertext())
    assert {"hwc_to_chw_u8", "chw_to_hwc_u8", "NumPy", "contiguous copy"} <= words
