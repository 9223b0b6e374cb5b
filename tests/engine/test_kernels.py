"""Every CPU kernel family against the reference, between guard pages."""

import itertools
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jittensor_kernels.cpu import runtime
from jittensor_kernels.cpu.backend import CpuProgram
from jittensor_kernels.cpu.families.buffered.job import BufferedJob
from jittensor_kernels.cpu.families.tiles.job import MAX_COLUMNS, MAX_ROWS
from jittensor_kernels.cpu.host import InstructionLevel, host, host_at
from jittensor_kernels.cpu.records import SCRATCH_BYTES, TABLE_BYTES, Family, Traffic
from jittensor_kernels.move import DESTINATION, Conversion, Gather, Loop, Move
from tests.engine.moves import (
    COEFS,
    INDICES,
    SRC,
    check,
    check_phases,
    random_move,
    scattering,
    transposing,
)

AVX2 = host_at(InstructionLevel.AVX2)._replace(is_amd=False)
WIDEST = host_at(InstructionLevel.AVX512_VBMI)
HALF = Conversion("float32", "float16")
SCALED = Conversion("uint8", "float32", scaled=True)

# name: (move, its family in cache, its family when streamed)
CASES = {
    "tiny": (transposing([3, 4, 5], [2, 0, 1], 4), "direct", "direct"),
    "a few rows": (transposing([21, 4, 301], [1, 0, 2], 1), "direct", "rows"),
    "contiguous": (transposing([300_003], [0], 1), "rows", "rows"),
    "rows of lines": (transposing([21, 40, 80], [1, 0, 2], 4), "rows", "rows"),
    "ragged rows": (transposing([23, 40, 301], [1, 0, 2], 1), "rows", "rows"),
    "short rows": (transposing([113, 40, 16], [1, 0, 2], 4), "general", "rows"),
    "bytes": (transposing([512, 200], [1, 0], 1), "tiles", "tiles"),
    "halves": (transposing([3, 256, 70], [0, 2, 1], 2), "tiles", "tiles"),
    "one line a column": (transposing([3, 16, 1100], [0, 2, 1], 4), "tiles", "tiles"),
    "columns apart": (transposing([48, 5, 3, 32], [1, 3, 2, 0], 4), "tiles", "tiles"),
    "columns in groups": (transposing([32, 7, 24], [2, 1, 0], 4, [1]), "tiles", "tiles"),
    "short stretches": (transposing([5, 48, 3, 40], [2, 0, 3, 1], 4), "tiles", "tiles"),
    "doubles": (transposing([64, 300], [1, 0], 8), "tiles", "tiles"),
    "complex": (transposing([64, 300], [1, 0], 16), "tiles", "tiles"),
    "rotation": (transposing([128, 90], [1, 0], 4, [0]), "tiles", "tiles"),
    "short loops": (transposing([2] * 14, list(range(13, -1, -1)), 8), "tiles", "tiles"),
    "ragged": (transposing([401, 131], [1, 0], 4), "tiles", "tiles"),
    "short and ragged": (transposing([131, 401], [1, 0], 4), "tiles", "staged"),
    "columns of pixels": (transposing([401, 70], [1, 0], 3), "tiles", "buffered"),
    "one lane high": (transposing([20, 1000], [1, 0], 1), "tiles", "staged"),
    "one lane wide": (transposing([640, 20], [1, 0], 1), "tiles", "tiles"),
    "pixels": (transposing([90, 70], [1, 0], 3), "tiles", "staged"),
    "wide pixels": (transposing([90, 70], [1, 0], 6), "tiles", "staged"),
    "split": (transposing([2, 8192, 3], [0, 2, 1], 1), "narrow", "narrow"),
    "ragged split": (transposing([5001, 7], [1, 0], 2), "narrow", "staged"),
    "merge": (transposing([3, 5001], [1, 0], 4), "narrow", "narrow"),
    "wide merge": (transposing([13, 3001], [1, 0], 1), "narrow", "narrow"),
    "channel flip": (transposing([9001, 3], [0, 1], 1, [1]), "narrow", "narrow"),
    "mirror": (transposing([9, 2001, 3], [0, 1, 2], 1, [1]), "narrow", "narrow"),
    "every third": (Move((Loop(9001, 6, 2),), 2), "narrow", "narrow"),
    "fill": (Move((Loop(5001, 0, 3), Loop(3, 1, 1)), 1), "narrow", "staged"),
    "short fill": (Move((Loop(9000, 0, 64), Loop(13, 0, 4)), 4), "general", "general"),
    "odd items": (transposing([70, 61], [1, 0], 24), "general", "staged"),
    "gaps": (Move((Loop(70, 4, 800), Loop(61, 280, 12)), 4), "general", "general"),
    "gathered rows": (
        Move((Loop(90, 0, 1100, index=1),), 1100, gather=Gather(INDICES, 90, 1100)),
        "general",
        "rows",
    ),
    "converted tiles": (
        Move((Loop(131, 4, 1802), Loop(901, 524, 2)), 4, conversion=HALF),
        "staged",
        "staged",
    ),
    "a scale a plane": (
        Move((Loop(3, 1, 36004, 1), Loop(9001, 3, 4)), 1, conversion=SCALED, coefs=COEFS),
        "staged",
        "staged",
    ),
    "a scale an item": (
        Move((Loop(9001, 3, 12), Loop(3, 1, 4, 1)), 1, conversion=SCALED, coefs=COEFS),
        "staged",
        "staged",
    ),
    "factors that do not align": (
        Move((Loop(70, 4, 0), Loop(61, 280, 0)), 4, dst_loops=(Loop(61, 0, 4), Loop(70, 0, 244))),
        "irregular_reshape",
        "irregular_reshape",
    ),
}


