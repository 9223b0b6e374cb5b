"""Our functions inside a user's `njit` function."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import njit
from numba.core.errors import TypingError

import jittensor as jt
import jittensor.numpy as jnp
from jittensor._numba import call_sites, register
from tests.engine.moves import random_strides
from tests.safety.guarded import _arenas, placed
from tests.tools.checkout import output_of

X = np.arange(60, dtype="f4").reshape(3, 4, 5)


@njit(nogil=True)
def any_call(which, x, y, numbers, indices, out):
    """One function for all, since compiling is most of these tests' time."""
    a, b, c = numbers
    if which == 0:
        return jt.copy(x, out=out)
    if which == 1:
        return jt.permute(x, (a, b, c), out=out)
    if which == 2:
        return jt.flip(x, (a, b), out=out)
    if which == 3:
        return jt.reshape(x, (a, b, c), out=out)
    if which == 4:
        return jt.index_select(x, a, indices, out=out)
    if which == 5:
        return jt.concat((x, y), a, out=out)
    if which == 6:
        return jt.stack([x[0], y[0]], dim=a, out=out)
    jt.select(x, a, b, out=out[0])
    return out


any_call.compile("(i8, f4[:,:,:], f4[:,:,:], UniTuple(i8, 3), i4[:], f8[:,:,:])")
any_call.disable_compile()


def outcome(function, *arguments):
    try:
        return function(*arguments).tolist()
    except (ValueError, TypeError, IndexError) as error:
        return type(error), str(error)


def scattered(rng, arena, shape, dtype, may_repeat=False):
    like = np.empty(shape, dtype)
    strides = random_strides(rng, [n or 1 for n in shape], like.itemsize, 0, may_repeat)
    x = placed(arena, like, [rng.choice([1, 1, -1]) * s for s in strides], rng.random() < 0.5)[0]
    x[...] = np.arange(like.size).reshape(shape) + rng.randrange(99)
    return x


def test_generated_calls_give_the_results_and_errors_of_python(monkeypatch):
    rng, left, right = random.Random(0), [], 0
    in_python = call_sites._call
    monkeypatch.setattr(call_sites, "_call", lambda *args: left.append(1) or in_python(*args))
    for _ in range(1500):
        which, shape = rng.randrange(8), [rng.choice([0, 1, 2, 3, 3, 17, 40]) for _ in range(3)]
        shape[0] = shape[0] or int(which == 6)
        x, y = (scattered(rng, arena, shape, "f4") for arena in _arenas[:2])
        numbers = tuple(rng.sample([0, 1, 2] if rng.random() < 0.6 else range(-4, 4), 3))
        if which == 3:
            numbers = tuple(rng.choice([n, n, n, n, -1, 0, 7]) for n in rng.sample(shape, 3))
        indices = np.array([rng.randrange(-3, 3) for _ in range(rng.randrange(4))], "i4")
        try:
            out_shape = allocated(which, x, y, numbers, indices).shape
        except (ValueError, IndexError):
            out_shape = (1, 2, 3)
        out = scattered(rng, _arenas[2], out_shape, "f8")
        is_guarded = rng.random() < 0.5  # Two mapped arrays may be one file, which Python looks up.
        out = out if is_guarded else out.copy("K")
        before, arguments = out.copy(), (which, x, y, numbers, indices)
        expected = outcome(any_call.py_func, *arguments, before.copy())
        left.clear()
        assert outcome(any_call, *arguments, out) == expected
        if isinstance(expected, list):
            right += 1
            assert is_guarded or not left, "a plain call went through Python"
        else:
            assert np.array_equal(out, before)
    assert right > 800


def allocated(which, x, y, numbers, indices):
    if which == 7:
        return jt.select(x, *numbers[:2])[None]
    return any_call.py_func(which, x, y, numbers, indices, None)


def test_results_are_allocated_with_any_spelling_of_the_arguments():
    def calls(x, tensor, dims):
        return (
            jt.permute(tensor, dims, dtype=np.int16),
            jt.flip(x, -1, dtype="float64"),
            jt.select(x[0, 0], 0, -1),
            jt.reshape(x.T, -1, dtype=x.dtype),
            jt.index_select(x, 1, (3, 0)),
            jt.concat([x, x], None),
            jt.stack((x, x.astype(np.int8)), dtype=np.float64),
        )

    dims = np.array([2, 0, 1], "u1")
    for ours, right in zip(njit(calls)(X, jt.Tensor(X), dims), calls(X, X, dims), strict=True):
        np.testing.assert_array_equal(ours, right, strict=True)


def test_an_out_that_overlaps_counts_as_read_first_also_through_two_mappings(tmp_path):
    flip = njit(lambda x, out: jt.flip(x, 0, out=out))
    x = np.arange(9000.0)
    assert flip(x, x)[::-1].tolist() == list(range(9000))
    np.save(tmp_path / "x.npy", x)
    first, second = (np.asarray(np.load(tmp_path / "x.npy", "r+")) for _ in range(2))
    assert flip(first, second).tolist() == list(range(9000))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: jt.permute(x, "NCHW"), "arrays have no layout"),
        (lambda x: jt.copy(x, dtype="bfloat16"), "no arrays of bfloat16"),
        (lambda x: jt.copy(x, scale=2.0), "unexpected keyword argument 'scale'"),
        (lambda x: jt.copy(3.0), "must be a NumPy array"),
    ],
)
def test_what_numba_cannot_type_is_named(function, words):
    with pytest.raises(TypingError, match=words):
        njit(function)(X)


