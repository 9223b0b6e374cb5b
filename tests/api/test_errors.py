"""`out`, and the refusal of bad input before anything is written."""

import tracemalloc

import numpy as np
import pytest
from numpy.exceptions import AxisError

import jittensor as jt
from tests.api.support import arange, noise, same

HW = {"source": "HW"}
BAD_CALLS = [
    (IndexError, "index 4.*-4 to 3", jt.select, (0, 4), {}),
    (IndexError, "index -4", jt.select, (1, -4), {}),
    (AxisError, "axis 2", jt.select, (2, 0), {}),
    (AxisError, "no layout", jt.select, ("C", 0), {}),
    (TypeError, "1.5", jt.select, (0, 1.5), {}),
    (ValueError, "single -1", jt.reshape, ((-1, -1),), {}),
    (ValueError, "divide by 5", jt.reshape, ((5, -1),), {}),
    (ValueError, "-2", jt.reshape, ((-2, 6),), {}),
    (ValueError, "there is none", jt.reshape, ((4, 3, 0),), {}),
    (ValueError, "12 items", jt.reshape, ((0, 3),), {"allowzero": True}),
    (ValueError, "12 items", jt.reshape, ((2**64, 2**64),), {}),
    (ValueError, "64", jt.reshape, ((12,) + (1,) * 64,), {}),
    (ValueError, "repeats", jt.permute, ((0, -2),), {}),
    (ValueError, "1 axes", jt.permute, ((0,),), {}),
    (AxisError, "axis 2", jt.permute, ((0, 2),), {}),
    (TypeError, "None", jt.permute, (None,), {}),
    (TypeError, "object", jt.permute, (object(),), {}),
    (ValueError, "repeats", jt.flip, ((0, 0),), {}),
    (ValueError, "1 axes", jt.copy, (), {"dim_order": (0,)}),
    (TypeError, "nonsense", jt.copy, (), {"dtype": "nonsense"}),
    (TypeError, "objects", jt.copy, (), {"dtype": object}),
    (TypeError, "float64.*float32", jt.copy, (), {"dtype": "f8"}),
    (TypeError, "real number", jt.copy, (), {"scale": "2"}),
    (TypeError, "real number", jt.copy, (), {"bias": 1j}),
    (ValueError, "scale_dim", jt.copy, (), {"scale": [2]}),
    (ValueError, "scale_dim", jt.copy, (), {"scale_dim": 0}),
    (ValueError, "4 values", jt.copy, (), {"scale": [1, 2, 3], "scale_dim": 0}),
    (ValueError, "3 and 1", jt.copy, (), {"scale": [1, 2, 3], "bias": [1], "scale_dim": 1}),
    (ValueError, "1-D", jt.copy, (), {"scale": np.ones((4, 3)), "scale_dim": 0}),
    (AxisError, "axis 5", jt.copy, (), {"scale": 2, "scale_dim": 5}),
    (ValueError, "source=", jt.to_layout, ("HW",), {}),
    (ValueError, "3 axes", jt.to_layout, ("HW",), {"source": "CHW"}),
    (ValueError, "W of size 3", jt.to_layout, ("HC",), HW),
    (ValueError, "'X'", jt.to_layout, ("HW",), {"sizes": {"X": 1}, **HW}),
    (ValueError, "13", jt.to_layout, ("C",), {"source": "C3c", "sizes": {"C": 13}}),
    (TypeError, "string", jt.to_layout, (3,), HW),
    (ValueError, "std", jt.normalize, ("HW",), {"std": 0, **HW}),
    (ValueError, "3 channels", jt.normalize, ("HC",), {"source": "HC", "mean": [1, 2]}),
    (ValueError, "swap_rb", jt.normalize, ("HW",), {"swap_rb": True, **HW}),
    (ValueError, "value_range", jt.normalize, ("HW",), {"value_range": (1, 1), **HW}),
    (TypeError, "scale", jt.normalize, ("HW",), {"scale": 2, **HW}),
    (ValueError, "a b -> a", jt.rearrange, ("a b -> a",), {}),
    (ValueError, "->", jt.rearrange, ("a b",), {}),
    (ValueError, "chunks of 2", jt.rearrange, ("a (b c) -> a b c",), {"c": 2}),
    (ValueError, "-1", jt.rearrange, ("a (b c) -> a b c",), {"c": -1}),
    (ValueError, "0", jt.rearrange, ("a (b c) -> a b c",), {"c": 0}),
    (TypeError, "1.0", jt.rearrange, ("a (b c) -> a b c",), {"c": 1.0}),
    (ValueError, "z", jt.rearrange, ("a b -> a b",), {"z": 1}),
    (IndexError, "index 4", jt.index_select, (0, [0, 1, 2, 4]), {}),
    (IndexError, "index -5", jt.index_select, (0, [0, 1, 2, -5]), {}),
    (IndexError, str(2**64 - 1), jt.index_select, (0, np.uint64([0, 1, 2, 2**64 - 1])), {}),
    (IndexError, str(2**70), jt.index_select, (0, [0, 1, 2, 2**70]), {}),
    (TypeError, "bool", jt.index_select, (0, [True] * 4), {}),
    (TypeError, "float", jt.index_select, (0, [0.0] * 4), {}),
    (ValueError, "crop more", jt.pad, (-3,), {}),
    (TypeError, "0.5", jt.pad, (0.5,), {}),
    (ValueError, "pair", jt.pad, ((1, 2, 3),), {}),
    (ValueError, "pair", jt.pad, (((1, 2), 3),), {}),
    (ValueError, "too big", jt.pad, (2**62,), {}),
    (ValueError, "reflect", jt.pad, (0,), {"mode": "mirror"}),
    (ValueError, "constant", jt.pad, (0,), {"mode": "edge", "value": 1}),
    (ValueError, "broadcast", jt.pad, (0,), {"value": [1, 2]}),
    (TypeError, "'red'", jt.pad, (0,), {"value": "red"}),
    (ValueError, r"\(3, 4\)", jt.permute, ((1, 0),), {}),
]


