"""HDF5 and Zarr as sources and as `out`: plans, refusals and failures."""

import collections
import errno
import io
import itertools
import sys
import threading

import numpy as np
import pytest

import jittensor as jt
from jittensor._stored import streaming
from tests.api.support import arange, peak_memory, same
from tests.tools.checkout import output_of

h5py, zarr = pytest.importorskip("h5py"), pytest.importorskip("zarr")


@pytest.fixture
def touched(monkeypatch):
    """Count how often each chunk, or shard, is read and written."""
    counts = {"__getitem__": collections.Counter(), "__setitem__": collections.Counter()}
    for kind, name in itertools.product([h5py.Dataset, zarr.Array], counts):
        access = getattr(kind, name)

        def counted(x, key, *values, name=name, access=access):
            chunks = (values and getattr(x, "shards", None)) or x.chunks
            if key is not ...:
                spans = [
                    range(s.start // n, -(-s.stop // n)) for s, n in zip(key, chunks, strict=True)
                ]
                counts[name].update(itertools.product(*spans))
            return access(x, key, *values)

        monkeypatch.setattr(kind, name, counted)
    return counts.values()


@pytest.fixture
def temporaries(monkeypatch):
    files, make = [], streaming.temporary_file
    monkeypatch.setattr(streaming, "temporary_file", lambda n: files.append(make(n)) or files[-1])
    return files


@pytest.mark.parametrize("kind", ["hdf5", "zarr", "sharded"])
@pytest.mark.parametrize(
    ("chunks", "new_chunks", "passes"),
    [((20, 16, 25), (8, 25, 10), 1), ((2, 61, 50), (8, 5, 75), 2)],
)
def test_each_chunk_is_read_once_and_written_once(
    stored, touched, temporaries, kind, chunks, new_chunks, passes
):
    values = arange(75, 61, 50, dtype=">f8")
    x = stored(kind.replace("sharded", "zarr"), values, chunks)
    out = stored(kind, np.zeros((61, 50, 75), "f4"), new_chunks)
    reads, writes = touched
    writes.clear()
    jt.set_memory_limit("900KiB")
    assert jt.permute(x, (1, 2, 0), out=out) is out
    same(out[...], values.transpose(1, 2, 0).astype("f4"))
    assert {*reads.values(), *writes.values()} == {1}
    assert [file.closed for file in temporaries] == [True] * (passes - 1)


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (lambda x, out: jt.flip(x, (0, 1), out=out), lambda x: x[::-1, ::-1]),
        (lambda x, out: jt.index_select(x, 0, SHUFFLED, out=out), lambda x: x[SHUFFLED]),
        (lambda x, out: jt.index_copy(out, 0, SHUFFLED, x[...]), lambda x: x[SHUFFLED.argsort()]),
    ],
)
def test_reversed_and_shuffled_chunks_are_touched_once(stored, touched, use, expected):
    values = arange(503, 211)
    x, out = stored("hdf5", values, (7, 211)), stored("hdf5", 0 * values, (16, 50))
    jt.set_memory_limit("200KiB")
    use(x, out)
    same(out[...], expected(values))
    assert {count for counts in touched for count in counts.values()} == {1}


SHUFFLED = np.random.default_rng(0).permutation(503)


@pytest.mark.parametrize(
    "kind", ["hdf5", "contiguous", pytest.param("zarr", marks=pytest.mark.slow)]
)
def test_memory_stays_within_the_limit(stored, kind):
    values = arange(32, 128, 256, dtype="f4")
    x = stored(kind, values, (1, 128, 256))
    out = stored(kind, np.zeros((128, 256, 32), "f8"), (32, 16, 32))
    jt.set_memory_limit("1MiB")
    jt.permute(x, (1, 2, 0), out=out), jt.permute(x, (2, 1, 0))  # These load the kernels.
    assert peak_memory(lambda: jt.permute(x, (1, 2, 0), out=out)) < 1.25 * 2**20
    assert peak_memory(lambda: jt.permute(x, (1, 2, 0))) < values.nbytes + 1.25 * 2**20
    other, places = stored(kind, values, (4, 16, 32)), np.arange(128) * 37 % 128
    assert peak_memory(lambda: jt.index_copy(other, 1, places, x)) < 1.25 * 2**20
    same(other[...][:, places], values)


