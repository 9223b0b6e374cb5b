"""Moves on whatever "cuda" is in this process, against the reference."""

import math
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jittensor_bench.workloads import EVERYDAY, TTC57
from jittensor_kernels.address import address_of
from jittensor_kernels.backends import backend_for
from jittensor_kernels.cuda import direct, runtime
from jittensor_kernels.cuda.runtime import LEGACY_STREAM
from jittensor_kernels.move import DESTINATION, Gather, Loop
from tests.cuda.cases import CASES, GENERAL
from tests.cuda.moves import (
    ANY_GPU,
    COMPILED,
    buffers_for,
    check,
    download,
    launch_of,
    only,
    permute,
    strided,
    tier,
)
from tests.engine import moves as random_moves
from tests.engine.reference import run_move

pytestmark = [ANY_GPU, pytest.mark.usefixtures("small_moves_in_boxes")]


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    check(CASES[name][1])


def test_empty_moves_launch_nothing():
    program = backend_for("cuda:0").prepare([[strided([(0, 4, 4)], 4)], []])
    program.run([0, 0])
    assert "no kernel" in program.explain()


def test_a_later_phase_reads_what_an_earlier_one_wrote():
    mirror = strided([(10, -4, 4)], 4, dst=40)._replace(source=DESTINATION)
    check(strided([(10, 4, 4)], 4), mirror)


@pytest.mark.parametrize("move", [strided([(6, 4, 4)], 4), CASES["odd transpose"][1]])
def test_like_moves_from_many_buffers(move):
    span = move.size * move.itemsize
    members = [
        move._replace(
            source=1 + number, src_offset=4 * (number == 3), dst_offset=number * 16 * span
        )
        for number in range(8)
    ]
    check(members)


def test_dense_copies_of_every_length_and_alignment_side_by_side():
    lengths = [*range(1, 36), 4096, 4097, 5000]
    starts = np.cumsum([0, *lengths]).tolist()
    check([strided([(n, 1, 1)], 1, 7 * n % 16, at) for n, at in zip(lengths, starts, strict=False)])


def test_positions_past_32_bits_are_divided_in_64(monkeypatch):
    monkeypatch.setattr(direct, "NARROW_LIMIT", 0)
    move = permute((3, 7, 40), (1, 0, 2), 2)
    assert launch_of(move).variant.family is GENERAL
    check(move)


@COMPILED
def test_the_highest_ranks():
    reversed_bits = permute((2,) * 14, range(13, -1, -1), 1)
    check(reversed_bits._replace(gather=Gather(2, 1, 0)))
    check(permute((2,) * 20, range(19, -1, -1), 1))


COUNT, BYTES = {"simulator": (60, 8000), "fake": (60, 200_000)}.get(tier(), (80, 4_000_000))


@pytest.mark.parametrize("seed", range(int(os.environ.get("JITTENSOR_TEST_GPU_MOVES", COUNT))))
def test_random_move(seed):
    rng = random.Random(seed)
    move, buffers = random_moves.buffers_for(random_moves.random_move(rng, BYTES), rng)
    check(move, buffers=buffers)


@COMPILED
@pytest.mark.parametrize("name", ["rows swapped", "stepped", "odd transpose", "CHW to HWC"])
@pytest.mark.parametrize("stride", [2**32 + 4096, -(2**31) - 4096])
def test_offsets_past_32_bits(name, stride):
    """Two copies of a small move, gigabytes apart on both sides."""
    move = CASES[name][1]
    backend, device = backend_for("cuda:0"), runtime.gpu(0)
    buffers = buffers_for([move], np.random.default_rng(0))
    dst, src = (backend.allocate(abs(stride) + len(buffer)) for buffer in buffers)
    twins = [[buffers[0].copy(), buffers[1] ^ np.uint8(twin)] for twin in range(2)]
    starts = [max(-stride, 0), max(stride, 0)]
    for start, twin in zip(starts, twins, strict=True):
        for memory, buffer in zip((dst, src), twin, strict=True):
            device.transfer(memory.address + start, address_of(buffer), len(buffer), LEGACY_STREAM)
    doubled = move._replace(loops=(Loop(2, stride, stride), *move.loops))
    backend.prepare([[doubled]]).run([dst.address + starts[0], src.address + starts[0]])
    for start, twin in zip(starts, twins, strict=True):
        run_move(move, twin)
        np.testing.assert_array_equal(download(dst.address + start, len(twin[0])), twin[0])


def test_threads_share_a_program():
    move = permute((20, 13), (1, 0), 4)
    backend = backend_for("cuda:0")
    program = backend.prepare([[move]])

    def transposes_rightly(seed):
        buffers = buffers_for([move], np.random.default_rng(seed))
        dst, src = map(backend.upload, buffers)
        program.run([dst.address, src.address], owners=src)
        run_move(move, buffers)
        return np.array_equal(download(dst.address, len(buffers[0])), buffers[0])

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(transposes_rightly, range(24)))


@only("hardware")
@pytest.mark.parametrize("case", EVERYDAY + TTC57, ids=lambda case: case.name)
def test_workload_at_full_size(case):
    size = np.dtype(case.dtype).itemsize
    nbytes = math.prod(case.shape) * size
    x = np.random.default_rng(0).integers(0, 2**64, -(-nbytes // 8), np.uint64)
    x = x.view(np.uint8)[:nbytes].view(f"u{size}").reshape(case.shape)
    backend = backend_for("cuda:0")
    dst, src = backend.allocate(nbytes), backend.upload(x)
    backend.prepare([[permute(case.shape, case.dims, size)]]).run([dst.address, src.address])
    expected = x.transpose(case.dims)
    assert np.array_equal(
        download(dst.address, nbytes).view(x.dtype).reshape(expected.shape), expected
    )
