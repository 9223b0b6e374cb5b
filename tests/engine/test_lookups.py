"""Gathers by every type of index, with each array against a guard page."""

import ctypes
import random
import re

import numpy as np
import pytest

import jittensor as jt
from jittensor_kernels.cpu.compiler.codegen import emitted, optimised
from jittensor_kernels.cpu.compiler.loader import link
from jittensor_kernels.cpu.families.general.job import INDEX_TYPES
from jittensor_kernels.cpu.families.narrow.job import follows_masks
from jittensor_kernels.cpu.host import InstructionLevel, host, host_at
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Traffic
from jittensor_kernels.move import Gather, Loop, Move
from tests.engine.moves import INDICES, check, fenced
from tests.safety.guarded import SETTINGS, as_if_large

BYTES = Kernel("cpu.families.general.lookup", ("uint8", True))


def guarded(values, at_end):
    array = fenced(values.nbytes, at_end).view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def random_items(rng, shape, item):
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * item), f"V{item}").reshape(shape)


def random_indices(rng, shape, bound, dtype):
    limits = np.iinfo(dtype)
    return rng.integers(max(-bound, limits.min), min(bound, limits.max + 1), shape).astype(dtype)


def check_select(x, dim, indices):
    expected = x.take(indices.astype(np.int64), dim)
    for at_end in False, True:
        out = guarded(np.zeros_like(expected), at_end)
        jt.index_select(guarded(x, at_end), dim, guarded(indices, at_end), out=out)
        assert out.tobytes() == expected.tobytes(), (x.shape, x.dtype, indices.shape)


@pytest.mark.parametrize("item", [1, 2, 3, 4, 8, 16, 40, 100, 300, 1000])
@pytest.mark.parametrize("dtype", INDEX_TYPES)
def test_items_by_each_type_of_index(dtype, item, thread_count):
    rng = np.random.default_rng(item)
    for bound, count in (1, 70), (100, 255), (255, 256), (256, 257), (300, 5003):
        check_select(random_items(rng, bound, item), 0, random_indices(rng, count, bound, dtype))


@pytest.mark.parametrize(("traffic", "threads"), SETTINGS)
@pytest.mark.parametrize("item", [1, 4, 12])
def test_picks_within_rows(item, traffic, threads):
    rng = np.random.default_rng(item)
    with as_if_large(traffic, threads):
        for rows, width, count in (9, 3001, 700), (300, 70, 33), (3, 500, 70_001), (700, 40, 3):
            x = random_items(rng, (rows, width), item)
            check_select(x, 1, random_indices(rng, count, width, "int32"))
            indices = random_indices(rng, (rows, count), width, "int64")
            result = jt.take_along_dim(guarded(x, True), guarded(indices, True), 1)
            assert result.tobytes() == np.take_along_axis(x, indices, 1).tobytes()


@pytest.mark.parametrize(("traffic", "threads"), SETTINGS)
@pytest.mark.parametrize("item", [1, 2, 4, 8])
def test_a_few_channels(item, traffic, threads):
    rng = np.random.default_rng(item)
    with as_if_large(traffic, threads):
        for _ in range(25):
            channels, pixels = rng.integers(2, 18), rng.choice([40, 333, 20_001])
            indices = random_indices(rng, rng.integers(1, 7), channels, "int16")
            check_select(random_items(rng, (pixels, channels), item), 1, indices)


@pytest.mark.skipif(not follows_masks(host()), reason="SSE2 has no pshufb")
def test_a_few_channels_are_shuffled():
    loops = Loop(5000, 4, 3), Loop(3, 0, 1, index=1)
    move = Move(loops, 1, gather=Gather(INDICES, 4, 1))
    assert check(move, random.Random(0), Traffic.NEAR).explain().startswith("narrow")


def test_a_plan_reads_its_channels_at_each_run():
    x, indices = np.arange(20_000).astype("u1").reshape(-1, 4), np.array([2, 1, 0])
    for indices[:] in [2, 1, 0], [3, 3, 1], [0, -1, 2]:
        assert np.array_equal(jt.plan(jt.index_select, x, 1, indices)(x), x[:, indices])
        assert np.array_equal(jt.index_select(x, 1, indices, dtype="float32"), x[:, indices])


def test_a_table_may_be_applied_to_an_image_in_place():
    image, table = np.arange(1001).astype("u1"), np.arange(256).astype("u1")[::-1].copy()
    expected = table[image]
    jt.index_select(table, 0, image, out=image)
    assert np.array_equal(image, expected)


@pytest.mark.parametrize("dtype", INDEX_TYPES)
@pytest.mark.parametrize("count", [5, 16, 129, 1000, 300_001])
def test_one_bad_index_is_found_anywhere(dtype, count, thread_count):
    table, out, limits = np.zeros(100, "u1"), np.ones(count, "u1"), np.iinfo(dtype)
    for bad in {100, limits.max} | ({-101, limits.min} if limits.min else set()):
        for place in 0, count // 2, count - 1:
            indices = guarded(np.full(count, 99, dtype), True)
            indices[place] = bad
            for view in indices, indices[::-1]:
                with pytest.raises(IndexError):
                    jt.index_select(table, 0, view, out=out)
    assert out.all()
    assert not jt.index_select(table, 0, guarded(np.full(count, 99, dtype), True), out=out).any()


@pytest.mark.parametrize("level", [InstructionLevel.SSE2, InstructionLevel.AVX2])
def test_a_table_of_bytes_on_narrower_processors(level):
    if not host_at(level).features <= host().features:
        pytest.skip(f"this processor cannot run {level.value} code")
    lookup = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)(
        link(emitted(*optimised(BYTES, host_at(level))))
    )
    rng, record = np.random.default_rng(0), np.zeros(NativeMove.nbytes, np.uint8)
    move = NativeMove(record.ctypes.data)
    for move.bound, move.itemsize in (256, 1), (131, 1):
        table = guarded(rng.integers(256, size=move.bound).astype("u1"), True)
        indices = guarded(rng.integers(move.bound, size=3001).astype("u1"), True)
        out = guarded(np.zeros_like(indices), True)
        lookup(*[x.ctypes.data for x in (out, table, indices)], out.size, 0, move.address)
        assert np.array_equal(out, table[indices])


@pytest.mark.parametrize(
    ("kernel", "wanted"), [(BYTES, "tbx"), (Kernel("cpu.families.narrow.sliding", (1,)), "tbl")]
)
def test_aarch64_picks_bytes_in_registers(kernel, wanted):
    module, machine = optimised(kernel, host_at(InstructionLevel.NEON))
    assert re.search(rf"\b{wanted}\s", machine.emit_assembly(module))
