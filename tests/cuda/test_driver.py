"""The runtime's use of contexts, streams and memory, as the fake driver sees it."""

import gc
import json
import os
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import jittensor as jt
from jittensor._arrays import dlpack
from jittensor._cli.main import main
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.backends import backend_for
from jittensor_kernels.cuda import runtime
from jittensor_kernels.cuda.runtime import LEGACY_STREAM
from jittensor_kernels.cuda.variants import every_variant
from tests.cuda import precompile, smoke
from tests.cuda.cases import CASES
from tests.cuda.fake.machine import CAPACITY
from tests.cuda.moves import buffers_for, check, download, only, permute, strided
from tests.engine.reference import run_move

pytestmark = [only("fake"), pytest.mark.usefixtures("small_moves_in_boxes")]

TRANSPOSE = CASES["odd transpose"][1]
BACKEND = backend_for("cuda:0")


class Owner:
    pass


def uploaded(move):
    """Return a move's buffers on the GPU, and what the destination should become."""
    buffers = buffers_for([move], np.random.default_rng(0))
    memories = [BACKEND.upload(buffer) for buffer in buffers]
    run_move(move, buffers)
    return memories, [memory.address for memory in memories], buffers[0]


def test_each_gpu_loads_and_runs_its_own_kernels(fake_driver):
    for index in (1, 0, 1):
        check(TRANSPOSE, index=index)
    assert [launch.device for launch in fake_driver.launches] == [1, 0, 1]


def test_the_thread_keeps_its_current_gpu(fake_driver):
    assert (runtime.current_device(), fake_driver.errors) == (0, [])
    fake_driver.contexts.append(int(runtime.gpu(1).context))
    check(TRANSPOSE)
    assert runtime.current_device() == 1
    fake_driver.contexts.pop()


def test_an_address_names_its_gpu():
    memory = backend_for("cuda:1").allocate(100)
    assert runtime.device_of(memory.address + 99) == 1
    with pytest.raises(DeviceError, match="not in the memory of any GPU"):
        runtime.device_of(4096)


def test_a_copy_between_gpus_waits_for_the_source():
    memories, addresses, expected = uploaded(TRANSPOSE)
    BACKEND.prepare([[TRANSPOSE]]).run(addresses)
    copy = runtime.gpu(1).allocate(len(expected))
    runtime.gpu(1).fetch(copy.address, runtime.gpu(0), memories[0].address, len(expected))
    np.testing.assert_array_equal(download(copy.address, len(expected), 1), expected)


def test_a_missing_gpu_is_named_beside_those_present():
    assert runtime.gpu(1).name == "Fake GPU"
    with pytest.raises(DeviceError, match="no device cuda:2; this machine has cuda:0, cuda:1"):
        runtime.gpu(2)


def test_a_driver_with_no_gpu(fake_driver, monkeypatch):
    monkeypatch.setattr(fake_driver, "status_of_init", 100)
    with pytest.raises(DeviceError, match="no GPU is visible"):
        runtime.device_count.__wrapped__()


def test_missing_compiler_libraries_are_named(monkeypatch):
    from cuda.pathfinder import DynamicLibNotFoundError

    def compiled(*_):
        raise DynamicLibNotFoundError("libnvJitLink.so")

    monkeypatch.setattr("jittensor_kernels.cuda.compiler.compiled", compiled)
    monkeypatch.setattr(runtime.gpu(0), "_functions", {})
    with pytest.raises(DeviceError, match=r"compiler libraries.*cuda13 extra"):
        check(TRANSPOSE)


def test_owners_outlive_their_program_on_a_side_stream(fake_driver):
    stream, owner = fake_driver.new_stream(), Owner()
    memories, addresses, expected = uploaded(TRANSPOSE)
    result = BACKEND.allocate(len(expected), stream)
    BACKEND.prepare([[TRANSPOSE]]).run([result.address, addresses[1]], (owner, memories), stream)
    alive = weakref.ref(owner)
    del owner, memories
    gc.collect()
    runtime.gpu(0).synchronize(LEGACY_STREAM)
    assert alive()
    assert [launch.stream for launch in fake_driver.launches] == [stream]
    np.testing.assert_array_equal(download(result.address, len(expected), 0, stream), expected)
    assert not alive()


def test_a_run_never_waits_for_queued_work(fake_driver):
    memories, addresses, _ = uploaded(TRANSPOSE)
    fake_driver.drain()
    finished = fake_driver.legacy[0].finished
    for _ in range(3):
        BACKEND.prepare([[TRANSPOSE]]).run(addresses, memories)
    assert fake_driver.legacy[0].finished == finished


def test_few_owners_are_held_at_once(monkeypatch):
    monkeypatch.setattr("jittensor_kernels.cuda.driver._MAX_HELD", 4)
    move = CASES["one item"][1]
    memories, addresses, _ = uploaded(move)
    program, owners = BACKEND.prepare([[move]]), weakref.WeakSet()
    for _ in range(20):
        owners.add(owner := Owner())
        program.run(addresses, (owner, memories))
    assert len(owners) == 4


