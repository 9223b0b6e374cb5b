"""Sample arrays, exact comparison, and strategies that the API tests share."""

import math
import re
import tracemalloc

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

import jittensor as jt

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT8 = np.dtype(ml_dtypes.float8_e4m3fn)
RECORD = np.dtype([("id", ">u2"), ("score", "<f4"), ("tag", "S1")])
NUMBERS = [*map(np.dtype, "?bBhHiIlLefd"), BFLOAT16]
"""The dtypes that convert to one another."""
OTHERS = map(np.dtype, ["g", "c8", "c16", ">i4", ">f8", "M8[ms]", "S5", "U3", "V3"])
EVERY_DTYPE = [*NUMBERS, *OTHERS, FLOAT8, RECORD]
ITEM_DTYPES = [np.dtype(name) for name in ("u1", "u2", "V3", "u4", "u8", "V12", "V16")]
GUARD = 0xA5


def arange(*shape, dtype="int32"):
    return np.arange(math.prod(shape)).astype(dtype).reshape(shape)


def noise(shape, dtype, offset=0):
    """Return random bit patterns, `offset` bytes into their buffer."""
    dtype = np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize + offset
    raw = np.random.default_rng(size).integers(0, 2 if dtype.kind == "b" else 256, size, np.uint8)
    return np.ndarray(shape, dtype, raw, offset)


def same(actual, expected):
    """Assert equal shape, dtype and bits."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    bits = f"V{actual.itemsize}"
    if actual.view(bits).ravel().tobytes() != expected.view(bits).ravel().tobytes():
        raise AssertionError(f"got\n{actual!r}\nbut expected\n{expected!r}")


def peak_memory(use):
    """Return the most bytes that `use` had from Python and NumPy at once."""
    tracemalloc.start()
    try:
        use()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@st.composite
def shapes(draw, min_rank=0, max_rank=5, min_side=0, budget=600):
    shape = []
    for _ in range(draw(st.integers(min_rank, max_rank))):
        sides = [side for side in (2, 3, 1, 4, 5, 2, 3, 8, 17, 0) if min_side <= side <= budget]
        shape.append(draw(st.sampled_from(sides)))
        budget //= shape[-1] or 1
    return tuple(draw(st.permutations(shape)))


@st.composite
def placements(draw, shape, itemsize, repeats):
    """Draw strides and an offset with any order, signs, gaps and alignment, and a buffer size."""
    strides, step, offset = [0] * len(shape), itemsize, draw(st.sampled_from([0, 0, 1, 4]))
    plain = draw(st.integers(0, 3)) == 0
    for axis in reversed(range(len(shape))) if plain else draw(st.permutations(range(len(shape)))):
        how = "dense" if plain else draw(st.sampled_from(["dense"] * 3 + ["flip", "gap", "zero"]))
        if how == "zero" and repeats:
            continue
        step += draw(st.sampled_from([1, itemsize, step])) if how == "gap" else 0
        strides[axis] = -step if how == "flip" else step
        offset += step * max(shape[axis] - 1, 0) if how == "flip" else 0
        step *= shape[axis] or 1
    return tuple(strides), offset, step + 8


@st.composite
def arrays(draw, shape=None, dtype=None):
    """Draw random bits with any strides, zero and negative ones included."""
    shape = draw(shapes()) if shape is None else shape
    dtype = draw(st.sampled_from(ITEM_DTYPES)) if dtype is None else np.dtype(dtype)
    strides, offset, size = draw(placements(shape, dtype.itemsize, repeats=True))
    return np.ndarray(shape, dtype, noise((size,), "u1"), offset, strides)


def check_call(device, data, call, expected):
    """Check `call(out=...)` for a new result, and for a strided `out` whose gaps must survive."""
    result = call(out=None)
    assert jt.Tensor(result).is_contiguous
    same(device.fetch(result), expected)

    strides, offset, size = data.draw(placements(expected.shape, expected.itemsize, repeats=False))
    wanted = np.full(size, GUARD, np.uint8)
    memory = device.tensor(wanted.copy())
    out = jt.from_buffer(memory, expected.shape, expected.dtype, offset=offset, strides=strides)
    out = out if device.as_tensor else out.numpy()
    np.ndarray(expected.shape, expected.dtype, wanted, offset, strides)[...] = expected
    assert call(out=out) is out
    same(device.fetch(memory), wanted)


def put_all(device, parts):
    return [device.put(part) for part in parts]


def with_axis(data, **limits):
    x = data.draw(arrays(data.draw(shapes(min_rank=1, **limits))))
    return x, data.draw(st.integers(-x.ndim, x.ndim - 1))


@st.composite
def reshapes(draw, size):
    """Draw a shape of `size` items, whose factors need not align with anything."""
    if size == 0:
        return tuple(draw(st.permutations([0, 3, 2])))
    shape = []
    for _ in range(draw(st.integers(0, 4))):
        shape.append(draw(st.sampled_from([n for n in range(1, size + 1) if size % n == 0])))
        size //= shape[-1]
    return (*shape, size)


def packed(values, letters, layout):
    """Lay out `values`, whose axes are `letters`, by the index formula alone."""
    axes = [(name.upper(), int(size or 0)) for size, name in re.findall(r"(\d*)(\D)", layout)]
    left = dict(zip(letters, np.indices(values.shape), strict=True))
    sizes = dict(zip(letters, values.shape, strict=True))
    index, shape = [], []
    for letter, block in reversed(axes):
        at, size = left.get(letter, 0), sizes.get(letter, 1)
        index.insert(0, at % block if block else at)
        shape.insert(0, block or size)
        if block:
            left[letter], sizes[letter] = at // block, -(-size // block)
    result = np.zeros(shape, values.dtype)
    result[tuple(index)] = values
    return result
