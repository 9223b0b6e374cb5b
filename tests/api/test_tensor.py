"""Tensor: facts, views, writing, and its life as an I/O buffer."""

import copy
import gc
import mmap
import re
import weakref

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import (
    EVERY_DTYPE,
    RECORD,
    arange,
    same,
)


def test_a_default_tensor_has_no_memory():
    t = jt.Tensor()
    assert (t.shape, t.name, t.dtype, t.device, t.data_ptr) == ((0,), "", "int8", "cpu", 0)
    assert (t.layout, t.sizes, t.is_external, t.tolist(), t.clone().shape) == (
        None,
        None,
        False,
        [],
        (0,),
    )


def test_facts():
    array = arange(2, 3, 4)[:, ::2]
    t = jt.Tensor(array, layout="hwc", name="x")
    assert (t.shape, t.strides, t.ndim, t.size, t.nbytes) == ((2, 2, 4), (48, 32, 4), 3, 16, 64)
    assert (t.data_ptr, t.sizes) == (array.ctypes.data, {"H": 2, "W": 2, "C": 4})
    assert (t.is_contiguous, t.is_external, t.readonly, len(t)) == (False, True, False, 2)
    t.name = "y"
    assert t.clone().name == jt.copy(t).name == t[0].name == "y"
    assert set(re.findall(r"\w+", repr(t))) >= {"23", "int32", "HWC", "cpu", "y"}


def test_a_stride_that_never_steps_does_not_count(device):
    array = np.lib.stride_tricks.as_strided(arange(20), (10, 1, 2), (8, 2147483647, 4))
    assert jt.Tensor(array).is_contiguous
    x = jt.from_buffer(device.put(arange(20)), array.shape, "i4", strides=array.strides)
    same(device.fetch(jt.permute(x, (2, 1, 0))), array.T)
    same(np.from_dlpack(jt.Tensor(array)), array)


@pytest.mark.parametrize(
    "key",
    [*np.s_[-11:-7:-2, 6:3, 0::-1, :: 10**30], np.s_[None, ..., None], (), np.int8(-1)],
    ids=str,
)
def test_indexing_matches_numpy(device, key):
    same(device.fetch(device.tensor(arange(10))[key]), arange(10)[key])


def test_views_match_pytorch():
    torch = pytest.importorskip("torch")
    steps = [
        lambda t: t.narrow(2, -3, 2),
        lambda t: t.narrow(2, 5, 0),
        lambda t: t.squeeze(0),
        lambda t: t.squeeze((0, 1)),
        lambda t: t.squeeze(),
        lambda t: t.transpose(0, -1),
        lambda t: t.permute(2, 0, 1),
        lambda t: t.expand(4, -1, 3, 5),
        lambda t: t.reshape(5, -1),
        lambda t: t.transpose(0, 2).flatten(),
        lambda t: t.split(2, -1)[-1],
        lambda t: t.split([1, 0, 4], 2)[2],
        lambda t: t[:0].split(3)[0],
    ]
    for step in steps:
        same(step(jt.Tensor(arange(2, 1, 5))), step(torch.from_numpy(arange(2, 1, 5))).numpy())


def test_no_method_returns_self():
    t = jt.zeros((2, 3), "f4", layout="HW")
    views = [t[...], t[()], t.contiguous(), t.to("cpu"), t.astype("f4"), t.reshape(2, 3)]
    for view in [*views, t.to_layout("HW"), t.squeeze(), t.permute(0, 1), t.flip(()), jt.Tensor(t)]:
        assert view is not t
        assert view.is_external
        assert view.data_ptr == t.data_ptr


def test_reshape_copies_only_as_told():
    t = jt.Tensor(arange(2, 3))
    assert t.reshape(6, copy=False).data_ptr == t.data_ptr != t.reshape(6, copy=True).data_ptr
    with pytest.raises(ValueError, match="no view"):
        t.permute(1, 0).reshape(6, copy=False)


