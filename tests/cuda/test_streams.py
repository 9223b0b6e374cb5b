"""Other libraries' GPU arrays: results in kind, and no race with the work on their streams."""

import gc
import weakref

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import arange, same
from tests.cuda.moves import COMPILED, tier

pytestmark = COMPILED

VALUES = arange(40, 50, dtype="float32")


def fill_slowly(library, x, source):
    library.stall()
    library.assign(x, source)


def blank_and_source(library):
    return library.put(np.zeros_like(VALUES)), library.put(VALUES)


class Interfaced:
    def __init__(self, x, stream):
        self.x = x
        self.__cuda_array_interface__ = jt.Tensor(x).__cuda_array_interface__ | {"stream": stream}


class Packed:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_results_come_in_kind(library):
    x = library.put(VALUES)
    result = jt.permute(x, (1, 0), dtype="float16", scale=0.5)
    assert type(result) is type(x)
    same(library.get(result), (VALUES.T / 2).astype("float16"))
    out = library.put(np.zeros((2, 40, 50), "float32"))
    assert jt.stack([x, jt.Tensor(x)], out=out) is out
    same(library.get(out), np.stack([VALUES] * 2))
    assert tuple(jt.copy(library.put(VALUES[:0])).shape) == (0, 50)
    with pytest.raises(TypeError, match="has no dtype"):
        jt.copy(x, dtype=">f4")


def test_dim_order_sets_a_result_s_strides(library):
    if tier() == "fake" and "Torch" in type(library).__name__:
        pytest.skip("the stand-in has only contiguous tensors")
    result = jt.Tensor(jt.copy(library.put(VALUES), dim_order=(1, 0)))
    assert result.strides == (4, 160)
    same(result.numpy(), VALUES)


def test_indices_and_coefficients_may_be_on_the_gpu(library):
    picks, scales = np.array([3, -1, 0]), 2 ** np.arange(50, dtype="float32")
    x, indices = library.put(VALUES), library.put(picks)
    result = jt.index_select(x, 0, indices, scale=library.put(scales), scale_dim=1)
    same(library.get(result), VALUES[picks] * scales)
    with pytest.raises(IndexError, match="40"):
        jt.index_select(x, 0, library.put(np.array([0, 40])))
    same(library.get(jt.index_select(x, 0, indices)), VALUES[picks])


def test_indices_are_read_after_the_work_on_their_stream(library):
    x, picks = jt.Tensor(VALUES).to("cuda"), np.array([3, -1, 0])
    indices, source = library.put(np.full(3, 99)), library.put(picks)
    jt.index_select(x, 0, source).numpy()  # compiles the check
    with library.side_stream():
        fill_slowly(library, indices, source)
        result = jt.index_select(x, 0, indices)
    same(result.numpy(), VALUES[picks])


def test_a_call_follows_the_work_on_the_current_stream(library):
    x, source = blank_and_source(library)
    with library.side_stream():
        fill_slowly(library, x, source)
        same(library.get(jt.permute(x, (1, 0))), VALUES.T)


def test_a_tensor_result_is_safe_after_the_side_stream_is_left(library):
    x, source = blank_and_source(library)
    wrapped = jt.Tensor(x)
    with library.side_stream():
        fill_slowly(library, x, source)
        result = jt.permute(wrapped, (1, 0))
    same(result.numpy(), VALUES.T)


def test_wrapping_waits_for_the_current_stream(library):
    x, source = blank_and_source(library)
    with library.side_stream():
        fill_slowly(library, x, source)
        wrapped = jt.Tensor(x)
    same(wrapped.numpy(), VALUES)


def test_a_side_stream_waits_for_a_tensor_that_is_being_written(library):
    x, source = blank_and_source(library)
    out = library.put(np.zeros_like(VALUES))
    fill_slowly(library, x, source)
    transposed = jt.permute(jt.Tensor(x), (1, 0))
    with library.side_stream():
        same(library.get(jt.permute(transposed, (1, 0), out=out)), VALUES)


def test_a_dlpack_consumer_s_stream_waits(library):
    x, source = blank_and_source(library)
    fill_slowly(library, x, source)
    transposed = jt.permute(jt.Tensor(x), (1, 0))
    with library.side_stream():
        same(library.get(library.from_dlpack(transposed)), VALUES.T)


def test_memory_is_not_reused_while_a_dlpack_consumer_s_stream_has_work_queued(library):
    out, source = blank_and_source(library)
    lent = jt.copy(jt.Tensor(source))
    jt.zeros(VALUES.shape, VALUES.dtype, device="cuda")  # compiles the fill
    with library.side_stream():
        fill_slowly(library, out, library.from_dlpack(lent))
        del lent
        jt.zeros(VALUES.shape, VALUES.dtype, device="cuda").numpy()
        same(library.get(out), VALUES)


def test_a_dlpack_producer_is_asked_to_make_us_wait(library):
    x, source = blank_and_source(library)
    producer = Packed(jt.Tensor(x))
    with library.side_stream():
        fill_slowly(library, x, source)
        result = jt.permute(producer, (1, 0))
    assert (type(result), result.device) == (jt.Tensor, "cuda:0")
    same(result.numpy(), VALUES.T)


def test_the_stream_of_an_array_interface_is_followed_and_its_owner_held(library):
    x, source = blank_and_source(library)
    with library.side_stream():
        assert jt.Tensor(x).__cuda_array_interface__["stream"] == library.stream()
        producer = Interfaced(x, library.stream())
        for _ in range(4):  # Here the test fails if the stream ends early, so it gets a margin.
            library.stall()
        fill_slowly(library, x, source)
        result = jt.permute(producer, (1, 0))
        alive = weakref.ref(producer)
        del producer
        gc.collect()
        assert alive()
        same(result.numpy(), VALUES.T)
    gc.collect()
    assert not alive()


def test_results_are_not_held_while_the_host_runs_ahead(library):
    x = library.put(VALUES)
    library.stall()
    owner = weakref.ref(jt.permute(jt.Tensor(x), (1, 0))._operand.owner)
    assert not owner()


def test_a_permute_onto_itself_on_a_side_stream(library):
    values = arange(80000 if tier() == "hardware" else 100, 5, 5)
    x = library.put(values)
    with library.side_stream():
        jt.permute(x, (0, 2, 1), out=x)
        same(library.get(x), values.transpose(0, 2, 1))
