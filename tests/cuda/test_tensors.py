"""Tensors on a GPU: getting there and back, and the protocols that they speak."""

import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import jittensor as jt
from jittensor._devices.cuda import Pinned
from tests.api.support import BFLOAT16, arange, same
from tests.cuda.moves import ANY_GPU, only, tier

pytestmark = ANY_GPU


def on_gpu(array, **options):
    return jt.Tensor(array, **options).to("cuda")


def test_devices_lists_the_gpus():
    assert jt.devices()[:2] == ["cpu", "cuda:0"]
    with pytest.raises(jt.DeviceError, match="no device cuda:99; this machine has cuda:0"):
        jt.empty(0, "int8", device="cuda:99")


@pytest.mark.parametrize(("width", "dtype"), [(1, "i4"), (37, "i4"), (37, "f4")])
def test_the_last_index_of_a_scatter_wins(width, dtype):
    indices, rows = np.arange(40) * 7 % 9 - 4, arange(40, width)
    expected = np.full((12, width), -1, dtype)
    x = on_gpu(expected)
    for index, row in zip(indices, rows, strict=True):
        expected[index] = row
    same(jt.index_copy(x, 0, on_gpu(indices), on_gpu(rows)).numpy(), expected)


def test_a_round_trip_keeps_name_layout_and_padding():
    array = arange(2, 3, 4)[:, ::-1]
    there = on_gpu(array, layout="CH4c", sizes={"C": 7}, name="x")
    assert (there.device, there.is_external, there.is_contiguous) == ("cuda:0", False, True)
    assert there.to("cuda:0").data_ptr == there.data_ptr
    back = there.to("cpu")
    assert (back.name, str(back.layout), back.sizes["C"]) == ("x", "CH4c", 7)
    same(back, array)
    same(there.flip(0).to("cpu"), array[::-1])
    assert on_gpu(arange(0, 3)).to("cpu").shape == (0, 3)


def test_values_are_read_through_a_copy():
    array = arange(3, 4)
    view = on_gpu(array)[::-2, 1:]
    assert view.tolist() == array[::-2, 1:].tolist()
    assert view.equals(array[::-2, 1:])
    assert jt.Tensor(array[::-2, 1:]).equals(view)
    assert int(view[0, 0]) == 9
    same(np.asarray(view), array[::-2, 1:])
    with pytest.raises(ValueError, match="copy=False"):
        np.asarray(view, copy=False)


@pytest.mark.parametrize("shape", [(), (2, 3), (30, 2, 20)])
def test_repr_is_as_on_the_cpu(shape):
    array = arange(*shape)
    assert repr(on_gpu(array)) == repr(jt.Tensor(array)).replace("'cpu'", "'cuda:0'")


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickle_opens_on_the_same_device(protocol):
    original = on_gpu(arange(3, 4), name="w").permute(1, 0)
    for twin in (pickle.loads(pickle.dumps(original, protocol)), copy.deepcopy(original)):
        assert (twin.device, twin.name, twin.is_external) == ("cuda:0", "w", False)
        assert twin.equals(original)


def test_pinned_memory_stays_pinned_when_it_grows():
    staging = jt.zeros((4,), "int32", pinned=True)
    staging.resize((50,))
    assert (staging.device, type(staging._operand.owner)) == ("cpu", Pinned)
    staging.numpy()[:] = np.arange(50)
    same(staging.to("cuda").numpy(), arange(50))


def test_mixed_devices_are_refused():
    host = arange(2, 2)
    x = on_gpu(host)
    for call in (
        lambda: jt.copy(x, out=host),
        lambda: jt.copy(host, out=x),
        lambda: jt.concat([x, host]),
        lambda: x.__setitem__(..., host),
    ):
        with pytest.raises(jt.DeviceError, match="cpu and cuda:0"):
            call()
    same(x.numpy(), arange(2, 2))


