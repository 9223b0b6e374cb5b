"""A call that overwrites its own input changes all of it or none, wherever that input is."""

import mmap
import signal
import sys
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest

import jittensor as jt
from jittensor._call.operation import PIECES
from jittensor._stored import mappings
from jittensor_kernels import entry
from jittensor_kernels.cpu import runtime
from jittensor_kernels.cpu.records import VARIANTS, Family
from jittensor_kernels.record import Words
from tests.api.support import arange, noise, peak_memory, same
from tests.tools.checkout import run_python

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads the list of mappings")

SIGNALLED = """
import os, signal, sys, threading, time, numpy as np, jittensor as jt
from jittensor_kernels import entry
path, call, name, where = sys.argv[1:]
x = np.load(path, "r+")
jt.copy(x[:2])
run, started = entry.run, threading.Event()

def signalled(*arguments):
    result = run(*arguments)
    if arguments[3] is not None and arguments[6] is None and not started.is_set():
        if np.may_share_memory(arguments[3], x):
            started.set()
            for _ in range(2 if name != "exit" else 0):
                os.kill(os.getpid(), getattr(signal, name))
            time.sleep(0.2)
            print("survived", flush=True)
    return result

def write():
    jt.permute(x, (1, 0), out=x) if call == "permute" else jt.flip(x, 0, out=x)

signal.signal(signal.SIGHUP, signal.SIG_DFL)  # `nohup` would have it ignored.
signal.signal(signal.SIGUSR1, lambda *_: os._exit(3))
entry.run = signalled
threading.Thread(target=time.sleep, args=[60], daemon=True).start()
if where == "main":
    write()
else:
    threading.Thread(target=write, daemon=True).start()
started.wait()
time.sleep(0 if name == "exit" else 30)
"""


@posix_only
@pytest.mark.parametrize(
    ("call", "name", "where", "status"),
    [
        ("permute", "SIGTERM", "main", -15),
        ("flip", "SIGHUP", "thread", -1),
        pytest.param("permute", "SIGALRM", "thread", -14, marks=pytest.mark.slow),
        pytest.param("permute", "SIGUSR1", "thread", 3, marks=pytest.mark.slow),
        pytest.param("permute", "exit", "thread", 0, marks=pytest.mark.slow),
    ],
)
def test_the_end_of_the_process_waits_for_the_write(tmp_path, call, name, where, status):
    values = arange(600, 600)
    np.save(tmp_path / "x.npy", values)
    process = run_python("-c", SIGNALLED, str(tmp_path / "x.npy"), call, name, where)
    assert (process.returncode, process.stdout) == (status, "survived\n"), process.stderr
    same(np.load(tmp_path / "x.npy"), values.T if call == "permute" else values[::-1])


@posix_only
@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (lambda x: jt.flip(x, 0, out=x), lambda x: x[::-1]),
        (lambda x: jt.roll(x, 1, 0, out=x), lambda x: np.roll(x, 1, 0)),
        (lambda x: jt.index_copy(x, 0, np.arange(len(x))[::-1], x), lambda x: x[::-1]),
    ],
)
def test_an_interrupt_waits_for_the_copy_from_a_temporary(monkeypatch, write, expected):
    x, run = arange(4200, 1000), entry.run
    jt.copy(x[:1])

    def interrupted(*arguments):
        if arguments[7] and arguments[6] is None:
            signal.raise_signal(signal.SIGINT)
        return run(*arguments)

    run, before = entry.run, signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(entry, "run", interrupted)
    try:
        with pytest.raises(KeyboardInterrupt):
            write(x)
        with pytest.raises(KeyboardInterrupt):  # The handler is back.
            signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, before)
    assert np.array_equal(x, expected(arange(4200, 1000)))


@posix_only
@pytest.mark.parametrize(
    "write",
    [
        lambda x: jt.setitem(x, np.ix_(range(2100), range(2100)), x.T),
        lambda x: jt.getitem(x.T, np.ix_(range(2100), range(2100)), out=x),
        lambda x: jt.weights.from_gguf(
            x.view("u1").reshape(-1)[:8820000].reshape(2100, -1), "F16", out=x
        ),
        lambda x: jt.elementwise(lambda z: -z, z := x.view(">c8"), out=z),
    ],
)
def test_an_interrupt_waits_for_a_call_of_several_steps(monkeypatch, write):
    x, expected = arange(2100, 2100, dtype="f4"), arange(2100, 2100, dtype="f4")
    write(expected)

    def interrupted(*arguments):
        has_items = not (isinstance(arguments[0], tuple) and arguments[0][0] == PIECES)
        if has_items and arguments[6] is None and np.may_share_memory(arguments[3], x):
            signal.raise_signal(signal.SIGINT)
        return run(*arguments)

    run, before = entry.run, signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(entry, "run", interrupted)
    try:
        with pytest.raises(KeyboardInterrupt):
            write(x)
    finally:
        signal.signal(signal.SIGINT, before)
    assert x.tobytes() == expected.tobytes()


