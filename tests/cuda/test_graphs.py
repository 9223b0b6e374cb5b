"""During a graph capture, a call is recorded whole, or is refused and leaves the capture intact."""

import numpy as np
import pytest

import jittensor as jt
from jittensor_kernels.cuda import runtime
from tests.api.support import arange, same
from tests.cuda.moves import COMPILED, only, tier

pytestmark = COMPILED

VALUES = arange(12, 12, dtype="float32")
CODES = (arange(12, 12) % 100).astype("int8")
SCALES = 2.0 ** (arange(12, 3, dtype="float32") % 4)
SPREAD = SCALES.repeat(4, 1)


def recorded(library, function, out, values=None):
    """Run once to compile, capture the next run, and return `out` after one replay."""
    start = library.put(np.zeros_like(library.get(out)) if values is None else values)
    function()
    library.assign(out, start)
    replay = library.captured(function)
    same(library.get(out), library.get(start))
    replay()
    return library.get(out)


def test_dequantize_with_a_scale_on_the_gpu(library):
    codes, scales, out = map(library.put, (CODES, SCALES, VALUES))
    result = recorded(
        library, lambda: jt.dequantize(codes, scale=scales, block=(1, 4), out=out), out
    )
    same(result, CODES * SPREAD)


def test_quantize_with_a_scale_on_the_gpu(library):
    x, scales, out = map(library.put, (CODES * SPREAD, SCALES, CODES))
    result = recorded(
        library, lambda: jt.quantize(x, "int8", scale=scales, block=(1, 4), out=out), out
    )
    same(result, CODES)


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_plan_onto_its_own_input(library, wrapped):
    x = library.put(VALUES)
    given, transpose = jt.Tensor(x) if wrapped else x, jt.plan(jt.permute, x, (1, 0))
    same(recorded(library, lambda: transpose(given, out=given), x, VALUES), VALUES.T)


def test_a_large_permute_in_place(library):
    values = arange(4, 256, 256 if tier() == "hardware" else 257, dtype="float32")
    x = library.put(values)
    out = jt.Tensor(x).reshape(values.transpose(0, 2, 1).shape)
    result = recorded(library, lambda: jt.permute(x, (0, 2, 1), out=out), x, values)
    same(result.ravel(), values.transpose(0, 2, 1).ravel())


MAKES_A_RESULT = {
    "pad": lambda x: jt.pad(x, 2, value=7),
    "roll": lambda x: jt.roll(x, (1, 2), (0, 1)),
    "stack": lambda x: jt.stack([x, x], 1),
    "index_select": lambda x: jt.index_select(x, 0, [3, 1, 1]),
    "to_layout": lambda x: jt.to_layout(x, "HW8w", source="HW"),
    "dynamic_quantize's codes": lambda x: jt.dynamic_quantize(x, "int8", block=(1, 4)).codes,
    "dynamic_quantize's scale": lambda x: jt.dynamic_quantize(x, "int8", block=(1, 4)).scale,
}


@pytest.mark.parametrize("name", MAKES_A_RESULT)
def test_a_replay_makes_a_result_from_the_input_as_it_then_is(library, name):
    function, results = MAKES_A_RESULT[name], []
    x, later = library.put(VALUES), library.put(VALUES * -2)
    function(x)
    replay = library.captured(lambda: results.append(function(x)))
    library.assign(x, later)
    replay()
    same(library.get(results[0]), function(VALUES * -2))


@only("fake")
def test_a_graph_keeps_a_temporary_only_if_its_allocator_does_not(library):
    x, kept = library.put(VALUES), runtime.gpu(0)._captured
    before = len(kept)
    library.captured(lambda: jt.permute(x, (1, 0), out=x))
    assert (len(kept) > before) == (type(library).__name__ == "Cupy")


UNRECORDABLE = {
    "a Tensor as out": lambda x, t, line: jt.copy(x, out=t),
    "a Tensor as input": lambda x, t, line: jt.copy(t, out=x),
    "Tensors alone": lambda x, t, line: jt.flip(t[:6], 0, out=t[6:]),
    "a new Tensor as the result": lambda x, t, line: jt.copy(t),
    "a Tensor as a scale": lambda x, t, line: jt.quantize(x, "int8", scale=t),
    "zeros": lambda x, t, line: jt.zeros(4, "int8", device="cuda"),
    "pinned memory": lambda x, t, line: jt.empty(4, "int8", pinned=True),
    "a copy to the GPU": lambda x, t, line: jt.Tensor(VALUES).to("cuda"),
    "a copy to the host": lambda x, t, line: t.numpy(),
    "wrapping": lambda x, t, line: jt.Tensor(x),
    "a scale that is fetched": lambda x, t, line: jt.copy(x, scale=line, scale_dim=0),
    "indices on the GPU": lambda x, t, line: jt.index_select(x, 0, line),
    "new indices": lambda x, t, line: jt.index_select(x, 0, np.arange(1000) % 12),
}


@pytest.mark.parametrize("name", UNRECORDABLE)
def test_what_a_graph_cannot_record_is_refused(library, name):
    x, line, out = map(library.put, (VALUES, np.arange(12), VALUES))
    tensor = jt.Tensor(VALUES + 1).to("cuda")

    def refused_and_then_recorded():
        with pytest.raises(jt.DeviceError, match="a CUDA graph cannot record"):
            UNRECORDABLE[name](x, tensor, line)
        jt.permute(x, (1, 0), out=out)

    library.captured(refused_and_then_recorded)()
    same(library.get(out), VALUES.T)
    same(tensor.numpy(), VALUES + 1)
