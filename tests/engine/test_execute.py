"""The native entry point: indices of every type, failures, memory and what it says of itself."""

import concurrent.futures
import ctypes
import random
import tracemalloc

import numpy as np
import pytest

from jittensor_kernels.cpu import runtime
from jittensor_kernels.cpu.backend import CpuBackend, CpuProgram
from jittensor_kernels.cpu.marshal import Marshalled
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import VARIANTS, Family, Outcome, Traffic
from jittensor_kernels.move import NUMBERS, Conversion, Gather, Loop, Move
from jittensor_kernels.record import Words
from tests.engine.moves import check, fenced, transposing
from tests.engine.test_kernels import CASES

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
BOUND, COUNT = 100, 3001


def execute(words):
    function, state = runtime.entry_point()
    return ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 4)(function)(state, words.ctypes.data, 0)


def fenced_like(values):
    array = fenced(values.nbytes, at_end=True).view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def run_with_indices(move, dst, src, indices):
    """Python's moves have int64 indices, so the native record is changed to those given."""
    words = Marshalled([[move]]).bound_to([array.ctypes.data for array in (dst, src, indices)])
    native = NativeMove(words.ctypes.data)
    native.index_number = NUMBERS.index(indices.dtype.name)
    native.loops.index = indices.itemsize
    assert execute(words) == Outcome.DONE


@pytest.mark.parametrize("how", ["rows", "columns", "converted", "scattered"])
@pytest.mark.parametrize("width", [1, 20, 300])
@pytest.mark.parametrize("name", INTEGERS)
def test_indices_are_read_in_their_own_type_and_clamped(name, width, how, thread_count):
    rng, limits = np.random.default_rng(0), np.iinfo(name)
    picks = rng.integers(max(-BOUND, limits.min), BOUND, COUNT)
    indices = picks.astype(name)
    # Another thread could have written these since they were checked.
    indices[:2], picks[:2] = [BOUND, limits.max >> (name == "uint64")], BOUND - 1
    if limits.min:
        indices[2], picks[2] = limits.min, BOUND - 1
    few, many = (rng.random((rows, width), np.float32) for rows in (BOUND, COUNT))
    if how == "scattered":
        dst, src, expected = fenced_like(few), fenced_like(many), few.copy()
        for pick, row in zip(picks, many, strict=True):
            expected[pick] = row
        loops, gather = (Loop(COUNT, 4 * width, 0, index=1), Loop(width, 4, 4)), (0, 0, 4 * width)
    else:
        src, expected = fenced_like(few), few[picks].astype("f8" if how == "converted" else "f4")
        dst = fenced_like(many.T).T if how == "columns" else fenced_like(np.zeros_like(expected))
        loops = Loop(COUNT, 0, dst.strides[0], index=1), Loop(width, 4, dst.strides[1])
        gather = (4 * width,)
    conversion = Conversion("float32", "float64") if how == "converted" else None
    move = Move(loops, 4, conversion=conversion, gather=Gather(2, BOUND, *gather))
    run_with_indices(move, dst, src, fenced_like(indices))
    assert np.array_equal(dst, expected)


@pytest.mark.parametrize("name", ["ragged", "split", "converted tiles", "a scale an item"])
def test_whichever_kernel_fails_to_load_nothing_is_written(name):
    buffers = [np.full(1 << 20, 0x3C * number, np.uint8) for number in range(3)]
    addresses = [buffer.ctypes.data for buffer in buffers]
    loads_left = failures = 0

    def load_a_few(slot):
        nonlocal loads_left
        loads_left -= 1
        if loads_left < 0:
            raise OSError("no compiler")
        return runtime._load(slot)

    for allowed in range(20):
        table, loads_left = np.zeros(len(Family) * VARIANTS, np.int64), allowed
        changes = {"kernels": Words(table.ctypes.data), "load": id(load_a_few)}
        with runtime.overridden(**changes, forced_traffic=Traffic.STREAMED):
            try:
                CpuBackend().prepare([[Move((), 64)], [CASES[name][0]]]).run(addresses)
            except OSError:
                failures += 1
                assert not buffers[0].any()
    assert 4 <= failures < 20
    assert buffers[0].any()


def test_a_call_gives_back_the_memory_that_it_added():
    half = Conversion("float32", "float16")
    moves = [Move((Loop(n % 50 + 2, 4, 2),), 4, 1, 0, 128 * n, half) for n in range(5000)]
    program, buffers = CpuProgram([moves]), [np.zeros(1 << 20, np.uint8) for _ in range(2)]
    addresses = [buffer.ctypes.data for buffer in buffers]
    program.run(addresses)
    tracemalloc.start()
    try:
        program.run(addresses)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 10_000 < 2 << 20 < peak


def test_more_python_threads_than_spare_workspaces(thread_count):
    def check_all(seed):
        rng = random.Random(seed)
        return [check(move, rng, Traffic.STREAMED) for move, _, _ in rng.sample(cases, 4)]

    cases = list(CASES.values())
    with concurrent.futures.ThreadPoolExecutor(24) as executor:
        assert all(executor.map(check_all, range(48)))


@pytest.mark.parametrize("side", [20, 26])
def test_a_move_of_any_size_is_explained_without_buffers(side):
    matrix = transposing([1 << side, 1 << side], [1, 0], 4)
    doubled = matrix._replace(itemsize=2, conversion=Conversion("int16", "float32"))
    for move in (
        matrix,
        doubled,
        Move((), 4 << 2 * side),
        transposing([2] * 2 * side, range(2 * side)[::-1], 4),
    ):
        words = CpuBackend().prepare([[move]]).explain()
        assert all(word in words for word in ("kernel: ", "loops over", "thread"))
