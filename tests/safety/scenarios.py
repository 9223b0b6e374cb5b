"""Host programs. Each runs in a process of its own, and fails by raising, crashing or hanging.

python -m tests.safety.scenarios NAME [ARGUMENT...]
"""

import atexit
import contextlib
import ctypes
import functools
import importlib
import os
import random
import signal
import sys
import threading
import time
import traceback
import tracemalloc
from pathlib import Path

import numpy as np

import jittensor as jt


def large(dtype="u4", side=1024):
    return (np.arange(side * side, dtype="u4") * 2654435761 >> 8).astype(dtype).reshape(side, -1)


def transposes(*dtypes):
    """Copies that are large enough for the pool."""
    for x in map(large, dtypes or ["u4"]):
        assert np.array_equal(jt.permute(x, (1, 0)), x.T)


def reports_compiling(*dtypes):
    transposes(*dtypes)
    assert "numba" not in sys.modules
    print("compiled" if "jittensor_kernels.cpu.compiler.processes" in sys.modules else "cached")


def without_privileges(dtype):
    """Permissions bind even root once it has given up its capabilities."""
    version_3, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(version_3, none) == 0
    reports_compiling(dtype)


def thread_count():
    return len(os.listdir("/proc/self/task"))


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def in_child(work):
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0
        return
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def on_thread(work):
    # This imports `logging`, whose handling of a fork matters most if it comes after ours.
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(1).submit(work)


def sixteen_threads():
    """The plans have never run, and between them use the pool, scratch memory and a temporary."""
    spec, start = jt.Spec((1024, 1024), "u4"), threading.Barrier(16)
    moving, converting = (jt.plan(jt.permute, spec, (1, 0), dtype=name) for name in ("u4", "f8"))
    sys.setswitchinterval(1e-5)

    def work(number):
        x = large() + number
        start.wait()
        for turn in range(3):
            assert np.array_equal(moving(x), x.T)
            assert np.array_equal(converting(x), x.T)
            own = x.copy()
            assert np.array_equal(moving(own, out=own), x.T)
            for rows in range(1, 60):  # more shapes than the cache of jobs holds
                part = x[:rows, : 1 + number + 16 * turn]
                assert np.array_equal(jt.flip(part, 0), part[::-1])

    for running in [on_thread(functools.partial(work, number)) for number in range(16)]:
        running.result()


class Transposed:
    def __len__(self):
        return 6

    def __getitem__(self, number):
        import torch

        x = torch.from_numpy(large("i4") + number)
        return jt.permute(x, (1, 0)), jt.get_num_threads()

    def __setstate__(self, state):
        jt.get_num_threads()  # A spawned worker does this before it knows that it is one.


def pytorchs_threads(ours, theirs):
    from concurrent.futures import ThreadPoolExecutor

    import torch

    ours, theirs = int(ours), int(theirs)
    jt.set_num_threads(ours)
    torch.set_num_threads(theirs)
    x, indices = large(side=2001).view("i4"), np.arange(100_000) % 2001
    tensor = torch.from_numpy(x)

    def moves():
        for _ in range(5):
            assert np.array_equal(jt.permute(tensor, (1, 0)).numpy(), x.T)
            assert np.array_equal(jt.index_select(tensor[0], 0, indices).numpy(), x[0, indices])

    def moves_and_operators():
        moves()
        assert np.array_equal(tensor.T.contiguous().numpy(), x.T)

    jt.permute(x, (1, 0))
    before = thread_count()
    moves()
    assert thread_count() == before + theirs - 1
    in_child(moves_and_operators)
    with ThreadPoolExecutor(4) as others:
        for each in [others.submit(moves_and_operators) for _ in range(4)]:
            each.result()


