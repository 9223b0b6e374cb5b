"""Calls become standard operators, with the eager values, wherever PyTorch traces."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import jittensor as jt
from tests.interop.torch.cases import (
    CASES,
    SHAPE,
    WITHOUT_GRADIENTS,
    assert_same,
    every_case,
    sample,
)


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


class Everything(torch.nn.Module):
    def forward(self, x):
        return every_case(x)


@pytest.fixture(autouse=True)
def _forget_compiled_code():
    yield
    torch.compiler.reset()


@pytest.mark.parametrize("options", [{}, {"pre_dispatch": True}, {"tracing_mode": "symbolic"}])
def test_make_fx_gives_a_graph_for_new_data(options):
    graph = make_fx(every_case, **options)(torch.zeros_like(sample()))
    x = sample(5 if "tracing_mode" in options else 3)
    assert_same(graph(x), every_case(x))


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", CASES | WITHOUT_GRADIENTS)
def test_jit_trace_follows_the_batch_size(name):
    case = (CASES | WITHOUT_GRADIENTS)[name]
    traced = torch.jit.trace(case, sample())
    assert "prim::PythonOp" not in str(traced.graph)
    assert_same(traced(sample(5)), case(sample(5)))


@pytest.mark.parametrize("strict", [False, slow(True)])
def test_export_holds_standard_operators(strict):
    batch = {0: torch.export.Dim("batch", min=2, max=1000)}
    program = torch.export.export(Everything(), (sample(),), dynamic_shapes=[batch], strict=strict)
    assert "jittensor" not in "".join(str(node.target) for node in program.graph.nodes)
    assert_same(program.module()(sample(7)), every_case(sample(7)))


@pytest.mark.parametrize("backend", ["eager", *map(slow, ["aot_eager", "inductor"])])
def test_one_graph_serves_every_batch_size(backend):
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(every_case, fullgraph=True, backend=counter)
    for batch in 5, 7:
        x = sample(batch).requires_grad_()
        torch._dynamo.mark_dynamic(x, 0)
        results = compiled(x), every_case(x)
        assert_same(*results)
        losses = [sum(y.square().sum() for y in each.values()) for each in results]
        assert_same(*[torch.autograd.grad(loss, x) for loss in losses])
    assert counter.frame_count == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("dynamo", [False, slow(True)])
def test_onnx_runtime_agrees_on_other_sizes(dynamo):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")

    class Model(torch.nn.Module):
        def forward(self, x):
            names = "roll_half", "repeat_by_size", "index_select_ends", "pad_to_multiple"
            return jt.to_layout(x, "NCW8n", source="NCW"), *[CASES[name](x) for name in names]

    model, x, file = Model().eval(), sample(dtype=torch.float32), io.BytesIO()
    if dynamo:
        any_batch = [{0: torch.export.Dim.DYNAMIC}]
        exported = torch.onnx.export(model, (x,), dynamic_shapes=any_batch, verbose=False)
        file.write(exported.model_proto.SerializeToString())
    else:
        torch.onnx.export(
            model, (x,), file, dynamo=False, input_names=["x"], dynamic_axes={"x": {0: "n"}}
        )
    x = sample(11, torch.float32)
    found = runtime.InferenceSession(file.getvalue()).run(None, {"x": x.numpy()})
    assert_same(tuple(map(torch.from_numpy, found)), model(x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("to_onnx", [False, slow(True)])
@pytest.mark.parametrize("length", [21, 32])
def test_an_exported_axis_may_or_may_not_fill_its_bytes_and_blocks(length, to_onnx):
    class Model(torch.nn.Module):
        def forward(self, x):
            bits, blocked = jt.pack(x > 0, 1), jt.to_layout(x, "NC8c", source="NC")
            plain = jt.to_layout(blocked, "NC", source="NC8c", sizes={"C": x.shape[1]})
            return bits, blocked, plain, jt.unpack(bits, bool, size=x.shape[1])

    model, any_length = Model().eval(), [{1: torch.export.Dim.DYNAMIC}]
    program = torch.export.export(model, (torch.ones(2, length),), dynamic_shapes=any_length)
    if to_onnx:
        pytest.importorskip("onnxruntime"), pytest.importorskip("onnxscript")
    exported = torch.onnx.export(program, verbose=False) if to_onnx else program.module()
    for x in torch.randn(2, 19), torch.randn(2, 40):
        assert_same(tuple(exported(x)), model(x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("trace", [lambda f, x: make_fx(f)(x), torch.jit.trace])
@pytest.mark.parametrize(
    "hidden", [jt.Tensor, jt.from_dlpack, lambda x: jt.copy(np.ones(SHAPE), out=x)]
)
def test_what_a_graph_would_miss_is_refused(trace, hidden):
    with pytest.raises(TypeError, match="PyTorch is tracing this tensor"):
        trace(lambda x: hidden(x), sample())


def test_symbolic_trace_is_refused():
    with pytest.raises(TypeError, match="trace with torch"):
        torch.fx.symbolic_trace(lambda x: jt.flip(x, 0))


@pytest.mark.filterwarnings("error:Dynamo does not know")
def test_compiled_autograd_runs_an_eager_call_backwards():
    x = sample().requires_grad_()
    loss = jt.rearrange(x, "a b c -> c (b a)").square().sum()
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda: loss.backward(), backend="aot_eager")()
    assert_same(x.grad, 2 * x.detach())


def test_arguments_as_compiled_code_brings_them():
    layout, mean = jt.Layout("NWC"), np.arange(4.0)

    def model(x, out, factor, axis, rows):
        jt.flip(x, axis, out=out, scale=factor)
        return (
            jt.to_layout(x, layout, source="NCW", dtype=np.float32),
            jt.copy(x=x, dtype=np.dtype("int16"), bias=mean, scale_dim=1),
            jt.permute(x, range(3), dtype=torch.float16, scale=1 / x.shape[0]),
            jt.rearrange(x, "b (h p) w -> b p h w", h=rows),
        )

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for arguments in (0.5, 2, 2), (4.0, 0, 4):
        x = sample(8)
        outs = torch.empty_like(x), torch.empty_like(x)
        assert_same(compiled(x, outs[0], *arguments), model(x, outs[1], *arguments))
        assert_same(*outs)


def test_other_arrays_break_the_graph_and_still_work():
    array = np.arange(6.0).reshape(2, 3)
    plan = jt.plan(jt.flip, array, 1)

    def model(x):
        return plan(x + torch.from_numpy(jt.flip(array, 0))) + 1

    x = torch.ones(2, 3, dtype=torch.float64)
    assert_same(torch.compile(model, backend="aot_eager")(x), model(x))


def test_a_tensor_breaks_the_graph_and_still_works():
    def model(x):
        ours = jt.zeros((6, 4, 3), "float64")
        ours[...] = jt.Tensor(x + 1).permute(2, 1, 0)
        return torch.from_dlpack(ours[1:].contiguous()) * ours.shape[0]

    compiled = torch.compile(model, backend="eager")
    for x in sample(), -sample():
        assert_same(compiled(x), model(x))


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_lists_of_numbers_that_dynamo_leaves_open():
    def model(x, values, count):
        return (
            jt.normalize(x, "NWC", source="NCW", mean=values, value_range=(0, values[0])),
            jt.repeat_interleave(x, [count, 1, 0], 0),
            jt.index_copy(x.clone(), 1, [count], count),
        )

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for arguments in ([0.5, 1.0, 2.0, 3.0], 2), ([4.0, 8.0, 2.0, 1.0], 3):
        assert_same(compiled(sample(), *arguments), model(sample(), *arguments))


def test_a_function_compiles_by_itself():
    compiled = torch.compile(jt.flip, fullgraph=True, backend="aot_eager")
    assert_same(compiled(sample(), 1, scale=2), sample().flip(1) * 2)


@pytest.mark.slow
def test_the_first_use_may_be_compiled_and_pytorch_is_never_imported():
    script = """
