"""Threads, forks, signals and exits in the program that hosts the library."""

import sys
from importlib.util import find_spec

import pytest

from tests.safety.processes import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the scenarios read /proc")


def test_sixteen_threads_share_plans():
    run("sixteen_threads")


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_loader_after_the_parent_used_the_pool(method):
    run("data_loader", method)


def test_a_fork_during_the_imports_of_a_first_call():
    modules = ["jittensor._calls.job", "llvmlite.binding.targets", "einops.einops"]
    run("fork_in_first_call", *modules, "ml_dtypes._finfo")


@pytest.mark.parametrize("module", ["numba.core.types", "jittensor_kernels.cpu.native.walk"])
def test_a_fork_during_a_compile(module, tmp_path):
    run("fork_in_first_call", module, JITTENSOR_CACHE_DIR=tmp_path)


def test_a_fork_during_the_programs_own_compile(tmp_path):
    lock = "numba.core.compiler_lock:global_compiler_lock"
    run("fork_under_lock", lock, JITTENSOR_CACHE_DIR=tmp_path)


@pytest.mark.parametrize(
    "lock", ["llvmlite.binding.ffi:lib._lock", "jittensor_kernels.cpu.pool:pool._growing"]
)
def test_a_fork_while_another_thread_holds(lock):
    run("fork_under_lock", lock)


def test_a_fork_during_a_copy():
    run("fork_in_copy")


def test_ctrl_c_in_a_large_copy():
    run("ctrl_c")


def test_ctrl_c_in_the_first_compile(tmp_path):
    run("ctrl_c_while_numba_loads", JITTENSOR_CACHE_DIR=tmp_path)


def test_a_call_from_atexit(tmp_path):
    outcomes = [
        run("at_exit", when, JITTENSOR_CACHE_DIR=tmp_path) for when in ("first", "first", "again")
    ]
    assert outcomes == ["compiled", "cached", "cached"]


def test_an_exit_while_a_daemon_thread_copies():
    for _ in range(3):
        run("exit_in_copy")


@pytest.mark.parametrize("how", ["refused", "coroutines"])
def test_threads_that_are(how):
    run("other_threads", how)


def test_small_thread_stacks():
    run("small_stacks")


def test_more_threads_than_cores():
    run("many_threads")


def test_numba_told_not_to_compile(tmp_path):
    outcome = run("reports_compiling", JITTENSOR_CACHE_DIR=tmp_path, NUMBA_DISABLE_JIT=1)
    assert outcome == "compiled"


def test_extra_memory_is_under_two_mebibytes_a_thread():
    run("extra_memory")


def test_memory_stays_flat_over_changing_shapes():
    run("changing_shapes", "24000")


def test_absurd_sizes_are_refused_under_a_memory_cap_and_the_library_goes_on():
    run(module="limits")