def data_loader(method, threads_in_worker, is_first=""):
    import torch

    dataset = Transposed()
    dataset.has_state = True
    if not is_first:
        transposes("i4")
    own_threads = jt.get_num_threads()
    loader = torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=2, multiprocessing_context=method
    )
    results, threads = zip(*loader, strict=True)
    assert np.array_equal(results, [large("i4").T + number for number in range(6)])
    assert set(threads) == {int(threads_in_worker)}
    assert jt.get_num_threads() == own_threads
    transposes("i4")


def first_call():
    x = large()
    assert np.array_equal(jt.rearrange(x, "a b -> b a"), x.T)
    assert jt.Spec(1, "bfloat16").nbytes == 2


def fork_in_first_call(*modules):
    """Fork as another thread's first call starts to import each of `modules`."""
    waiting, reached = set(modules), threading.Semaphore(0)

    def pause(event, args):
        if event == "import" and args[0] in waiting:
            waiting.remove(args[0])
            reached.release()
            time.sleep(0.2)
            importlib.import_module("logging").getLogger("takes the lock of logging")

    def in_the_child():
        waiting.clear()
        first_call()

    sys.addaudithook(pause)
    call = on_thread(first_call)
    for _ in modules:
        assert reached.acquire(timeout=100), f"{waiting} never came"
        in_child(in_the_child)
    call.result()


def fork_under_lock(name):
    """Fork while another thread holds a lock that the child's first large copy needs."""
    jt.copy(np.zeros(1))
    module, _, path = name.partition(":")
    lock = importlib.import_module(module)
    for attribute in path.split("."):
        lock = getattr(lock, attribute)
    held = threading.Event()

    def hold():
        with lock:
            held.set()
            time.sleep(0.5)

    on_thread(hold)
    held.wait()
    in_child(transposes)
    transposes()


def fork_in_copy():
    x, out, done = large(), large(), threading.Event()
    jt.permute(x, (1, 0), out=out)

    def keep_copying():
        while not done.is_set():
            jt.permute(x, (1, 0), out=out)

    def with_a_new_pool():
        transposes()
        assert thread_count() > 1

    copying = on_thread(keep_copying)
    try:
        for _ in range(20):
            in_child(with_a_new_pool)
    finally:
        done.set()
    copying.result()
    assert np.array_equal(out, x.T)


def interrupted(work, delay):
    with contextlib.suppress(KeyboardInterrupt):
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        while True:
            work()


def ctrl_c():
    from jittensor_kernels.cpu import runtime

    signal.signal(signal.SIGINT, signal.default_int_handler)
    x, rng = large(side=4096), random.Random(0)
    jt.permute(x, (1, 0))
    for _ in range(8):  # Both buffers are unmapped as soon as the call ends.
        interrupted(lambda: jt.permute(x.copy(), (1, 0)), rng.uniform(0.01, 0.1))

    # This stands for a copy of many gigabytes, which must stop part-way and then write no more.
    runtime.state.chunks_between_signals, out = 4, np.empty_like(x)
    plan, partial = jt.plan(jt.permute, x, (1, 0), out=out), False
    while not partial:
        interrupted(lambda: (out.fill(0), plan(x)), rng.uniform(0.01, 0.1))
        stopped = out.copy()
        time.sleep(0.02)
        assert np.array_equal(out, stopped)
        partial = out.any() and not np.array_equal(out, x.T) and out[0, 1] != 0
    assert np.array_equal(plan(x), x.T)


def signal_in_import(name, module):
    """The signal's handler raises, as Ctrl-C's does, and must not until the import is whole."""

    def send(event, arguments):
        if event == "import" and arguments[0] == module:
            signal.raise_signal(number)

    number = getattr(signal, name)
    signal.signal(number, signal.default_int_handler)
    sys.addaudithook(send)
    with contextlib.suppress(KeyboardInterrupt):
        transposes()
        raise AssertionError("the signal was lost")
    assert module in sys.modules
    assert signal.getsignal(number) is signal.default_int_handler
    transposes()


def at_exit(when):
    atexit.register(reports_compiling)
    if when == "again":
        transposes()


