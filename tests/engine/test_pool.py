"""When the pool is used, and when its workers are woken."""

import ctypes
import threading
import time

import numpy as np
import pytest

from jittensor_kernels.cpu import runtime
from jittensor_kernels.cpu.backend import CpuProgram
from jittensor_kernels.cpu.records import VARIANTS, WORKER_BYTES, Family, Traffic, Worker
from jittensor_kernels.cpu.threads import count
from jittensor_kernels.cpu.threads.pool import ASLEEP
from jittensor_kernels.cpu.threads.workers import workers
from jittensor_kernels.move import Move
from jittensor_kernels.record import Words

pool = workers.pool


@pytest.fixture(autouse=True)
def calm_pool(monkeypatch):
    monkeypatch.setattr(count, "_count", 2)
    with runtime.overridden(forced_threads=2):
        copy(1 << 20)
    pool.backoff_until = pool.streak_cost = 0
    yield
    pool.backoff_until = 0


def copy(nbytes):
    """Copy, and say whether the pool was offered the work."""
    src, dst, before = np.ones(nbytes, np.uint8), np.zeros(nbytes, np.uint8), pool.last_end
    CpuProgram([[Move((), nbytes)]]).run([dst.ctypes.data, src.ctypes.data])
    assert dst.all()
    return pool.last_end != before


def test_a_short_copy_leaves_a_sleeping_worker_asleep():
    worker = Worker(pool.address + 2 * WORKER_BYTES)
    while worker.status != ASLEEP:
        time.sleep(0.001)
    assert copy(runtime.state.worth_waking_cost // 8)
    assert worker.status == ASLEEP
    assert 0 < pool.streak_cost < runtime.state.worth_waking_cost
    assert copy(runtime.state.worth_waking_cost)
    assert pool.streak_cost == 0


def test_only_short_copies_run_alone_while_the_pool_is_wary():
    pool.backoff_until, pool.backoff_cost = 2**62, 4 << 20
    assert not copy(1 << 20)
    assert copy(4 << 20)
    pool.backoff_until = 0
    assert copy(1 << 20)


def test_a_worker_that_keeps_the_caller_waiting_makes_the_pool_wary():
    caller, arrived = threading.get_ident(), threading.Event()

    @ctypes.CFUNCTYPE(None)
    def stall_the_worker():
        if threading.get_ident() == caller:
            arrived.wait()
        elif not arrived.is_set():
            arrived.set()
            time.sleep(0.5)

    table = np.zeros(len(Family) * VARIANTS, np.int64)
    table[Family.ROWS * VARIANTS + Traffic.NEAR] = ctypes.cast(
        stall_the_worker, ctypes.c_void_p
    ).value
    changes = {"kernels": Words(table.ctypes.data), "forced_threads": 2}
    with runtime.overridden(**changes, forced_traffic=Traffic.NEAR):
        CpuProgram([[Move((), 1 << 20)]]).run([0, 0])
    assert pool.backoff_until > pool.last_end
    assert not copy(1 << 20)
