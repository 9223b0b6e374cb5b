"""Threads, forks, signals and exits in the program that hosts the library."""

import sys
from importlib.util import find_spec

import pytest

from tests.safety.caches import cold
from tests.safety.processes import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the scenarios read /proc")


@pytest.fixture
def compiling(tmp_path):
    """An environment in which a transposition has to compile."""
    return cold(tmp_path)


def test_sixteen_threads_share_plans():
    run("sixteen_threads")


needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
DEFAULT_THREADS = {"JITTENSOR_NUM_THREADS": "", "OMP_NUM_THREADS": ""}


@needs_torch
@pytest.mark.slow
def test_a_data_loader_keeps_a_chosen_thread_count_after_the_parent_used_the_pool():
    run("data_loader", "fork", "3")


@needs_torch
@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_a_data_loaders_workers_use_one_thread(method):
    run("data_loader", method, "1", **DEFAULT_THREADS)


@needs_torch
@pytest.mark.slow
def test_a_data_loaders_daemonic_workers_compile(compiling):
    run("data_loader", "fork", "3", "first", **compiling)


@needs_torch
@pytest.mark.parametrize(
    ("ours", "theirs"),
    ["22", *(pytest.param(*pair, marks=pytest.mark.slow) for pair in ("25", "52", "31"))],
)
def test_tensors_move_on_pytorchs_threads_and_a_fork_is_still_safe(ours, theirs):
    run("pytorchs_threads", ours, theirs)


def test_a_fork_during_the_imports_of_a_first_call():
    modules = ["jittensor._call.scaling", "llvmlite.binding.targets", "einops.einops"]
    run("fork_in_first_call", *modules, "ml_dtypes._finfo")


@pytest.mark.slow
def test_a_fork_during_the_imports_of_a_first_compile(compiling):
    run("fork_in_first_call", "jittensor_kernels.cpu.compiler.processes", **compiling)


def test_a_fork_during_the_programs_own_compile(compiling):
    lock = "numba.core.compiler_lock:global_compiler_lock"
    run("fork_under_lock", lock, **compiling)


@pytest.mark.parametrize(
    "lock",
    ["llvmlite.binding.ffi:lib._lock", "jittensor_kernels.cpu.threads.workers:workers._growing"],
)
def test_a_fork_while_another_thread_holds(lock):
    run("fork_under_lock", lock)


def test_a_fork_during_a_copy():
    run("fork_in_copy")


def test_ctrl_c_in_a_large_copy():
    run("ctrl_c")


@pytest.mark.parametrize("name", ["SIGINT", "SIGALRM", "SIGUSR1"])
def test_a_signal_waits_for_the_imports_of_a_first_call(name):
    run("signal_in_import", name, "llvmlite.binding.targets")


def test_a_call_from_atexit(compiling):
    outcomes = [run("at_exit", when, **compiling) for when in ("first", "first", "again")]
    assert outcomes == ["compiled", "cached", "cached"]


@pytest.mark.parametrize("function", ["permute", "normalize"])
def test_an_exit_while_a_daemon_thread_copies(function):
    for _ in range(3):
        run("exit_in_copy", function)


@pytest.mark.parametrize("how", ["refused", "coroutines"])
def test_threads_that_are(how):
    run("other_threads", how)


def test_small_thread_stacks():
    run("small_stacks")


def test_more_threads_than_cores():
    run("many_threads")


def test_extra_memory_is_under_two_mebibytes_a_thread():
    run("extra_memory")


def test_memory_stays_flat_over_changing_shapes():
    run("changing_shapes", "24000")


def test_absurd_sizes_are_refused_under_a_memory_cap_and_the_library_goes_on():
    run(module="limits")