@pytest.mark.parametrize("kind", ["hdf5", "contiguous", "zarr"])
def test_empty_axes_and_lone_items(stored, kind):
    x, out = (stored(kind, np.zeros(shape), (2, 2)) for shape in [(0, 3), (3, 0)])
    assert jt.permute(x, (1, 0), out=out) is out
    assert jt.permute(x, (1, 0)).shape == (3, 0)
    assert jt.index_select(stored(kind, arange(3, 4), (2, 2)), 1, [], out=out) is out
    assert jt.select(arange(3), 0, 2, out=stored(kind, np.zeros(()), ()))[()] == 2


def test_a_store_may_keep_the_memory_that_it_is_given():
    values = arange(8, 100, 100, dtype="f4")
    for write in [
        lambda out: jt.copy(values, out=out),
        lambda out: jt.index_copy(out, 0, [0, 2, 4, 6], values[::2]),
    ]:
        out = zarr.create_array(
            {}, shape=values.shape, dtype="f4", chunks=(1, 100, 100), compressors=None
        )
        jt.set_memory_limit(350_000)  # A block is then one chunk.
        same(write(out)[::2], values[::2])


def test_a_view_of_some_fields_keeps_the_others(stored):
    out = np.full(2, 9, "i2,i2,i2")
    some = out[["f0", "f2"]]
    jt.index_select(stored("contiguous", np.ones(3, some.dtype)), 0, [2, 0], out=some)
    assert out.tolist() == [(1, 9, 1)] * 2


def test_other_kinds_of_array_and_plans_are_written_to_a_dataset(stored):
    values, out = arange(3, 4), stored("hdf5", np.zeros((4, 3)), (2, 2))
    for write in [
        lambda x: jt.permute(x.tolist(), (1, 0), out=out),
        lambda x: jt.permute(jt.Tensor(x, layout="HW"), "WH", out=out),
        lambda x: jt.plan(jt.permute, x, (1, 0), dtype="f8")(x, out=out),
        lambda x: jt.rearrange(x, "a b -> b a", out=out),
        lambda x: jt.index_copy(out, 1, [2, 0, 1], x[[2, 0, 1]].T),
    ]:
        values += 1
        assert write(values) is out
        same(out[...], values.T.astype("f8"))
    jt.index_copy(out, 0, [0, 3], -1)
    assert out[:, 0].tolist() == [-1, values[0, 1], values[0, 2], -1]


@pytest.mark.parametrize("kind", ["hdf5", "zarr"])
def test_what_cannot_work_is_refused_before_any_reading(stored, touched, kind):
    x, out = (stored(kind, arange(400, 400), (200, 200)) for _ in range(2))
    again = (
        x.file["x"] if kind == "hdf5" else zarr.open_array(x.store.root / ".." / x.store.root.name)
    )
    for counts in touched:
        counts.clear()
    for use, error, message in [
        (lambda: jt.permute(x, (1, 0), out=again), ValueError, "out is the dataset that is read"),
        (lambda: jt.index_copy(x, 0, range(400), again), ValueError, "out is the dataset"),
        (lambda: jt.select(x, 0, 0, out=out), ValueError, "out has shape"),
        (lambda: jt.copy(x, out=out, dtype="f4"), TypeError, "must agree"),
        (lambda: jt.index_copy(out, 0, [0, 400], 1), IndexError, "out of range"),
        (lambda: jt.set_memory_limit(100_000) or jt.copy(x, out=out), ValueError, r"needs \d+ b"),
    ]:
        with pytest.raises(error, match=message):
            use()
    assert not any(touched)


