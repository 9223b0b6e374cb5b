"""Narrow moves between guard pages: every compiled shuffle, and random cells by masks."""

import ctypes
import math
import random
import re

import numpy as np
import pytest

from jittensor_kernels.cpu.compiler.codegen import emitted, optimised
from jittensor_kernels.cpu.compiler.loader import link
from jittensor_kernels.cpu.families.narrow.job import follows_masks
from jittensor_kernels.cpu.families.narrow.shuffles import SHUFFLES, Shuffle
from jittensor_kernels.cpu.host import InstructionLevel, host, host_at
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.records import Traffic
from jittensor_kernels.cpu.runtime import state
from jittensor_kernels.move import Loop, Move
from tests.engine.moves import SRC, check, fenced, reach, transposing

needs_masks = pytest.mark.skipif(not follows_masks(host()), reason="SSE2 has no pshufb")


def placed(loops, item):
    """Return the move of these loops whose lowest bytes start its buffers."""
    extents, src, dst = zip(*[loop[:3] for loop in loops], strict=True)
    return Move(tuple(loops), item, SRC, reach(extents, src, item)[0], reach(extents, dst, item)[0])


def move_of(shuffle, cells, runs):
    grain, picks = shuffle.grain, shuffle.picks
    src_pitch = (cells * abs(shuffle.step) + 21) * grain
    dst_pitch = -(-cells * len(picks) * grain // 64) * 64 + 64
    plane, offset = (last - first for first, last in zip(picks[0], picks[:2][-1], strict=True))
    loops = [
        Loop(runs, src_pitch * shuffle.src_planes, dst_pitch * shuffle.dst_planes + 16),
        Loop(shuffle.dst_planes, grain, dst_pitch),
        Loop(cells, shuffle.step * grain, len(picks) * grain),
        Loop(len(picks), plane * src_pitch + offset * grain, grain),
    ]
    return placed(loops, grain)


def random_cell(rng):
    """Return a move that splits, merges, reorders, steps, repeats or reverses a few channels."""
    item = rng.choice([1, 1, 1, 2, 2, 3, 4, 4, 6, 8])
    most = 16 // (item // math.gcd(item, 8))
    split = rng.choice([1, 1, rng.randint(2, most)])
    merged = rng.choice([1, rng.randint(1, most // split)])
    kept = rng.choice([1, rng.randint(1, most // split // merged)])
    step = item * rng.choice([split * kept] * 3 + [rng.randint(split * kept, most), 0])
    cells = rng.choice([16, 17, 31, 33, 64, 100, 1000, 9001])
    runs, src_pitch = 1 + 20_000 // cells, cells * step + item * (split * kept + rng.randrange(3))
    cell = item * merged * kept
    dst_pitch = cells * cell + rng.choice([0, 0, 1, 64])
    loops = [
        Loop(runs, src_pitch, dst_pitch * split),
        Loop(split, item * kept, dst_pitch),
        Loop(cells, step, cell),
        Loop(merged, src_pitch * runs, item * kept),
        Loop(kept, rng.choice([item, item, 0]), item),
    ]
    return placed([loop._replace(src=loop.src * rng.choice([1, 1, -1])) for loop in loops], item)


def test_keys_tell_the_compiled_shuffles_apart():
    assert len({shuffle.key for shuffle in SHUFFLES}) == len(SHUFFLES)


def compiled_cases():
    """Each is a compile, so the usual run takes only those of a few channels and every fifth."""
    for number, shuffle in enumerate(SHUFFLES):
        is_usual = max(shuffle.src_planes, shuffle.dst_planes) <= 3 or number % 5 == 0
        yield pytest.param(
            shuffle, id=f"{shuffle.key:x}", marks=[] if is_usual else pytest.mark.slow
        )


@pytest.mark.parametrize("shuffle", list(compiled_cases()))
def test_compiled_shuffle(shuffle, thread_count):
    rng, batch = random.Random(shuffle.key), shuffle.batch // shuffle.grain
    for cells in (batch, batch + 1, 2 * batch - 1) * 2:
        words = check(move_of(shuffle, cells, 70), rng, Traffic.NEAR).explain()
    if shuffle.batch < 64:
        assert "by a compiled shuffle" in words
        return
    for skew in None, 0, 1, 8, 48:
        shortest = 4096 if shuffle.step else state.long_fill_bytes
        move = move_of(shuffle, shortest + rng.randrange(5000), 2)
        words = check(move, rng, Traffic.STREAMED, skew).explain()
        assert "by a compiled shuffle" in words
        assert "streaming stores" in words


@pytest.mark.slow
@pytest.mark.skipif(not host().is_x86, reason="needs an x86-64 processor")
@pytest.mark.parametrize("level", [InstructionLevel.AVX512, InstructionLevel.AVX512_VBMI])
def test_the_shuffles_of_a_wider_level_are_right_when_compiled_for_this_one(level):
    _, machine = optimised(Kernel("cpu.families.narrow.shuffle", SHUFFLES[:1]), host())
    for shuffle in SHUFFLES:
        module, _ = optimised(Kernel("cpu.families.narrow.shuffle", (shuffle,)), host_at(level))
        leaf = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)(link(emitted(module, machine)))
        grain, cells = shuffle.grain, np.arange(150)
        places = np.add.outer(np.arange(shuffle.dst_planes), cells * shuffle.step)[..., None]
        places = places + [plane * 200 + offset for plane, offset in shuffle.picks]
        first = -places.min()
        src = fenced(int(first + places.max() + 1) * grain, True)
        src[:] = np.random.default_rng(0).integers(256, size=src.size)
        expected = src.view(f"u{grain}")[first + places]
        dst = np.zeros(expected.shape, expected.dtype)
        starts = (first + 200 * np.arange(shuffle.src_planes)) * grain
        planes = np.concatenate([starts, np.arange(shuffle.dst_planes) * dst[0].nbytes])
        leaf(dst.ctypes.data, src.ctypes.data, len(cells), planes.ctypes.data, False)
        assert np.array_equal(dst, expected), shuffle


@needs_masks
@pytest.mark.parametrize("seed", range(8))
def test_random_cells(seed, thread_count):
    rng, by_masks = random.Random(seed), 0
    for _ in range(60):
        words = check(random_cell(rng), rng, rng.choice(list(Traffic))).explain()
        by_masks += "by a table of masks" in words
    assert by_masks >= 10


@needs_masks
@pytest.mark.parametrize("seed", range(8))
def test_cells_of_one_plane_slide(seed, thread_count):
    rng, slid = random.Random(seed), 0
    for _ in range(60):
        item = rng.choice([1, 2, 4, 8])
        channels, cells = rng.randint(2, 16 // item + 3), rng.choice([70, 131, 1000, 40_001])
        kept, step = rng.randint(1, channels), channels * item * rng.choice([1, -1])
        loops = [
            Loop(1 + 3000 // cells, cells * abs(step) + item, (cells * kept + 1) * item),
            Loop(cells, step, kept * item),
            Loop(kept, rng.choice([item, -item, 0]), item),
        ]
        slid += "by sliding" in check(placed(loops, item), rng, rng.choice(list(Traffic))).explain()
    assert slid >= 10


@needs_masks
@pytest.mark.parametrize(("channels", "item"), [(2, 1), (3, 1), (5, 1), (3, 2), (3, 4), (5, 4)])
def test_a_fill_reads_only_its_value(channels, item):
    loops = [Loop(3001, 0, channels * item), Loop(channels, -item, item)]
    for seed in range(6):
        words = check(placed(loops, item), random.Random(seed), Traffic.NEAR).explain()
        assert "by a table of masks" in words


@pytest.mark.parametrize("channels", [3, 4])
def test_reversed_channels_split_by_the_same_compiled_shuffle(channels):
    move = transposing([5000, channels], [1, 0], 1, [0])
    assert "by a compiled shuffle" in check(move, random.Random(0), Traffic.NEAR).explain()


@pytest.mark.parametrize(
    ("kernel", "wanted"),
    [
        (Kernel("cpu.families.narrow.shuffle", (Shuffle(1, 3, dst_planes=3),)), "ld3"),
        (Kernel("cpu.families.narrow.shuffle", (Shuffle(4, 1, src_planes=3),)), "st3"),
        (Kernel("cpu.families.narrow.masks", (16,)), "tbl"),
    ],
)
def test_aarch64_shuffles_in_vectors(kernel, wanted):
    module, machine = optimised(kernel, host_at(InstructionLevel.NEON))
    assembly = machine.emit_assembly(module)
    assert re.search(rf"\b{wanted}\s", assembly)
    assert not re.search(r"\bstrb\s", assembly)
