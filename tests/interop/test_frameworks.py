"""PyTorch and JAX on the CPU."""

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import arange, same


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices("cpu")[0]):
        yield jax


def test_functions_match_pytorch(torch):
    x = torch.arange(60.0).reshape(5, 4, 3).permute(2, 1, 0)[:, 1:]
    picks = torch.tensor([2, 0])
    pairs = [
        (jt.permute(x, (2, 0, 1)), x.permute(2, 0, 1)),
        (jt.reshape(x, torch.Size([5, 9])), x.reshape(5, 9)),
        (jt.flip(x, (0, 2)), x.flip(0, 2)),
        (jt.index_select(x, 1, picks), x.index_select(1, picks)),
        (jt.concat([x, x], 2), torch.cat([x, x], 2)),
        (jt.stack([x, x], 2), torch.stack([x, x], 2)),
        (jt.copy(x, dtype=torch.bfloat16), x.bfloat16()),
        (
            jt.copy(x, scale=torch.tensor([1.0, 2, 3]), scale_dim=1),
            x * torch.tensor([[1], [2], [3]]),
        ),
        (jt.select(x[0, 0], 0, 1), x[0, 0, 1]),
        (jt.copy(x[:0]), x[:0]),
    ]
    for ours, theirs in ("edge", "replicate"), ("reflect", "reflect"), ("wrap", "circular"):
        padded = torch.nn.functional.pad(x, (2, 3), theirs)
        pairs.append((jt.pad(x, {2: (2, 3)}, mode=ours), padded))
    for result, expected in pairs:
        assert type(result) is torch.Tensor
        assert result.is_contiguous()
        assert result.dtype == expected.dtype
        assert torch.equal(result, expected)


def test_dim_order_gives_channels_last(torch):
    result = jt.copy(torch.zeros(2, 3, 4, 5), dim_order=(0, 2, 3, 1))
    assert result.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "bool", "complex64"])
def test_pytorch_dtypes_cross_without_a_copy(torch, name):
    x = torch.arange(6.0).reshape(2, 3).to(getattr(torch, name))
    t = jt.from_dlpack(x)
    back = torch.from_dlpack(t.permute(1, 0))
    assert (t.dtype.name, t.data_ptr, back.data_ptr()) == (name, x.data_ptr(), x.data_ptr())
    for result in back, jt.permute(x, (1, 0)):
        assert result.dtype == x.dtype
        assert result.tolist() == x.T.tolist()


def test_lazy_negation_and_conjugation_are_honoured(torch):
    z = torch.tensor([1 + 2j])
    assert jt.copy(z.conj().imag).tolist() == jt.from_dlpack(z.conj().imag).tolist() == [-2]
    assert jt.copy(z.conj()).tolist() == jt.Tensor(z.conj()).tolist() == [1 - 2j]
    assert jt.copy(np.float32([5]), out=z.conj().imag).tolist() == [5]
    assert z.tolist() == [1 - 5j]
    assert jt.copy(z, out=z.conj()).tolist() == [1 - 5j]


@pytest.mark.parametrize(
    "write",
    [
        lambda x: jt.copy(np.zeros(2, "f4"), out=x),
        lambda x: jt.plan(jt.copy, x)(np.zeros(2, "f4"), out=x),
        lambda x: jt.Tensor(x)[1:].__setitem__(0, 5),
        lambda x: jt.flip(x, 0, out=jt.from_dlpack(x)),
    ],
)
def test_autograd_notices_a_write(torch, write):
    weight, saved = torch.ones(2, requires_grad=True), torch.ones(2)
    loss = (weight * saved).sum()
    write(saved)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_sharing_or_writing_a_tensor_that_requires_grad_needs_grad_mode_off(torch):
    weight = torch.nn.Parameter(torch.tensor([1.0, 2]))
    for use in jt.Tensor, jt.from_dlpack, lambda x: jt.copy([3.0, 4], out=x):
        with torch.no_grad():
            assert use(weight).shape == (2,)
        with pytest.raises(TypeError, match="no_grad"):
            use(weight)
    with torch.inference_mode():
        assert jt.flip(weight, 0, out=torch.empty(2)).tolist() == [4, 3]


