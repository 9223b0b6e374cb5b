"""`jt.getitem`, `jt.setitem`, and a Tensor's brackets, which take the same keys."""

import importlib
import random

import numpy as np
import pytest

import jittensor as jt
from jittensor._geometry import selection
from tests.api.support import arange, noise, peak_memory, same
from tests.engine.moves import fenced
from tests.ops.keys import assigned, random_case


@pytest.fixture(params=[7, selection._BATCH], ids=["batches", "whole"])
def _batch(request, monkeypatch):
    monkeypatch.setattr(selection, "_BATCH", request.param)


def strided(rng, shape):
    """Return distinct values with any order of axes, and perhaps gaps and reversals."""
    steps = [rng.choice([1, 1, 1, -1, 2]) for _ in shape]
    order = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.5 else range(len(shape))
    stored = arange(*[shape[n] * abs(steps[n]) for n in order]).transpose(np.argsort(order))
    return stored[(*[slice(None, None, step) for step in steps], ...)]


def cases(count):
    for seed in range(count):
        shape, key = random_case(rng := random.Random(seed))
        x = strided(rng, shape)
        source = -arange(*np.shape(x[key])[rng.randint(0, 1) :])
        yield x, key, np.asarray(source)


@pytest.mark.usefixtures("_batch")
def test_generated_keys_give_what_numpy_does(device):
    for x, key, source in cases(400 if device.full_size else 15):
        same(device.fetch(jt.getitem(device.put(x), key)), x[key])
        same(device.fetch(device.tensor(x)[key]) if device.as_tensor else x[key], x[key])
        expected, target = assigned(x, key, source), device.put(x)
        assert jt.setitem(target, key, device.put(source)) is target
        same(device.fetch(target), expected)


@pytest.mark.parametrize("scratch", [1, 600, 2**20])
def test_every_combination_of_some_indices(monkeypatch, scratch):
    monkeypatch.setattr("jittensor._ops.getitem._SCRATCH_BYTES", scratch)
    x, (i, j, k) = arange(2, 5, 6, 4), np.ix_([4, -1, 0, 2, 2], [5, 0, -3], [1, 3])
    for key in np.s_[:, i, j, k], np.s_[:, i, j[0], k[0, 0]], np.s_[i % 2, :, j], np.s_[0, i, k]:
        same(jt.getitem(x, key, dtype="f4", scale=2), np.float32(2 * x[key]))
    for key in (
        np.s_[:, j % 5, i],
        np.s_[:, i, i + j % 2],
        np.s_[:, i[:1], j],
        np.s_[:, k, j, i % 4],
    ):
        same(jt.getitem(x, key), x[key])


def test_scattered_points_of_many_large_grids(monkeypatch):
    module, sorts = importlib.import_module("jittensor._ops.getitem"), []
    gather = module._gather_sorted
    monkeypatch.setattr(module, "_gather_sorted", lambda *args: sorts.append(gather(*args)))
    x, rng = noise((100, 2, 300, 500), "u1"), np.random.default_rng(0)
    key = ..., rng.integers(-300, 300, 4000), rng.integers(500, size=4000)
    same(jt.getitem(x, key), x[key])
    same(
        jt.getitem(x[::-1, :, ::-1], key, dtype="f4", scale=2),
        x[::-1, :, ::-1][key] * np.float32(2),
    )
    assert len(sorts) == 2


def test_generated_keys_in_plans_and_with_conversions():
    for x, key, source in cases(120):
        out = np.empty(np.shape(x[key])[::-1], np.float32).T
        assert jt.plan(jt.getitem, x, key, scale=2, bias=1, out=out)(x) is out
        same(out, np.float32(x[key] * 2 + 1))
        expected = assigned(x, key, source * 3)
        same(jt.plan(jt.setitem, x, key, source.astype("f8"), scale=3)(x), expected)


def test_generated_keys_on_dask():
    da = pytest.importorskip("dask.array")
    for x, key, source in cases(60):
        lazy = da.from_array(x, 4)
        same(jt.getitem(lazy, key).compute(scheduler="sync"), x[key])
        same(jt.setitem(lazy, key, source).compute(scheduler="sync"), assigned(x, key, source))
    with pytest.raises(TypeError, match="Dask array: compute"):
        jt.getitem(lazy := da.arange(5), lazy > 2)