@pytest.mark.parametrize("scaling", [{}, {"scale": np.arange(521.0), "scale_dim": 1}])
def test_whichever_kernel_fails_to_load_a_permute_in_place_changes_nothing(scaling):
    values, loads_left, failures = arange(509, 521, dtype="f4") % 999, 0, 0
    expected = jt.permute(values, (1, 0), **scaling)

    def load_a_few(slot):
        nonlocal loads_left
        loads_left -= 1
        if loads_left < 0:
            raise OSError("no compiler")
        return runtime._load(slot)

    while True:
        x, loads_left = values.copy(), failures
        table = np.zeros(len(Family) * VARIANTS, np.int64)
        with runtime.overridden(kernels=Words(table.ctypes.data), load=id(load_a_few)):
            try:
                result = jt.permute(x, (1, 0), out=x.reshape(521, 509), **scaling)
                break
            except OSError:
                failures += 1
        same(x, values)
    assert failures > 2
    same(result, expected)


@pytest.fixture(params=["memmap", "plain", "mmap", "shared memory", "torch", "Tensor", "no list"])
def twice(request, tmp_path, monkeypatch):
    """Two mappings of one (700, 700) array."""
    values, path, how = arange(700, 700), tmp_path / "x", request.param
    values.tofile(path)
    pair = [np.memmap(path, "i4", mode, shape=values.shape) for mode in ("r", "r+")]
    if how == "shared memory":
        first = SharedMemory(create=True, size=values.nbytes)
        blocks = first, SharedMemory(first.name)
        pair = [np.ndarray(values.shape, "i4", block.buf) for block in blocks]
        pair[0][:] = values
        first.unlink()
    elif how == "mmap":
        with open(path, "r+b") as file:
            pair = [np.frombuffer(mmap.mmap(file.fileno(), 0), "i4") for _ in pair]
    elif how == "torch":
        torch = pytest.importorskip("torch")
        pair = [torch.from_file(str(path), True, values.size, dtype=torch.int32) for _ in pair]
    elif how == "no list":
        monkeypatch.setattr(mappings, "MAPS", str(tmp_path / "absent"))
    else:
        pair = map({"plain": np.asarray, "Tensor": jt.Tensor}.get(how, np.asanyarray), pair)
    yield [x.reshape(700, 700) for x in pair]  # noqa: PT022 (this frame keeps the blocks open)


def test_two_mappings_of_one_file_overlap(twice):
    (x, out), expected, order = twice, arange(700, 700), np.arange(700)[::-1]
    for write, change in [
        (lambda: jt.permute(x, (1, 0), out=out), lambda y: y.T),
        (lambda: jt.flip(x, 0, out=out), lambda y: y[::-1]),
        (lambda: jt.copy(x[:-1], out=out[1:]), lambda y: np.vstack([y[:1], y[:-1]])),
        (lambda: jt.concat([x[9:], x[:9]], out=out), lambda y: np.roll(y, -9, 0)),
        (lambda: jt.index_select(x, 0, order, out=out), lambda y: y[::-1]),
        (lambda: jt.index_copy(out, 0, order, x), lambda y: y[::-1]),
    ]:
        write()
        same(out, expected := change(expected))


@linux_only
def test_only_the_bytes_that_mappings_share_cost_a_temporary(tmp_path):
    values = noise((2, 1024, 512), "u4")
    values.tofile(tmp_path / "x")
    x = np.memmap(tmp_path / "x", "u4", "r", shape=values.shape)
    half = np.memmap(tmp_path / "x", "u4", "r+", values.nbytes // 2, (512, 1024))
    for source in x[0], x[1]:  # The first is apart, and the second is permuted in place.
        jt.copy(values[1].reshape(512, 1024), out=half)
        jt.permute(source, (1, 0), out=half)
        same(half, values[0 if source.ctypes.data == x.ctypes.data else 1].T)
        assert peak_memory(lambda x=source: jt.permute(x, (1, 0), out=half)) < half.nbytes / 10


def test_a_private_mapping_keeps_its_own_changes(tmp_path):
    arange(600, 600).tofile(tmp_path / "x")
    x, out = (np.memmap(tmp_path / "x", "i4", mode, shape=(600, 600)) for mode in ("c", "r+"))
    x[0] = -1
    expected = np.array(x.T)
    same(jt.permute(x, (1, 0), out=out), expected)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_ordinary_memory_is_never_looked_up(library, monkeypatch, tmp_path):
    own = pytest.importorskip(library).zeros((4, 6))
    out = np.memmap(tmp_path / "x", np.from_dlpack(own * 1).dtype, "w+", shape=(6, 2))
    monkeypatch.setattr("jittensor._call.call.recover", None)
    jt.flip(own[:2], 0, out=own[2:])
    jt.copy(np.frombuffer(bytearray(12), "u1").reshape(6, 2), out=out)
    assert jt.permute(own[:2], (1, 0), out=out) is out