def test_pytorch_cannot_free_memory_that_a_tensor_wraps(torch):
    x = torch.tensor([1, 2])
    t = jt.Tensor(x)
    with pytest.raises(RuntimeError, match="not resizable"):
        x.resize_(10**6)
    x.set_()
    assert t.tolist() == [1, 2]


def test_what_pytorch_cannot_give_or_hold_is_refused(torch):
    with pytest.raises(TypeError, match="strided"):
        jt.copy(torch.eye(2).to_sparse())
    with pytest.raises(jt.DeviceError, match="meta"):
        jt.Tensor(torch.empty(2, device="meta"))
    with pytest.raises(TypeError, match=">f4"):
        jt.copy(torch.zeros(2), dtype=">f4")
    with pytest.raises(MemoryError):
        jt.copy(torch.zeros(1).expand(2**46))


@pytest.mark.parametrize("dtype", ["int32", "bfloat16", "float8_e4m3fn"])
def test_jax_in_and_out(jax, dtype):
    values = arange(2, 3, dtype=dtype)
    x = jax.numpy.asarray(values)
    result = jt.permute(x, (1, 0))
    assert isinstance(result, jax.Array)
    same(result, values.T)
    t = jt.Tensor(x)
    assert (t.data_ptr, t.readonly) == (x.unsafe_buffer_pointer(), True)
    own = t.clone()
    assert jax.numpy.from_dlpack(own).unsafe_buffer_pointer() == own.data_ptr


def test_what_jax_cannot_give_or_hold_is_refused(jax):
    x = jax.numpy.ones(2)
    with pytest.raises(TypeError, match="float64"):
        jt.copy(x, dtype="float64")
    assert jt.copy(x, out=np.zeros(2)).tolist() == [1, 1]
    with pytest.raises(ValueError, match="read-only"):
        jt.copy(x, out=x)
    with pytest.raises(TypeError, match="traced JAX array"):
        jax.jit(jt.Tensor)(x)


def test_pytorch_agrees():
    torch = pytest.importorskip("torch")
    x, rows = torch.arange(60.0).reshape(3, 4, 5), [torch.arange(n) for n in (3, 0, 5)]
    order, functional = x.flip(1).argsort(1)[:, :2], torch.nn.functional
    pairs = [
        (jt.roll(x, (1, -2), (0, 2)), x.roll((1, -2), (0, 2))),
        (jt.tile(x, (2, 1)), x.tile(2, 1)),
        (jt.repeat_interleave(x, torch.tensor([1, 0, 2]), 0), x[[0, 2, 2]]),
        (jt.unfold(x, 1, 2, 3), x.unfold(1, 2, 3)),
        (jt.unfold(x, 1, 0, 2), x.unfold(1, 0, 2)),
        (jt.take_along_dim(x, order, 1), x.take_along_dim(order, 1)),
        (jt.pad(x, {1: (-1, 2), 2: (1, -2)}), functional.pad(x, (1, -2, -1, 2))),
        (jt.pad(x, {2: (-1, 2)}, mode="reflect"), functional.pad(x, (-1, 2), "reflect")),
        (jt.pad(x, {2: (-1, 2)}, mode="wrap"), functional.pad(x, (-1, 2), "circular")),
        (jt.pad_stack(rows, value=-1), torch.nn.utils.rnn.pad_sequence(rows, True, -1)),
    ]
    for ours, theirs in pairs:
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)

    indices = torch.tensor([2, 0])
    for target in x.clone(), torch.complex(x, x).conj():
        source, version = target[:2] * 2, target._version
        expected = target.index_copy(0, indices, source)
        assert jt.index_copy(target, 0, indices, source) is target
        assert torch.equal(target, expected)
        assert target._version > version
