"""Mapped files stream within the limit, and no other file is touched."""

import ctypes
import errno
import os
import subprocess
import sys

import numpy as np
import pytest

import jittensor as jt
from jittensor._geometry.views import shape_only
from jittensor._stored import files, opening
from jittensor._stored.planner import plan
from tests.api.support import arange, peak_memory, same
from tests.tools.checkout import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds a mapping's file in /proc")

VALUES = arange(700, 700)


@pytest.fixture
def calls(monkeypatch):
    """Set a small limit, and return the calls that are then made on files."""
    jt.set_memory_limit("1MiB")
    names = set()
    for call in os.preadv, os.pwrite:
        monkeypatch.setattr(os, call.__name__, lambda *a, f=call: names.add(f.__name__) or f(*a))
    return names


@pytest.mark.parametrize("wrap", [np.asanyarray, np.asarray, jt.Tensor])
def test_any_array_over_a_mapping_goes_through_its_file(stored, calls, wrap):
    x, out = (wrap(stored("npy", n * VALUES)) for n in (1, 0))
    same(jt.permute(x, (1, 0), out=out), VALUES.T)
    assert calls == {"preadv", "pwrite"}


def test_a_change_of_layout_streams(stored, calls):
    values = arange(1, 19, 150, 200)
    same(*(jt.to_layout(x, "NCHW8c", source="NCHW") for x in (stored("npy", values), values)))
    assert calls == {"preadv"}


def test_private_changes_are_read_and_stay_private(stored, calls):
    x, out = (stored("private", 0 * VALUES) for _ in range(2))
    x[:] = VALUES
    same(jt.permute(x, (1, 0), out=out), VALUES.T)
    same(x, VALUES)
    assert not np.load(out.filename).any()


def test_a_file_that_took_the_name_of_a_mapped_one_is_left_alone(stored, calls):
    x, out = (stored("npy", n * VALUES) for n in (1, 0))
    others = [f"{each.filename}{end}" for each in (x, out) for end in ("", " (deleted)")]
    os.unlink(x.filename), os.unlink(out.filename)
    for path in others:
        np.zeros(VALUES.nbytes + 128, "u1").tofile(path)
    same(jt.permute(x, (1, 0), out=out), VALUES.T)
    assert not any(np.fromfile(path, "u1").any() for path in others)


def test_a_file_with_the_same_name_and_inode_on_another_device_is_left_alone(stored):
    """That is what the list of mappings shows once a file system is mounted over the folder."""
    (mapping,) = opening.mappings_of(stored("npy", VALUES))
    with opening._opened(mapping, True) as file:
        assert file.writable()
    assert opening._opened(mapping._replace(file=(b"fe:fe", mapping.file[1])), True) is None


def test_the_programs_lock_on_a_file_is_kept(stored, calls):
    import fcntl

    x, out = (stored("npy", n * VALUES) for n in (1, 0))
    take = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with open(out.filename, "r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        jt.permute(x, (1, 0), out=out)
        other = subprocess.run([sys.executable, "-c", take, file.name], capture_output=True)
    assert b"BlockingIOError" in other.stderr
    same(out, VALUES.T)


def test_a_failed_write_back_is_raised(stored, calls, monkeypatch):
    def failing(function, *_):
        ctypes.set_errno(errno.EIO)
        return -(function == "msync")

    monkeypatch.setattr(files, "on_pages", failing)
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        jt.copy(VALUES, out=stored("deleted", VALUES))


def test_a_file_that_was_cut_short_is_an_error_and_no_crash(stored, calls):
    x = stored("npy", VALUES)
    os.truncate(x.filename, 500_000)
    with pytest.raises(OSError, match="ends before"):
        jt.permute(x, (1, 0))


def test_a_file_is_overwritten_within_the_limit(stored):
    values = arange(2048, 1024)
    x = stored("npy", values)
    jt.set_memory_limit("512KiB")
    for write in lambda: jt.flip(x, 0, out=x), lambda: jt.copy(x.T, out=x.reshape(1024, 2048)):
        write()
        assert peak_memory(write) < 640 << 10
    same(x, values.T.reshape(2048, 1024).T.reshape(2048, 1024))


def test_by_default_only_a_file_that_is_not_cached_is_streamed(stored):
    x = stored("npy", VALUES)
    assert not opening.is_streamed(x, False)
    hole = np.memmap(f"{x.filename}.hole", "u1", "w+", shape=1 << 30)
    assert opening.is_streamed(hole, True) or "tmpfs" in subprocess.getoutput(
        f"stat -fc%T {hole.filename}"
    )


@pytest.mark.parametrize(
    ("shape", "dims"), [((300_000, 200_000), (1, 0)), ((4000, 3000, 5000), (2, 1, 0))]
)
def test_a_file_of_any_size_is_moved_in_long_runs(shape, dims):
    x = shape_only(shape, np.dtype("f4")).transpose(dims)
    source, target = (
        files.File(x, 0, None, False),
        files.File(shape_only(x.shape, x.dtype), 0, None, True),
    )
    passes = plan(source, target, 256 << 20)
    assert source.run_bytes(passes[0].block) >= 8000 <= target.run_bytes(passes[-1].block)


COLD = """
import os, re, resource, sys, threading, numpy as np, jittensor as jt
folder, how = sys.argv[1:]
def status(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
side = 4000 if how == "limit" else 9000
row = np.arange(side, dtype="u4")
with open(folder + "/x", "wb") as file:
    for n in range(side):
        (row + n * side).tofile(file)
    os.fsync(file.fileno())
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
x = np.memmap(folder + "/x", "u4", "r", shape=(side, side))
out = np.memmap(folder + "/out", "u4", "w+", shape=x.shape)
jt.permute(np.ones((1000, 1000), "u4"), (1, 0))

def work():
    before = status("VmRSS")
    jt.permute(x, (1, 0), out=out)
    grown = status("VmHWM") - before
    print(all((out[n] == row * side + n).all() for n in range(0, side, 7)), grown >> 20)

if how == "ulimit":
    resource.setrlimit(resource.RLIMIT_DATA, (status("VmData") + (100 << 20),) * 2)
if how == "late":
    threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()
else:
    work()
"""


@pytest.mark.parametrize(
    ("how", "most"),
    [
        ("limit", 20),
        pytest.param("ulimit", 100, marks=pytest.mark.slow),
        pytest.param("late", 640, marks=pytest.mark.slow),
    ],
)
def test_a_cold_file_is_permuted_in_the_memory_that_there_is(tmp_path, monkeypatch, how, most):
    monkeypatch.setenv("JITTENSOR_MEMORY_LIMIT", "16MiB" if how == "limit" else "")
    process = run_python("-c", COLD, str(tmp_path), how)
    assert process.stdout.startswith("True"), process.stderr
    assert int(process.stdout.split()[1]) <= most
