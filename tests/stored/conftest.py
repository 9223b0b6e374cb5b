"""Real stores, and a memory limit for one test."""

import itertools

import numpy as np
import pytest

import jittensor as jt


@pytest.fixture(autouse=True)
def own_limit_and_temporary_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield
    monkeypatch.undo()
    jt.set_memory_limit(None)
    assert not any(folder.iterdir())


@pytest.fixture
def stored(tmp_path):
    """Return a function that puts values in a store of some kind."""
    numbers, files = itertools.count(), []

    def store(kind, values, chunks=None, **options):
        path = tmp_path / f"{next(numbers)}.{kind}"
        if kind == "memory":
            return values.copy()
        if kind in ("npy", "deleted", "private"):
            with open(path, "wb") as file:
                np.save(file, values)
            mapped = np.load(path, "c" if kind == "private" else "r+")
            if kind == "deleted":
                path.unlink()
            return mapped
        if kind in ("hdf5", "contiguous"):
            files.append(pytest.importorskip("h5py").File(path, "w"))
            chunks = chunks if kind == "hdf5" and values.ndim else None
            most = (None,) * values.ndim if chunks else None
            return files[-1].create_dataset(
                "x", data=values, chunks=chunks, maxshape=most, **options
            )
        shards = tuple(2 * n for n in chunks) if kind == "sharded" else None
        zarr = pytest.importorskip("zarr")
        return zarr.create_array(path, data=values, chunks=chunks, shards=shards, **options)

    yield store
    for file in files:
        file.close()
