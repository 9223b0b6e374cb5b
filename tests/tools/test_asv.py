"""Runs each asv benchmark once, at a small size, so that none rots."""

import json
import math

import pytest

from benchmarks import dask_arrays, suites, vector_view
from tests.tools.checkout import SOURCE_PATH, output_of

BENCHMARKS = [
    f"{module.__name__}.{name}"
    for module in (suites, vector_view, dask_arrays)
    for name in vars(module)
    if name.startswith("track_")
]

# One process for them all, since asv starts one per case and would take minutes. The peers that
# compile every case are left to the tests of `bench`.
RUN_ALL = """
import benchmarks, json, pkgutil, sys
from jittensor_bench import jobs, routines, service, timing
timing.MIN_SAMPLES = routines.MIN_PASSES = jobs.MIN_TURNS = 1
routines.wait_until_idle = lambda: None
service.LIMIT_SECONDS = 0
results = {}
for name in sys.argv[1:]:
    track = pkgutil.resolve_name(name)
    cases, others = track.params
    others = [other for other in others if other not in ("jax", "onnxruntime", "torch.compile")]
    results[name] = [[track(case, other) for other in others] for case in cases]
print(json.dumps(results))
"""


@pytest.mark.slow
def test_each_benchmark_runs():
    results = json.loads(output_of("-c", RUN_ALL, *BENCHMARKS, JITTENSOR_ASV_SCALE="1e-3"))
    assert list(results) == BENCHMARKS
    for name, rows in results.items():
        ours = [row[0] for row in rows]
        if name.endswith("jobs"):  # Each job is skipped alone, if it lacks a package.
            ours = [figure for figure in ours if not math.isnan(figure)]
            assert ours
        may_skip = any(word in name for word in ("cuda", "vector_view", "dask", "resident"))
        assert all(figure > 0 or ("stalled" in name and figure == 0) for figure in ours) or (
            may_skip and all(map(math.isnan, ours))
        ), name


def test_asv_finds_the_benchmarks(tmp_path):
    runner = pytest.importorskip("asv.benchmark").__file__
    output_of(runner, "discover", "benchmarks", tmp_path / "found.json", ASV_PYTHONPATH=SOURCE_PATH)
    found = json.loads((tmp_path / "found.json").read_text())
    assert sorted(f"benchmarks.{entry['name']}" for entry in found) == sorted(BENCHMARKS)