def test_scalars_and_iteration(device):
    t = device.tensor(np.float32([[0, 2.5]]))
    assert (t[0, 1].item(), float(t[0, 1]), int(t[:, 1]), bool(t[0, 0])) == (2.5, 2.5, 2, False)
    assert [item.item() for item in t[0]] == [0, 2.5]
    for convert in bool, int, float, jt.Tensor.item:
        with pytest.raises(ValueError, match="2 items"):
            convert(t)
    for use in len, iter:
        with pytest.raises(TypeError):
            use(t[0, 0])


def test_comparison_is_explicit(device):
    t = device.tensor(arange(2, 3))
    assert t.equals(t.clone())
    assert t.equals(arange(2, 3))
    assert not any(map(t.equals, [t.flip(0), t.astype("i8"), t.reshape(3, 2)]))
    for compare in (lambda: t == t), (lambda: t != 1), (lambda: 1 in t):
        with pytest.raises(TypeError, match="equals"):
            compare()


@pytest.mark.parametrize(
    "value", [7, 2.9, True, [1, 2], [[1], [2], [3]], np.float16(3), arange(1, 1, 3, 2, dtype="f8")]
)
def test_assignment_broadcasts_and_converts(device, value):
    expected = arange(3, 4)
    t = device.tensor(expected.copy())
    t[:, ::-2] = device.put(value) if isinstance(value, np.ndarray) else value
    expected[:, ::-2] = value
    same(device.fetch(t), expected)


def test_assignment_takes_records_and_strings():
    records, words = jt.zeros(2, RECORD), jt.zeros(2, "U2")
    records[1], words[0] = (1, 2.5, b"a"), "hi"
    assert (records.tolist()[1], words.tolist()) == ((1, 2.5, b"a"), ["hi", ""])


def test_assignment_is_safe_under_overlap(device):
    t = device.tensor(arange(4))
    t[1:] = t[:-1]
    assert t.tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=str)
def test_zeros(device, dtype):
    t = jt.zeros((3, 2), dtype, device=device.name, name="z")
    assert (t.name, t.is_external, t.data_ptr % 64) == ("z", False, 0)
    same(device.fetch(t), np.zeros((3, 2), dtype))


def test_copying_a_borrower_shares_its_buffer():
    buffer = arange(6)
    t = jt.Tensor(name="T1")
    t.set_external_data((2, 3), "int32", buffer)
    twin = copy.copy(t)
    assert t.data_ptr == twin.data_ptr == buffer.ctypes.data
    assert (twin.name, twin.dtype, twin.shape) == ("T1", "int32", (2, 3))
    for own in t.clone(), copy.deepcopy(t):
        assert own.equals(t)
        assert (own.name, own.is_external) == ("T1", False)


def test_copying_an_owner_duplicates_it():
    t = jt.Tensor()
    t.resize((2, 3), "int32")
    twin = copy.copy(t)
    assert t.nbytes == twin.nbytes == 24
    assert twin.equals(t)
    assert twin.data_ptr != t.data_ptr


def test_a_clone_keeps_even_its_padding():
    t = jt.Tensor(arange(1, 4), layout="C4c", sizes={"C": 3})
    assert t.clone().equals(t)
    assert t.clone().sizes == {"C": 3}


def test_move_takes_memory_name_and_shape():
    buffer = arange(2, 3)
    source = jt.Tensor(buffer, name="T1", layout="HW")
    moved = source.move()
    assert (moved.name, moved.shape, moved.layout) == ("T1", (2, 3), "HW")
    assert (moved.data_ptr, moved.is_external) == (buffer.ctypes.data, True)
    assert (source.data_ptr, source.name, source.shape, source.dtype) == (0, "", (0,), "int8")
    assert not jt.empty(3, "u1").move().is_external


def test_stop_sharing_makes_an_own_writable_copy():
    t = jt.from_buffer(bytes([1, 2]), 2, "u1", layout="C")
    t.stop_sharing()
    address = t.data_ptr
    t.stop_sharing()
    assert (t.tolist(), t.layout, t.readonly, t.is_external) == ([1, 2], "C", False, False)
    assert t.data_ptr == address