@pytest.mark.slow
def test_faulty_types_raise_when_the_call_runs():
    frozen = np.zeros_like(X)
    frozen.flags.writeable = False
    for function, argument in [
        (lambda x, out: jt.copy(x, out=out), frozen),
        (lambda x, out: jt.copy(x, out=out, dtype=np.int8), X.copy()),
        (lambda x, other: jt.concat((x, other)), X.astype("i4")),
        (lambda x, other: jt.concat((x, other)), X[0]),
        (lambda x, indices: jt.index_select(x, 0, indices), np.zeros(2)),
        (lambda x, index: jt.select(x, 0, index), np.uint64(2**64 - 1)),
        (lambda x, shape: jt.reshape(x[:0], shape), (0, 2**40, 2**40)),
    ]:
        ours, theirs = outcome(njit(function), X, argument), outcome(function, X, argument)
        assert ours[0] is theirs[0]


@pytest.mark.slow
def test_a_huge_uint64_does_not_count_from_the_end():
    x, huge = np.zeros((3, 4)), np.uint64(2**64 - 1)
    select = njit(lambda x, indices: jt.index_select(x, 0, indices))
    for indices in huge, (huge, huge):
        with pytest.raises(IndexError):
            select(x, indices)
    assert select(x, np.uint64(1)).shape == (4,)
    with pytest.raises(np.exceptions.AxisError):
        njit(lambda x, dims: jt.flip(x, dims))(x, np.array([huge]))


def test_many_threads_without_the_gil():
    def work(seed):
        x = np.random.default_rng(seed).random((40, 50, 60), "f4")
        out, indices = np.empty((60, 40, 50)), np.zeros(0, "i4")
        for _ in range(20):
            assert np.array_equal(any_call(1, x, x, (2, 0, 1), indices, out), x.transpose(2, 0, 1))
            with pytest.raises(ValueError, match="out has shape"):
                any_call(0, x, x, (0, 0, 0), indices, out)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


CACHED = """
import numpy as np
import jittensor as jt
import jittensor.numpy as jnp
from jittensor._numba import register
from numba import njit, prange

@njit(cache=True, parallel=True)
def transposed(x):
    out = np.empty((len(x), x.shape[2], x.shape[1]), x.dtype)
    for n in prange(len(x)):
        jt.permute(x[n], (1, 0), out=out[n])
    return out

@njit(cache=True)
def flipped(x):
    return jt.flip(x, (1, 0))

x = np.arange(8 << 18, dtype="u4").reshape(8, 256, 1024)
assert np.array_equal(transposed(x), x.swapaxes(1, 2))
from jittensor_kernels.cpu.threads.workers import workers
print(sum(transposed.stats.cache_hits.values()), workers.count)
assert np.array_equal(flipped(x), x[::-1, ::-1])
print(sum(flipped.stats.cache_hits.values()), workers.count)
"""


@pytest.mark.slow
def test_a_cached_function_works_in_a_later_process_and_prange_uses_no_more_threads(tmp_path):
    (script := tmp_path / "cached.py").write_text(CACHED)
    printed = [output_of(script, JITTENSOR_NUM_THREADS="2").split() for _ in range(2)]
    assert printed == [["0", "0", "0", "2"], ["1", "0", "1", "2"]]


def test_code_that_was_cached_for_another_release_is_refused():
    old = call_sites.Types(0, "copy", (X.dtype,), None, None, None, True)
    with pytest.raises(RuntimeError, match="another release"):
        raise call_sites.KeptError(-call_sites.find_site(old))


def test_arrays_that_numba_made_are_not_taken_for_mapped_files(monkeypatch, tmp_path):
    make, rows = njit(lambda: np.ones((4, 4))), njit(lambda x: x[1:])
    np.save(tmp_path / "x.npy", np.arange(9000.0))
    first, second = (rows(np.asarray(np.load(tmp_path / "x.npy", "r+"))) for _ in range(2))
    assert jt.flip(first, 0, out=second).tolist() == list(range(8999, 0, -1))
    monkeypatch.setattr("jittensor._call.call.recover", None)
    assert jt.permute(make(), (1, 0), out=make()).all()


def test_the_numpy_module_is_numpy_inside_njit():
    @njit
    def doubled(x):
        return jnp.concatenate((jnp.ravel(x), jnp.ones(1, jnp.float32)), axis=0)

    register()
    assert doubled(np.zeros((1, 2), "f4")).tolist() == [0, 0, 1]


@pytest.mark.parametrize("align", [False, True])
def test_a_write_to_some_fields_keeps_the_others(align):
    x = np.zeros(3, np.dtype([("a", "i1"), ("b", "i1"), ("c", "i4")], align=align))
    x["b"] = 7
    njit(lambda source, out: jt.copy(source, out=out))(np.ones_like(x)[["a", "c"]], x[["a", "c"]])
    assert x.tolist() == [(1, 7, 1)] * 3