def test_generated_keys_have_gradients_in_pytorch():
    torch = pytest.importorskip("torch")
    for x, key, source in cases(150):
        given, rows = (torch.tensor(np.array(y, "f8"), requires_grad=True) for y in (x, source))
        result = jt.getitem(given, key)
        same(result.detach(), np.float64(x[key]))
        result.sum().backward()
        reads = np.bincount(np.ravel(arange(*x.shape)[key]), minlength=x.size)
        same(given.grad, reads.reshape(x.shape).astype("f8"))
        target = given.detach().clone()
        assert jt.setitem(target, key, rows) is target
        same(target.detach(), assigned(x, key, source).astype("f8"))
        target.sum().backward()
        assert rows.grad.sum() == np.count_nonzero(reads)


def test_traced_indices_are_checked_each_on_its_own_axis():
    jax = pytest.importorskip("jax")
    x, i, j = arange(3, 4, 5), np.int8([[2], [-1]]), np.int32([0, -4, 3])
    read = jax.jit(lambda x, i, j: jt.getitem(x, (i, j, slice(1, 3))))
    same(read(x, i, j), x[i, j, 1:3])
    written = jax.jit(lambda x, i, j: jt.setitem(x, (i, 1, j), 7))(x, i, j)
    same(written, assigned(x, (i, 1, j), 7))
    with pytest.raises(Exception, match="out of range for axis 1"):
        read(x, i * 0, j + 1).block_until_ready()
    with pytest.raises(TypeError, match=r"mask.* is being traced"):
        jax.jit(lambda x: jt.getitem(x, x > 2))(x)


@pytest.mark.slow
def test_a_list_is_an_index_array_under_torch_compile():
    torch = pytest.importorskip("torch")

    def step(x, i):
        return jt.getitem(x, [2, 0]), jt.setitem(x.clone(), (i, None, i), -1)

    x, i = arange(3, 4), np.array([1, -1])
    rows, written = torch.compile(step, fullgraph=True, backend="aot_eager")(
        *map(torch.tensor, (x, i))
    )
    same(rows, x[[2, 0]])
    same(written, assigned(x, (i, i), -1))


@pytest.mark.usefixtures("_batch")
@pytest.mark.parametrize(
    ("key", "message"),
    [
        (np.s_[1, [0, 4]], "index 4 is out of range for axis 1"),
        (np.s_[[0] * 20, :, [0] * 19 + [-6]], "index -6 is out of range for axis 2"),
        (np.s_[[0, 1], [0, 4]], "index 4 is out of range for axis 1"),
        (np.s_[[0], np.uint64([2**64 - 1])], str(2**64 - 1)),
        (np.s_[3, [0]], "index 3"),
        (np.s_[[0, 1], [0, 1, 2]], "do not broadcast"),
        (np.ones((3, 5), bool), "does not match"),
        (np.s_[0, 0, np.ones((5, 1), bool)], "too many"),
        (np.s_[..., [0], ...], "one ellipsis"),
        ([0.0], "not"),
        ([2**70], "64 bits"),
        (np.zeros(0), "float64"),
        (1.0, "not 1.0"),
        ("a", "not 'a'"),
    ],
)
def test_a_bad_index_writes_nothing(device, key, message):
    x, out = device.put(arange(3, 4, 5)), device.put(arange(20, 4))
    with pytest.raises(IndexError, match=message):
        jt.getitem(x, key)
    with pytest.raises(IndexError, match=message):
        jt.setitem(x, key, -1)
    with pytest.raises((IndexError, ValueError)):
        jt.getitem(x, key, out=out)
    same(device.fetch(x), arange(3, 4, 5))
    same(device.fetch(out), arange(20, 4))


def test_a_bad_source_or_target_is_refused():
    x = arange(3, 4)
    with pytest.raises(ValueError, match="broadcast"):
        jt.setitem(x, x > 8, [1, 2])
    with pytest.raises(ValueError, match="one scale"):
        jt.setitem(x, x > 8, 1, scale=[1, 2, 3])
    with pytest.raises(ValueError, match="overlap one another"):
        jt.setitem(np.ndarray((3, 4), "i4", x, 0, (4, 4)), ([0], [1]), 5)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        jt.setitem(x, x > 99, 1)
    same(x, arange(3, 4))