def test_resize_reuses_own_memory_while_it_fits(device):
    t = jt.zeros((4, 4), "f4", device=device.name, layout="HW")
    view, address = t[1], t.data_ptr
    for shape, dtype in ((2,), None), ((0,), "u1"), ((8,), "f8"):
        t.resize(shape, dtype)
        assert (t.data_ptr, t.shape, t.layout) == (address, shape, None)
    t.resize((9,))
    t[...] = 1
    assert (t.dtype, view.tolist()) == ("f8", [0] * 4)
    view.resize((1,))
    assert not view.is_external
    assert not address <= view.data_ptr < address + 64


def test_a_refused_change_leaves_the_tensor_as_it_was():
    t = jt.Tensor([1, 2])
    with pytest.raises(ValueError, match="buffer has 23"):
        t.set_external_data((2, 3), "int32", bytearray(23))
    with pytest.raises(MemoryError):
        t.resize(2**58)
    assert (t.tolist(), t.is_external) == ([1, 2], False)


@pytest.mark.parametrize("make", [bytearray, lambda size: mmap.mmap(-1, size)])
def test_a_view_keeps_its_buffer_alive_and_in_place(make):
    buffer = make(1 << 20)
    buffer[-2:] = b"\x01\x02"
    view = jt.from_buffer(buffer, (1 << 20,), "u1")[-2:]
    with pytest.raises(BufferError):
        buffer.clear() if isinstance(buffer, bytearray) else buffer.close()
    del buffer
    gc.collect()
    assert view.tolist() == [1, 2]


class InterfaceConsumer:
    def __init__(self, producer):
        self.producer, self.__array_interface__ = producer, producer.__array_interface__


@pytest.mark.parametrize("change", [jt.Tensor.move, jt.Tensor.stop_sharing, lambda t: t.resize(9)])
@pytest.mark.parametrize(
    "export", [np.asarray, np.from_dlpack, jt.Tensor.numpy, jt.Tensor, InterfaceConsumer]
)
def test_an_export_outlives_any_change_and_then_lets_go(export, change):
    array = np.array([1, 2, 3])
    alive, t = weakref.ref(array), jt.Tensor(array)
    exported = export(t)
    change(t)
    del array
    assert alive() is not None
    assert np.asarray(exported).tolist() == [1, 2, 3]
    del exported
    assert alive() is None or export is InterfaceConsumer
    del t
    assert alive() is None


def test_from_buffer_takes_any_offset_and_strides():
    t = jt.from_buffer(bytes(range(8)), (2, 2), "u1", offset=7, strides=(-4, -1))
    assert (t.tolist(), t.readonly) == ([[7, 6], [3, 2]], True)
    assert jt.from_buffer(b"", (0, 3), "f4").shape == (0, 3)


@pytest.mark.parametrize(
    "options",
    [
        {"shape": (9,)},
        {"offset": 1},
        {"offset": -1},
        {"offset": 2**64},
        {"shape": (0,), "offset": 9},
        {"strides": (-1,)},
        {"strides": (2,)},
        {"strides": (2**63,)},
        {"shape": (1,), "strides": (2**64,)},
        {"strides": (1, 1)},
        {"shape": (-1,)},
        {"shape": (2**32, 2**32), "strides": (0, 0)},
        {"shape": (1,) * 65},
        {"layout": "HW"},
        {"sizes": {"C": 8}},
        {"buffer": np.zeros(16, "u1")[::2]},
    ],
    ids=lambda options: str(options)[:40],
)
def test_from_buffer_refuses_what_does_not_fit(options):
    with pytest.raises(ValueError, match=r"\d"):
        jt.from_buffer(**{"buffer": bytes(8), "shape": (8,), "dtype": "u1", **options})


def test_views_of_a_tensor(device):
    values = arange(2, 3, 4)
    x = device.tensor(values, layout="HWC")
    assert (str(x.T.layout), str(x.mT.layout)) == ("CWH", "HCW")
    windows = np.lib.stride_tricks.sliding_window_view(values, 2, 2)[:, :, ::2]
    for view, expected in (x.T, values.T), (x.mT, values.mT), (x.unfold("C", 2, 2), windows):
        assert view.data_ptr == x.data_ptr
        same(view.numpy(), expected)
    with pytest.raises(ValueError, match="two axes"):
        _ = jt.Tensor([1]).mT
