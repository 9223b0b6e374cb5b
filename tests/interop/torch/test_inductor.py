"""Under `torch.compile`, a call gives what it gives eagerly, errors included."""

import pytest
import torch

import jittensor as jt
from tests.interop.torch import programs

BACK_ENDS = ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]
each_back_end = pytest.mark.parametrize("backend", BACK_ENDS)


@pytest.fixture(autouse=True)
def _forget_compiled_code():
    yield
    torch.compiler.reset()


def bits(x):
    return x.dtype, x.detach().contiguous().reshape(-1).view(torch.uint8).tolist()


def assert_as_eager(model, backend, *arguments):
    """Compare the results, and the arguments afterwards."""
    outcomes = []
    for run in model, torch.compile(model, fullgraph=True, backend=backend):
        own = [x.clone() for x in arguments]
        outcomes.append([bits(x) for x in (*run(*own), *own)])
    assert [n for n, (a, b) in enumerate(zip(*outcomes, strict=True)) if a != b] == []


@each_back_end
def test_a_source_counts_as_read_first(backend):
    def model(previous, current, new, shifted, scattered, ring, a, b, theirs):
        jt.copy(current, out=previous)
        jt.copy(new, out=current)
        jt.copy(shifted[:-1], out=shifted[1:])
        jt.index_copy(scattered, 0, [1, 2, 3], scattered[:3])
        jt.flip(ring, 0, out=ring)
        kept = jt.copy(a)
        a.copy_(b)
        b.copy_(kept)
        theirs[1:] = jt.reshape(theirs, theirs.shape)[:-1]
        theirs[:, 1:] = jt.flip(theirs, 1)[:, :-1]
        return ()

    assert_as_eager(model, backend, *torch.randn(9, 4, 5))


@each_back_end
def test_types_that_inductor_has_few_kernels_for(backend):
    def model(cache, wide, mask, z, rows, places):
        jt.index_copy(cache, 0, places, rows)
        jt.index_copy(wide, 0, places, wide[:2])
        jt.setitem(wide.t(), (places[0], slice(None, None, 2)), 1)
        jt.index_copy(z, 0, places, z[:2])
        jt.flip(z, 1, out=z)
        jt.copy(rows[0], out=z.real[0])
        return [jt.pad(jt.roll(x, 1, 1), 1, value=1) for x in (cache, wide, mask)]

    x, types = torch.rand(4, 5) * 9, (torch.float8_e4m3fn, torch.uint32, torch.bool, torch.cfloat)
    assert_as_eager(model, backend, *map(x.to, types), x[:2] * 7, torch.tensor([3, 1]))


@each_back_end
def test_a_write_to_part_of_a_complex_tensor_comes_before_a_later_read(backend):
    def model(a, b, k):
        jt.copy(b[:-1], out=a[1:])
        jt.copy(a.real[:2], out=b.t()[1:].imag[::3])
        return jt.repeat(a.t()[:3], "a b -> (a 2) b"), jt.getitem(a, (slice(None, None, -1), k))

    assert_as_eager(model, backend, *torch.randn(2, 6, 6, dtype=torch.cfloat), torch.arange(6))


@pytest.mark.slow
@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_a_result_is_dense_whatever_order_inductor_prefers():
    def model(x, weight, counts):
        planes = jt.permute(x, (0, 3, 1, 2))
        return (
            jt.flip(torch.conv2d(planes, weight), 1) + 1,
            jt.copy(x, dim_order=(3, 1, 0, 2)) + 1,
            jt.repeat_interleave(x.permute(3, 2, 1, 0), counts, 3) + 1,
        )

    x, weight = torch.arange(640.0).reshape(2, 4, 5, 16), torch.ones(16, 16, 1, 1)
    assert_as_eager(model, "inductor", x, weight.cumsum(0), torch.tensor([2, 3]))


@each_back_end
def test_no_rounding_is_skipped(backend):
    def model(x, short, scale):
        narrow = "bfloat16", "float16", "float8_e4m3fn"
        return (
            jt.quantize(short, "int8", scale=scale),
            jt.quantize(x[:8] * torch.nan, "float4_e2m1fn", scale=1, pack_dim=0),
            jt.copy(x.double() / 3, dtype="float32").double(),
            *[jt.copy(jt.copy(x, dtype=dtype), dtype="float32") for dtype in narrow],
        )

    x = torch.randn(4096, generator=torch.Generator().manual_seed(0))
    assert_as_eager(model, backend, x, x.bfloat16(), torch.tensor(0.023).bfloat16())


