"""Gradients of eager calls, in both modes and under torch.func."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import jittensor as jt
from tests.interop.torch.cases import CASES, PER_ROW, assert_same, sample

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
VIEWS = "alias", "detach", "expand", "permute", "select", "slice", "view"


class Listening(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.names.add(function.overloadpacket.__name__)
        return function(*args, **(kwargs or {}))


@each_case
def test_gradients_match_differences_in_both_modes(case):
    x = sample(2).requires_grad_()
    assert_same(case(x).detach(), case(x.detach()))
    assert gradcheck(case, x, check_forward_ad=True, check_batched_grad=True, fast_mode=True)
    assert gradgradcheck(case, x, check_fwd_over_rev=True, fast_mode=True)


@each_case
def test_torch_func_agrees_with_eager(case):
    x, tangent = sample(), sample().flip(0)
    batch = torch.stack([x, tangent], 1)
    assert_same(torch.vmap(case, 1)(batch), torch.stack([case(x), case(tangent)]))

    y = case(x.requires_grad_())
    weights = (
        torch.arange(y.numel(), dtype=y.dtype).reshape(y.shape[::-1]).permute(*range(y.ndim)[::-1])
    )
    (expected,) = torch.autograd.grad(y, x, weights)
    assert_same(torch.func.grad(lambda x: (case(x) * weights).sum())(x.detach()), expected)
    _, derivative = torch.func.jvp(case, (x.detach(),), (tangent,))
    assert (derivative * weights).sum() == (expected * tangent).sum()


@pytest.mark.parametrize(
    "name", ["permute", "flip", "copy_scaled", "rearrange", "pad", "select", "roll", "roll_flat"]
)
def test_kernels_run_both_ways(name):
    x = sample().requires_grad_()
    gradient = torch.ones_like(CASES[name](x))
    with Listening() as mode:
        torch.autograd.grad(CASES[name](x), x, gradient)
    assert mode.names <= {"empty", "empty_strided", "new_zeros", *VIEWS}


def test_a_dual_keeps_its_tangent():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.zeros(3), torch.ones(3))
        assert forward_ad.unpack_dual(jt.copy(dual) + dual).tangent.tolist() == [2, 2, 2]
        joined = jt.concat([torch.zeros(1), dual])
        assert forward_ad.unpack_dual(joined).tangent.tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, b: jt.permute(x, (1, 0, 2), scale=a, bias=b, scale_dim=1),
        lambda x, a, b: jt.concat([x, x], 0, scale=a[0], bias=b[1]),
        lambda x, a, b: jt.pad(x, 1, value=a[0] * b[0]),
        lambda x, a, b: jt.copy(x, scale=[a[0], 2, b[1]], scale_dim=0),
        lambda x, a, b: jt.pad(x[:2], {0: 1}, value=[[a[0]], [1], [b[0]], [2]]),
        lambda x, a, b: jt.index_copy(x.clone(), 2, 0, [a[0], b[1], 3, 4]),
        lambda x, a, b: jt.dequantize(torch.tensor([3, -4]), scale=[a[0], b[1]], dtype=x.dtype),
        lambda x, a, b: jt.normalize(
            x, "NWC8c", source="NCW", mean=a, std=b, value_range=(1, 3), swap_rb=True, dtype=x.dtype
        ),
    ],
)
@pytest.mark.parametrize("x_needs_grad", [False, True])
def test_other_arguments_get_their_gradients(function, x_needs_grad):
    x = sample().requires_grad_(x_needs_grad)
    a = torch.tensor(PER_ROW, dtype=torch.float64, requires_grad=True)
    b = (a.detach() + 5).requires_grad_()
    torch.testing.assert_close(function(x, a, b), function(x.detach(), a.detach(), b.detach()))
    assert gradcheck(function, (x, a, b), check_forward_ad=True, fast_mode=True)


def test_vmap_over_the_indices_alone():
    x, indices = sample(), torch.tensor([[0, -1], [2, 1]])
    assert_same(torch.vmap(lambda row: jt.index_select(x, 0, row))(indices), x[indices])


def test_what_would_lose_a_tangent_is_refused():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.zeros(3), torch.ones(3))
        for hidden in jt.Tensor, jt.from_dlpack, lambda x: jt.copy(torch.ones(3), out=x):
            with pytest.raises(TypeError, match="carrying its tangent"):
                hidden(dual)
        assert not dual.any()


def test_a_saturated_float8_has_no_gradient():
    x = torch.tensor([1.0, 300.0], requires_grad=True)
    jt.copy(x, dtype=torch.float8_e4m3fn, scale=2).float().sum().backward()
    assert x.grad.tolist() == [2, 0]
    (found,) = torch.autograd.grad(jt.copy(x * 2, dtype=torch.float8_e4m3fn).float().sum(), x)
    assert found.tolist() == [2, 0]


def test_a_sparse_gradient():
    x = torch.zeros(2, 3, requires_grad=True)
    torch.nn.functional.embedding(torch.tensor([0]), jt.flip(x, 0), sparse=True).sum().backward()
    assert x.grad.tolist() == [[0, 0, 0], [1, 1, 1]]


@each_case
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_gradient_that_repeats_one_value(case, dtype):
    x = sample(dtype=dtype).requires_grad_()
    (found,) = torch.autograd.grad(case(x).sum(), x)
    torch.testing.assert_close(found, torch.func.grad(lambda x: case(x).sum())(x.detach()))


def test_what_would_lose_a_gradient_is_refused():
    x, out = sample().requires_grad_(), torch.zeros(3, 4, 6, dtype=torch.float64)
    with pytest.raises(TypeError, match="out= records no gradient"):
        jt.copy(x, out=out)
    with pytest.raises(TypeError, match="requires grad"):
        jt.copy(out, out=x)
    with pytest.raises(TypeError, match="must be a PyTorch tensor"):
        jt.copy(np.ones(3), scale=x[0, 0, 0])
    with pytest.raises(TypeError, match="must be a PyTorch tensor"):
        jt.concat([np.ones(6), x[0, 0]])
    assert not out.any()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_recording_a_parameter_is_plain(mode):
    x = torch.nn.Parameter(sample())
    with mode():
        out = jt.flip(x, 0, scale=x[0, 0, 0], out=torch.empty_like(x))
        assert_same(out, x.flip(0) * x[0, 0, 0])
        assert not jt.stack([x, x]).requires_grad


def test_arguments_may_change_before_the_backward_pass():
    x, indices, dims = torch.zeros(3, 2, requires_grad=True), torch.tensor([0, 0]), [0]
    y = jt.flip(jt.index_select(jt.flip(x, iter(dims)), 0, indices), dims)
    indices += 1
    dims[0] = 1
    y.backward(torch.tensor([[1.0, 2.0], [10.0, 20.0]]))
    assert x.grad.tolist() == [[0, 0], [0, 0], [11, 22]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_gradient_returns_in_the_inputs_dtype(dtype):
    x = sample(dtype=torch.float32).requires_grad_()
    jt.permute(x, (2, 0, 1), dtype=dtype, scale=0.1).sum().backward()
    assert_same(x.grad, torch.full_like(x, 0.1))
    assert not jt.copy(x, dtype="uint8").requires_grad


def test_complex_and_empty_tensors():
    x = torch.randn(2, 3, dtype=torch.complex128, requires_grad=True)
    assert gradcheck(lambda x: jt.permute(x.conj(), (1, 0)).conj(), x)
    empty = torch.zeros(0, 3, requires_grad=True)
    jt.pad(jt.permute(empty, (1, 0)), 1).sum().backward()
    assert empty.grad.shape == (0, 3)


def test_autocast_checkpoints_and_plans():
    layer, x = torch.nn.Linear(6, 6), sample(dtype=torch.float32)
    plan = jt.plan(jt.permute, jt.Spec(x.shape, "bfloat16"), (1, 0, 2))
    gradients = []
    for permute in plan, lambda y: y.permute(1, 0, 2).contiguous():
        with torch.autocast("cpu"):
            y = checkpoint(lambda x, f=permute: layer(f(layer(x)).relu_()), x, use_reentrant=False)
        gradients.append(torch.autograd.grad(y.sum(), layer.weight))
    assert_same(*gradients)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int16])
@pytest.mark.parametrize("lowest", [0, -5])
@pytest.mark.parametrize("columns", [1, 4])
def test_the_gradient_follows_expanded_and_negative_indices(dtype, lowest, columns):
    x = torch.rand(2, 5, 4, requires_grad=True)
    indices = (torch.arange(14 * columns) * 3 % (5 - lowest) + lowest).reshape(2, 7, columns)
    gradient = torch.arange(56.0).reshape(2, 7, 4)
    ours = jt.take_along_dim(x, indices.to(dtype).expand(2, 7, 4), 1)
    theirs = torch.gather(x, 1, (indices % 5).expand(2, 7, 4))
    assert torch.equal(*(torch.autograd.grad(y, x, gradient)[0] for y in (ours, theirs)))
