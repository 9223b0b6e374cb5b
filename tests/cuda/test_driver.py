"""The runtime's use of contexts, streams and memory, as the fake driver sees it."""

import gc
import json
import os
import weakref

import numpy as np
import pytest

from jittensor._cli.main import main
from jittensor_kernels.backend import DeviceError, backend_for
from jittensor_kernels.cuda import backend as cuda_backend
from jittensor_kernels.cuda import runtime
from jittensor_kernels.cuda.runtime import LEGACY_STREAM
from tests.cuda.cases import CASES
from tests.cuda.fake.machine import CAPACITY
from tests.cuda.moves import buffers_for, check, download, only, permute, strided
from tests.engine.reference import run_move

pytestmark = only("fake")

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
    assert runtime.current_device() == 0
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
    with pytest.raises(DeviceError, match=r"compiler libraries.*numba-cuda\[cu12\]"):
        check(TRANSPOSE)


def test_tables_and_owners_outlive_their_program_on_a_side_stream(fake_driver):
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


def test_a_graph_keeps_its_tables_and_cannot_record_an_upload(fake_driver):
    stream = fake_driver.new_stream()
    memories, addresses, _ = uploaded(TRANSPOSE)
    program = BACKEND.prepare([[TRANSPOSE]])
    program.run(addresses, memories)
    fake_driver.peek(stream).capturing = True
    program.run(addresses, memories, stream)
    tables = fake_driver.launches[-1].arguments[5]
    del program
    gc.collect()
    runtime.gpu(0).synchronize(stream)
    fake_driver.drain()
    assert fake_driver.memory.device_of(tables) == 0
    with pytest.raises(DeviceError, match="CUDA graph"):
        BACKEND.prepare([[TRANSPOSE]]).run(addresses, memories, stream)


@pytest.mark.parametrize(("most", "rows"), [(65535, [256]), (100, [100, 100, 56])])
def test_a_stack_is_one_launch(fake_driver, monkeypatch, most, rows):
    monkeypatch.setattr(cuda_backend, "MAX_MEMBERS", most)
    move = strided([(12, 4, 4)], 4)
    check([move._replace(source=1 + n, dst_offset=48 * n) for n in range(256)])
    assert [launch.grid for launch in fake_driver.launches] == [(1, count) for count in rows]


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
