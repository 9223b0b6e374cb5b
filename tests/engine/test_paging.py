"""Huge transpositions run window by window. A small box stands in for the real one."""

import contextlib
import mmap
import os
import random
import subprocess
import sys

import numpy as np
import pytest

import jittensor as jt
from jittensor_kernels.cpu import quota, runtime
from jittensor_kernels.cpu.backend import CpuBackend, PagedProgram
from jittensor_kernels.cpu.paging import files, windows
from jittensor_kernels.move import Loop, Move
from tests.engine import reference
from tests.engine.moves import buffers_for, random_move, transposing


@pytest.fixture
def box_bytes(monkeypatch):
    """Return a function that sets the size of a box, and of a window to four, for this test."""

    def set_size(nbytes):
        monkeypatch.setattr(windows, "free_memory", lambda: 4 * nbytes / windows.WINDOW_SHARE)
        stack.enter_context(runtime.overridden(huge_bytes=4 * nbytes))

    with contextlib.ExitStack() as stack:
        yield set_size


@pytest.mark.parametrize("on_disk", [False, sys.platform == "linux"])
def test_boxes_give_the_bytes_of_the_whole_move(monkeypatch, box_bytes, on_disk):
    box_bytes(1500)
    monkeypatch.setattr(windows, "_is_on_disk", lambda *_: on_disk)
    rng, paged = random.Random(0), 0
    for _ in range(150):
        move, buffers = buffers_for(random_move(rng, 30_000), rng)
        program = CpuBackend().prepare([[move]])
        if isinstance(program, PagedProgram):
            paged += 1
            expected = [buffers[0].copy(), *buffers[1:]]
            reference.run_move(move, expected)
            program.run([buffer.ctypes.data for buffer in buffers])
            assert np.array_equal(buffers[0], expected[0]), move
    assert paged >= 20


@pytest.mark.parametrize(
    ("shape", "order"), [([300_000, 200_000], [1, 0]), ([4000, 3000, 5000], [2, 1, 0])]
)
@pytest.mark.parametrize("memory", [1 << 30, 8 << 30, 1 << 40])
def test_a_window_has_runs_of_several_pages_on_both_sides(shape, order, memory, monkeypatch):
    monkeypatch.setattr(windows, "free_memory", lambda: memory)
    window = next(windows.PagedMove(transposing(shape, order, 4), [0, 0]).windows())
    assert window.size * 4 <= min(memory // 2, 4 << 30)
    for side in ("src", "dst"):
        run = 4
        for loop in sorted(window.loops, key=lambda loop: getattr(loop, side)):
            run *= loop.extent if getattr(loop, side) == run else 1
        assert run >= 3 * 4096


def test_a_widening_transposition_is_judged_by_its_result():
    plan = jt.plan(jt.permute, jt.Spec((16000, 16000), "uint8"), (1, 0), dtype="float64")
    assert "mapped files" in plan.explain()


def test_a_copy_in_order_is_left_to_the_systems_own_read_ahead():
    assert not windows.is_huge_transposition(Move((Loop(1 << 20, 8192, 4096),), 4096))


@pytest.mark.skipif(sys.platform != "linux", reason="evicts a file with posix_fadvise")
def test_one_cold_file_is_permuted_into_another(tmp_path, box_bytes):
    box_bytes(256 * mmap.PAGESIZE)
    values = np.arange(1501 * 1203, dtype=np.float32).reshape(1501, 1203)
    with open(tmp_path / "in", "wb") as file:
        values.tofile(file)
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    source = np.memmap(tmp_path / "in", np.float32, "r", shape=values.shape)
    out = np.memmap(tmp_path / "out", np.float32, "w+", shape=values.T.shape)
    assert "mapped files" in jt.plan(jt.permute, source, (1, 0)).explain()
    jt.permute(source, (1, 0), out=out)
    assert np.array_equal(out, values.T)


@pytest.fixture
def through_files(monkeypatch, box_bytes):
    """Treat every source as cold and every run as long. Return the calls made on files."""
    if sys.platform != "linux":
        pytest.skip("finds a mapping's file in /proc")
    box_bytes(1500)
    monkeypatch.setattr(windows, "_is_on_disk", lambda *_: True)
    monkeypatch.setattr(files, "SHORTEST_RUN_BYTES", 1)
    calls = set()
    for name in "preadv", "pwrite":
        call = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *a, call=call: calls.add(call.__name__) or call(*a))
    return calls


