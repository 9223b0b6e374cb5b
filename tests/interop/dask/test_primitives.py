"""Operations that the Dask code has never heard of, which reach it as primitives."""

import random
from typing import NamedTuple

import numpy as np
import pytest

import jittensor as jt
from jittensor._call.call import call
from jittensor._call.operation import Operation
from jittensor._call.scaling import scaling_of
from jittensor._geometry.views import repeated, windows
from jittensor_kernels import entry
from tests.api.support import arange
from tests.interop.dask.test_lazy import check, da, dask, on_this_thread, ragged  # noqa: F401
from tests.tools.checkout import run_python

VIEWS = {
    "rot90": lambda x: x[:, ::-1].transpose((1, 0, 2)),
    "every other": lambda x: x[::2],
    "steps back": lambda x: x[-2:0:-3, 1:, ::2],
    "diagonal": lambda x: x.diagonal(0, 0, 1),
    "upper diagonal": lambda x: x.diagonal(2, 2, 0),
    "lower diagonal of a flip": lambda x: x[::-1].diagonal(-1, 0, 2),
    "overlapping windows": lambda x: windows(x, 1, 3, 2, 0),
    "windows of a step": lambda x: windows(x[:, ::2], 0, 2, 1, 3)[..., ::-1],
    "a repeated row": lambda x: repeated(x[:, 1], 1, 5),
    "one item": lambda x: x[1, -1, 2, ...],
}


def apply(view, x, scaling=None):
    operation = Operation("unheard_of", lambda x, tag, args: (view(x), None, None))
    return call(operation, x, None, None, None, scaling)


@pytest.mark.parametrize("name", VIEWS)
def test_a_new_operation_of_view_steps(name):
    view, rng = VIEWS[name], random.Random(name)
    for dim in (None, 0, 1, 2, -1):
        x = arange(*[rng.randint(4, 9) for _ in range(3)], dtype=">f4")
        lazy, expected, scaling = ragged(rng, x), x, None
        if dim is not None:
            scale = np.arange(1, x.shape[dim] + 1)
            expected = np.moveaxis(np.moveaxis(x, dim, -1) * scale, -1, dim).astype(">f4")
            scaling = scaling_of(scale, None, dim)
        with dask.config.set({"array.chunk-size": rng.choice(["128MiB", "64B"])}):
            check(apply(view, lazy, scaling), view(expected))


def test_an_unknown_primitive_is_an_error():
    class Shear(NamedTuple):
        axis: int

    shear = Operation(
        "shear", lambda x, *_: (x, None, None), decomposition=lambda x, _: x.then(Shear(0), x.shape)
    )
    with pytest.raises(NotImplementedError, match="Dask has no rule for Shear"):
        call(shear, da.ones(4), None, None, None, None)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jt.permute(x, (2, 0, 1), scale=[1, 2, 3], scale_dim=2),
        lambda x: jt.rearrange(x, "(h p) (w q) c -> (h w) (p q c)", p=2, q=2, dtype="f2"),
        lambda x: jt.tile(x, (2, 1, 1, 1)),
        lambda x: jt.roll(x, (4, 4), (0, 1), scale=np.arange(8), scale_dim=0),
        lambda x: jt.pad(x, ((-1, 2), (1, -1), (0, 0))),
        lambda x: apply(VIEWS["rot90"], x),
        lambda x: apply(VIEWS["steps back"], x),
    ],
)
def test_each_chunk_of_a_result_takes_one_pass(function, monkeypatch):
    x = arange(8, 8, 3, dtype="f4")
    lazy, expected = function(da.from_array(x, 4)), function(x)
    passes, run = [], entry.run
    monkeypatch.setattr(entry, "run", lambda *arguments: passes.append(1) or run(*arguments))
    check(lazy, expected)
    assert len(passes) == lazy.npartitions


def test_query_planning_is_refused_by_name():
    code = "import dask.array as da, jittensor as jt; print(jt.flip(da.arange(3), 0).compute())"
    process = run_python("-c", code, DASK_ARRAY__QUERY_PLANNING="True")
    # Releases from before the setting ignore it.
    refusal = "TypeError: Dask's experimental array.query-planning setting is on"
    assert refusal in process.stderr or process.stdout == "[2 1 0]\n", process.stderr
