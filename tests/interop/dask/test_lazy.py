"""Calls on Dask arrays, with Dask's local schedulers."""

import itertools
import math
import random

import numpy as np
import pytest

import jittensor as jt
from jittensor_kernels import entry
from jittensor_kernels.cpu.threads import count
from tests.api.support import BFLOAT16, arange, same
from tests.safety.calls import MAKERS, random_call, random_scatter, random_values
from tests.tools.checkout import output_of

da = pytest.importorskip("dask.array")
dask = pytest.importorskip("dask")


@pytest.fixture(autouse=True)
def on_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def ragged(rng, x):
    """Cut an array at random, now and then with an empty chunk."""
    chunks, cuts = [], 5
    for extent in x.shape:
        inner = sorted(rng.randint(0, extent) for _ in range(rng.randint(0, min(cuts, 3))))
        cuts -= len(inner)
        chunks.append(tuple(b - a for a, b in itertools.pairwise([0, *inner, extent])))
    return da.from_array(x, tuple(chunks))


def check(lazy, expected):
    """Compare the values, and what the array says of each chunk with the chunk itself."""
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    chunks = dask.compute(*lazy.to_delayed().ravel())
    places = da.core.slices_from_chunks(lazy.chunks)
    for chunk, place in zip(chunks, places, strict=True):
        same(chunk, expected[(*place, ...)])


def unreadable(shape, chunks, dtype="uint8"):
    def refuse(chunk):
        raise AssertionError("a chunk was computed")

    zeros = da.zeros(shape, chunks=chunks, dtype=dtype)
    return zeros.map_blocks(refuse, meta=zeros._meta)


@pytest.mark.filterwarnings("ignore:Increasing number of chunks")
@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 60), marks=pytest.mark.slow)])
def test_every_function_on_ragged_chunks(name, seeds):
    for seed in seeds:
        rng = random.Random(f"{name} {seed}")
        call = random_call(rng, name, 1500)
        inputs = [random_values(rng, call, shape) for shape in call.shapes]
        lazy = [ragged(rng, x) for x in inputs]
        # A small limit makes the axes that can be cut give way to those that must be whole.
        with dask.config.set({"array.chunk-size": rng.choice(["128MiB", "64B"])}):
            result = call.plan(lazy)(call.operand(lazy)) if seed % 4 == 0 else call(lazy)
        try:
            check(result, call.expected(inputs))
        except AssertionError as error:
            error.add_note(f"seed {seed}: {call}, chunks {[x.chunks for x in lazy]}")
            raise


@pytest.mark.parametrize(
    ("function", "args", "kwargs", "chunks"),
    [
        (jt.permute, [(2, 0, 1)], {}, ((5, 5, 5, 5), (3, 3), (4, 4, 2))),
        (jt.flip, [1], {}, ((3, 3), (2, 4, 4), (5, 5, 5, 5))),
        (jt.select, [1, 5], {}, ((3, 3), (5, 5, 5, 5))),
        (jt.reshape, [(6, -1)], {}, ((3, 3), (80, 80, 40))),
        (jt.rearrange, ["n (h p) c -> h n c p"], {"p": 2}, ((2, 2, 1), (3, 3), (5,) * 4, (2,))),
        (jt.to_layout, ["NCH8c"], {"source": "NHC"}, ((3, 3), (1, 1, 1), (4, 4, 2), (8,))),
        (jt.pad, [{1: (1, 2)}], {"mode": "reflect"}, ((3, 3), (5, 8), (5, 5, 5, 5))),
        (jt.pad, [{1: (1, 2)}], {"mode": "wrap"}, ((3, 3), (1, 4, 4, 2, 2), (5, 5, 5, 5))),
    ],
)
def test_a_call_reads_nothing_and_keeps_the_cuts_that_it_can(function, args, kwargs, chunks):
    assert function(unreadable((6, 10, 20), (3, 4, 5)), *args, **kwargs).chunks == chunks