@pytest.mark.parametrize(("error", "message", "function", "args", "options"), BAD_CALLS)
def test_a_bad_call_writes_nothing(device, error, message, function, args, options):
    x, out = device.put(arange(4, 3, dtype="u1")), device.put(np.full((4, 3), 77, "f4"))
    with pytest.raises(error, match=message):
        function(x, *args, out=out, **options)
    assert (device.fetch(out) == 77).all()


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "anything", lambda: jt.reshape(arange(0, 4), (0, -1))),
        (ValueError, "too big", lambda: jt.reshape(arange(0), (0, 2**40, 2**40))),
        (TypeError, "objects", lambda: jt.copy(np.array([None]))),
        (TypeError, "objects", lambda: jt.Tensor(np.zeros(1, [("a", "O")]))),
        (TypeError, "not an array", lambda: jt.copy(None)),
        (TypeError, "mask", lambda: jt.copy(np.ma.array([1]))),
        (TypeError, "complex64", lambda: jt.copy(np.ones(2, "c8"), dtype="f4")),
        (TypeError, "float8", lambda: jt.copy(arange(2), dtype="float8_e4m3b11fnuz")),
        (TypeError, "dtype=", lambda: jt.copy(arange(2), scale=2)),
        (TypeError, "writable array", lambda: jt.copy(arange(2), out=[0, 0])),
        (ValueError, "value_range", lambda: jt.normalize(arange(2), "C", source="C")),
        (ValueError, "300", lambda: jt.pad(arange(2, dtype="u1"), 1, value=300)),
        (ValueError, "empty axis", lambda: jt.pad(arange(0), 1, mode="wrap")),
        (ValueError, "empty", lambda: jt.concat([])),
        (ValueError, "stack", lambda: jt.concat([arange()])),
        (ValueError, "input 1", lambda: jt.concat([arange(2, 2), arange(2, 3)])),
        (ValueError, "input 1", lambda: jt.stack([arange(2), arange(3)])),
        (ValueError, "65", lambda: jt.stack([arange(*[1] * 64)])),
        (ValueError, "65", lambda: jt.empty([1] * 64, "u1")[None]),
        (ValueError, "too big", lambda: jt.empty((2**32, 2**32), "u1")),
        (ValueError, "too big", lambda: jt.empty(1, "u1").expand(2**63)),
        (ValueError, "64", lambda: jt.empty(range(10**12), "u1")),
        (MemoryError, "allocate", lambda: jt.empty(2**60, "u1")),
        (MemoryError, "allocate", lambda: jt.copy(np.broadcast_to(np.uint8(0), 2**60))),
        (TypeError, "None", lambda: jt.empty(1, None)),
        (TypeError, "name", lambda: jt.Tensor(name=3)),
        (TypeError, "borrow", lambda: jt.from_buffer(4096, 1, "u1")),
        (TypeError, "__dlpack__", lambda: jt.from_dlpack([1])),
        (jt.DeviceError, "tpu", lambda: jt.empty(1, "u1", device="tpu")),
        (jt.DeviceError, "(?i)cuda", lambda: jt.empty(1, "u1", device="cuda:999")),
        (jt.DeviceError, "(?i)cuda", lambda: jt.Tensor([1]).to("cuda:999")),
        (
            jt.DeviceError,
            "cpu and cuda:0",
            lambda: jt.plan(jt.stack, [jt.Spec(1, "u1"), jt.Spec(1, "u1", "cuda")]),
        ),
    ],
)
def test_other_refusals(error, message, call):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("error", "step"),
    [
        (IndexError, lambda t: t[2]),
        (IndexError, lambda t: t[0, -4]),
        (IndexError, lambda t: t[0, 0, 0]),
        (IndexError, lambda t: t[..., ...]),
        (IndexError, lambda t: t[[2]]),
        (TypeError, lambda t: t[1.0]),
        (ValueError, lambda t: t[::0]),
        (IndexError, lambda t: t.narrow(1, 2, 2)),
        (ValueError, lambda t: t.narrow(1, 2, -1)),
        (AxisError, lambda t: t.unsqueeze(3)),
        (ValueError, lambda t: t.expand(4, 3)),
        (ValueError, lambda t: t.expand(3)),
        (ValueError, lambda t: t.expand(-1, 2, 3)),
        (ValueError, lambda t: t.split(0)),
        (ValueError, lambda t: t.split([1, 2])),
        (ValueError, lambda t: t.__setitem__(..., [1, 2])),
        (ValueError, lambda t: t.__setitem__(..., jt.Tensor(arange(2, 2, 3)).to(t.device))),
        (ValueError, lambda t: t.expand(2, 2, 3).__setitem__(..., 1)),
        (TypeError, lambda t: t.__setitem__(..., None)),
    ],
)
def test_bad_uses_of_a_tensor(device, error, step):
    t = device.tensor(arange(2, 3))
    with pytest.raises(error):
        step(t)
    same(device.fetch(t), arange(2, 3))