import sys, jittensor as jt
jt.flip([1, 2], 0)
assert "torch" not in sys.modules
import torch
def model(x):
    return jt.rearrange(jt.flip(x, 0), "a b -> (b a)") + 1
print(torch.compile(model, fullgraph=True, backend="aot_eager")(torch.eye(2)).tolist())
"""
    script = f"import sys; sys.path[:0] = {sys.path!r}" + script
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == "[1.0, 2.0, 2.0, 1.0]"


def test_meta_and_fake_tensors_get_shapes_strides_and_dtypes():
    def outline(x):
        return {name: (y.shape, y.stride(), y.dtype) for name, y in every_case(x).items()}

    expected = outline(sample())
    assert outline(sample().to("meta")) == expected
    with FakeTensorMode():
        assert outline(torch.empty(3, 4, 6, dtype=torch.float64)) == expected


def test_a_traced_result_is_never_a_view_of_the_input():
    x = sample()
    for y in make_fx(every_case)(x)(x).values():
        y.zero_()
    assert_same(x, sample())


def test_traced_arguments_are_inputs_of_the_graph():
    def model(x, indices, scale):
        y = jt.index_select(x, 1, indices, scale=scale, scale_dim=1)
        return jt.normalize(
            y, "NWC", source="NCW", mean=scale[:2], std=scale[3], value_range=(0, 1)
        )

    graph = make_fx(model)(sample(), torch.tensor([0, 1]), torch.ones(4))
    new = sample(), torch.tensor([-1, 2]), torch.tensor([1.0, 2, 4, 8])
    assert_same(graph(*new), model(*new))
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        graph(sample(), torch.tensor([-5, 2]), torch.ones(4))


@pytest.mark.parametrize("backend", ["make_fx", "aot_eager"])
def test_a_tensor_stands_for_an_index_or_a_shift(backend):
    def model(x, step):
        return jt.select(x, 1, step), jt.roll(x, step, 2), jt.roll(x, (1, step), (0, 1))

    if backend == "make_fx":
        traced = make_fx(model)(sample(), torch.tensor(1))
    else:
        traced = torch.compile(model, fullgraph=True, backend=backend)
    for step in torch.tensor([1, -3, 0]):
        assert_same(traced(sample(), step), model(sample(), step))


def test_compiled_code_may_pass_an_iterator():
    def model(x):
        parts = {"plain": x, "doubled": 2 * x}
        return jt.concat((x * n for n in (1, 3)), 1), jt.stack(parts.values(), 0)

    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_same(compiled(sample()), model(sample()))


def test_traced_weights_take_exponent_scales_and_give_four_bits():
    scale = torch.tensor(2.0).to(torch.float8_e8m0fnu)

    def model(x):
        codes = jt.quantize(x, torch.int4, scale=scale)
        return jt.pack(codes, 4), jt.dequantize(codes, scale=scale)

    x = 4 * sample(dtype=torch.float32)
    assert_same(torch.vmap(model)(x), model(x))


NUMBERS = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64"
EDGES = [0.0, 0.5, 1.5, 2.5, 126.75, 255.5, 1 + 2.0**-11 + 2.0**-40, 65519.0, 1e30, np.inf, np.nan]
EDGES += [2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64)] + [1.5 * 2.0**63, 2.0**31 - 1]


@pytest.mark.parametrize("src", NUMBERS.split())
@pytest.mark.parametrize("scaling", [{}, {"scale": 0.5, "bias": 1}], ids=["plain", "scaled"])
def test_traced_conversions_round_and_saturate_as_kernels_do(src, scaling):
    x = jt.copy(torch.tensor([EDGES, [-edge for edge in EDGES]], dtype=torch.float64), dtype=src)

    def convert(x):
        return {dst: jt.copy(x, dtype=dst, **scaling) for dst in NUMBERS.split()}

    assert_same(torch.vmap(convert)(x), convert(x))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: jt.permute(x, (0, 0, 1)),
        lambda x: jt.select(x, 0, 3),
        lambda x: jt.index_select(x, 0, [3]),
        lambda x: jt.index_select(x, 0, [0.5]),
        lambda x: jt.concat([x, x[0]]),
        lambda x: jt.stack([x, x.float()]),
        lambda x: jt.rearrange(x, "(a b) c d -> a b c d", a=2),
        lambda x: jt.copy(x.long(), scale=2),
        lambda x: jt.copy(x, scale=[1, 2], scale_dim=0),
        lambda x: jt.copy(x, out=x[0]),
        lambda x: jt.copy(x, out=x, dtype="int8"),
        lambda x: jt.normalize(x, "CHW", source="HWC"),
    ],
)
def test_a_mistake_gets_the_eager_error(mistake):
    with pytest.raises((TypeError, ValueError, IndexError)) as eager:
        mistake(sample())
    with pytest.raises(eager.type) as traced:
        mistake(sample().to("meta"))
    assert str(traced.value) == str(eager.value)