@pytest.mark.parametrize(
    ("shape", "chunks", "function"),
    [
        ((1 << 16, 1 << 16), 1 << 13, lambda x: jt.reshape(x, -1)),
        ((3, 10**9), (1, 10**7), lambda x: jt.reshape(x, -1)),
        ((3, 10**9), (3, 10**7), lambda x: jt.concat([x, x], None)),
        ((3 * 10**9,), 10**7, lambda x: jt.reshape(x, (3, -1))),
        ((3, 10**9), (1, 10**7), lambda x: jt.reshape(x, (2, -1))),
        ((10**9, 3), (10**7, 3), lambda x: jt.rearrange(x, "n c -> (c n)")),
        ((1000, 1000), 1000, lambda x: jt.pad(x, 50_000)),
        ((1, 1), 1, lambda x: jt.pad(x, 50_000, mode="edge")),
        ((10**10,), 10**8, lambda x: jt.roll(x, 12345)),
        ((10**5, 10**5), 10**4, lambda x: jt.roll(x, 12345)),
        ((1000, 1000), 1000, lambda x: jt.tile(x, (100, 100))),
        ((3,), 3, lambda x: jt.repeat_interleave(x, 10**9, 0)),
        ((10**5,), 10**4, lambda x: jt.repeat_interleave(x, np.arange(10**5), 0)),
        ((10**4, 10**4), 10**4, lambda x: jt.repeat(x, "h w -> (h 4) (w 4)")),
        ((10**9,), 10**8, lambda x: jt.unfold(x, 0, 400, 40)),
        ((10**5, 10**5), 10**4, lambda x: jt.take_along_dim(x, np.zeros((10**5, 2), int), 1)),
        ((10**5, 10**5), 10**4, lambda x: jt.index_copy(x, 0, np.arange(0, 10**5, 3), 7)),
        ((1000, 1000), 1000, lambda x: jt.pad_stack([x, x[:5]], shape=(50_000, 50_000))),
        ((64, 4096, 4096), (1, -1, -1), lambda x: jt.to_layout(x, "CHW64c", source="CHW")),
    ],
)
def test_no_chunk_outgrows_the_configured_size(shape, chunks, function):
    result = function(unreadable(shape, chunks))
    assert math.prod(result.chunksize) < 2 * (128 << 20)
    assert result.npartitions < 1000


def test_index_copy_gives_an_updated_array():
    for seed in range(60):
        rng = random.Random(seed)
        target, dim, indices, source, expected = random_scatter(rng, 300)
        before, lazy = target.copy(), ragged(rng, target)
        rows = ragged(rng, source) if seed % 2 else source
        check(jt.index_copy(lazy, dim, indices, rows), expected)
        same(target, before)


@pytest.mark.parametrize("limit", ["128MiB", "100B"])
def test_a_count_for_each_entry(limit):
    rng = random.Random(limit)
    for _ in range(10):
        x = arange(3, 9, dtype="f4")
        counts, scale = rng.choices([0, 0, 1, 2, 30], k=9), np.arange(9, dtype="f4")
        with dask.config.set({"array.chunk-size": limit}):
            result = jt.repeat_interleave(ragged(rng, x), counts, -1, scale=scale, scale_dim=1)
        check(result, (x * scale).repeat(counts, 1))


def test_merging_frames_of_separate_videos_keeps_their_chunks():
    videos = unreadable((4, 1000, 1080, 1920), (1, 10, -1, -1))
    assert jt.reshape(videos, (-1, 1080, 1920)).chunksize == (10, 1080, 1920)


@pytest.mark.parametrize("dtype", [">f4", [("a", "i1"), ("b", ">f4")]])
def test_a_list_keeps_a_dtype_that_numpy_would_normalise(dtype):
    x = np.arange(3).astype(dtype)
    lazy = da.from_array(x, 2)
    check(jt.rearrange([lazy, lazy], "a b -> b a"), jt.rearrange([x, x], "a b -> b a"))


def test_gathering_reads_only_the_chunks_that_hold_the_indices():
    x = arange(12, 3)
    parts = [da.from_array(x[:4]), unreadable((4, 3), -1, x.dtype), da.from_array(x[8:])]
    lazy = da.concatenate(parts)
    check(jt.index_select(lazy, 0, [11, 0, -2, 3, 3]), x[[11, 0, -2, 3, 3]])
    check(jt.select(lazy, 0, 9), x[9])