@pytest.mark.parametrize("traffic", Traffic, ids=lambda traffic: traffic.name)
@pytest.mark.parametrize("name", CASES)
def test_family(name, traffic, thread_count):
    move, cached, streamed = CASES[name]
    rng = random.Random(name)
    for skew in (None, None, 0, 1, 16, 56):
        program = check(move, rng, traffic, skew)
    # Which family is fastest depends on the vector width.
    words = program.explain(WIDEST)
    if traffic is Traffic.NEAR:
        assert words.startswith(cached)
    if traffic is Traffic.STREAMED:
        assert words.startswith(streamed)
        assert ("streaming stores" in words) == (
            streamed not in ("direct", "general", "irregular_reshape")
        )
    if traffic is Traffic.SHARED:
        assert "streaming stores" not in words


@settings(
    max_examples=300,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.integers(0, 2**32), st.sampled_from([3000, 60_000, 300_000]), st.sampled_from(Traffic))
def test_random_move(thread_count, seed, budget, traffic):
    rng = random.Random(seed)
    check(random_move(rng, budget), rng, traffic)


@pytest.mark.parametrize("traffic", Traffic, ids=lambda traffic: traffic.name)
def test_of_equal_indices_the_last_is_scattered(traffic, thread_count):
    rng, checked = random.Random(traffic), 0
    while checked < 150:
        move = random_move(rng, rng.choice([3000, 60_000]))
        if move.loops and not move.gather and all(loop.dst > 0 for loop in move.loops):
            assert check(scattering(move, rng), rng, traffic).explain().startswith("scatter")
            checked += 1


def test_scattered_rows_are_shared_among_threads(thread_count):
    move = Move((Loop(300, 2048, 0, index=1),), 2048, gather=Gather(INDICES, 40, 0, dst=2048))
    assert f"on {thread_count} thread" in check(move, random.Random(0), Traffic.NEAR).explain()


@pytest.mark.parametrize("item", [1, 2, 4, 8, 16])
def test_every_processor_streams_a_large_transposition_from_tiles(item, thread_count):
    move = transposing([608 if item > 1 else 576, 640], [1, 0], item)
    words = check(move, random.Random(item), Traffic.STREAMED).explain()
    assert words.startswith("tiles")
    assert "streaming stores" in words
    assert f"on {thread_count} thread" in words


