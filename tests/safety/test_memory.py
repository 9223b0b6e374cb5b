"""Every function and kernel family, on arrays that touch protected pages."""

import mmap
import random
import re

import numpy as np
import pytest

import jittensor as jt
from jittensor_kernels.cpu.host import host
from jittensor_kernels.cpu.records import Traffic
from tests.safety import guarded
from tests.safety.calls import Call
from tests.tools.checkout import run_python


@pytest.mark.parametrize("name", guarded.NAMES)
def test_random_calls(name):
    count = len(guarded.NAMES)
    guarded.run_calls(range(guarded.NAMES.index(name), 24 * count, count))


@pytest.mark.parametrize(("traffic", "threads"), guarded.SETTINGS)
def test_random_scatters(traffic, threads):
    with guarded.as_if_large(traffic, threads):
        for seed in range(60):
            guarded.check_scatter(random.Random(f"{traffic} {threads} {seed}"))


def permute(shape, dims, dtype):
    return Call(jt.permute, [shape], (dims,), {}, lambda x: x.transpose(dims), dtype=dtype)


def of_family(family, n):
    """Return a call that the family runs. Its ragged edges vary with `n`."""
    f4, u1 = np.dtype("f4"), np.dtype("u1")
    match family:
        case "rows":
            return permute((5 + n, 9, 400 + n), (1, 0, 2), f4)
        case "tiles":
            return permute((320, 200 + n), (1, 0), f4)
        case "buffered":
            return permute((320 + n, 200 + n), (1, 0), f4)
        case "narrow":
            return permute((64 * (1501 + 2 * n), 3), (1, 0), u1)
        case "general":
            return permute((10 + n, 400), (1, 0), np.dtype("V40"))
        case "staged":
            call = permute((300 + n, 200), (1, 0), u1)
            return call._replace(kwargs={"dtype": f4}, convert=lambda x: x.astype(f4))
        case "irregular_reshape":
            new = (211, 301 + n)
            return Call(jt.reshape, [new[::-1]], (new,), {}, lambda x: x.reshape(new), dtype=f4)
        case "interleaved":
            shapes = [(3000 + n, 7), (3000 + n, 9 + n)]
            return Call(jt.concat, shapes, (1,), {}, lambda *x: np.concatenate(x, 1), True, f4)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("traffic", [Traffic.SHARED, Traffic.STREAMED], ids=["cached", "streamed"])
@pytest.mark.parametrize(
    "family",
    [
        "rows",
        "tiles",
        "buffered",
        "narrow",
        "general",
        "staged",
        "irregular_reshape",
        "interleaved",
    ],
)
def test_each_family(family, traffic, threads, request):
    if family == "buffered":
        request.getfixturevalue("always_buffered")
    # That family only streams.
    wanted = "tiles" if (family, traffic) == ("buffered", Traffic.SHARED) else family
    is_scalar = family in ("general", "irregular_reshape")
    streams = traffic is Traffic.STREAMED and not is_scalar
    if streams and not host().is_x86:
        pytest.skip("only x86 has streaming stores")

    def strides_for(rng, x, is_source):
        # With a dense side, the scalar kernels give way to others.
        return np.empty([n + is_scalar for n in x.shape], x.dtype).strides

    rng = random.Random(family)
    with guarded.as_if_large(traffic, threads):
        for n in range(12):
            plan = guarded.check(of_family(family, n), rng, strides_for=strides_for)
            assert guarded.ways(plan) == {(wanted, threads > 1, streams)}, plan.explain()


@pytest.mark.parametrize("at_end", [False, True])
def test_one_stray_byte_does_crash(at_end):
    code = f"""
import sys, numpy as np, jittensor as jt
from tests.safety.guarded import _arenas, placed
if sys.platform != "win32":
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
x = placed(_arenas[0], np.empty(100, "u1"), (1,), {at_end})[0][::{1 if at_end else -1}]
print(jt.copy(x).size, flush=True)
jt.copy(np.lib.stride_tricks.as_strided(x, (101,)))
"""
    process = run_python("-X", "faulthandler", "-c", code)
    assert process.stdout == "100\n"
    assert process.returncode != 0
    assert re.search("Segmentation fault|Bus error|access violation", process.stderr)


def test_an_out_with_many_uneven_strides_is_not_taken_to_overlap_itself():
    shape, strides = (3, 12, 10, 16, 11, 5), (4956, 413, 8, 163567, -14869, 81)
    # Borrowed memory on both sides has the call checked in Python.
    out = np.ndarray(shape, "f8", mmap.mmap(-1, 3 << 20), 10 * 14869, strides)
    x = np.ndarray(shape, "f8", mmap.mmap(-1, out.nbytes))
    x.flat = np.arange(x.size)
    jt.copy(x, out=out)
    assert np.array_equal(out, x)
