"""Random calls between stores, under limits that force every kind of plan."""

import random
import re
import sys

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import same

QUICK = ["memory", "npy", "private", "hdf5", "hdf5", "contiguous"]
QUICK += ["deleted"] * (sys.platform != "win32")
ALL = [*QUICK, "zarr", "sharded"]


def random_store(rng, stored, kinds, values):
    kind = rng.choice(kinds)
    chunks = tuple(rng.choice([1, rng.randint(n // 3 + 1, n + 2), n or 1]) for n in values.shape)
    if kind in ("zarr", "sharded"):
        chunks = tuple(max(own, n // 3) for own, n in zip(chunks, values.shape, strict=True))
    if kind in ("hdf5", "contiguous", "zarr", "sharded") or not values.ndim:
        return stored("memory" if kind == "sharded" and not chunks else kind, values, chunks)
    order, steps = rng.sample(range(values.ndim), values.ndim), (1, 1, 1, -1, 2)
    key = tuple(slice(None, None, rng.choice(steps)) for _ in order)
    whole = np.zeros([values.shape[n] * abs(key[n].step) for n in order], values.dtype)
    view = stored(kind, whole).transpose(np.argsort(order))[key]
    view[...] = values
    return view


def random_indices(rng, extent):
    shape = rng.choice([(), (2, 3), (rng.randint(0, 2 * extent),), (extent,), (3, extent)])
    indices = np.random.default_rng(rng.getrandbits(32)).integers(-extent, extent, shape)
    if rng.random() < 0.4:
        indices = np.sort(indices % extent, None)[:: rng.choice([1, -1])].reshape(shape)
    return indices


def within_some_limit(rng, use):
    """A limit that is refused names one that works."""
    jt.set_memory_limit(int(2 ** rng.uniform(11, 17)))
    try:
        return use()
    except MemoryError as error:
        jt.set_memory_limit(int(re.search(r"needs (\d+) bytes", str(error))[1]))
    return use()


def check(seed, stored, kinds):
    rng = random.Random(seed)
    rank = rng.randint(1, 4)
    shape = [
        rng.choice([1, 2, *[rng.randint(3, round(9000 ** (1 / rank)))] * 4]) for _ in range(rank)
    ]
    values = (
        np.random.default_rng(seed).integers(0, 99, shape).astype(rng.choice(["u1", ">i2", "f8"]))
    )
    axis, options = rng.randrange(rank), {}
    if rng.random() < 0.4:
        along = rng.randrange(rank)
        options = {"dtype": "f4", "bias": np.arange(1.0 * shape[along]), "scale_dim": along}
    indices = random_indices(rng, shape[axis])
    function, *args = rng.choice(
        [
            (jt.copy,),
            (jt.permute, rng.sample(range(rank), rank)),
            (jt.permute, rng.sample(range(rank), rank)),
            (jt.flip, rng.sample(range(rank), rng.randint(1, rank))),
            (jt.select, axis, rng.randrange(shape[axis])),
            (jt.index_select, axis, indices),
            (jt.index_select, axis, indices),
            (jt.roll, 3, axis),
            (jt.reshape, shape[::-1]),
            (lambda x, **options: jt.concat([x, x], axis, **options),),
            (lambda x, **options: jt.stack([x, x], axis, **options),),
            (jt.index_copy,),
        ]
    )
    x = random_store(rng, stored, kinds, values)
    if function is jt.index_copy:
        rows = values.take(indices, axis) + 1
        options = {"bias": np.arange(1.0 * len(rows)) % 9, "scale_dim": 0} if rows.ndim else {}
        given = random_store(rng, stored, kinds, np.asarray(rows))
        assert (
            within_some_limit(rng, lambda: jt.index_copy(x, axis, indices, given, **options)) is x
        )
        same(x[...], jt.index_copy(values, axis, indices, rows, **options))
        return
    expected = function(values, *args, **options)
    out = random_store(rng, stored, kinds, np.ones_like(expected)) if rng.random() < 0.8 else None
    result = within_some_limit(rng, lambda: function(x, *args, out=out, **options))
    assert result is out or (out is None and type(result) is np.ndarray)
    assert result.shape == expected.shape
    assert np.array_equal(result[...], expected), seed
    assert np.array_equal(x[...], values)


def test_random_calls(stored):
    for seed in range(80):
        check(seed, stored, QUICK)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(1000, 1400, 100))
def test_many_random_calls(stored, first):
    for seed in range(first, first + 100):
        check(seed, stored, ALL)