def exit_in_copy(function):
    x, frame, copied = large(), np.zeros((2160, 3840, 3), np.uint8), threading.Event()

    def keep_copying():
        while True:
            if function == "normalize":
                jt.normalize(frame, "NCHW", source="HWC", mean=[0.4, 0.5, 0.6])
            else:
                jt.permute(x, (1, 0))
            copied.set()

    threading.Thread(target=keep_copying, daemon=True).start()
    copied.wait()


def other_threads(how):
    from jittensor_kernels.cpu.threads import workers

    if how == "refused":
        workers._start_thread = lambda *_: -1
    else:  # as under gevent, where a thread that never yields stops all the others
        threading.Thread.start = threading.Thread.run
    before = thread_count()
    for _ in range(20):
        transposes()
    assert (thread_count() > before) == (how != "refused")


def every_family():
    x = large(side=2048)
    pixels = x.view("u1").reshape(2048, -1, 4)[..., :3]
    yield lambda out: jt.copy(x, out=out), x
    yield lambda out: jt.permute(x, (1, 0), out=out), x.T
    yield lambda out: jt.permute(x, (1, 0), out=out), x.T.astype("f8")
    yield lambda out: jt.permute(pixels, (2, 0, 1), out=out), pixels.transpose(2, 0, 1)
    yield lambda out: jt.pad(pixels, 1, out=out), np.pad(pixels, 1)


def small_stacks():
    for kibibytes in 32, 64, 128, 256:  # the least that this Python and this system allow
        with contextlib.suppress(ValueError):
            threading.stack_size(kibibytes << 10)
            break
    for call, expected in every_family():
        out = np.empty(expected.shape, expected.dtype)
        assert np.array_equal(call(out), expected)
        out.fill(0)
        assert np.array_equal(on_thread(lambda: call(out)).result(), expected)  # noqa: B023


def many_threads():
    from jittensor_kernels.cpu import runtime

    before = thread_count()
    for count in 256, 3, 64, 1:
        runtime.state.forced_threads = count
        x = large(side=4096)
        assert np.array_equal(jt.permute(x, (1, 0)), x.T)
    assert thread_count() - before > 100


def extra_memory():
    calls = [(call, np.ones(like.shape, like.dtype)) for call, like in every_family()]
    jt.set_num_threads(1)
    for call, out in calls:
        call(out)  # loads the kernels

    def run_all():
        for call, out in calls * 3:
            call(out)

    jt.set_num_threads(4)
    before = resident_bytes()
    tracemalloc.start()
    on_thread(run_all).result()  # A new caller needs scratch memory of its own.
    temporary, kept = tracemalloc.get_traced_memory()[1], resident_bytes() - before
    assert max(temporary, kept) < 4 * (2 << 20), (temporary, kept)


def changing_shapes(count):
    """By the end of the first third, every cache is full. Memory must not grow after that."""
    rng, values, peaks = random.Random(0), large("u1").ravel(), [0, 0, 0]
    for number in range(int(count)):
        a, b, c = (rng.randint(1, 12) for _ in range(3))
        x = values[: a * b * c * (step := rng.randint(1, 500)) : step].reshape(a, b, c)
        match number % 6:
            case 0:
                jt.permute(x, (2, 0, 1))
            case 1:
                jt.to_layout(jt.Tensor(x, layout="HWC"), f"CHW{rng.randint(1, 9)}c")
            case 2:
                jt.rearrange(x, f"a{step} b c -> c (a{step} b)")
            case 3:
                jt.plan(jt.flip, x, 1)(x)
            case 4:
                jt.concat([x, x], 1)
            case 5:
                jt.index_select(x, 1, [0] * c)
        if number % 100 == 0:
            third = 3 * number // int(count)
            peaks[third] = max(peaks[third], resident_bytes())
    print("peak MiB in each third:", [round(peak / 2**20, 1) for peak in peaks])
    assert peaks[2] - peaks[1] < 2 << 20


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
