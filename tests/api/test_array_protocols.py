"""The array protocols, in and out."""

import array
import ctypes
import subprocess
import sys
import weakref
from multiprocessing.shared_memory import SharedMemory
from types import SimpleNamespace

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import BFLOAT16, EVERY_DTYPE, FLOAT8, RECORD, arange, noise, same


class OnlyDLPack:
    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


class OldDLPack:
    def __init__(self, source):
        self.__dlpack__ = lambda stream=None: source.__dlpack__()


def only_interface(source):
    return SimpleNamespace(source=source, __array_interface__=source.__array_interface__)


PROTOCOLS = [OnlyDLPack, OldDLPack, only_interface, memoryview]


@pytest.mark.parametrize("wrap", PROTOCOLS)
def test_every_protocol_is_read_and_written_in_place(wrap):
    source, target = arange(3, 4)[:, ::2], np.zeros((3, 2), "i4").T
    assert jt.Tensor(wrap(source)).data_ptr == source.ctypes.data
    result = jt.permute(wrap(source), (1, 0))
    assert type(result) is np.ndarray
    same(result, source.T)
    out = wrap(target)
    assert jt.permute(source, (1, 0), out=out) is out
    same(target, source.T)


@pytest.mark.parametrize("wrap", PROTOCOLS)
def test_a_tensor_keeps_its_source_alive_and_no_longer(wrap):
    source = np.array([1, 2])
    alive, view = weakref.ref(source), jt.Tensor(wrap(source))[1:]
    del source
    assert alive() is not None
    assert view.tolist() == [2]
    del view
    assert alive() is None


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack, only_interface, memoryview, jt.Tensor])
def test_read_only_stays_read_only(wrap):
    source = arange(3)
    source.flags.writeable = False
    t = jt.Tensor(wrap(source))
    same(jt.copy(t), source)
    assert t[1:].readonly
    assert jt.from_dlpack(OnlyDLPack(t)).readonly
    assert not any(export(t).flags.writeable for export in (np.asarray, np.from_dlpack))
    with pytest.raises(ValueError, match="read-only"):
        jt.copy(source, out=wrap(source))
    with pytest.raises(ValueError, match="read-only"):
        t[0] = 1
    with pytest.raises(BufferError):
        t.__dlpack__()  # before DLPack 1.0 there is no flag for it


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (b"ab", np.uint8([97, 98])),
        (array.array("h", [1, -2]), np.int16([1, -2])),
        ((ctypes.c_float * 2)(1, 2), np.float32([1, 2])),
        ([[1.5], [2]], np.array([[1.5], [2]])),
        (np.float32(3), np.array(3, "f4")),
        (np.ones((1, 2)).view(np.recarray), np.ones((1, 2))),
        (only_interface(noise((2,), RECORD)), noise((2,), RECORD)),
    ],
)
def test_other_inputs_give_numpy_arrays(x, expected):
    assert type(jt.copy(x)) is np.ndarray
    same(jt.copy(x), expected)


def test_memmaps(tmp_path):
    arange(4, 6).tofile(tmp_path / "in")
    source = np.memmap(tmp_path / "in", "i4", "r", shape=(4, 6))
    out = np.memmap(tmp_path / "out", "i4", "w+", shape=(6, 4))
    assert jt.permute(source, (1, 0), out=out) is out
    out.flush()
    same(np.fromfile(tmp_path / "out", "i4"), arange(4, 6).T.ravel())


def test_shared_memory():
    block = SharedMemory(create=True, size=8)
    try:
        jt.flip(np.int32([1, 2]), 0, out=jt.from_buffer(block.buf, 2, "<i4"))
        assert bytes(block.buf[:8]) == bytes([2, 0, 0, 0, 1, 0, 0, 0])
    finally:
        block.close()
        block.unlink()


@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=str)
def test_numpy_sees_the_same_memory_and_dtype(dtype):
    source = noise((3, 4), dtype)[::-1, ::2]
    for exported in jt.Tensor(source).numpy(), np.asarray(jt.Tensor(source)):
        same(exported, source)
        assert (exported.ctypes.data, exported.strides) == (source.ctypes.data, source.strides)
    assert not np.shares_memory(np.array(jt.Tensor(source)), source)


def test_a_tensor_is_a_buffer():
    t = jt.Tensor(arange(2, 2))
    # memoryview looks for __buffer__ only from Python 3.12 on.
    view = memoryview(t) if sys.version_info >= (3, 12) else t.__buffer__(0)
    assert view.tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "c16", BFLOAT16, FLOAT8], ids=str)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_dlpack_round_trips(device, dtype, shape):
    source = noise(shape, dtype).T
    t = device.tensor(source)
    back = jt.from_dlpack(OnlyDLPack(t))
    same(device.fetch(back), source)
    assert back.data_ptr == t.data_ptr or not source.size


def test_dlpack_refuses_what_it_cannot_carry():
    flipped = jt.Tensor(arange(2, 3)).flip(1)
    with pytest.raises(BufferError, match="copy=True"):
        np.from_dlpack(flipped)
    same(np.from_dlpack(flipped, copy=True), arange(2, 3)[:, ::-1])
    assert min(np.from_dlpack(flipped[:, :1]).strides) >= 0
    odd_strides = jt.from_buffer(bytearray(9), 2, "i4", strides=(5,))
    for t in odd_strides, jt.zeros(1, ">i4"), jt.zeros(1, RECORD):
        with pytest.raises(BufferError):
            np.from_dlpack(t)
    with pytest.raises(BufferError, match="device"):
        jt.zeros(1, "u1").__dlpack__(dl_device=(2, 0))
    assert not hasattr(flipped, "__cuda_array_interface__")


@pytest.mark.parametrize(
    "damage",
    [
        {"shape": (9,)},
        {"shape": (-1,)},
        {"shape": (1.0,)},
        {"shape": (1,) * 65},
        {"shape": (2**40, 2**40), "strides": (0, 0)},
        {"strides": (2,)},
        {"strides": ()},
        {"offset": 1},
        {"typestr": "|O8"},
        {"typestr": "nonsense"},
        {"typestr": None},
        {"typestr": "|V1", "descr": [("a", "<i4")]},
        {"typestr": "|V1", "descr": [3]},
        {"data": (0, False)},
        {"data": (2**64, False)},
        {"data": (1,)},
        {"data": "text"},
        {"mask": [True] * 8},
    ],
    ids=lambda damage: str(damage)[:40],
)
def test_a_bad_array_interface_is_refused(damage):
    sound = {"version": 3, "shape": (8,), "typestr": "|u1", "data": bytes(8)}
    assert jt.Tensor(SimpleNamespace(__array_interface__=sound)).shape == (8,)
    with pytest.raises((TypeError, ValueError)):
        jt.Tensor(SimpleNamespace(__array_interface__=sound | damage))


def test_importing_jittensor_imports_nothing_heavy():
    code = "import sys; old = {*sys.modules}; from jittensor import *; print(*{*sys.modules} - old)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    heavy = {"numba", "torch", "jax", "cupy", "dask", "einops", "ml_dtypes", "flatbuffers", "cuda"}
    assert "jittensor" in run.stdout.split()
    assert not heavy & set(run.stdout.split())
