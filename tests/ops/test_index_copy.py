"""`jt.index_copy`."""

import random

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import arange, same
from tests.safety.calls import random_scatter


def test_index_copy(device):
    for seed in range(150 if device.full_size else 25):
        target, dim, indices, source, expected = random_scatter(random.Random(seed), 60)
        x, rows = device.put(target.copy()), device.put(source)
        assert jt.index_copy(x, dim, indices, rows) is x
        same(device.fetch(x), expected)
        x = device.put(target.copy())
        assert jt.plan(jt.index_copy, x, dim, indices, rows)(x) is x
        same(device.fetch(x), expected)


def test_the_last_of_a_repeated_index_wins(device):
    x, rows = device.put(arange(3, 40)), arange(70, 40) + 1000
    jt.index_copy(x, 0, np.broadcast_to(1, 70), device.put(rows))
    same(device.fetch(x), np.stack([arange(40), rows[-1], arange(40) + 80]))


def test_index_copy_reads_first_and_scales_its_source(device):
    x, expected = device.put(arange(6, 2, dtype="f4")), arange(6, 2, dtype="f4")
    jt.index_copy(x, 0, [1, 2, 0], x[:3], scale=[1, 10, 100], scale_dim=0)
    expected[[1, 2, 0]] = expected[:3] * [[1], [10], [100]]
    jt.index_copy(x, 0, [-1], 7)
    jt.index_copy(x, 0, 4, [0.5, 1.5], bias=[1, 2], scale_dim=0)
    expected[4:] = [[1.5, 3.5], [7, 7]]
    same(device.fetch(x), expected)

    own = np.array([2, 0, 1, 9])
    same(jt.index_copy(own, 0, own[:3], np.array([10, 20, 30])), np.array([20, 30, 10, 9]))


def test_a_plan_of_index_copy_keeps_its_source_or_takes_one():
    source, spec = np.ones((2, 3), "i4"), jt.Spec((4, 3), "i4")
    kept = jt.plan(jt.index_copy, spec, 0, [3, 1], source)
    open_ended = jt.plan(jt.index_copy, spec, 0, [3, 1], jt.Spec((2, 3), "i4"))
    source[...] = 5
    assert kept(np.zeros((4, 3), "i4"))[:, 0].tolist() == [0, 1, 0, 1]
    assert open_ended([np.zeros((4, 3), "i4"), source])[:, 0].tolist() == [0, 5, 0, 5]
    assert "scatter kernel" in kept.explain()
    with pytest.raises(TypeError, match="takes no out="):
        kept(np.zeros((4, 3), "i4"), np.zeros((4, 3), "i4"))


def test_a_jax_target_gives_a_new_array():
    jnp = pytest.importorskip("jax.numpy")
    x = jnp.zeros((3, 2))
    updated = jt.index_copy(x, 0, jnp.array([2, 2]), np.array([[1, 2], [3, 4]], "u1"))
    assert type(updated) is type(x)
    same(updated, np.array([[0, 0], [0, 0], [3, 4]], "f4"))
    assert not x.any()


X = arange(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jt.index_copy(X.copy(), 0, [0], X), ValueError, "does not broadcast"),
        (lambda: jt.index_copy(X.copy(), 0, [True], 0), TypeError, "must be integers"),
        (lambda: jt.index_copy(np.broadcast_to(X, (2, 3)), 0, [0], 1), ValueError, "read-only"),
        (lambda: jt.index_copy([1, 2], 0, [0], 1), TypeError, "writable array"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