def test_chunks_run_our_kernels_on_one_thread(monkeypatch):
    jt.copy(arange(1))
    allowed, run = [], entry.run

    def watched(*args):
        if args[6] is None:  # The check of the whole call queues nothing for the engine.
            allowed.append(count.allowed_threads())
        return run(*args)

    monkeypatch.setattr(entry, "run", watched)
    monkeypatch.setattr(count, "_count", 4)
    x = arange(8, 6)
    same(jt.permute(da.from_array(x, (4, 2)), (1, 0)).compute(scheduler="threads"), x.T)
    assert allowed == [1] * 6
    assert count.allowed_threads() == 4


@pytest.mark.parametrize(
    "bad",
    [
        lambda x: jt.permute(x, (0, 0)),
        lambda x: jt.select(x, 2, 0),
        lambda x: jt.select(x, "C", 0),
        lambda x: jt.select(x, 0, 4),
        lambda x: jt.index_select(x, 1, [0, 6]),
        lambda x: jt.reshape(x, (5, -1)),
        lambda x: jt.rearrange(x, "(a b) c -> a b c", a=3),
        lambda x: jt.to_layout(x, "CH"),
        lambda x: jt.normalize(x, "CH", source="HC", mean=[1, 2]),
        lambda x: jt.pad(x, 1, value=256),
        lambda x: jt.copy(x, scale=2),
        lambda x: jt.copy(x, dtype="f4", scale=[1, 2], scale_dim=0),
        lambda x: jt.copy(x.astype("c8"), dtype="f4"),
        lambda x: jt.concat([x, x.T]),
        lambda x: jt.stack([x, x.astype("f4")]),
        lambda x: jt.copy(x.astype(object)),
    ],
)
def test_errors_come_at_call_time_as_for_numpy(bad):
    with pytest.raises((TypeError, ValueError, IndexError)) as eager:
        bad(np.zeros((4, 6), np.uint8))
    with pytest.raises(eager.type) as lazy:
        bad(unreadable((4, 6), 2))
    assert str(lazy.value) == str(eager.value)


def test_what_cannot_be_lazy_is_refused():
    x = da.from_array(arange(6), 2)
    with pytest.raises(ValueError, match=r"dask\.array\.store"):
        jt.copy(x, out=arange(6))
    with pytest.raises(ValueError, match="writable array"):
        jt.copy(arange(6), out=x)
    with pytest.raises(TypeError, match="mask"):
        jt.copy(da.ma.masked_equal(x, 1))
    with pytest.raises(ValueError, match="has no layout"):
        jt.plan(jt.flip, jt.Spec(6, "int32", layout="C"), "C")(x)
    with pytest.raises(ValueError, match="this plan is for shape"):
        jt.plan(jt.copy, jt.Spec(5, "int32"))(x)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        jt.copy(x[x > 1])
    check(jt.flip(x[x > 1].compute_chunk_sizes(), 0), arange(6)[:1:-1])


def test_one_dask_array_makes_a_list_lazy():
    x = arange(4, 6)
    lazy = da.from_array(x, (3, 4))
    check(jt.concat([x, lazy, jt.Tensor(x)], 1), np.concatenate([x] * 3, 1))
    mixed = jt.rearrange([lazy.astype("u1"), x], "n h w -> h (w n)", dtype="f4", scale=2)
    check(mixed, np.repeat(2 * x, 2, 1).astype("f4"))


def test_scales_along_the_joined_axis_of_the_result():
    x, scale = arange(5, 2, dtype="f4"), np.arange(8, dtype="f4")
    joined = jt.concat([da.from_array(x, 2), da.from_array(x[:3], 2)], scale=scale, scale_dim=0)
    check(joined, np.concatenate([x, x[:3]]) * scale[:, None])


