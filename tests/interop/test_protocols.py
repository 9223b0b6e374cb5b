"""Producers that copy, fail or offer several protocols."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import arange, same
from tests.tools.checkout import output_of


class Producer:
    def __init__(self, export):
        self.__dlpack__ = export


class CopiedInterface:
    def __init__(self, values):
        self.values = values

    @property
    def __array_interface__(self):
        copy = self.values.copy()
        return copy.__array_interface__ | {"owner": copy}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: Producer(lambda **options: x.__dlpack__(**options | {"copy": True})),
        lambda x: Producer(lambda **options: x.copy().__dlpack__(**options)),
        lambda x: Producer(lambda stream=None: x.copy().__dlpack__()),
        CopiedInterface,
    ],
)
def test_a_write_to_a_copy_is_refused(wrap):
    same(jt.copy(wrap(arange(3))), arange(3))
    with pytest.raises(ValueError, match="exports a copy"):
        jt.copy(arange(3), out=wrap(arange(3)))


def test_a_producer_that_copies_by_default_is_asked_not_to():
    x = np.zeros(3, "i4")
    jt.copy(arange(3), out=Producer(lambda copy=True, **rest: x.__dlpack__(copy=copy, **rest)))
    same(x, arange(3))


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_is_consumed_and_freed_once(version):
    x = np.array([1, 2])
    alive, capsule = weakref.ref(x), x.__dlpack__(max_version=version)
    producer = Producer(lambda **_: capsule)
    view = jt.from_dlpack(producer)[1:]
    assert "used_dltensor" in repr(capsule)
    with pytest.raises(ValueError, match="PyCapsule"):
        np.from_dlpack(producer)
    with pytest.raises(TypeError, match="unused"):
        jt.from_dlpack(producer)
    del view
    capsule = None
    assert alive().tolist() == [1, 2]
    del x
    assert alive() is None


def test_from_dlpack_copies_when_asked(device):
    x = device.tensor(arange(2, 3))
    for source in (
        x,
        SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__),
    ):
        copy = jt.from_dlpack(source, device="cpu", copy=True)
        same(copy.numpy(), arange(2, 3))
        assert (copy.device, copy.is_external) == ("cpu", False)
        assert jt.from_dlpack(source, copy=True).data_ptr != x.data_ptr
        assert jt.from_dlpack(source, device=x.device, copy=False).data_ptr == x.data_ptr
    same(np.from_dlpack(x, device="cpu", copy=True), arange(2, 3))
    if x.device != "cpu":
        for consumer in jt.from_dlpack, np.from_dlpack:
            with pytest.raises(BufferError, match="only by a copy"):
                consumer(x, device="cpu", copy=False)


def refuse(*_, **__):
    raise BufferError("not this way")


@pytest.mark.parametrize(
    "offers",
    [
        {"__dlpack__": refuse},
        {"__array_interface__": property(refuse)},
        {"__array_interface__": {"shape": (99,), "typestr": "|u1"}},
        {"__cuda_array_interface__": property(refuse)},
    ],
)
def test_the_next_protocol_is_tried(offers):
    x = type("Several", (bytearray,), offers)(b"ab")
    assert jt.flip(x, 0).tolist() == [98, 97]
    jt.copy(np.uint8([1, 2]), out=x)
    assert jt.from_buffer(x, 2, "u1").tolist() == [1, 2]
    last = type("Several", (), offers | {"__array__": lambda *_, **__: arange(2)})()
    same(jt.copy(last), arange(2))
    with pytest.raises((BufferError, TypeError)):
        jt.copy(arange(2), out=last)


def test_from_buffer_reads_the_buffer():
    other = np.uint8([7])
    x = type("Several", (bytearray,), {"__array_interface__": other.__array_interface__})(b"ab")
    t = jt.Tensor()
    t.set_external_data(2, "u1", x)
    assert t.tolist() == jt.from_buffer(x, 2, "u1").tolist() == [97, 98]


def test_a_failed_protocol_keeps_nothing_alive():
    x = type("Several", (bytearray,), {"__dlpack__": refuse})(b"ab")
    gc.disable()
    try:
        jt.copy(x)
        x.extend(b"no export stops this")
        alive = weakref.ref(x)
        del x
        assert alive() is None
    finally:
        gc.enable()


def test_a_bare_gpu_interface_can_be_the_first_argument():
    pytest.importorskip("numba_cuda")
    code = """
import types, numpy as np, jittensor as jt
interface = np.zeros((0, 3)).__array_interface__
print(jt.permute(types.SimpleNamespace(__cuda_array_interface__=interface), (1, 0)).device)
"""
    assert output_of("-c", code, NUMBA_ENABLE_CUDASIM="1") == "cuda:0\n"
