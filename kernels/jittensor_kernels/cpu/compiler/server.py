"""The compiler's process. It reads orders from `cpu.child`, and shares them with assistants.

An assistant is another such process, which is ordered one kernel at a time.
"""

import binascii
import contextlib
import gc
import os
import pickle
import sys
import threading
import traceback
from typing import NoReturn

from jittensor_kernels.cpu.compiler import child
from jittensor_kernels.cpu.compiler.backlog import Backlog, Compiler
from jittensor_kernels.cpu.kernel import MachineCode
from jittensor_kernels.cpu.toolchain import build_name, compile_failure, has_memory_limit
from jittensor_kernels.forks import no_fork

IDLE_SECONDS = 5

_replying = threading.Lock()


def serve() -> NoReturn:
    # Numba imports SciPy only to check it. That is slow, and can hang when memory is short.
    sys.modules["scipy"] = None  # type: ignore[assignment]
    gc.disable()
    backlog, own = Backlog(_deliver), Compiler(0)
    try:
        _reply(build_name())
        threading.Thread(target=_listen, args=(backlog,)).start()
        while compilation := backlog.take(own, IDLE_SECONDS):
            from jittensor_kernels.cpu.compiler.codegen import compile_kernel

            gc.freeze()  # so that the collection looks only at what this compile leaves
            backlog.finish(compilation, compile_kernel(*compilation))
            gc.collect()
    except Exception as error:
        _report(error)
    finally:
        _leave()


def _assist(backlog: Backlog, assistant: Compiler) -> None:
    idle: list[child.Child] = []
    while compilation := backlog.take(assistant):
        try:
            child.compile_all(child.Order([compilation], [], 1), backlog.finish, idle)
        except Exception:  # The main thread will compile it, or report why it cannot.
            backlog.give_back(compilation)
            return


def _listen(backlog: Backlog) -> None:
    """The input closes when the parent has died or lost interest, even during a compile."""
    try:
        # On Windows, a read that waits on the standard input blocks the loading of libraries.
        with open(os.dup(0), "rb") as parent, open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
            compilers = 1
            while True:
                for number in range(compilers, backlog.add(pickle.load(parent))):
                    with contextlib.suppress(RuntimeError):  # at the limit of threads
                        threading.Thread(target=_assist, args=(backlog, Compiler(number))).start()
                    compilers += 1
    except EOFError:
        pass
    except Exception as error:
        _report(error)
    finally:
        _leave()


def _deliver(compilation: child.Compilation, code: MachineCode) -> None:
    _reply((compilation, code))


def _report(error: Exception) -> None:
    # A library that finds no room is an ImportError, and a thread a RuntimeError.
    is_memory = isinstance(error, MemoryError) or has_memory_limit()
    _reply(compile_failure(traceback.format_exc(), is_memory))


def _reply(reply: object) -> None:
    with _replying:
        sys.stdout.buffer.write(b"\n" + child.MARK + binascii.b2a_base64(pickle.dumps(reply)))
        sys.stdout.buffer.flush()


def _leave() -> NoReturn:
    try:
        no_fork.acquire()  # so that no thread replaces an assistant that is stopped
        child.stop_all()
    finally:
        os._exit(0)