@pytest.mark.usefixtures("_batch")
def test_inputs_and_keys_count_as_read_first():
    x, everything = arange(6, 6), np.ones((6, 6), bool)
    jt.getitem(x, everything, out=x.ravel()[::-1])
    same(x, 35 - arange(6, 6))
    jt.setitem(x, everything, x.ravel()[::-1])
    same(x, arange(6, 6))
    jt.setitem(x, (slice(None, None, -1),), x)
    same(x, arange(6, 6)[::-1])
    assert not jt.setitem(everything, everything[::-1], False).any()
    places = arange(2, 30)[:, ::-1] % 30 // np.int32([[30], [1]])
    expected = assigned(places, tuple(places), 0)
    same(jt.setitem(places, tuple(places), 0), expected)


def test_tables_of_indices_do_not_grow_with_the_result():
    x, rows = noise((2000, 2000), "u1"), np.arange(2000)[::-1]
    for y, key in [(x, x > 9), (x.T, x > 9), (x, np.ix_(rows, rows)), (x, np.s_[x % 7, x // 2])]:
        out = np.empty_like(expected := y[key])
        assert peak_memory(lambda: jt.getitem(y, key, out=out)) < 6 << 20  # noqa: B023
        same(out, expected)
        assert peak_memory(lambda: jt.setitem(y, key, out)) < 6 << 20  # noqa: B023


def test_a_tensor_gives_a_view_where_numpy_does(device):
    t = device.tensor(arange(3, 4), layout="HW", name="grid")
    assert t[np.int64(1), ::2].is_external
    assert jt.getitem(t, np.s_[:, 1]).layout == "H"
    picked = t[device.tensor([2, 0]), 1:]
    assert (picked.is_external, picked.name) == (False, "grid")
    t[device.tensor(arange(3, 4) > 8)] = [0, -1, -2]
    t[[0, 1], [1, 0]] = 7.9
    assert t.tolist() == [[0, 7, 2, 3], [7, 5, 6, 7], [8, 0, -1, -2]]


def test_a_tensor_works_in_numpys_functions():
    x = arange(2, 1, 4)
    for use in [
        lambda a: np.moveaxis(a, 0, -1),
        lambda a: np.rollaxis(a, 2),
        lambda a: np.swapaxes(a, 0, 2),
        np.squeeze,
        lambda a: np.squeeze(a, axis=1),
        np.transpose,
        lambda a: np.transpose(a, (1, 2, 0)),
        lambda a: np.expand_dims(a, 1),
        lambda a: np.reshape(a, (4, 2), order="F"),
        lambda a: np.flip(a, 2),
        np.rot90,
        np.ravel,
        lambda a: np.split(a, 2, -1)[1],
        lambda a: np.take(a, [1, 0], 2),
        lambda a: np.take_along_axis(a, x % 3, 2),
        lambda a: np.roll(a, 1, 2),
        lambda a: np.concatenate([a, a]),
        lambda a: np.mean(a, 0),
    ]:
        same(use(jt.Tensor(x)), use(x))
    with pytest.raises(ValueError, match="size 1"):
        np.squeeze(jt.Tensor(x), axis=0)


def test_a_lone_item_formats_as_a_number(device):
    t = device.tensor(np.float32([2.5, 1]))
    assert f"{t[0]:.2f} {t[1]}" == "2.50 1.0"
    assert f"{t}" == str(t)


@pytest.mark.parametrize("density", [0, 0.002, 0.3, 1])
def test_any_byte_but_zero_is_true_in_a_mask_of_any_length(density):
    rng = np.random.default_rng(0)
    for size in [*range(0, 200, 7), 5000]:
        mask = (rng.integers(1, 256, size, "u1") * (rng.random(size) < density)).view(bool)
        guarded = fenced(size + 1, at_end=True)[1:].view(bool)
        guarded.view("u1")[:] = mask.view("u1")
        same(jt.getitem(arange(size), guarded), arange(size)[mask])