def test_the_array_interface_both_ways():
    x = on_gpu(arange(3, 4))
    interface = x[:, ::-2].__cuda_array_interface__
    assert (interface["stream"], interface["strides"]) == (1, (16, -8))
    assert not hasattr(x, "__array_interface__")
    foreign = SimpleNamespace(__cuda_array_interface__=interface)
    result = jt.copy(foreign)
    assert (type(result), result.device) == (jt.Tensor, "cuda:0")
    jt.copy(jt.zeros((3, 2), "int32", device="cuda"), out=foreign)
    same(result.numpy(), arange(3, 4)[:, ::-2])
    same(x.numpy(), arange(3, 4) * np.int32([1, 0, 1, 0]))
    for change, error in (({"stream": -5}, "stream"), ({"data": b"1234"}, "address, read-only")):
        with pytest.raises(ValueError, match=error):
            jt.copy(SimpleNamespace(__cuda_array_interface__=interface | change))


@pytest.mark.parametrize("shape", [(3, 4), (0, 4)])
def test_dlpack_both_ways(shape):
    array = arange(*shape, dtype=BFLOAT16)
    x = on_gpu(array)
    assert x.__dlpack_device__() == (2, 0)
    producer = SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)
    alias = jt.from_dlpack(producer)
    assert (alias.device, alias.data_ptr) == ("cuda:0", x.data_ptr)
    del x, producer
    same(alias.permute(1, 0).numpy(), array.T)


def test_a_jax_array_on_a_gpu_comes_back_through_dlpack(monkeypatch):
    jax = pytest.importorskip("jax")
    from jittensor._arrays import kinds
    from jittensor._interop.jax import JaxKind

    class Array(SimpleNamespace):
        def devices(self):
            return [SimpleNamespace(platform="gpu")]

    x = on_gpu(arange(3, 4))
    monkeypatch.setitem(kinds.known_kinds, Array, JaxKind())
    monkeypatch.setattr(jax.dlpack, "from_dlpack", lambda tensor: ["imported", tensor])
    array = Array(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)
    how, result = jt.permute(array, (1, 0))
    assert how == "imported"
    same(result.numpy(), arange(3, 4).T)


def test_a_copy_between_two_gpus():
    if len(jt.devices()) < 3:
        pytest.skip("needs two GPUs")
    first = jt.permute(on_gpu(arange(30, 40)), (1, 0))
    second = jt.permute(first.to("cuda:1"), (1, 0))
    assert second.device == "cuda:1"
    same(second.numpy(), arange(30, 40))
    with pytest.raises(jt.DeviceError, match="cuda:0 and cuda:1"):
        jt.permute(first, (1, 0), out=second)


@only("fake")
def test_a_plan_sends_its_constants_once(fake_driver):
    x, picks = on_gpu(arange(4, 2)), np.arange(1000) % 4
    run = jt.plan(jt.index_select, x, 0, picks, dtype="float32", scale=2.0)
    for _ in range(2):
        same(run(x).numpy(), arange(4, 2, dtype="float32")[picks] * 2)
    first, second = (launch.arguments[2:4] for launch in fake_driver.launches)
    assert first == second
    jt.index_select(x, 0, picks)
    fake_driver.drain()
    assert fake_driver.memory.device_of(fake_driver.launches[-1].arguments[3]) is None


@pytest.mark.parametrize("shape", [(2100000, 3), (3, 2100000), (65536, 2, 2), (80000, 5, 5)])
def test_no_grid_axis_overflows(shape):
    if tier() != "hardware":
        shape = tuple(min(extent, 50) for extent in shape)
    array, dims = arange(*shape), (*range(len(shape) - 2), -1, -2)
    x = on_gpu(array)
    same(jt.permute(x, dims).numpy(), array.transpose(dims))
    if shape[-1] == shape[-2]:
        same(jt.permute(x, dims, out=x).numpy(), array.transpose(dims))
