"""A user's function on a GPU gives what it gives on the CPU, or is refused with nothing written."""

import numpy as np
import pytest
from numba import njit

import jittensor as jt
from tests.api.support import arange, same
from tests.cuda.moves import ANY_GPU, COMPILED

pytestmark = ANY_GPU

X = arange(12, 12, dtype="float32")


def on_gpu(x):
    return jt.Tensor(x).to("cuda")


def mixed(a, b, weight):
    return a + weight * b, a < b


def test_strides_broadcasts_and_numbers():
    x, row = on_gpu(X), on_gpu(X[3])
    for a, b, own, other in [
        (x, x, X, X),
        (x, x.permute(1, 0), X, X.T),
        (x[::2, 1:], row[1:], X[::2, 1:], X[3, 1:]),
        (x[2:3, 5:6], x[:, :1], X[2:3, 5:6], X[:, :1]),
        (x[:0], row, X[:0], X[3]),
    ]:
        for weight in np.float32(0.5), np.float32(-2):
            results = jt.elementwise(mixed, a, b, weight)
            assert [each.device for each in results] == ["cuda:0"] * 2
            for ours, right in zip(results, mixed(own, other, weight), strict=True):
                same(ours.numpy(), right)


def test_every_kind_of_value_goes_in_and_comes_out():
    def each(*values):
        return values

    values = np.array([-100, 0, 1, 3])
    arrays = [values.astype(name) for name in ("?", "i1", "u2", "u8", "f8")]
    arrays += [(values * (1 - 2j)).astype(name) for name in ("c8", "c16")]
    numbers = True, -5, 0.25, 1 - 2j, np.float16(1.5), np.int8(-3)
    results = jt.elementwise(each, *map(on_gpu, arrays), *numbers)
    for ours, right in zip(results, jt.elementwise(each, *arrays, *numbers), strict=True):
        same(ours.numpy(), right)


def test_bytes_widen_as_on_the_cpu():
    def pair(a, b, c):
        return a | (b & 15) << 8 | (b >> 4 | c << 4) << 16

    packed = on_gpu(np.array([[0x23, 0x61, 0x45], [0xFF, 0xFF, 0xFF]], np.uint8))
    words = jt.elementwise(pair, *[packed[:, n] for n in range(3)], dtype="uint32")
    assert words.tolist() == [0x0456_0123, 0x0FFF_0FFF]


def test_short_floats_arrive_wide_and_results_convert_as_copy_does():
    out = jt.zeros((12, 24), "float16", device="cuda")
    x = on_gpu(X.astype("float16"))
    jt.elementwise(lambda v: v * np.float32(1000), x, out=out[:, 12:])
    same(out.numpy(), np.hstack([0 * X, jt.copy(X * 1000, dtype="float16")], dtype="float16"))


def test_an_out_that_overlaps_an_input_counts_as_read_first():
    x = on_gpu(X)
    assert jt.elementwise(mixed, x, x.permute(1, 0), np.float32(2), out=(x, None))[0] is x
    same(x.numpy(), right := X + 2 * X.T)
    jt.elementwise(mixed, x[:-1], x[1:], np.float32(2), out=(x[1:], None))
    same(x.numpy()[1:], right[:-1] + 2 * right[1:])


def test_an_njit_callee_keeps_its_signature_and_no_value_goes_stale():
    gain = 1

    @njit("f4(i8)")
    def whole(v):
        return v * gain

    for _ in range(2):
        gain += 1
        same(jt.elementwise(lambda v: whole(v), on_gpu(X + 0.5)).numpy(), X * gain)


def checked(v):
    if v < 0:
        raise ValueError("negative")
    return v


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: jt.elementwise(checked, x, out=x), jt.DeviceError, "may raise"),
        (lambda x: jt.elementwise(mixed, x, X, 1), jt.DeviceError, "one device"),
        (lambda x: jt.elementwise(lambda v: (v, v), x, out=(x, x)), ValueError, "overlap"),
        (lambda x: jt.elementwise(lambda v: -v, x, out=x[1:]), ValueError, "out has shape"),
        (
            lambda x: jt.elementwise(lambda v, t: -v, x, np.timedelta64(1, "s"), out=x),
            TypeError,
            "no times",
        ),
    ],
)
def test_a_refusal_writes_nothing(call, error, words):
    x = on_gpu(X)
    with pytest.raises(error, match=words):
        call(x)
    same(x.numpy(), X)


@COMPILED
def test_it_runs_in_order_with_a_side_stream(library):
    x, source, other = library.put(0 * X), library.put(X), on_gpu(X)
    jt.elementwise(mixed, x, other.permute(1, 0), np.float32(2))
    with library.side_stream():
        library.stall()
        library.assign(x, source)
        result = jt.elementwise(mixed, x, other.permute(1, 0), np.float32(2))[0]
        jt.elementwise(mixed, x, x, np.float32(2), out=(other, None))
        assert type(result) is type(x)
        same(other.numpy(), 3 * X)
        same(library.get(result), X + 2 * X.T)


@COMPILED
def test_a_graph_replays_it_with_its_numbers_and_temporaries(library):
    x, row, later = map(library.put, (X, X[0], -X))

    def step():
        jt.elementwise(mixed, x, row, np.float32(2), out=(x, None))

    step()
    replay = library.captured(step)
    library.assign(x, later)
    replay()
    same(library.get(x), 2 * X[0] - X)
