"""copy, select, reshape, permute and flip."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import EVERY_DTYPE, arange, arrays, check_call, noise, same, shapes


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


def view_step(data, array):
    """Draw a view, and return it as functions of a Tensor and of a NumPy array."""
    rank = array.ndim
    steps = ["permute", "index", "reshape"] + ["unsqueeze", "expand"] * (rank < 8)
    step = data.draw(
        st.sampled_from(steps + ["flip", "select", "narrow"] * bool(array.size and rank))
    )
    if step == "permute":
        order = data.draw(st.permutations(range(rank)))
        return lambda t: t.permute(order), array.transpose(order)
    if step == "index":
        key = (*(data.draw(st.slices(n + 1)) for n in array.shape[:2]), ...)
        return lambda t: t[key], array[key]
    if step == "reshape":
        shape = data.draw(reshapes(array.size))
        return lambda t: t.reshape(shape), array.reshape(shape)
    if step == "expand":
        return lambda t: t.expand(2, *[-1] * rank), np.broadcast_to(array, (2, *array.shape))
    if step == "unsqueeze":
        dim = data.draw(st.integers(-rank - 1, rank))
        return lambda t: t.unsqueeze(dim), np.expand_dims(array, dim)
    dim = data.draw(st.integers(-rank, rank - 1))
    if step == "flip":
        return lambda t: t.flip(dim), np.flip(array, dim)
    start = data.draw(st.integers(0, array.shape[dim] - 1))
    before = (slice(None),) * (dim % rank)
    if step == "select":
        return lambda t: t.select(dim, start), array[(*before, start, ...)]
    length = data.draw(st.integers(0, array.shape[dim] - start))
    return lambda t: t.narrow(dim, start, length), array[(*before, slice(start, start + length))]


@given(data=st.data())
def test_chains_of_views_match_numpy(device, data):
    array = data.draw(arrays(data.draw(shapes(max_rank=8, budget=3000))))
    tensor = device.tensor(array)
    for _ in range(data.draw(st.integers(1, 5))):
        step, array = view_step(data, array)
        tensor = step(tensor)
        assert tensor.is_contiguous == array.flags.c_contiguous
    x = tensor if device.as_tensor else tensor.numpy()
    check_call(device, data, partial(jt.copy, x), array)


@given(data=st.data())
def test_permute_matches_numpy(device, data):
    array = data.draw(arrays(data.draw(shapes(max_rank=8, budget=3000))))
    order = data.draw(st.permutations(range(array.ndim)))
    check_call(device, data, partial(jt.permute, device.put(array), order), array.transpose(order))


@given(data=st.data(), array=arrays())
def test_reshape_matches_numpy(device, data, array):
    shape = data.draw(reshapes(array.size))
    check_call(device, data, partial(jt.reshape, device.put(array), shape), array.reshape(shape))


@given(data=st.data(), array=arrays())
def test_flip_matches_numpy(device, data, array):
    dims = [axis - array.ndim for axis in range(array.ndim) if data.draw(st.booleans())]
    expected = np.flip(array[..., None], [dim - 1 for dim in dims])[..., 0]
    check_call(device, data, partial(jt.flip, device.put(array), dims), expected)


@given(data=st.data(), array=arrays())
def test_tensor_reshape_is_a_view_exactly_when_numpys_is(data, array):
    shape = data.draw(reshapes(array.size))
    is_view = array.size == 0 or np.shares_memory(array.reshape(shape), array)
    assert jt.Tensor(array).reshape(shape).is_external == is_view


SELECTS = [
    *(((3, 4, 5), *pick) for pick in [(0, 0), (0, 1), (1, 2), (2, 3), (-1, 2), (-2, 1), (-3, 0)]),
    ((3, 4), 0, 1),
    ((2, 3, 4, 5), 1, 1),
    ((4,), 0, -1),
]


@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=str)
def test_select_is_bit_exact_for_every_dtype(device, dtype):
    for shape, dim, index in SELECTS:
        array = noise(shape, dtype)
        expected = np.moveaxis(array, dim, 0)[index, ...]
        same(device.fetch(jt.select(device.put(array), dim, index)), expected)
        same(device.fetch(device.tensor(array).select(dim, index)), expected)


def test_select_matches_pytorch():
    torch = pytest.importorskip("torch")
    for shape, dim, index in SELECTS:
        x = torch.from_numpy(arange(*shape))
        assert torch.equal(jt.select(x, dim, index), torch.select(x, dim, index))


def test_a_copy_of_no_axes_keeps_its_shape(device):
    same(device.fetch(jt.copy(device.put(np.array(7.5)))), np.array(7.5))


def test_a_permutation_is_not_its_inverse(device):
    result = device.fetch(jt.permute(device.put(arange(2, 3, 4)), (1, 2, 0)))
    assert result.shape == (3, 4, 2)
    same(result, arange(2, 3, 4).transpose(1, 2, 0))


@pytest.mark.parametrize(
    ("before", "asked", "options", "after"),
    [
        ((2, 3, 4, 5), (-1, 3, 2, 2, 5), {}, (2, 3, 2, 2, 5)),
        ((2, 3, 2, 2, 5), (0, -1, 5, 2), {}, (2, 6, 5, 2)),
        ((2, 6, 5, 2), (2, 3, 0, 0, 2), {}, (2, 3, 5, 2, 2)),
        ((2, 2, 3, 2), (-1, 0, 0), {}, (4, 2, 3)),
        ((0, 4), (4, 0), {}, (4, 0)),
        ((0, 4), (-1, 2), {}, (0, 2)),
        ((0, 4), (0, 0), {"allowzero": False}, (0, 4)),
        ((0, 4), (0, 0), {"allowzero": 1}, (0, 0)),
        ((1, 1), (), {}, ()),
        ((2, 3), 6, {}, (6,)),
    ],
)
def test_reshape_reads_zero_and_minus_one(device, before, asked, options, after):
    array = arange(*before)
    same(device.fetch(jt.reshape(device.put(array), asked, **options)), array.reshape(after))
    assert device.tensor(array).reshape(asked, **options).shape == after


@pytest.mark.parametrize("rank", [22, 64])
def test_high_ranks(device, rank):
    twos = 22 if device.full_size else 7
    array = arange(*(2,) * twos, *(1,) * (rank - twos))
    same(device.fetch(jt.permute(device.put(array), range(rank - 1, -1, -1))), array.T)


def test_offsets_past_two_gibibytes(device):
    if not device.full_size:
        pytest.skip("too large for this device")
    array = np.zeros((262144, 8960), np.uint8)  # untouched pages take no memory
    array[239674] = row = noise((8960,), "u1")
    x = jt.Tensor(device.put(array))
    same(device.fetch(jt.select(x, 0, 239674)), row)
    same(device.fetch(jt.select(x.permute(1, 0), 1, 239674)), row)
    same(device.fetch(jt.index_select(x, 0, [239674]))[0], row)
    same(device.fetch(jt.permute(x[::3, :40], (1, 0))), array[::3, :40].T)
    if device.as_tensor:
        transposed = jt.permute(x, (1, 0))
        same(device.fetch(jt.select(transposed, 1, 239674)), row)
        same(device.fetch(jt.select(transposed, 0, 8959)), array[:, 8959])


def test_dim_order_keeps_the_shape_and_orders_memory(device):
    array = arange(2, 3, 4, 5)
    result = jt.copy(device.put(array), dim_order=(0, 2, 3, 1))
    assert result.strides == (240, 4, 60, 12)
    same(device.fetch(result), array)
    tagged = jt.copy(device.tensor(array, layout="NCHW"), dim_order="NHWC")
    assert (tagged.strides, tagged.layout) == ((240, 4, 60, 12), "NCHW")


@pytest.mark.parametrize("shape", [(3,), (64, 65), (300, 301)])
def test_results_are_new_writable_memory(shape):
    array = arange(*shape)
    array.flags.writeable = False
    first, second = jt.copy(array), jt.copy(array)
    assert type(first) is np.ndarray
    assert first.flags.writeable
    assert not np.shares_memory(first, array)
    assert not np.shares_memory(first, second)
    assert math.prod(shape) < 4096 or first.ctypes.data % 64 == 0
    assert jt.copy(jt.Tensor(array)).data_ptr % 64 == 0


@pytest.mark.parametrize(
    "dims", [[1, 0], np.array([1, 0]), (np.int8(1), np.int64(0)), range(1, -1, -1), (-1, -2)]
)
def test_dims_may_be_spelled_in_any_way(dims):
    same(jt.permute(arange(2, 3), dims), arange(2, 3).T)
