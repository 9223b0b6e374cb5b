"""Seeded nonsense for everything that is parsed or trusted. It must work rightly or be refused."""

import math
import pickle
import random
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import noise, same

if sys.platform == "win32":
    pytest.skip("needs mprotect", allow_module_level=True)

from tests.engine.moves import fenced

ROUNDS = 6000
REFUSALS = (TypeError, ValueError)
NBYTES = 96

HUGE = [2**31, 2**32, 2**62, 2**63 - 1, 2**63, 2**64, 2**64 + 1, -(2**63), -(2**64), 10**100]
JUNK = [None, True, 1.5, math.nan, "", "x", b"\0", (), [], {}, [[1]], {"C": 1}, ..., 1j, object]
JUNK += [np.int8(-1), np.uint64(2**63), np.zeros(2), np.array(1), (1,) * 65, range(10**12)]
DTYPES = ["u1", "u1", "<u2", ">i4", "<f4", "<f8", "|V3", "|S2"]
BAD_DTYPES = ["O", "|O8", "S", "V0", "U", "(2,)u1", "u1,O", "V9999999999", "u3", "<", "T", "M8[x]"]
LAYOUTS = ["NCHW", "nhwc", "NCHW16c", "OIhw4i16o4i", "OHWIo4i2", "CHW32", "HWC8", "C2c", "acdb"]
TOKENS = [*"NCHWncohw0123489 -\n\0\u00df\u0131\u0663\u00b2", "16c", "65536c", "9" * 30, "N" * 600]


def number(rng, low, high):
    return rng.choice(HUGE + JUNK) if rng.random() < 0.03 else rng.randint(low, high)


def geometry(rng):
    """Return a shape, dtype, offset and strides that often fit `NBYTES` and often just do not."""
    rank = rng.randint(0, 3)
    shape = tuple(number(rng, rng.choice([-1, 0, 1, 1, 1]), 6) for _ in range(rank))
    strides = tuple(number(rng, -12, 24) for _ in range(rank + (rng.random() < 0.03)))
    dtype = rng.choice(BAD_DTYPES + JUNK if rng.random() < 0.05 else DTYPES)
    fields = [shape, dtype, number(rng, -2, NBYTES + 2), rng.choice([None, strides, strides])]
    if rng.random() < 0.1:
        fields[rng.randrange(4)] = rng.choice(HUGE + JUNK)
    return fields


def layout_text(rng):
    letters = list(rng.choice(LAYOUTS))
    for _ in range(rng.randint(0, 3)):
        at = rng.randint(0, len(letters))
        letters[at : at + rng.randint(0, 1)] = rng.choices(TOKENS, k=rng.randint(0, 1))
    return "".join(letters)


@pytest.fixture(params=[False, True], ids=["start", "end"])
def buffer(request):
    memory = fenced(NBYTES, at_end=request.param)
    memory[:] = noise((NBYTES,), "u1")
    return memory


def fuzz(attempt):
    """`attempt` returns None for a refusal. Both outcomes must be common."""
    accepted = 0
    for seed in range(ROUNDS):
        try:
            accepted += attempt(random.Random(seed)) is not None
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
    assert 0.05 < accepted / ROUNDS < 0.95


