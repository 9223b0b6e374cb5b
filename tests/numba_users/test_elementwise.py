"""A user's function over arrays of any strides."""

import math
import random
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numba import njit
from numba.core.errors import TypingError
from numba.extending import register_jitable

import jittensor as jt
from jittensor._elementwise import function as public
from tests.engine.moves import random_shape
from tests.safety.guarded import FILLER, SETTINGS, _arenas, as_if_large, placed, some_strides

X = np.arange(12.0).reshape(3, 4)
GAIN = 2


def mixed(a, b, c, weight):
    return a + weight * b, b - c


def generated(rng):
    shape = random_shape(rng, rng.choice([50, 3000, 60_000]))
    inputs = []
    for arena, dtype in zip(_arenas, ["f4", ">i2", "u1"], strict=False):
        own = [1 if rng.random() < 0.1 else n for n in shape] if inputs else shape
        like = np.empty(own[rng.random() < 0.2 :] if inputs and len(own) > 1 else own, dtype)
        x = placed(arena, like, some_strides(rng, like, True), rng.random() < 0.5)[0]
        x[...] = np.random.default_rng(0).integers(100, size=x.shape)
        inputs.append(x)
    return shape, inputs


@pytest.mark.parametrize(
    "seeds", [range(300), pytest.param(range(300, 6000), marks=pytest.mark.slow)]
)
def test_generated_strides_and_broadcasts_under_guard_pages(seeds):
    for seed in seeds:
        rng = random.Random(seed)
        shape, inputs = generated(rng)
        if not shape:
            continue
        outs, wanted = [], []
        for arena, dtype, values in zip(
            _arenas[3:], ["f4", "f2"], mixed(*inputs, 3.0), strict=True
        ):
            like = np.empty(shape, dtype)
            strides = some_strides(rng, like, False)
            out, around, first = placed(
                arena, like, strides, rng.random() < 0.5, rng.choice([0, 1, 8])
            )
            around[...] = FILLER
            right = around.copy()
            np.ndarray(shape, dtype, right, first, strides)[...] = values
            outs.append(out)
            wanted.append((around, right))
        with as_if_large(*rng.choice(SETTINGS)):
            jt.elementwise(mixed, *inputs, 3.0, out=tuple(outs))
        assert all(np.array_equal(*pair) for pair in wanted), seed


def test_an_out_that_is_or_overlaps_an_input_counts_as_read_first():
    rng = random.Random(0)
    views = [
        lambda x: x[:-1, :-1],
        lambda x: x[1:, 1:],
        lambda x: x[:-1, :-1].T,
        lambda x: x[:0:-1, :-1],
    ]
    for side in [2, 9, 70, 131, 401] * 12:
        memory = np.arange(side * side, dtype="f8").reshape(side, side)
        right, (first, second, target) = memory.copy(), rng.choices(views, k=3)
        target(right)[...] = 2 * first(memory) - second(memory)
        with as_if_large(*rng.choice(SETTINGS)):
            jt.elementwise(
                lambda a, b: 2 * a - b, first(memory), second(memory), out=target(memory)
            )
        assert np.array_equal(memory, right)


def test_dtypes_arrive_widened_and_convert_as_copy_does():
    values = np.array([-300.5, -1.5, 0, 2.5, 300.5, np.nan])
    for dtype in "f2", ">f4", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn:
        x = values.astype(dtype)
        np.testing.assert_array_equal(jt.elementwise(lambda v: v, x), x.astype("f4"), strict=True)
    for dtype in "u1", "f4", "float8_e4m3fn", "?":
        ours = jt.elementwise(lambda v: v, values, dtype=dtype)
        assert ours.tobytes() == jt.copy(values, dtype=dtype).tobytes()
    swapped = (X + 1j).astype(">c16")
    result = jt.elementwise(lambda v: v * 1j, swapped, dtype="c8")
    np.testing.assert_array_equal(result, (swapped * 1j).astype("c8"), strict=True)


def test_numbers_are_run_time_values_and_a_lambda_in_a_loop_compiles_once():
    def call(x, weight):
        return jt.elementwise(lambda v, w: v * w + 1, x, weight)

    call(X, 0.5)
    kept = list(public._kept)
    for n in range(1, 4):
        assert np.array_equal(call(X[:n].T, n / 4), X[:n].T * (n / 4) + 1)
    assert list(public._kept) == kept


@njit
def amplified(v):
    return GAIN * v