def test_a_full_gpu_first_lets_go_of_what_it_holds(fake_driver):
    device = runtime.gpu(0)
    device.hold(device.allocate(CAPACITY * 3 // 4), LEGACY_STREAM)
    kept = device.allocate(CAPACITY // 2)
    for nbytes in (CAPACITY // 2 + 1, 2**70):
        with pytest.raises(MemoryError, match=f"cannot allocate {nbytes} bytes on cuda:0"):
            device.allocate(nbytes)
    check(TRANSPOSE)
    address = kept.address
    del kept
    gc.collect()
    fake_driver.drain()
    assert fake_driver.memory.device_of(address) is None


def test_pinned_memory_is_freed(fake_driver):
    memory = runtime.gpu(0).allocate_pinned(0)
    address = memory.address
    assert address in fake_driver.pinned
    del memory
    assert address not in fake_driver.pinned


def test_a_forked_child_frees_nothing(fake_driver, monkeypatch):
    memory = BACKEND.allocate(8)
    address = memory.address
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: 0)
        del memory
    fake_driver.drain()
    assert fake_driver.memory.device_of(address) == 0


def test_a_graph_records_a_new_shape_and_keeps_its_owners(fake_driver, monkeypatch):
    memories, addresses, expected = uploaded(TRANSPOSE)
    monkeypatch.setattr(runtime.gpu(0), "_functions", {})
    with fake_driver.capture() as stream:
        BACKEND.prepare([[TRANSPOSE]]).run(addresses, memories, stream)
        with pytest.raises(DeviceError, match="CUDA graph"):
            BACKEND.upload(expected, stream)
    fake_driver.peek(stream).replay(fake_driver.peek(stream).graph)
    np.testing.assert_array_equal(download(addresses[0], len(expected), 0, stream), expected)
    del memories
    gc.collect()
    runtime.gpu(0).synchronize(stream)
    fake_driver.drain()
    assert fake_driver.memory.device_of(addresses[1]) == 0


@pytest.mark.parametrize("blocking", [False, True])
def test_freeing_memory_does_not_break_a_capture(fake_driver, blocking):
    device = runtime.gpu(0)
    memories = [device.allocate(8), device.allocate(8), device.allocate_pinned(8)]
    device.lend(memories[1])
    *addresses, pinned = (memory.address for memory in memories)
    with fake_driver.capture(blocking):
        memories.clear()
    assert not fake_driver.faults
    device.allocate(8)
    fake_driver.drain()
    assert not set(addresses) & set(fake_driver.memory.reserved)
    assert pinned not in fake_driver.pinned


def test_calls_do_not_break_another_thread_s_capture(fake_driver, monkeypatch):
    """The capturing stream is no library's current one here, as when another thread has it."""
    monkeypatch.setattr("jittensor_kernels.cuda.driver._MAX_HELD", 1)
    values = np.arange(6, dtype=np.int32)
    with fake_driver.capture():
        x = jt.Tensor(values).to("cuda")
        foreign = SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__)
        results = [jt.flip(foreign, 0) for _ in range(3)]
        jt.empty(4, "int8", pinned=True)
        assert results[-1].tolist() == values[::-1].tolist()


def test_managed_memory_is_told_apart(fake_driver):
    plain, managed = BACKEND.allocate(8), BACKEND.allocate(8)
    fake_driver.managed.add(managed.address)
    addresses = (plain.address, managed.address, 0)
    assert list(map(runtime.gpu(0).is_managed, addresses)) == [False, True, False]
    interface = {"shape": (8,), "typestr": "|u1"}
    tensors = [
        jt.Tensor(SimpleNamespace(__cuda_array_interface__=interface | {"data": (address, False)}))
        for address in addresses[:2]
    ]
    assert [x.__dlpack_device__() for x in tensors] == [(2, 0), (13, 0)]
    assert dlpack._opened(capsule := tensors[1].__dlpack__())[0].device_type == 13, capsule


def test_the_current_gpu_is_the_one_that_pytorch_has_yet_to_go_back_to(fake_driver, monkeypatch):
    """This is the state after `torch.empty(1, device="cuda:1")` in a new process."""
    cuda = SimpleNamespace(is_initialized=lambda: True, current_device=lambda: 0)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    fake_driver.contexts.append(int(runtime.gpu(1).context))
    assert runtime.current_device() == 0
    cuda.is_initialized = lambda: False
    assert runtime.current_device() == 1
    fake_driver.contexts.pop()


@pytest.mark.parametrize("ragged", [False, True])
def test_a_join_takes_a_launch_for_each_150_inputs_and_never_waits(fake_driver, ragged):
    lengths = [12 + ragged * n for n in range(400)]
    moves = [
        strided([(length, 4, 4)], 4, dst=4 * sum(lengths[:n]))._replace(source=1 + n)
        for n, length in enumerate(lengths)
    ]
    check(moves)
    assert [launch.grid[1] for launch in fake_driver.launches] == [161, 161, 78]
    dst, src = BACKEND.allocate(4 * sum(lengths)), BACKEND.allocate(4 * max(lengths))
    copies, finished = len(fake_driver.copies), fake_driver.legacy[0].finished
    BACKEND.prepare([moves]).run([dst.address] + [src.address] * len(moves))
    assert (len(fake_driver.copies), fake_driver.legacy[0].finished) == (copies, finished)


def test_new_shapes_load_no_kernel_and_send_nothing(fake_driver):
    dst, src = BACKEND.allocate(2**16), BACKEND.allocate(2**16)
    BACKEND.prepare([[TRANSPOSE]]).run([dst.address, src.address])
    before = len(fake_driver.images), len(fake_driver.copies)
    for shape in ((33, 35), (64, 64), (3, 999), (5, 7, 41), (2, 3, 4, 5, 6, 7)):
        move = permute(shape, range(len(shape))[::-1], 4)
        BACKEND.prepare([[move]]).run([dst.address, src.address])
    assert (len(fake_driver.images), len(fake_driver.copies)) == before


def test_nothing_is_queued_if_a_later_kernel_fails_to_load(fake_driver, monkeypatch):
    device, first = runtime.gpu(0), CASES["contiguous"][1]
    monkeypatch.setattr(device, "_functions", {})
    check(first)
    monkeypatch.setattr(device, "compile", lambda variant: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        check(first, TRANSPOSE)
    assert len(fake_driver.launches) == 1


def test_a_warm_up_compiles_every_variant(monkeypatch):
    compiled, reports = [], []
    monkeypatch.setattr(runtime.gpu(0), "compile", compiled.append)
    jt.warmup(device="cuda")
    assert compiled == every_variant()
    compiled.clear()
    BACKEND.compile_all(lambda *report: reports.append(report))
    assert reports == [(done + 1, len(compiled)) for done in range(len(compiled))]


def test_the_report_s_workers_compile_what_the_gpu_then_finds(monkeypatch, tmp_path):
    from jittensor_kernels.cuda import compiler

    variant = every_variant()[0]
    monkeypatch.setenv("JITTENSOR_CACHE_DIR", str(tmp_path))
    precompile.main([variant])
    monkeypatch.delattr(compiler, "to_ptx")
    assert runtime.gpu(0).compile(variant).cubin


@pytest.mark.parametrize(
    ("shape", "dims", "size"),
    [
        ((2100000, 3), (1, 0), 4),
        ((3, 2100000), (1, 0), 4),
        ((65536, 2, 2), (0, 2, 1), 4),
        ((80000, 5, 5), (0, 2, 1), 4),
        ((2,) * 22, range(21, -1, -1), 8),
        ((262144, 8960), (1, 0), 1),
        ((5, 2**30 + 1), (0, 1), 1),
    ],
)
def test_the_grid_of_a_huge_shape_reaches_its_last_item(fake_driver, shape, dims, size):
    """Only the first, middle and last blocks run, and any stray access among them is a fault."""
    fake_driver.only_outer_blocks = True
    move = permute(shape, dims, size)
    nbytes = move.size * size
    dst, src = BACKEND.allocate(nbytes), BACKEND.allocate(nbytes)
    mark = np.full(size, 7, np.uint8)
    for offset in (0, nbytes - size):
        runtime.gpu(0).transfer(src.address + offset, mark.ctypes.data, size, LEGACY_STREAM)
    BACKEND.prepare([[move]]).run([dst.address, src.address])
    for offset in (0, nbytes - size):
        np.testing.assert_array_equal(download(dst.address + offset, size), mark)
    assert {launch.grid[1] for launch in fake_driver.launches} == {1}


def test_the_last_of_more_than_2_to_the_32_groups(fake_driver):
    fake_driver.only_outer_blocks = True
    move = strided([(2**31 + 5, 0, 4), (3, 1, 1)], 1)
    dst, src = BACKEND.allocate(4 * (2**31 + 5)), BACKEND.upload(np.array([1, 2, 3], np.uint8))
    BACKEND.prepare([[move]]).run([dst.address, src.address])
    assert download(dst.address + 4 * (2**31 + 3), 8).tolist() == [1, 2, 3, 0] * 2


def test_the_benchmark_s_events_enclose_exactly_the_timed_calls(tmp_path):
    path = tmp_path / "results.json"
    options = "everyday calls --device cuda --peers none -k one_map|planned --seconds 1e-4"
    assert main(["bench", *options.split(), "--json", str(path)]) == 0
    (case,) = json.loads(path.read_text())["suites"]["everyday"]["cases"]
    assert case["seconds"] == {"jittensor": 1e-3, "copy": 1e-3}


@pytest.mark.parametrize("suite", smoke.SUITES)
def test_the_first_check_on_hardware_finds_every_result_right(
    suite, fake_driver, monkeypatch, capsys
):
    monkeypatch.setattr("jittensor_bench.routines.MIN_PASSES", 1)
    monkeypatch.setattr("jittensor_bench.timing.MIN_SAMPLES", 1)
    assert smoke.main(1e-3, [suite]) == 0
    assert {line.split()[-1] for line in capsys.readouterr().out.splitlines()} == {"right"}
    assert not fake_driver.errors  # Any would fail the run under compute-sanitizer.
