"""Schedules moves in plain Python, where a debugger or a `print` can follow every step.

NUMBA_DISABLE_JIT=1 python -m pdb -m tests.engine.stepping
"""

import contextlib
import ctypes
import functools
import inspect
import typing
from unittest import mock

import numpy as np

from jittensor_kernels.cpu import backend, runtime
from jittensor_kernels.cpu.catalogue import kernel_in
from jittensor_kernels.cpu.compiler.codegen import built
from jittensor_kernels.cpu.host import host
from jittensor_kernels.cpu.records import EXECUTE, VARIANTS, Family
from jittensor_kernels.record import Words


@functools.cache
def callback(slot):
    """Schedulers call one another by address, so each Python function needs one."""
    bound = functools.partial(built(kernel_in(slot, host()), host()))
    hints = typing.get_type_hints(bound.func)
    kinds = [hints[name] for name in inspect.signature(bound.func).parameters]

    def call(*words):
        # The constants come last, and only a run would use them.
        words += (0,) * len(bound.keywords)
        return int(bound.func(*[kind(word) for kind, word in zip(kinds, words, strict=True)]) or 0)

    return ctypes.PYFUNCTYPE(*[ctypes.c_int64] * (1 + len(kinds) - len(bound.keywords)))(call)


@contextlib.contextmanager
def scheduling_in_python():
    """Make `CpuProgram.explain` run the schedulers' Python functions."""
    table = np.zeros(len(Family) * VARIANTS, np.int64)

    def load(slot):
        return ctypes.cast(callback(slot), ctypes.c_void_p).value

    with (
        runtime.overridden(kernels=Words(table.ctypes.data), load=id(load)),
        mock.patch.object(runtime, "execute", return_value=callback(EXECUTE)),
    ):
        yield


def explanations():
    from tests.engine.test_kernels import CASES, bordered

    programs = [[[move]] for move, _, _ in CASES.values()] + [bordered(1001, 252)]
    return [backend.CpuProgram(phases).explain() for phases in programs]


if __name__ == "__main__":
    with scheduling_in_python():
        print("\n\n".join(explanations()))