def unless_refused(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except REFUSALS as error:
        assert 0 < len(str(error)) < 2000  # noqa: PT017
        return None


def check_view(tensor, buffer):
    """NumPy checks the same geometry against the buffer, and then the kernels read it."""
    if tensor is not None and 0 < tensor.nbytes < 10_000:
        offset = tensor.data_ptr - buffer.ctypes.data
        assert offset >= 0
        expected = np.ndarray(tensor.shape, tensor.dtype, buffer, offset, tensor.strides)
        same(jt.copy(tensor), expected)
    return tensor


def test_layout_strings():
    def attempt(rng):
        layout = unless_refused(jt.Layout, layout_text(rng))
        if layout is None:
            return None
        assert str(jt.Layout(str(layout))) == str(layout)
        letters = "".join(filter(str.isupper, str(layout)))
        sizes = {letter: rng.randint(1, 3) for letter in letters}
        if rng.random() < 0.2 and math.prod(layout.shape(sizes)) < 2000:
            x = noise(tuple(sizes.values()), "u1")
            stored = jt.to_layout(x, layout, source=letters)
            assert stored.shape == layout.shape(sizes)
            assert stored.sum() == x.sum()
            same(jt.to_layout(stored, letters, source=layout, sizes=sizes), x)
        return layout

    fuzz(attempt)


def test_from_buffer_arguments(buffer):
    def attempt(rng):
        shape, dtype, offset, strides = geometry(rng)
        options = {"offset": offset, "strides": strides}
        if rng.random() < 0.1:
            options["layout"] = rng.choice(["C", "HC", "C2c", "HC2c", *JUNK])
            options["sizes"] = rng.choice([None, {"C": number(rng, -1, 9)}, rng.choice(JUNK)])
        return check_view(unless_refused(jt.from_buffer, buffer, shape, dtype, **options), buffer)

    fuzz(attempt)


def test_array_interfaces_over_a_buffer(buffer):
    descrs = [[("a", "u1"), ("b", "<u2")], [("a", "O")], [("a", "u1", (2**40,))], [("a",)], *JUNK]

    def attempt(rng):
        interface = dict(zip(["shape", "typestr", "offset", "strides"], geometry(rng), strict=True))
        interface |= {"version": 3, "data": buffer}
        if rng.random() < 0.2:
            interface["descr"] = rng.choice(descrs)
        if rng.random() < 0.1:
            interface[rng.choice(["data", "mask", "version"])] = rng.choice([None, 1.5, "x", (), 7])
        if rng.random() < 0.05:
            del interface[rng.choice(list(interface))]
        producer = SimpleNamespace(__array_interface__=interface)
        return check_view(unless_refused(jt.Tensor, producer), buffer)

    fuzz(attempt)


def test_array_interfaces_with_an_address():
    """Nobody can check an address, so nothing is read. One that wraps around must be refused."""

    def attempt(rng):
        shape, typestr, _, strides = geometry(rng)
        address = rng.choice([0, 8, -8, 1 << 40, 1 << 40, 2**64 - 8, rng.choice(HUGE + JUNK)])
        interface = {"shape": shape, "typestr": typestr, "strides": strides}
        interface["data"] = (address, False, None)[: rng.choice([2] * 20 + [0, 1, 3])]
        tensor = unless_refused(jt.Tensor, SimpleNamespace(__array_interface__=interface))
        if tensor is not None and tensor.nbytes:
            steps = [(n - 1) * step for n, step in zip(tensor.shape, tensor.strides, strict=True)]
            assert tensor.data_ptr + sum(min(step, 0) for step in steps) > 0
            assert tensor.data_ptr + sum(max(step, 0) for step in steps) < 2**64
        return tensor

    fuzz(attempt)


def test_pickled_tensor_state(buffer):
    sound = jt.from_buffer(buffer, (3, 2, 4), "f4", layout="HC4c", sizes={"C": 7})
    fields = [*sound.__reduce_ex__(5)[2][:-1], buffer]

    def attempt(rng):
        state = list(fields)
        for _ in range(rng.randint(0, 2)):
            at = rng.randrange(len(state))
            near = [number(rng, 0, 2), *geometry(rng)[:2], "cuda:9999", layout_text(rng)]
            near += [{"C": number(rng, 3, 9)}, "name", buffer[:: rng.choice([2, -1])][1:]]
            state[at] = near[at] if rng.random() < 0.6 else rng.choice(HUGE + JUNK + near)
        state = rng.choice([tuple(state)] * 20 + [state, tuple(state[:-1]), rng.choice(JUNK)])
        tensor = jt.Tensor()
        try:
            tensor.__setstate__(state)
        except (ValueError, jt.DeviceError):
            assert (tensor.shape, tensor.data_ptr) == ((0,), 0)
            return None
        assert jt.copy(tensor.numpy()).tobytes() == bytes(state[-1])
        return tensor

    fuzz(attempt)


def test_pickled_layout_state():
    class Forged(tuple):
        def __reduce__(self):
            return jt.Layout, self[:1], self[1]

    def attempt(rng):
        text = rng.choice(JUNK) if rng.random() < 0.1 else layout_text(rng)
        state = rng.choice([(number(rng, 1, 2),), (1,), (1, 1), rng.choice(JUNK)])
        layout = unless_refused(pickle.loads, pickle.dumps(Forged([text, state])))
        assert layout is None or layout == text
        return layout

    fuzz(attempt)
