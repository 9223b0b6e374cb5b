"""Odd arguments get a short message of our own, quickly."""

import functools
import itertools

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import arange, same

X = arange(2, 3, 4)
DEEP = functools.reduce(lambda inner, _: [("a", inner)], range(5000), "i1")
WIDE = functools.reduce(lambda inner, _: [inner] * 6, range(7), "x" * 50)
LONG = "a" * 10**6


@pytest.mark.parametrize(
    "use",
    [
        lambda: jt.reshape(X, {6, 4}),
        lambda: jt.permute(X, {2, 0, 1}),
        lambda: jt.permute(X, frozenset({2, 0, 1})),
        lambda: jt.copy(X, dim_order={2, 0, 1}),
        lambda: jt.pad(X, {1, 2}),
        lambda: jt.index_select(X, 0, {1, 0}),
        lambda: jt.copy(X, dtype="f4", scale={1, 2}, scale_dim=0),
        lambda: jt.plan(jt.reshape, X, {6, 4}),
        lambda: jt.zeros({6, 4}, "u1"),
        lambda: jt.concat({jt.Tensor(X), jt.Tensor(X)}),
        lambda: jt.Tensor(X).split({3, 1}, 2),
        lambda: jt.Tensor(X).expand({2, 3, 4}),
        lambda: jt.VectorView(X.ravel()).tensor({6, 4}),
    ],
)
def test_a_set_has_no_order(use):
    with pytest.raises(TypeError, match="no order"):
        use()


def test_a_set_will_do_where_order_does_not_matter():
    same(jt.flip(X, {0, 2}), X[::-1, :, ::-1])
    same(jt.plan(jt.flip, X, {0, 2})(X), X[::-1, :, ::-1])
    assert jt.zeros((1, 2, 1), "u1").squeeze({0, 2}).shape == (2,)


@pytest.mark.parametrize("dtype", ["i4", "u1", "?", "int4", "float4_e2m1fn"])
def test_nan_does_not_fill_a_dtype_that_has_none(dtype):
    x = jt.zeros(2, dtype)
    for value in np.nan, np.float16("nan"), [1, 1, 1, np.nan]:
        with pytest.raises(ValueError, match="no NaN"):
            jt.pad(x, 1, value=value)
    with pytest.raises(ValueError, match="no NaN"):
        x[0] = np.nan


def test_other_floats_saturate_and_a_float_result_takes_nan():
    assert jt.pad(np.int8([1]), 1, value=[-np.inf, 0, np.inf]).tolist() == [-128, 1, 127]
    for dtype in "f2", "bfloat16":
        assert np.isnan(jt.pad(np.int8([1]), 1, value=np.nan, dtype=dtype)[0])


@pytest.mark.parametrize("dtypes", [("U2", "U7"), ("M8[s]", "M8[ms]"), ("f4", "S3")])
def test_advice_on_mixed_dtypes_works(dtypes):
    arrays = [np.zeros(1, dtype) for dtype in dtypes]
    with pytest.raises(TypeError, match="astype") as caught:
        jt.concat(arrays)
    assert "dtype=" not in str(caught.value)
    assert jt.concat([x.astype(dtypes[1]) for x in arrays]).dtype == dtypes[1]


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda: jt.Tensor(X)[np.float32], "an index must be an integer"),
        (lambda: jt.Tensor(X)[np.ndarray], "an index must be an integer"),
        (lambda: jt.pad(X, 1, mode=X), "mode must be"),
        (lambda: jt.pad(X, 1, mode=WIDE), "mode must be"),
        (lambda: jt.warmup(levels=X), "not an instruction level"),
        (lambda: jt.copy(X, dtype=DEEP), "not a dtype"),
        (lambda: jt.copy(X, dtype=LONG), "not a dtype"),
        (lambda: jt.rearrange(X, LONG), "one '->'"),
        (lambda: jt.rearrange(X, f"{LONG} b c -> b c"), "both sides"),
        (lambda: jt.rearrange(X, f"{LONG}$ -> b"), "cannot rearrange"),
        (lambda: jt.rearrange(X, f"{LONG} b c -> c b {LONG}", **{LONG: 1.5}), "integer"),
        (lambda: jt.to_layout(X, LONG, source="CHW"), "layout"),
        (lambda: jt.select(jt.Tensor(X, layout="CHW"), LONG, 0), "CHW"),
        (lambda: jt.copy(X, dtype="f4", scale=2, scale_dim=LONG), "letter"),
        (lambda: jt.VectorView([1]).tensor(itertools.count()), "highest rank"),
        (lambda: jt.Tensor(X).split(range(10**18)), "add up"),
        (lambda: jt.Tensor(X).split(itertools.repeat(0)), "at most"),
        (lambda: jt.zeros(1, "u1").expand(10**18).split(1), "at most"),
        (lambda: jt.concat(itertools.repeat(X)), "at most"),
    ],
)
def test_the_message_is_ours_and_short(use, words):
    with pytest.raises((TypeError, ValueError), match=words) as caught:
        use()
    assert len(str(caught.value)) < 600


def test_a_vast_range_is_refused_before_memory_fills():
    with pytest.raises(MemoryError):
        jt.VectorView(range(10**18)).tensor()


@pytest.mark.parametrize("dtype", ["V0", "S0", "U0"])
def test_items_of_no_bytes_stay_so_and_nothing_is_written(dtype):
    x = np.zeros((2, 4), [("a", dtype)])["a"]
    assert jt.copy(x).itemsize == jt.pad(x, 1, value=[1] * 6).itemsize == 0
    memory = np.zeros(64, np.uint8)
    jt.pad(x, 1, value=[1] * 6, out=np.ndarray((4, 6), x.dtype, memory, 0, (6, 1)))
    assert not memory.any()
    assert jt.from_buffer(b"", 3, "V0").readonly
