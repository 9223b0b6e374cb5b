"""Conversions between guard pages: short and ragged runs, chains of leaves, and laid-out pairs."""

import itertools
import random

import pytest

from jittensor_kernels.cpu.records import Traffic
from jittensor_kernels.cpu.simd.steps import leaves, route
from jittensor_kernels.move import (
    ITEMSIZES,
    NUMBERS,
    Conversion,
    Formula,
    Gather,
    Loop,
    Move,
    quantized_conversions,
)
from tests.engine.moves import COEFS, INDICES, SRC, check

FUSED = Conversion("uint8", "float32", scaled=True)
CHAINED = Conversion("uint16", "int64", swap_dst=True, scaled=True)
NARROWING = Conversion("int64", "uint8", swap_src=True)
each_conversion = pytest.mark.parametrize(
    "conversion", [FUSED, CHAINED, NARROWING], ids=["fused", "chained", "narrowing"]
)


def converting(conversion, loops, **fields):
    """Return a move of (extent, source stride, destination stride, ...) loops, counted in items."""
    src, dst = ITEMSIZES[conversion.src], ITEMSIZES[conversion.dst]
    loops = tuple(Loop(n, a * src, b * dst, *rest) for n, a, b, *rest in loops)
    return Move(loops, src, SRC, conversion=conversion, coefs=COEFS, **fields)


def test_routes_use_the_listed_leaves_and_all_of_them():
    flags = [(False, True)] * 4
    used = {
        leaf
        for *fields, each in itertools.product(NUMBERS, NUMBERS, *flags)
        for leaf in route(Conversion(*fields), each)
    }
    pairs = itertools.product(quantized_conversions(), (False, True))
    used |= {leaf for conversion, each in pairs for leaf in route(conversion, each)}
    for src, dst, each in itertools.product(("int64", "uint64"), NUMBERS, (False, True)):
        used |= set(route(Conversion(src, dst, scaled=True, formula=Formula.EXACT), each))
    assert used == set(leaves())
    assert len(route(FUSED, True)) == 1 < len(route(CHAINED, True))


@each_conversion
@pytest.mark.parametrize("coef", [0, 1], ids=["one pair", "a pair each"])
def test_runs_of_every_short_length_and_around_a_burst(conversion, coef):
    rng = random.Random(0)
    for items in *range(1, 70), 511, 512, 513, 543, 544, 545, 1055, 1057:
        check(converting(conversion, [(items, 1, 1, coef)]), rng, Traffic.NEAR)


@each_conversion
def test_streamed_runs_at_every_place_in_a_line(conversion, thread_count):
    rng = random.Random(1)
    for skew in range(64):
        items = rng.randrange(260, 900)
        move = converting(conversion, [(9, items + 3, items + 5, 1), (items, 1, 1)])
        assert "streaming stores" in check(move, rng, Traffic.STREAMED, skew).explain()


@pytest.mark.parametrize("traffic", Traffic, ids=lambda traffic: traffic.name)
@pytest.mark.parametrize("conversion", [FUSED, CHAINED], ids=["fused", "chained"])
@pytest.mark.parametrize("channels", [2, 3, 7, 16, 100, 601, 5000])
def test_pairs_that_repeat_along_a_run(channels, conversion, traffic, thread_count):
    cells, rng = 3 + 9000 // channels, random.Random(channels)
    for gap in 0, 1:
        loops = [(2, cells * channels + gap, cells * channels + gap, gap * channels)]
        loops += [(cells, channels, channels), (channels, 1, 1, 1)]
        words = check(converting(conversion, loops), rng, traffic).explain()
        assert "coefficients laid out" in words


@each_conversion
@pytest.mark.parametrize("row", [1, 5, 700])
def test_gathered_rows_take_their_own_pairs(conversion, row, thread_count):
    gather = Gather(INDICES, 50, row * ITEMSIZES[conversion.src], coef=1)
    move = converting(conversion, [(50, 0, row, 0, 1), (row, 1, 1)], gather=gather)
    for traffic in Traffic:
        check(move, random.Random(row), traffic)


@each_conversion
@pytest.mark.parametrize(("rows", "columns"), [(2, 3), (31, 33), (70, 61)])
def test_a_reshape_whose_factors_do_not_align(conversion, rows, columns, thread_count):
    size = ITEMSIZES[conversion.dst]
    written = Loop(columns, 0, size), Loop(rows, 0, columns * size)
    move = converting(conversion, [(rows, 1, 0, 1), (columns, rows, 0)], dst_loops=written)
    assert check(move, random.Random(rows), Traffic.NEAR).explain().startswith("irregular_reshape")
