"""ONNX's older exporter records sizes as it meets them, and the graph must serve others too."""

import io

import pytest
import torch

import jittensor as jt

runtime = pytest.importorskip("onnxruntime")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def line(length):
    return [torch.arange(float(length))]


def rows(count, shape=(6, 2)):
    places = torch.tensor([4, -6, 4, 1])[:count]
    return [torch.zeros(shape), places, torch.rand(count, *shape[1:])]


def columns(count):
    target, places, source = rows(count)
    return [target.t().contiguous(), places, source.t().contiguous()]


CASES = {
    "roll": (lambda x: jt.roll(x, 7, 0), line(11), line(5)),
    "roll_back": (lambda x: jt.roll(x, -7), line(5), line(11)),
    "reflect": (lambda x: jt.pad(x, 3, mode="reflect"), line(1), line(3)),
    "pad_or_crop": (lambda x: jt.pad(x, (0, 8 - x.shape[0])), line(11), line(5)),
    "index_copy": (lambda x, k, y: jt.index_copy(x.clone(), 0, k, y), rows(2), rows(3)),
    "index_copy_one": (lambda x, k, y: jt.index_copy(x.clone(), 0, k, y), rows(1), rows(4)),
    "index_copy_inner": (lambda x, k, y: jt.index_copy(x * 2, 1, k, y), columns(2), columns(3)),
    "index_fill": (lambda x, k: jt.index_copy(x.clone(), 0, k, 5), rows(2)[:2], rows(4)[:2]),
    "index_select": (lambda y, k: jt.index_select(y, 0, k), rows(2)[:2], rows(4)[:2]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_graph_runs_on_other_sizes(name):
    call, traced, other = CASES[name]
    model = type("Model", (torch.nn.Module,), {"forward": lambda self, *given: call(*given)})()
    names, file = [f"input{n}" for n in range(len(traced))], io.BytesIO()
    axes = {name: list(range(x.ndim)) for name, x in zip(names, traced, strict=True)}
    axes = {name: {axis: f"{name}_{axis}" for axis in own} for name, own in axes.items()}
    torch.onnx.export(
        model, tuple(traced), file, dynamo=False, input_names=names, dynamic_axes=axes
    )
    feed = {name: x.numpy() for name, x in zip(names, other, strict=True)}
    (found,) = runtime.InferenceSession(file.getvalue()).run(None, feed)
    assert found.tolist() == call(*other).tolist()
