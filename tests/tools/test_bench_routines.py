"""The suites whose shapes change at every call: what they draw, check and report."""

import re

import numpy as np
import pytest

import jittensor as jt
from jittensor._cli.main import main
from jittensor_bench import routines, suites
from jittensor_bench.draw import COMMON_DTYPES, Draw
from jittensor_bench.measure import OURS, OURS_ON_TORCH, Result, mean_speedups
from jittensor_bench.programs import PROGRAMS
from jittensor_bench.report import PairedTable
from jittensor_bench.routines import Routine
from jittensor_bench.small import SMALL
from tests.tools.checkout import ROOT

TRANSPOSE = Routine(
    10,
    lambda d: (d.array(d.length(2, 500), d.randrange(2, 500)),),
    lambda x: x.T.copy() if isinstance(x, np.ndarray) else x.T.contiguous(),
    lambda x: x.T.copy(),
    lambda _, x: x.T.contiguous(),
)


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(routines, "wait_until_idle", lambda: None)


@pytest.fixture
def torch(monkeypatch):
    """PyTorch, with its thread count left as it is."""
    module = pytest.importorskip("torch")
    monkeypatch.setattr(routines, "import_torch", lambda: module)
    return module


def shapes_seen(seed, scale=1):
    seen = []
    spy = TRANSPOSE._replace(ours=lambda x: seen.append(tuple(x.shape)) or TRANSPOSE.ours(x))
    routines.measure(spy, scale, seed, "spy", ["numpy", "torch"], 0)
    return seen


@pytest.mark.usefixtures("torch")
def test_every_pass_draws_new_calls_by_the_seed_and_the_scale():
    seen = shapes_seen(0)
    assert len(set(seen)) == len(seen) == 2 * TRANSPOSE.calls * (1 + routines.MIN_PASSES)
    assert seen == shapes_seen(0) != shapes_seen(1)
    assert max(rows for rows, _ in shapes_seen(0, scale=0.1)) <= 50 < max(seen)[0]


def test_a_wrong_result_on_tensors_alone_fails_the_run(torch, monkeypatch, capsys):
    def select(x, dim, index):
        return x[:, index].copy() if isinstance(x, np.ndarray) else x[:, 0].clone()

    monkeypatch.setattr(jt, "select", select)
    assert main(["bench", "-k", "select_a_step", "--scale", "0.01", "--seconds", "1e-4"]) == 1
    printed = capsys.readouterr().out
    assert "jittensor on tensors failed on select_a_step" in printed
    assert "jittensor failed" not in printed
    assert "WRONG RESULTS: select_a_step" in printed


def test_a_wrong_side_has_no_time():
    result = routines.measure(TRANSPOSE._replace(ours=np.copy), 1, 0, "wrong", ["numpy"], 0)
    assert result.is_wrong
    assert list(result.seconds) == ["numpy"]


def test_each_library_is_compared_on_its_own_arrays():
    results = [
        Result("won", seconds={OURS: 1, "numpy": 8, OURS_ON_TORCH: 2, "torch": 4}),
        Result("lost", seconds={OURS: 1, "numpy": 2, OURS_ON_TORCH: 8, "torch": 4}),
    ]
    assert mean_speedups(results) == pytest.approx({"numpy": 4, "torch": 1, "best peer": 1})
    lines = list(PairedTable(["won", "lost"], ["numpy", "torch"]).summary(results))
    assert lines[0].split() == ["geometric", "mean", "4.00x", "1.00x"]
    assert lines[1:] == ["Behind a peer in 1 of 2 cases:", "  lost: 0.50x the speed of PyTorch"]


@pytest.mark.parametrize("suite", suites.ROUTINES)
@pytest.mark.slow
def test_pytorch_agrees_with_numpy_at_full_size(suite, torch):
    draw = Draw(0, 0.01 if suite == "joins" else 1)
    for name, routine in suites.ROUTINES[suite].items():
        for arrays in (routine.draw(draw) for _ in range(min(routine.calls, 30))):
            result = routine.torch(torch, *routines.as_tensors(torch, arrays))
            assert routine.is_right(result, arrays), name


def test_the_small_suite_calls_every_function_that_copies(monkeypatch):
    functions = {
        "copy", "select", "reshape", "permute", "flip", "to_layout", "rearrange",
        "index_select", "concat", "stack", "pad", "normalize",
    }  # fmt: skip
    called = set()
    for name in functions:
        monkeypatch.setattr(jt, name, lambda *_, name=name, **__: called.add(name))
    for routine in SMALL.values():
        routine.ours(*routine.draw(Draw(0, 1)))
    assert called == functions


def test_small_arrays_vary_in_rank_dtype_and_size():
    draw = Draw(0, 1)
    arrays = [draw.any_array() for _ in range(200)]
    assert {x.ndim for x in arrays} == {2, 3, 4}
    assert {x.dtype.name for x in arrays} == set(COMMON_DTYPES)
    assert min(x.size for x in arrays) < 32
    assert 8192 < max(x.size for x in arrays) < 32768


def test_the_programs_are_those_of_their_source():
    path = ROOT.parent / "shared" / "workloads" / "programs.py"
    if not path.exists():
        pytest.skip(f"there is no {path}")
    listed = re.findall(r'"(\w+)": Program\(\s*(\d+)', path.read_text())
    assert listed == [(name, str(routine.calls)) for name, routine in PROGRAMS.items()]