@pytest.mark.parametrize("lookalike", [1.0, True, np.True_, np.float64(1), np.float64(5e-324)])
@pytest.mark.parametrize("one", [1, np.int64(1)])
def test_what_only_equals_an_integer_is_refused(device, one, lookalike):
    x = device.put(arange(2, 1))
    for call in [
        lambda n: jt.permute(x, (n, 0)),
        lambda n: jt.select(x, 0, n),
        lambda n: jt.reshape(x, [n, 2]),
        lambda n: jt.stack([x], n),
        lambda n: jt.pad(x, n),
        lambda n: jt.rearrange(x, "a (b c) -> a b c", b=n),
        lambda n: jt.copy(x, dtype="f4", scale=[2], scale_dim=n),
    ]:
        call(one)
        with pytest.raises(TypeError):
            call(lookalike)


def test_an_out_that_has_become_read_only_is_refused():
    x, out = arange(3), np.zeros(3, "i4")
    jt.copy(x, out=out)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        jt.copy(x + 1, out=out)
    same(out, x)


def test_a_reversed_out_is_written_through(device):
    image = device.put(np.zeros((2, 2, 3), "u1"))
    jt.copy(device.put(arange(2, 2, 3, dtype="u1")), out=image[:, :, ::-1])
    same(device.fetch(image), arange(2, 2, 3, dtype="u1")[:, :, ::-1])


def test_misaligned_floats(device):
    source, out = noise((9, 7), "f4", offset=1), device.put(noise((7, 9), "f4", offset=1))
    same(device.fetch(jt.permute(device.put(source), (1, 0), out=out)), source.T)


def test_an_out_that_overlaps_its_input_counts_as_read_first(device):
    x = device.put(arange(40, 40))
    jt.permute(x, (1, 0), out=device.put(arange(40, 40)))
    same(device.fetch(jt.permute(x, (1, 0), out=x)), arange(40, 40).T)
    row = device.put(arange(6))
    assert device.fetch(jt.concat([row[3:], row[:3]], out=row)).tolist() == [3, 4, 5, 0, 1, 2]
    assert device.fetch(jt.pad(row[:2], 2, mode="edge", out=row)).tolist() == [3, 3, 3, 4, 4, 4]


@pytest.mark.parametrize(
    ("strides", "is_valid"), [((8, 12), True), ((0, 4), False), ((4, 8), False), ((2, 16), False)]
)
def test_an_out_may_interleave_but_not_overlap_itself(device, strides, is_valid):
    x = device.put(arange(3, 2))
    out = jt.from_buffer(device.put(np.zeros(64, "u1")), (3, 2), "i4", strides=strides)
    if is_valid:
        same(device.fetch(jt.copy(x, out=out)), arange(3, 2))
    else:
        with pytest.raises(ValueError, match="overlap"):
            jt.copy(x, out=out)


def test_only_a_real_overlap_takes_a_temporary():
    pairs = arange(2**18, 2)

    def peak(source):
        jt.copy(source, out=pairs[:, 0])
        tracemalloc.start()
        jt.copy(source, out=pairs[:, 0])
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(pairs[:, 1]) < 2**18 < peak(pairs[::-1, 0])
