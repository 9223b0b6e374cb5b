"""Host programs that have to compile, and make life hard for the compiler's process.

python -m tests.safety.compiling NAME [ARGUMENT...]
"""

import contextlib
import ctypes
import errno
import os
import resource
import signal
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np

import jittensor as jt
from tests.safety.processes import marked, wait_until


def call(dtype="f4"):
    x = np.arange(4096, dtype="f4").reshape(64, 64)
    assert np.array_equal(jt.permute(x, (1, 0), dtype=dtype), x.T.astype(dtype))


def compilers():
    own = Path("/proc/self/cmdline").read_bytes()
    found = []
    for pid in marked(os.environ["TEST_MARK"]):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/cmdline").read_bytes() != own:
                found.append(pid)
    return found


def is_compiling(pid):
    with contextlib.suppress(OSError):
        return "/numba/" in Path(f"/proc/{pid}/maps").read_text()


def when_compiling(action):
    def watch():
        wait_until(lambda: any(map(is_compiling, compilers())))
        action()

    threading.Thread(target=watch, daemon=True).start()


def kill_compilers():
    for pid in compilers():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def has_no_children():
    """Not even one that has ended and was never waited for."""
    with contextlib.suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return False
    return True


def interrupted(name):
    number = getattr(signal, name)

    def time_out(*_):
        raise TimeoutError

    signal.signal(number, time_out)
    when_compiling(lambda: os.kill(os.getpid(), number))
    with contextlib.suppress(TimeoutError):
        call()
        raise AssertionError("the signal was lost")
    assert has_no_children()
    wait_until(lambda: not compilers(), seconds=3)
    call()


def alarms():
    """An alarm lands ever later, until the call ends before it."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for turn in range(100):
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02 * 1.6**turn)
            call()
            signal.setitimer(signal.ITIMER_REAL, 0)
            assert turn
            return
    raise AssertionError("no call ended")


def handler_that_calls():
    def convert(*_):
        call()
        handled.append(True)

    handled = []
    signal.signal(signal.SIGUSR1, convert)
    when_compiling(lambda: os.kill(os.getpid(), signal.SIGUSR1))
    call()
    assert handled


def always_killed():
    def keep_killing():
        while not done.wait(0.01):
            if any(map(is_compiling, compilers())):
                kill_compilers()

    done = threading.Event()
    killer = threading.Thread(target=keep_killing, daemon=True)
    killer.start()
    with contextlib.suppress(MemoryError):
        call()
        raise AssertionError("nothing compiled it")
    done.set()
    killer.join()
    assert has_no_children()
    call()


def dies():
    """It is killed during a compile, and a forked copy lives on."""

    def die():
        own = os.getpid()
        if not os.fork():
            wait_until(lambda: os.getppid() != own)
            wait_until(lambda: not compilers())
            print("gone", flush=True)
            os._exit(0)
        os.kill(own, signal.SIGKILL)

    when_compiling(die)
    call()
    time.sleep(60)


def forks():
    """A copy that is forked during a compile needs the same kernel."""

    def fork():
        if not (pid := os.fork()):
            try:
                call()
                os._exit(0)
            finally:
                os._exit(1)
        statuses.append(os.waitpid(pid, 0)[1])

    statuses = []
    when_compiling(fork)
    call()
    wait_until(lambda: statuses)
    assert statuses == [0]


def children_ignored():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    killed()


def no_interpreter(how):
    if how == "frozen":
        sys.frozen = True
    else:
        sys.executable = how
    call()
    assert not compilers()
    print("compiled" if "numba" in sys.modules else "cached")


def short_of_address_space(megabytes):
    """A call gives its result or MemoryError, and the next has room."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + (int(megabytes) << 20), before[1]))
    try:
        call()
        print("done")
    except MemoryError:
        assert has_no_children()
        print("refused")
    resource.setrlimit(resource.RLIMIT_AS, before)
    call()


def fails():
    try:
        call()
    except RuntimeError as error:
        assert has_no_children()
        print(error)


def has_compiled():
    return "jittensor_kernels.cpu.compiler.processes" in sys.modules


def once():
    """Afterwards nothing is left: no process, and no descriptor that a daemon might close."""
    print("the program ran")
    descriptors = os.listdir("/proc/self/fd")
    call()
    assert has_compiled()
    assert has_no_children()
    assert os.listdir("/proc/self/fd") == descriptors
    assert "numba" not in sys.modules


def killed():
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    when_compiling(kill_compilers)
    call()


def threads():
    from concurrent.futures import ThreadPoolExecutor

    started = []
    sys.addaudithook(lambda event, _: event == "subprocess.Popen" and started.append(event))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, ["f4", "f2"] * 4))
    assert len(started) == 1


def no_standard_streams():
    for descriptor in 0, 1, 2:
        os.close(descriptor)
    call()
    assert has_compiled()


def greenlets(where):
    """It is run by `python -m gevent.monkey`."""
    import gevent

    if where == "thread":
        gevent.get_hub().threadpool.spawn(call).get()
    else:
        gevent.joinall([gevent.spawn(call) for _ in range(3)], raise_error=True)
        assert "numba" not in sys.modules


def reports():
    call()
    print("compiled" if has_compiled() else "cached")


def upgraded(source):
    """A source changes after the program has loaded it."""
    jt.copy(np.zeros(1))
    with open(source, "a") as file:
        file.write("# a new release\n")
    fails()


def without_executable_memory():
    """This is the rule that systemd's MemoryDenyWriteExecute sets."""
    set_mdwe, refuse_exec_gain = 65, 1
    if ctypes.CDLL(None).prctl(set_mdwe, *map(ctypes.c_ulong, (refuse_exec_gain, 0, 0, 0))):
        # Linux has that rule from 6.3. Before, only what LLVM would report can be tried.
        from jittensor_kernels.cpu.toolchain import llvm

        llvm.check_jit_execution = mock.Mock(side_effect=OSError(errno.EACCES, "denied"))
    for _ in range(2):
        try:
            call()
        except OSError as error:
            print(error)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