def test_no_captured_value_goes_stale(monkeypatch):
    table, settings = np.zeros(1), types.ModuleType("settings")

    def function(v):
        return amplified(v) + table[0] + settings.bias + offset

    amplified(1.0)
    state = {"gain": 2, "table": 0.0, "bias": 0, "offset": 0}
    for name in ["gain", *state]:
        state[name] += 1
        monkeypatch.setattr(sys.modules[__name__], "GAIN", state["gain"])
        table[0], settings.bias, offset = state["table"], state["bias"], state["offset"]
        assert np.array_equal(jt.elementwise(function, X), (X - 1) * GAIN + sum(state.values()))


@register_jitable
def jitable(v):
    return GAIN * v


def test_nor_does_one_of_a_callee_in_a_module_or_under_register_jitable(monkeypatch):
    here = sys.modules[__name__]
    amplified(1.0)
    for gain in 3, 4:
        monkeypatch.setattr(here, "GAIN", gain)
        assert np.array_equal(jt.elementwise(lambda v: here.amplified(v), X), gain * X)
        assert np.array_equal(jt.elementwise(lambda v: jitable(v), X), gain * X)


def test_an_njit_function_keeps_its_signature_and_options():
    divide = njit("f4(f4, f4)")(lambda a, b: a / b)
    assert jt.elementwise(divide, X, 2).dtype == "f4"
    with pytest.raises(ZeroDivisionError):
        jt.elementwise(divide, X, 0)
    assert jt.elementwise(divide.py_func, X[1], 0.0).tolist() == [math.inf] * 4
    assert np.array_equal(jt.elementwise(njit(inline="always")(lambda a: -a), X), -X)


def test_an_exception_reaches_the_caller_and_leaves_an_input_whole():
    def root(v):
        if v < 0:
            raise ArithmeticError("negative", v)
        return math.sqrt(v)

    x = np.full((700, 700), 4.0)
    x[600, 5] = -3
    before = x.copy()
    for out in None, x:
        with pytest.raises(ArithmeticError, match=r"negative.*-3"):
            jt.elementwise(root, x.T, out=out)
    assert np.array_equal(x, before)
    x[600, 5] = 4
    assert jt.elementwise(root, x, out=x) is x
    assert (x == 2).all()


def add(a, b):
    return a + b


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda out: jt.elementwise(lambda v: object(), X, out=out), TypingError, "object"),
        (lambda out: jt.elementwise(lambda v: None, X, out=out), TypeError, "must return a scalar"),
        (lambda out: jt.elementwise(np.add, X, X, out=out), TypeError, "from a lambda"),
        (lambda out: jt.elementwise(add, out=out), ValueError, "1 to 63 arrays"),
        (lambda out: jt.elementwise(add, X, X.T, out=out), ValueError, "broadcast"),
        (lambda out: jt.elementwise(add, X, X, out=out[:1]), ValueError, "out has shape"),
        (lambda out: jt.elementwise(add, X, X, out=(out, out)), TypeError, "1 result, but out"),
        (lambda out: jt.elementwise(add, X, X, out=out, dtype="f4"), TypeError, "must agree"),
        (lambda out: jt.elementwise(add, X, ["a"], out=out), TypeError, "takes numbers"),
        (
            lambda out: jt.elementwise(add, X, X, out=np.broadcast_to(out, X.shape)),
            ValueError,
            "read-only",
        ),
        (
            lambda out: jt.elementwise(lambda v: (v, v), X, out=(out, out[::-1])),
            ValueError,
            "overlap",
        ),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(call, error, words):
    out = np.zeros_like(X)
    with pytest.raises(error, match=words):
        call(out)
    assert not out.any()


def test_empty_arrays_scalars_and_an_out_that_broadcasts():
    assert jt.elementwise(add, X[:0], X[0]).shape == (0, 4)
    assert jt.elementwise(add, 1.0, 2.0).tolist() == 3
    assert jt.elementwise(add, X[0], X[0], out=np.empty((2, 4))).tolist() == [[0, 2, 4, 6]] * 2


def test_results_are_of_the_first_arrays_kind():
    tensor = jt.elementwise(add, jt.Tensor(X, layout="HW"), X.tolist())
    assert (str(tensor.layout), tensor.tolist()) == ("HW", (2 * X).tolist())
    torch = pytest.importorskip("torch")
    x = torch.tensor(X)
    assert torch.equal(jt.elementwise(add, x, X), 2 * x)
    with pytest.raises(TypeError, match="no gradient"):
        jt.elementwise(add, X, x.clone().requires_grad_())


def test_many_threads():
    def work(seed):
        x = np.random.default_rng(seed).random((300, 300))
        return all(np.array_equal(jt.elementwise(add, x, x.T), x + x.T) for _ in range(10))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))
