"""A permute whose `out` is the input's own memory."""

import random
import signal
import tracemalloc

import numpy as np
import pytest

import jittensor as jt
from jittensor._call import in_place
from jittensor_kernels import entry
from tests.api.support import arange, noise, same


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr(in_place, "_FEWEST_BYTES", 1)


def test_random_permutes(device, at_any_size):
    for seed in range(150 if device.name == "cpu" else 2):
        rng = random.Random(seed)
        rank = rng.randint(2, 5)
        most = round((200_000 if device.name == "cpu" else 200) ** (1 / rank))
        shape = [rng.choice([1, 2, 3, most, rng.randint(1, 2 * most)]) for _ in range(rank)]
        dims = rng.sample(range(rank), rank)
        values = noise(shape, rng.choice(["u1", "u2", "u4", "V3"]))
        expected = values.transpose(dims).copy()
        x = device.put(values)
        out = x.reshape(expected.shape)
        assert jt.permute(x, dims, out=out) is out
        same(device.fetch(out), expected)


@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((1000, 1500), (1, 0)),
        ((1009, 1511), (1, 0)),
        ((509, 263), (1, 0)),
        ((367, 359), (1, 0)),
        ((67, 71, 331), (1, 2, 0)),
        ((100, 120, 140), (2, 1, 0)),
        ((3, 500_009), (1, 0)),
        ((500_009, 3), (1, 0)),
        ((2, 701, 1009), (0, 2, 1)),
        ((2, 3, 300_007), (1, 0, 2)),
        ((11,) * 6, (5, 3, 1, 4, 2, 0)),
    ],
)
def test_the_extra_memory_is_under_a_tenth(shape, dims):
    x = noise(shape, "u8")
    jt.permute(x, dims, out=x.reshape(x.transpose(dims).shape))  # Loads the kernels.
    expected = x.transpose(dims).copy()
    out = x.reshape(expected.shape)
    tracemalloc.start()
    try:
        jt.permute(x, dims, out=out)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    same(out, expected)
    assert peak < x.nbytes / 10


def test_other_functions_and_conversions(at_any_size):
    x = arange(12, 10, 6, dtype="f4")
    jt.rearrange(x, "(a b) c d -> (d a) (c b)", a=3, out=(out := x.reshape(18, 40)))
    same(out, arange(3, 4, 10, 6, dtype="f4").transpose(3, 0, 2, 1).reshape(18, 40))

    x = arange(12, 10, dtype="f4")
    same(jt.copy(x, out=x.reshape(10, 12).T), arange(12, 10, dtype="f4"))

    x, scale = arange(12, 10), np.arange(10.0)
    out = x.view("f4").reshape(10, 12)
    jt.permute(x, (1, 0), out=out, scale=scale, scale_dim=1)
    same(out, (arange(12, 10) * scale).T.astype("f4"))

    x = arange(4, 5, 6, dtype="f4")
    out = jt.to_layout(x, "CHW", source="HWC", out=x.reshape(6, 4, 5), bias=scale[:6], scale_dim=2)
    same(out, (arange(4, 5, 6) + scale[:6]).transpose(2, 0, 1).astype("f4"))


def test_an_interrupt_waits_for_the_end(monkeypatch):
    x = noise((600, 701), "u4")
    expected, out, calls = x.T.copy(), x.reshape(701, 600), []

    def interrupted(*arguments):
        calls.extend([None] * (arguments[6] is None))  # With a queue, it only loads kernels.
        if len(calls) in (5, 9):
            signal.raise_signal(signal.SIGINT)
        return run(*arguments)

    jt.copy(x)
    run, before = entry.run, signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(entry, "run", interrupted)
    try:
        with pytest.raises(KeyboardInterrupt):
            jt.permute(x, (1, 0), out=out)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    same(out, expected)