@pytest.mark.slow
def test_short_floats_that_pytorch_computed_are_quantized_as_they_are_stored():
    def model(x):
        short = x.bfloat16()
        scale = short.abs().amax(1, keepdim=True) / 127
        codes = jt.quantize(short, "int8", scale=scale)
        chosen = jt.dynamic_quantize(short, "uint8", block=(1, 32), method="minmax")
        return scale, codes, jt.dequantize(codes, scale=scale), *chosen

    x = torch.randn(16, 64, generator=torch.Generator().manual_seed(0))
    assert_as_eager(model, "inductor", x)


def tensors(*values, dtype=None):
    return [torch.tensor(value, dtype=dtype) for value in values]


BYTES, FLOATS = torch.ones(3, dtype=torch.uint8), torch.ones(1, 3)
MISTAKES = {
    "pad_by_symbol": (lambda n: jt.pad_stack([BYTES, BYTES[1:]], value=n), [7, 9, -100]),
    "pad_by_tensor": (lambda n: jt.pad(BYTES, 1, value=n), tensors(255, 256)),
    "pad_by_nan": (lambda n: jt.pad(BYTES, 1, value=n), tensors(-torch.inf, torch.nan)),
    "index": (lambda k: jt.index_select(BYTES, 0, k), tensors([-3, 2], [-4, 2])),
    "huge_index": (
        lambda k: jt.index_select(BYTES, 0, k),
        tensors([2], [2**64 - 1], dtype=torch.uint64),
    ),
    "zero_point": (
        lambda zero: jt.quantize(FLOATS, "int8", scale=1, zero_point=zero),
        tensors(2.0, 2.5),
    ),
    "std": (
        lambda std: jt.normalize(FLOATS, "CW", source="WC", std=std, value_range=(0, 1)),
        tensors([1.0, 2, 4], [1.0, 0, 4]),
    ),
}


@each_back_end
@pytest.mark.parametrize("name", MISTAKES)
def test_a_bad_value_fails_when_the_graph_runs(name, backend):
    call, (*right, wrong) = MISTAKES[name]
    compiled = torch.compile(call, fullgraph=True, backend=backend)
    for value in right:
        assert bits(compiled(value)) == bits(call(value))
    with pytest.raises((ValueError, IndexError)) as eager:
        call(wrong)
    with pytest.raises(eager.type):
        compiled(wrong)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", [name for name in MISTAKES if name != "pad_by_symbol"])
def test_a_bad_value_fails_in_a_graph_of_standard_operators(name):
    call, (right, wrong) = MISTAKES[name]
    model = type("Model", (torch.nn.Module,), {"forward": lambda self, x: call(x)})()
    exported = torch.export.export(model, (right,), strict=False).module()
    for graph in exported, torch.jit.trace(call, right):
        assert bits(graph(right)) == bits(call(right))
        with pytest.raises((RuntimeError, IndexError)):
            graph(wrong)


@pytest.mark.parametrize("backend", [None, *BACK_ENDS])
def test_an_overlapping_index_copy_has_its_gradient(backend):
    def model(x):
        y = x * 1
        return jt.index_copy(y, 0, [1, 2, 3], y[:3])

    x = torch.arange(4.0, requires_grad=True)
    y = (torch.compile(model, fullgraph=True, backend=backend) if backend else model)(x)
    y.backward(torch.tensor([1.0, 10, 100, 1000]))
    assert (y.tolist(), x.grad.tolist()) == ([0, 0, 1, 2], [11, 100, 1000, 0])


def test_a_strict_export_writes_with_standard_operators():
    class Model(torch.nn.Module):
        def forward(self, x, places):
            jt.copy(x[:-1], out=x[1:])
            return jt.index_copy(x, 0, places, x[:2], scale=2)

    x, places = torch.arange(4.0), torch.tensor([1, 2])
    program = torch.export.export(Model(), (x.clone(), places), strict=True)
    assert "jittensor" not in "".join(str(node.target) for node in program.graph.nodes)
    assert program.module()(x.clone(), places).tolist() == Model()(x, places).tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "seeds"), [("aot_eager", range(48)), ("inductor", range(48, 64, 3))]
)
def test_generated_programs(backend, seeds):
    reports = [programs.difference(seed, backend) for seed in seeds]
    assert not any(reports), "\n\n".join(filter(None, reports))
