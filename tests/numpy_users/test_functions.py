"""`jittensor.numpy` beside NumPy: results, memory order, views, warnings and errors."""

import inspect
import itertools
import pickle
import random
import warnings

import numpy as np
import pytest

import jittensor.numpy as jnp
from jittensor_kernels import entry
from tests.numpy_users.replacing import NAMES

NUMBERS = [*"?bBhHiIlLefdFD", ">i2", ">f4", ">f8", ">c8"]
DTYPES = [*NUMBERS, "g", "S3", "U2", "M8[s]", ">m8[ms]", "i1,f4", ">i2,>f4", "O"]


def outcome(function, args, kwargs):
    """Return what a caller can see of a call."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            return type(error), str(error)
    written = args[0] if function.__name__ == "copyto" else result
    x, first = np.asarray(written), args[0]
    return {
        "type": type(result),
        "dtype": x.dtype,
        "shape": x.shape,
        "items": repr(x.tolist()),
        "strides": [step for step, n in zip(x.strides, x.shape, strict=True) if n > 1 and x.size],
        "is": (result is first, result is kwargs.get("out")),
        "view": isinstance(first, np.ndarray) and np.shares_memory(x, first),
        "warnings": {str(each.message) for each in caught},
    }


class Draw(random.Random):
    """Arguments that are mostly valid."""

    def shape(self):
        return tuple(self.choices([0, 1, 2, 3, 4], [1, 5, 6, 6, 4], k=self.choice([0, 1, 2, 2, 3])))

    def array(self, shape=None, dtype=None, low=-3):
        shape = self.shape() if shape is None else tuple(shape)
        values = np.reshape([self.randrange(low, 300) for _ in range(int(np.prod(shape)))], shape)
        return self.scattered(values.astype("i8").astype(dtype or self.choice(DTYPES)))

    def scattered(self, x):
        if not x.ndim or self.random() < 0.3:
            return x
        if self.random() < 0.1 and x.size:
            return np.broadcast_to(x[:1], x.shape)
        order = self.sample(range(x.ndim), x.ndim)
        steps = [self.choice([1, 1, 1, -1, 2]) for _ in order]
        room = np.zeros([x.shape[k] * abs(n) for k, n in zip(order, steps, strict=True)], x.dtype)
        view = room[tuple(slice(None, None, n) for n in steps)].transpose(np.argsort(order))
        view[...] = x
        return view

    def axis(self, x):
        odd = [None, None, None, 5, True, 0.0, np.int8(0)]
        return (
            self.randrange(-x.ndim, x.ndim) if x.ndim and self.random() < 0.7 else self.choice(odd)
        )

    def some(self, **choices):
        return {k: self.choice(v) for k, v in choices.items() if self.random() < 0.4}

    def indices(self, shape):
        x = self.array(shape, "i8") % 5 - 2
        return self.scattered(np.asarray(x).astype(self.choice([*"llllbLB?f", ">i4"])))

    def call(self, name):
        x, orders = self.array(), [*"CFAKf", None, "X"]
        casts = {"dtype": [*DTYPES, "S", None], "casting": ["no", "equiv", "safe", "unsafe", "x"]}
        listed = x.tolist() if x.dtype.kind in "if" and self.random() < 0.2 else x
        if "stack" in name or "concat" in name:
            axis, arrays = self.axis(x), [listed]
            for _ in range(self.randrange(3)):
                shape = [*x.shape]
                if "concat" in name and shape:
                    shape[axis if axis in (-1, 0) and type(axis) is int else 0] = self.randrange(3)
                arrays.append(self.array(shape, self.choice([x.dtype, x.dtype, None])))
            keywords = {} if name in ("dstack", "column_stack") else self.some(**casts)
            return (arrays, axis) if name in ("stack", "concat", "concatenate") else (
                arrays,
            ), keywords
        counts = [
            0,
            1,
            1,
            2,
            -1,
            (1, 1),
            (2, 1),
            [1, 1, 1, 1],
            (),
            1.5,
            np.uint64(2),
            [[2]],
            [2],
            True,
        ]
        match name:
            case "copy" | "ravel":
                return (listed, self.choice(orders)), {}
            case "ascontiguousarray" | "asfortranarray":
                return (listed,), self.some(dtype=casts["dtype"])
            case "astype":
                return (x, self.choice([x.dtype, *casts["dtype"]])), self.some(copy=[False, None])
            case "copyto":
                like = self.array(x.shape[self.randrange(2) :], self.choice([x.dtype, None]))
                source = self.choice([like, like, like[None], x[...], x.T, 7, 300, 1e300, 1j, True])
                return (x, source), self.some(casting=casts["casting"])
            case "reshape":
                shapes = [
                    -1,
                    (2, -1),
                    x.shape[::-1],
                    x.shape,
                    (0, -1),
                    [1, x.size],
                    2.0,
                    (True, -1),
                ]
                return (listed, self.choice(shapes)), self.some(order=orders, copy=[True, False])
            case "take":
                indices = self.choice([self.indices(self.shape()), 1, [0, -1], []])
                return (listed, indices, self.axis(x)), self.some(mode=["wrap", "clip", "x"])
            case "take_along_axis":
                shape = [self.choice([n, n, n, 1, 2]) for n in x.shape]
                return (x, self.indices(shape), self.axis(x)), {}
            case "compress":
                return (
                    self.indices([self.randrange(4)] * self.choice([1, 1, 1, 0, 2])),
                    listed,
                    self.axis(x),
                ), {}
            case "roll":
                shift = self.choice([*counts, -7, 2**70])
                return (listed, shift, self.choice([self.axis(x), self.axis(x), (0, -1), ()])), {}
            case "tile":
                return (listed, self.choice(counts)), {}
            case "repeat":
                own = [self.randrange(3) for _ in range(len(x) if x.ndim else 2)]
                return (listed, self.choice([*counts, own, own, own]), self.axis(x)), {}
        widths = self.choice([*counts, 9, (0, 5), [(1, 2)] * x.ndim, [[1], [2]], {-1: (1, 2)}])
        if self.random() < 0.5:
            return (listed, widths, self.choice(["edge", "reflect", "symmetric", "wrap"])), {}
        values = [1, 300, -1, 2.7, np.nan, (1, 300), [(1, 2), (3, 4)], [[1], [300]], None, "a"]
        return (listed, widths), self.some(constant_values=values)


@pytest.mark.parametrize(
    "seeds", [range(100), pytest.param(range(100, 1500), marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("name", NAMES)
def test_any_call_is_as_in_numpy(name, seeds):
    for seed in seeds:
        ours, theirs = (outcome(getattr(m, name), *Draw(seed).call(name)) for m in (jnp, np))
        assert ours == theirs, (seed, Draw(seed).call(name))


def test_every_cast_is_as_in_numpy():
    edges = [0, -0.0, 1, -1, 2.5, -129, 300, 65519, 65520, 2**31, 2**24 + 1, 1e-9, 1e19, 1e300]
    wide = np.array([2**63 - 1, -(2**63), 2**53 + 1, 2**60 + 2**36 + 1, -1, 256, 70000])
    for src, dst in itertools.product(NUMBERS, repeat=2):
        with np.errstate(all="ignore"):
            inputs = [np.array(each).astype(src) for each in (edges[:6], edges, wide, [np.nan])]
        for x in inputs:
            assert outcome(jnp.astype, (x, dst), {}) == outcome(np.astype, (x, dst), {}), (x, dst)


@pytest.mark.parametrize(("value", "kind"), [(1e300, "over"), (1e-300, "under")])
def test_a_cast_obeys_errstate(value, kind):
    with np.errstate(all="raise"), pytest.raises(FloatingPointError, match=kind):
        jnp.concatenate([np.full(3, value)], dtype="f4")


def test_a_narrowing_copy_in_place_reads_its_input_once():
    ours, theirs = np.array([1.5, np.inf, 3, 4]), np.array([1.5, np.inf, 3, 4])
    jnp.copyto(ours.view("f4")[3::-1], ours)
    np.copyto(theirs.view("f4")[3::-1], theirs.copy())
    assert ours.tobytes() == theirs.tobytes()


def test_fields_that_a_view_hides_are_not_written():
    table, other = np.zeros(3, "i4,i4,i4"), np.ones(3, "i4,i4,i4")
    jnp.copyto(table[["f0", "f2"]], other[["f0", "f2"]])
    assert table.tolist() == [(1, 0, 1)] * 3


CALLS = {
    "ascontiguousarray": lambda m, x: m.ascontiguousarray(x),
    "asfortranarray": lambda m, x: m.asfortranarray(x.T, "f8"),
    "copy": lambda m, x: m.copy(x),
    "copyto": lambda m, x: (m.copyto(y := np.empty(x.shape), x[0]), y)[1],
    "astype": lambda m, x: m.astype(x, "f2"),
    "reshape": lambda m, x: m.reshape(x, -1),
    "ravel": lambda m, x: m.ravel(x),
    "concatenate": lambda m, x: m.concatenate([x, x.astype("i2")], axis=1),
    "concat": lambda m, x: m.concat([x, x], axis=None, out=np.empty(2 * x.size)),
    "stack": lambda m, x: m.stack([x, x], axis=-1),
    "hstack": lambda m, x: m.hstack([0, x[0], [1, 2]]),
    "vstack": lambda m, x: m.vstack([x, x[0]]),
    "dstack": lambda m, x: m.dstack([x, x]),
    "column_stack": lambda m, x: m.column_stack([x, x[:, 0]]),
    "take": lambda m, x: m.take(x, [1, -1, 5000], axis=1, mode="wrap"),
    "take_along_axis": lambda m, x: m.take_along_axis(x, x.argsort(0), 0),
    "compress": lambda m, x: m.compress([True, False, True], x, axis=0),
    "pad": lambda m, x: m.pad(x, (1, 2), constant_values=(3, 4)),
    "roll": lambda m, x: m.roll(x, (1, 2), axis=(0, 1)),
    "tile": lambda m, x: m.tile(x, (2, 3)),
    "repeat": lambda m, x: m.repeat(x, np.arange(len(x)) % 3, axis=0),
}


@pytest.mark.parametrize("side", [3, 600])
@pytest.mark.parametrize("name", NAMES)
def test_the_kernels_write_the_result(name, side, monkeypatch):
    x = np.random.default_rng(0).random((side + 1, side), "f4").T
    expected, written = CALLS[name](np, x), []
    CALLS[name](jnp, x)  # The first call replaces `entry.run`.
    run = entry.run
    monkeypatch.setattr(entry, "run", lambda *args: written.append(run(*args)) or written[-1])
    result = CALLS[name](jnp, x)
    assert any(np.shares_memory(result, each) for each in written)
    np.testing.assert_array_equal(result, expected, strict=True)
    assert result.strides == expected.strides
    assert result.flags.owndata or not expected.flags.owndata


def test_numpy_gets_what_the_kernels_cannot_do():
    masked = np.ma.array([1, 2, 3], mask=[0, 1, 0])
    assert jnp.roll(masked, 1).tolist() == [3, 1, None]
    assert jnp.concatenate([np.array([None]), [1]]).tolist() == [None, 1]
    assert jnp.pad([1.0, 3.0], 1, "mean").tolist() == [2, 1, 3, 2]
    assert jnp.pad([1, 3], 1, "reflect", reflect_type="odd").tolist() == [-1, 1, 3, 5]
    assert jnp.tile(np.array(["long " * 9], "T"), 2).tolist() == ["long " * 9] * 2

    class Other:
        def __array_function__(self, function, *_):
            return function

    assert jnp.stack([np.ones(1), Other()]) is np.stack


def test_every_other_name_is_numpys():
    assert {name for name in np.__all__ if getattr(jnp, name) is not getattr(np, name)} == {*NAMES}
    assert (jnp.__all__, dir(jnp)) == (list(np.__all__), dir(np))
    with pytest.raises(AttributeError, match="float64"):
        jnp.float_  # noqa: B018
    for name in NAMES:
        ours, theirs = getattr(jnp, name), getattr(np, name)
        assert ours.__doc__ == theirs.__doc__
        assert inspect.unwrap(ours) is inspect.unwrap(theirs)
        assert pickle.loads(pickle.dumps(ours)) is ours
        assert theirs.__module__.startswith("numpy")


@pytest.mark.parametrize("dtype", ["f2", ">f2", "f4", ">f4", "c8"])
def test_an_overflow_is_reported_wherever_it_is(dtype):
    for at in range(0, 150, 7):
        x = np.full(150, np.nan, "c16" if dtype == "c8" else "f8")
        x.view("f8")[-1 - at] = 1e300 if at % 2 else -1e300
        with pytest.warns(RuntimeWarning, match="overflow"):
            jnp.astype(x[::-1], dtype)