@pytest.mark.parametrize("item", [1, 2, 3, 4, 6, 8, 16])
def test_ragged_columns_are_streamed_from_any_place_in_a_line(item, thread_count):
    rng, least = random.Random(item), 1024 // item + 1
    for skew in (None, None, 0, 1, 16, 24, 48, 63) * 2:
        rows = rng.choice([[least], [least + 62], [3, least // 2 + 2], [rng.randrange(1025, 1200)]])
        columns = rng.choice([[64 // item + 33], [3, 47], [257], [1601]])
        order = list(range(len(rows) + len(columns) + 1))
        order = [0, *rng.sample(order[len(rows) + 1 :], len(columns)), *order[1 : len(rows) + 1]]
        flipped = [axis for axis in range(len(order) - 1) if rng.random() < 0.3]
        move = transposing([rng.choice([1, 2]), *rows, *columns], order, item, flipped)
        words = check(move, rng, Traffic.STREAMED, skew).explain(WIDEST)
        assert ("buffered kernel" if item % 3 == 0 else "tiles kernel") in words


@pytest.mark.parametrize("item", [1, 2, 4, 8, 16])
def test_buffered_transpositions(item, thread_count, always_buffered):
    rng, line = random.Random(item), 64 // item
    for skew in (None, None, 0, 1, 16, 24, 56, 63) * 3:
        rows = rng.choice([[2 * line], [16 * line], [3, 7 * line], [5, 211], [1025], [1543]])
        columns = rng.choice([[line + 33], [3, 47], [256], [771]])
        order = list(range(len(rows) + len(columns) + 1))
        order = [0, *rng.sample(order[len(rows) + 1 :], len(columns)), *order[1 : len(rows) + 1]]
        flipped = [axis for axis in range(len(order) - len(rows)) if rng.random() < 0.3]
        move = transposing([rng.choice([1, 2]), *rows, *columns], order, item, flipped)
        words = check(move, rng, Traffic.STREAMED, skew).explain()
        assert words.startswith("buffered" if move.size * item > 8192 else ("buffered", "direct"))


@pytest.mark.parametrize("item", [1, 2, 4, 8, 16])
def test_a_buffered_unit_fits_its_tables_and_scratch(item, always_buffered):
    def fits(phase):
        last = phase.next if phase.next.address else phase
        job = BufferedJob(last.tasks.job.address)
        if job.family is Family.BUFFERED:
            assert job.strip_rows + 64 // item + job.rows_ahead <= 2 * MAX_ROWS
            assert job.band_columns <= MAX_COLUMNS
            assert 2 * job.band_columns * job.pitch <= SCRATCH_BYTES - TABLE_BYTES
            assert job.pitch >= job.strip_rows * item + 64
        return job.family is Family.BUFFERED

    extents = [*range(32, 1600, 29), 383, 384, 385, 767, 768, 769, 10**6]
    moves = [transposing(shape, [1, 0], item) for shape in itertools.product(extents, extents)]
    buffered = [CpuProgram([[move]], Traffic.STREAMED).inspect(fits) for move in moves]
    assert sum(buffered) > 0.95 * len(moves)


@pytest.mark.parametrize(
    ("shape", "family"),
    [
        ([1024, 300], "buffered"),
        ([1040, 300], "tiles"),
        ([1041, 300], "buffered"),
        ([8192, 3], "staged"),
        ([8208, 3], "narrow"),
    ],
)
def test_every_processor_avoids_colliding_streams(shape, family, thread_count):
    program = check(transposing(shape, [1, 0], 4), random.Random(0), Traffic.STREAMED)
    assert program.explain(AVX2).startswith(family)
    assert "streaming stores" in program.explain()


@pytest.mark.parametrize(("rows", "family"), [(1041, "tiles"), (1025, "buffered")])
def test_zen_shifts_ragged_columns_unless_they_nearly_collide(rows, family):
    program = CpuProgram([[transposing([rows, 300], [1, 0], 4)]], Traffic.STREAMED)
    assert program.explain(AVX2._replace(is_amd=True)).startswith(family)


@pytest.mark.parametrize("item", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("traffic", [Traffic.NEAR, Traffic.SHARED])
def test_tiles_go_across_a_band_from_any_place_in_a_line(item, traffic, thread_count):
    rng = random.Random(item)
    for skew in None, 0, 1, 16, 56:
        shape = rng.choice([512 // item, 576, 333]), rng.choice([70, 333, 1024 // item + 41])
        assert (
            check(transposing(shape, [1, 0], item), rng, traffic, skew)
            .explain()
            .startswith("tiles")
        )


@pytest.mark.parametrize(("item", "pitch"), [(1, 1024), (1, 2051), (2, 2048), (3, 4095), (4, 4096)])
@pytest.mark.parametrize("traffic", Traffic)
def test_rows_that_evict_each_other_are_copied_first(item, pitch, traffic, thread_count):
    rng = random.Random(pitch)
    for skew, rows in zip((None, 0, 16, 63), (64, 576, 1101, 150), strict=True):
        columns = rng.choice([pitch // item, 300])
        loops = Loop(columns, item, rows * item), Loop(rows, pitch, item)
        program = check(Move(loops, item, SRC), rng, traffic, skew)
        assert "from copied rows" in program.explain(AVX2) or traffic == Traffic.STREAMED


def bordered(maps, pitch):
    """Maps of 6 x 7 words inside a border: at the sides from the map itself, above a constant."""
    each = Loop(maps, pitch, pitch)
    inside = Move((Loop(maps, 168, pitch), Loop(6, 28, 36)), 28, SRC, dst_offset=40)
    top = Move((Loop(maps, 0, pitch), Loop(9, 0, 4)), 4, SRC)
    sides = Move((each, Loop(6, 36, 36)), 4, DESTINATION)
    left, right = (sides._replace(src_offset=a, dst_offset=b) for a, b in ((44, 36), (60, 68)))
    return [[inside, top], [left, right]]


@pytest.mark.parametrize("traffic", [Traffic.SHARED, Traffic.STREAMED])
@pytest.mark.parametrize(("pitch", "is_interleaved"), [(252, True), (256, False)])
def test_interleaved_moves_are_interleaved_unless_they_leave_gaps(
    pitch, is_interleaved, traffic, thread_count
):
    maps = 1001
    program = check_phases(bordered(maps, pitch), [(maps - 1) * pitch + 252, maps * 168], traffic)
    assert program.explain().startswith("interleaved") == is_interleaved


@pytest.mark.parametrize("traffic", Traffic, ids=lambda traffic: traffic.name)
@pytest.mark.parametrize(("item", "conversion"), [(4, None), (300, None), (4, HALF)])
@pytest.mark.parametrize("count", [5, 8, 133])
def test_many_stacked_moves_become_one(count, item, conversion, traffic, thread_count):
    length, wide = 301, 2 if conversion else item
    loops = (Loop(length, item, count * wide),)
    places = random.Random(count).sample(range(count), count)
    moves = [
        Move(loops, item, 1 + place % 2, place * length * item, number * wide, conversion)
        for number, place in enumerate(places)
    ]
    sizes = [count * length * wide, *[count * length * item] * 2]
    assert f"{count} (+0 -> +{wide})" in check_phases([moves], sizes, traffic).explain()


@pytest.mark.parametrize("traffic", Traffic, ids=lambda traffic: traffic.name)
@pytest.mark.parametrize("item", [1, 2, 4])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_few_stacked_planes_are_merged(count, item, traffic, thread_count):
    loops = (Loop(5003, item, count * item),)
    moves = [Move(loops, item, count - n, n, n * item) for n in range(count)]
    sizes = [5003 * count * item, *[5003 * item + n for n in reversed(range(count))]]
    assert check_phases([moves], sizes, traffic).explain().startswith("narrow")


@pytest.mark.parametrize("traffic", Traffic, ids=lambda traffic: traffic.name)
@pytest.mark.parametrize(("rows", "conversion"), [(1, None), (9, None), (1, HALF), (40, HALF)])
def test_thousands_of_ragged_moves(rows, conversion, traffic, thread_count):
    rng, wide = random.Random(rows), 2 if conversion else 4
    lengths = [rng.choice([1, 2, 7, 7, 7, 40, 40, 301]) for _ in range(3000 // rows)]
    starts = list(itertools.accumulate(lengths, initial=0))
    moves = [
        Move(
            (Loop(rows, 4 * n, wide * starts[-1]), Loop(n, 4, wide)), 4, SRC, 4 * rows * at
        )._replace(dst_offset=wide * at, conversion=conversion)
        for n, at in zip(lengths, starts, strict=False)
    ]
    check_phases([moves], [rows * starts[-1] * wide, rows * starts[-1] * 4], traffic)


def test_a_copy_streams_only_once_it_outgrows_the_caches():
    def streams(nbytes):
        return "streaming" in CpuProgram([[Move((), nbytes)]]).explain()

    assert not streams(host().l2_bytes)
    assert streams(host().l3_bytes) == host().is_x86


def test_pages_are_touched_only_where_the_move_writes(thread_count):
    dense = transposing([160, 201], [1, 0], 4, [0])
    apart = dense._replace(loops=(dense.loops[0]._replace(dst=2048 + 640), dense.loops[1]))
    with runtime.overridden(huge_page=4096):
        phases = [check(x, random.Random(0), Traffic.STREAMED).explain() for x in (dense, apart)]
    assert ["then" in words for words in phases] == [True, False]


def test_an_empty_move_runs_no_kernel():
    program = CpuProgram([[Move((Loop(0, 4, 4),), 4)]])
    program.run([0, 0])
    assert program.explain() == "no kernel runs"