def test_a_dataset_that_is_no_array_is_refused(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        nested, null = file.create_dataset("a", (2,), "3f4"), file.create_dataset("b", None, "f4")
        for x, message in (nested, "each item of this dataset is an array"), (null, "no shape"):
            with pytest.raises(TypeError, match=message):
                jt.copy(x)
            with pytest.raises(TypeError, match=message):
                jt.copy(np.ones((2, 3), "f4"), out=x)


def test_a_read_only_dataset_is_refused(stored, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = arange(4)
    frozen = zarr.open_array(stored("zarr", arange(4), (2,)).store.root, mode="r")
    with h5py.File(tmp_path / "x.h5") as file:
        for out in file["x"], frozen:
            with pytest.raises(ValueError, match="read-only"):
                jt.copy(arange(4), out=out)


@pytest.mark.parametrize("kind", ["hdf5", "zarr"])
@pytest.mark.parametrize("name", ["__getitem__", "__setitem__"])
def test_a_failure_is_raised_as_it_is_and_leaves_nothing(
    stored, temporaries, monkeypatch, kind, name
):
    values, failure, calls = arange(30, 40, 50), OSError(errno.ENOSPC, "full"), itertools.count()
    x, out = stored(kind, values, (3, 40, 50)), stored(kind, 0 * values, (30, 4, 50))
    access = getattr(type(x), name)

    def failing(*arguments):
        if next(calls) == 2:
            raise failure
        return access(*arguments)

    monkeypatch.setattr(type(x), name, failing)
    jt.set_memory_limit("200KiB")
    threads = threading.enumerate()
    with pytest.raises(OSError, match="full") as raised:
        jt.copy(x, out=out)
    assert raised.value is failure
    assert [file.closed for file in temporaries] == [True]
    for thread in {*threading.enumerate()} - {*threads}:
        if "guarded" in thread.name:
            thread.join(60)
            assert not thread.is_alive()
    same(x[...], values)


def test_the_temporary_goes_where_tmpdir_says(stored, monkeypatch, tmp_path):
    x, out = (stored("hdf5", arange(300, 300), chunks) for chunks in [(1, 300), (300, 1)])
    jt.set_memory_limit("100KiB")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(FileNotFoundError, match="absent"):
        jt.copy(x, out=out)


def test_h5py_may_hold_its_lock_around_a_call(stored):
    x, out = (stored("hdf5", n * arange(300, 300), (30, 30)) for n in (1, 0))
    jt.set_memory_limit("100KiB")
    x.file.visititems(lambda _, each: jt.permute(each, (1, 0), out=out) and None)
    same(out[...], arange(300, 300).T)


class Wrapper:
    def __init__(self, x):
        self.x, self.shape, self.dtype = x, x.shape, x.dtype

    def __getitem__(self, key):
        return self.x[key]


@pytest.mark.parametrize("kind", ["memory", "hdf5"])
def test_an_unknown_source_counts_as_read_first(stored, kind):
    out = stored(kind, arange(300, 300), (30, 30))
    jt.set_memory_limit("100KiB")
    jt.flip(Wrapper(out), 0, out=out)
    same(out[...], arange(300, 300)[::-1])


@pytest.mark.skipif(sys.platform != "linux", reason="finds a mapping's file in /proc")
def test_a_mapping_of_the_datasets_own_file_counts_as_read_first(stored):
    x = stored("contiguous", arange(300, 300))
    x.file.flush()
    out = np.memmap(x.file.filename, x.dtype, "r+", x.id.get_offset(), x.shape)
    jt.set_memory_limit("200KiB")
    same(jt.flip(x, 0, out=out), arange(300, 300)[::-1])


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_bar_is_shown_on_a_terminal(stored, monkeypatch, is_terminal):
    x, out = (stored("hdf5", arange(300, 300), chunks) for chunks in [(1, 300), (300, 1)])
    jt.set_memory_limit("100KiB")
    for use in (
        lambda **o: jt.copy(x, out=out, **o),
        lambda **o: jt.permute(arange(2, 2), (1, 0), **o),
    ):
        monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
        screen.isatty = lambda: is_terminal
        use()
        assert not screen.getvalue()
        use(progress=True)
        assert ("100%" in screen.getvalue()) == is_terminal


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="evicts files, and reads /proc")
def test_the_benchmark_checks_and_times_each_contender(tmp_path):
    pytest.importorskip("dask.array")
    jobs = "--jobs", "npy", "hdf5-compressed-series", "--steps", 8, "--limit", "6MiB"
    # The test's own temporary folder has too long a path for the fork server's socket.
    output = output_of("benchmarks/stored_arrays.py", tmp_path / "data", *jobs, TMPDIR="/tmp")
    assert output.count(" s ") == 7