def test_empty_arrays_and_unusual_options():
    empty, x = da.zeros((0, 3), chunks=2, dtype="i4"), arange(4, 6, dtype="f4")
    check(jt.permute(empty, (1, 0), dtype="f4"), np.zeros((3, 0), "f4"))
    check(jt.pad(empty, 1, value=5), np.full((2, 5), 5, "i4"))
    check(jt.copy(da.from_array(x, 3), dtype="bfloat16"), x.astype(BFLOAT16))
    assert jt.copy(da.from_array(x), dim_order=(1, 0)).to_delayed().item().strides.compute()[0] == 4
    blocked = jt.to_layout(da.from_array(x[None], 3), "NCH4c", source="WHC")
    check(blocked, jt.to_layout(x[None], "NCH4c", source="WHC"))


def test_a_result_is_named_by_its_arguments_and_keeps_its_own_copy():
    x, indices = da.from_array(arange(6), 2), np.array([1, 4])
    first = jt.index_select(x, 0, indices)
    assert first.name == jt.index_select(x, 0, indices).name
    indices[0] = 5
    others = [jt.index_select(x, 0, indices, dtype=dtype) for dtype in ("i4", "f4")]
    others += [jt.index_select(x, 0, indices, dtype="f4", scale=scale) for scale in (2, 3)]
    results = [result.tolist() for result in dask.compute(first, *others)]
    assert results == [[1, 4], [5, 4], [5, 4], [10, 8], [15, 12]]


def test_other_calls_do_not_import_dask():
    code = "import sys, jittensor as jt; jt.copy([1]); print('dask' in sys.modules)"
    assert output_of("-c", code) == "False\n"


def most_chunks_alive(use, count=64):
    """Return how many chunks of the input exist at once, or as much memory in other chunks."""
    from dask.callbacks import Callback

    sizes = []

    def measure(key, result, graph, state, worker):
        sizes.append(sum(getattr(value, "nbytes", 0) for value in state["cache"].values()))

    x = da.arange(count * 100, chunks=100)[:, None] + da.arange(50, chunks=-1)
    with Callback(posttask=measure):
        total = use(x).sum().compute()
    assert total == use(x.compute()).sum()
    return max(sizes) / (x.nbytes / count)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: jt.index_select(x, 0, range(6399, 0, -100)),
        lambda x: jt.pad(x, {0: (5000, 3000)}, mode="reflect"),
        lambda x: jt.pad(x, {0: (5000, 3000)}, mode="wrap"),
    ],
)
def test_memory_is_bounded_by_a_few_chunks(use):
    assert most_chunks_alive(use) < 8


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("limit", ["128MiB", "200B"])
def test_borders_of_any_width(mode, limit):
    rng = random.Random(mode)
    for _ in range(25):
        x = arange(rng.randint(1, 7), rng.randint(1, 3), dtype="f4")
        widths = [(rng.randint(0, 40), rng.randint(0, 9)), (rng.randint(0, 1), rng.randint(0, 4))]
        scale = np.arange(len(x), dtype="f4")
        with dask.config.set({"array.chunk-size": limit}):
            result = jt.pad(ragged(rng, x), widths, mode=mode, scale=scale, scale_dim=0)
        check(result, np.pad(x * scale[:, None], widths, mode))


def test_a_small_array_with_a_vast_reflection_has_chunks_of_a_useful_size():
    result = jt.pad(unreadable((10, 10), 5), 50_000, mode="reflect")
    assert math.prod(result.chunksize) < 4 * (128 << 20)
    assert result.npartitions < 1000


def test_dask_fuses_and_culls_a_chain_of_calls():
    from dask.blockwise import optimize_blockwise

    x = jt.permute(da.ones((10**4, 10**4, 3), chunks=(10, 10, 3), dtype="u1"), (1, 0, 2))
    y = jt.copy(jt.normalize(x, "NCHW", source="HWC", mean=[0, 0, 1]), dtype="f2") + 1
    assert not any(layer.is_materialized() for layer in y.dask.layers.values())
    assert len(optimize_blockwise(y.dask, y.__dask_keys__()[0][0][0]).layers) == 1