def mapped(path, values, mode="r+", offset=5000):
    path.write_bytes(bytes(offset) + values.tobytes())
    return np.memmap(path, values.dtype, mode, offset, values.shape)


def test_any_move_gives_the_same_bytes_through_files(tmp_path, through_files):
    rng = random.Random(1)
    for number in range(80):
        move, buffers = buffers_for(random_move(rng, 12_000), rng)
        program = CpuBackend().prepare([[move]])
        if isinstance(program, PagedProgram):
            shown = [mapped(tmp_path / f"{number} {n}", buffers[n]) for n in (0, 1)] + buffers[2:]
            reference.run_move(move, buffers)
            program.run([buffer.ctypes.data for buffer in shown])
            assert np.array_equal(shown[0], buffers[0]), move
    assert through_files == {"preadv", "pwrite"}


def test_private_changes_are_read_and_stay_private(tmp_path, through_files):
    zeros = np.zeros((90, 90), np.int32)
    source, out = (mapped(tmp_path / name, zeros, "c") for name in ("in", "out"))
    source[:] = np.arange(8100).reshape(90, 90)
    jt.permute(source, (1, 0), out=out)
    assert np.array_equal(out, source.T)
    assert not any((tmp_path / "out").read_bytes())


def test_a_file_that_took_the_name_of_a_mapped_one_is_left_alone(tmp_path, through_files):
    values = np.arange(8100).reshape(90, 90)
    source, out = mapped(tmp_path / "in", values), mapped(tmp_path / "out", 0 * values)
    others = [tmp_path / name for name in ("in", "out", "in (deleted)", "out (deleted)")]
    for path in others:
        path.unlink(missing_ok=True)
        path.write_bytes(bytes(100_000))
    jt.permute(source, (1, 0), out=out)
    assert np.array_equal(out, values.T)
    assert not any(any(path.read_bytes()) for path in others)


def test_the_programs_lock_on_a_file_is_kept(tmp_path, through_files):
    import fcntl

    values = np.arange(8100).reshape(90, 90)
    source, out = mapped(tmp_path / "in", values), mapped(tmp_path / "out", 0 * values)
    take = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with open(tmp_path / "out", "r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        jt.permute(source, (1, 0), out=out)
        other = subprocess.run([sys.executable, "-c", take, file.name], capture_output=True)
    assert b"BlockingIOError" in other.stderr
    assert np.array_equal(out, values.T)
    assert through_files == {"preadv"}


@pytest.mark.parametrize("on_disk", [False, sys.platform == "linux"])
def test_every_shape_that_runs_is_loaded_first(monkeypatch, box_bytes, on_disk):
    box_bytes(5000)
    monkeypatch.setattr(windows, "_is_on_disk", lambda *_: on_disk)
    buffers = np.zeros((2, 101 * 53 * 23), np.float32)
    addresses, loaded, ran = [buffer.ctypes.data for buffer in buffers], set(), set()
    paged = windows.PagedMove(transposing([101, 53, 23], [2, 0, 1], 4), addresses)
    paged.load(lambda part, _: loaded.add(part.loops))
    paged.run(lambda part, _: ran.add(part.loops))
    assert len(ran) > 1
    assert ran <= loaded


def test_a_window_leaves_room_for_a_result_in_memory(monkeypatch):
    monkeypatch.setattr(windows, "free_memory", lambda: 5 << 30)
    window = next(windows.PagedMove(transposing([1 << 15, 1 << 15], [1, 0], 4), [0, 0]).windows())
    assert window.size * 4 <= 512 << 20


@pytest.mark.parametrize(
    ("group", "system", "files", "free"),
    [
        ("0::/job", "cgroup2 none rw", {"memory.max": "max"}, 8 << 20),
        ("0::/job", "cgroup2 none rw", {"memory.max": "900", "memory.stat": "anon 200"}, 700),
        ("4:memory:/job", "cgroup none rw,memory", {"memory.limit_in_bytes": "500"}, 500),
    ],
)
def test_a_containers_limit_bounds_free_memory(group, system, files, free, tmp_path, monkeypatch):
    texts = {f"groups/job/{name}": text for name, text in files.items()} | {
        "proc/meminfo": "MemTotal: 9999 kB\nMemAvailable:   8192 kB",
        "proc/self/cgroup": group,
        "proc/self/mountinfo": f"1 1 0:1 / /groups rw - {system}",
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(quota, "ROOT", tmp_path)
    assert quota.free_memory() == free
