"""Pickles, which every later release must open."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import BFLOAT16, EVERY_DTYPE, arange, noise, same


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=str)
def test_round_trip(device, protocol, dtype):
    array = noise((4, 2), dtype).T
    array.flags.writeable = protocol == 4
    t = device.tensor(array, layout="C4c", sizes={"C": 5}, name="w")
    for original in t, jt.Tensor(t)[1, 2], jt.Tensor(t)[:0]:
        loaded = pickle.loads(pickle.dumps(original, protocol))
        same(device.fetch(loaded), device.fetch(original))
        assert (loaded.name, loaded.layout, loaded.sizes) == ("w", original.layout, original.sizes)
        assert not loaded.readonly
        assert not loaded.is_external


def test_protocol_5_passes_memory_out_of_band():
    t, buffers = jt.Tensor(arange(1000, dtype=BFLOAT16)), []
    data = pickle.dumps(t, 5, buffer_callback=buffers.append)
    loaded = pickle.loads(data, buffers=buffers)
    assert len(data) < 200
    assert (loaded.data_ptr, loaded.is_external) == (t.data_ptr, True)


@pytest.mark.parametrize("thing", [jt.Tensor([1], layout="C"), jt.Layout("C"), jt.Spec(1, "u1")])
def test_a_pickle_names_no_private_module(thing):
    words = [arg for _, arg, _ in pickletools.genops(pickle.dumps(thing)) if isinstance(arg, str)]
    assert [word for word in words if "jittensor" in word] == ["jittensor"]
    assert repr(pickle.loads(pickle.dumps(thing))) == repr(thing)


def test_format_version_1_still_opens():
    tensor, layout = pickle.loads(Path(__file__).with_name("format_1.pickle").read_bytes())
    same(tensor, np.array([[1, 2, 3, 0]], BFLOAT16))
    assert (tensor.name, tensor.layout, tensor.sizes) == ("weights", "C4c", {"C": 3})
    assert layout == "OIHW4i16o4i"


@pytest.mark.parametrize("field", range(8))
@pytest.mark.parametrize("junk", [-3, "?!", (2**62, 2**62), {"X": 1}, b"\0", [object]])
def test_damaged_state_is_refused(field, junk):
    state = list(jt.Tensor(arange(2), layout="C").__reduce_ex__(4)[2])
    state[field] = b"" if field == 6 else junk
    with pytest.raises(ValueError, match="pickle"):
        jt.Tensor().__setstate__(tuple(state))


@pytest.mark.parametrize("thing", [jt.Tensor(), jt.Layout("C")])
def test_a_later_or_missing_version_is_refused(thing):
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        thing.__setstate__((2,))
    for state in None, (), (1, 2):
        with pytest.raises(ValueError, match="damaged"):
            thing.__setstate__(state)
