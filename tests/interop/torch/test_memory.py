"""PyTorch's storages move, shrink and may be absent, and some of its dtypes are not NumPy's."""

import pickle
import weakref
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import jittensor as jt
from tests.interop.test_protocols import Producer

torch = pytest.importorskip("torch")

LARGE = 9 << 20
"""So many float32 go back to the system when they are freed, and reading them then crashes."""


def write_after_a_lazy_clone(x):
    clone = x._lazy_clone()
    x.add_(0)
    del clone


@pytest.mark.parametrize(
    "move", [torch.Tensor.share_memory_, ForkingPickler.dumps, write_after_a_lazy_clone]
)
def test_a_tensor_follows_a_storage_that_moves(move):
    x = torch.ones(LARGE)
    t = jt.Tensor(x)
    view, raw = t.flip(0)[:2], jt.from_buffer(x, 1, "f4", offset=4 * LARGE - 4)
    move(x)
    x[-1] = 5
    assert (t.data_ptr, jt.copy(t).numpy()[-1], raw.item()) == (x.data_ptr(), 5, 5)
    for copy in view, np.asarray(view), view.clone(), pickle.loads(pickle.dumps(view)):
        assert copy.tolist() == [5, 1]
    view[1] = 7
    assert x[-2] == torch.from_dlpack(t)[-2] == 7


@pytest.mark.parametrize("export", [jt.Tensor.numpy, np.asarray, np.from_dlpack, torch.from_dlpack])
def test_what_a_tensor_gave_out_outlives_the_move(export):
    x = torch.ones(LARGE)
    first, second = export(jt.Tensor(x)[1:]), export(jt.Tensor(x))
    x[1] = 2
    x.share_memory_()
    assert x.is_shared()
    del x, second
    assert (first[0], first[-1], first.max()) == (2, 1, 2)


def test_kept_memory_is_freed_with_its_last_user():
    values = np.ones(4)
    alive, x = weakref.ref(values), torch.from_numpy(values)
    given = jt.Tensor(x).numpy()
    x.share_memory_()
    del values
    assert alive() is not None
    del given
    assert alive() is None


def test_a_storage_that_lost_its_memory_is_refused():
    x = torch.ones(LARGE)
    x.untyped_storage().resize_(8)
    for use in jt.copy, jt.Tensor, lambda x: jt.concat([x[:1], x]), lambda x: jt.copy([1], out=x):
        with pytest.raises((TypeError, RuntimeError), match=r"no memory|out of bounds"):
            use(x)
    x = torch.ones(LARGE)
    t = jt.Tensor(x)[1:]
    x.untyped_storage()._swap_data_ptr_(torch.UntypedStorage(0))
    for use in jt.copy, jt.Tensor.numpy, repr:
        with pytest.raises(ValueError, match="freed"):
            use(t)


def test_a_fake_tensor_is_never_read():
    real = torch.ones(4)
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
        for x in torch.ones(4)[1:], real[1:]:
            with pytest.raises(TypeError, match="no memory"):
                jt.Tensor(x)
            with pytest.raises(TypeError):
                jt.copy(x, out=np.zeros(3, "f4"))


def test_a_write_to_a_lazy_clone_spares_its_original():
    x = torch.zeros(2)
    assert jt.copy(np.ones(2), out=x._lazy_clone()).tolist() == [1, 1]
    assert x.tolist() == [0, 0]


@pytest.mark.parametrize("name", ["float4_e2m1fn_x2", "bits8", "bits16", "uint3", "int4"])
def test_packed_dtypes_move_as_bytes(name):
    raw = torch.arange(8, dtype=torch.uint8).reshape(2, 4)
    x = raw.view(getattr(torch, name))
    for result, expected in (
        (jt.copy(x), raw),
        (jt.concat([x, jt.flip(x, 0)]), torch.cat([raw, raw.flip(0)])),
        (jt.pad(x, {0: (1, 0)}), torch.cat([0 * raw[:1], raw])),
    ):
        assert result.dtype == x.dtype
        assert torch.equal(result.view(torch.uint8), expected)
    assert pickle.loads(pickle.dumps(jt.Tensor(x))).dtype == jt.Tensor(x).dtype
    with pytest.raises(TypeError, match="mix"):
        jt.stack([x, torch.zeros(x.shape, dtype=torch.uint8)])


def test_float4_pairs_cross_by_dlpack():
    x = torch.arange(4, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    back = torch.from_dlpack(jt.from_dlpack(Producer(x.__dlpack__)))
    assert (back.dtype, back.shape, back.data_ptr()) == (x.dtype, x.shape, x.data_ptr())
