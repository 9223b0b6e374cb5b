"""The scheduler asks only for members of the catalogue, and its members are reachable."""

import itertools
import random

import numpy as np
import pytest

from jittensor_kernels.cpu import runtime
from jittensor_kernels.cpu.backend import CpuProgram
from jittensor_kernels.cpu.catalogue import ENTRY_POINTS, catalogue, kernel_in, variants
from jittensor_kernels.cpu.compiler.loader import Kernel, load
from jittensor_kernels.cpu.families.narrow.shuffles import SHUFFLES
from jittensor_kernels.cpu.families.tiles.job import TILE_ITEMS
from jittensor_kernels.cpu.host import LINE, InstructionLevel, host_at
from jittensor_kernels.cpu.records import VARIANTS, Family, Traffic
from jittensor_kernels.cpu.tuning import tuning_for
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
from jittensor_kernels.record import Words
from tests.engine.moves import COEFS, INDICES, random_move, scattering, transposing
from tests.engine.test_kernels import CASES, bordered
from tests.engine.test_narrow import move_of

SIDES = [2, 3, 4, 5, 8, 9, 16, 20, 32, 40, 64, 80, 1024, 1088, 1101]
PLANNERS = ("schedule", "find", "rules", "page_faults", "mask_table")


def every_kind_of_move():
    rng = random.Random(0)
    yield from (move for move, _, _ in CASES.values())
    yield from (random_move(rng, 300_000) for _ in range(1000))
    yield scattering(transposing([90, 70], [1, 0], 4), rng)
    yield transposing([4096, 4096], [1, 0], 4)
    for item, rows, columns in itertools.product(TILE_ITEMS, SIDES, SIDES):
        # Rows lie far apart, or the narrow family would take the smallest.
        loops = Loop(64, 1 << 30, 1 << 24), Loop(columns, item, rows * item)
        yield Move((*loops, Loop(rows, 1 << 16, item)), item)
    for item in 1, 2, 4, 8, 16:  # Ragged columns, too few for a wide tile.
        yield transposing([64, 1101, LINE // item + 1], [0, 2, 1], item)
    for shuffle in SHUFFLES:
        yield from (
            move_of(shuffle, 20_000, 1),
            move_of(shuffle, shuffle.batch // shuffle.grain, 70),
        )
    for item in 1, 2, 4, 8, 16:
        yield Move((Loop(5000, 0, 3 * item), Loop(3, 1 << 16, item)), item)
        yield Move((Loop(5000, 0, item, index=1),), item, gather=Gather(INDICES, 90, item))
    for src, dst, swap, scaled in itertools.product(NUMBERS, NUMBERS, *[(False, True)] * 2):
        conversion = Conversion(src, dst, swap_src=swap, scaled=scaled)
        for coef in range(1 + scaled):
            loop = Loop(5000, ITEMSIZES[src], ITEMSIZES[dst], coef)
            yield Move((loop,), loop.src, conversion=conversion, coefs=COEFS)
    for conversion, coef in itertools.product(quantized_conversions(), (0, 1)):
        lanes = Loop(8 // (conversion.bits or 8), 8, 8, coef)
        loop = Loop(500, 64, 64, coef * lanes.extent)
        size = ITEMSIZES[conversion.src]
        yield Move((loop,), size, conversion=conversion, coefs=COEFS, packed_loop=lanes)
    for src, dst, coef in itertools.product(("int64", "uint64"), NUMBERS, (0, 1)):
        conversion = Conversion(src, dst, scaled=True, formula=Formula.EXACT)
        yield Move((Loop(5000, 8, ITEMSIZES[dst], coef),), 8, conversion=conversion, coefs=COEFS)
    for src in "float32", "float16", "bfloat16":
        conversion = Conversion(
            src, "float32", False, False, True, Formula.RANGES, finds_ranges=True
        )
        loops, size = (Loop(50, 256, 8, 1), Loop(32, 4, 0)), ITEMSIZES[src]
        yield Move(loops, size, conversion=conversion, coefs=COEFS, packed_loop=Loop(1, 0, 0))


def asked_for(processor):
    """Schedule as if for `processor`, with nothing loaded, and return the kernels asked for."""
    table, asked = np.zeros(len(Family) * VARIANTS, np.int64), set()

    def pretend_to_load(slot):
        kernel = kernel_in(slot, processor)
        asked.add(kernel)
        table[slot] = load(kernel) if kernel.module.endswith(PLANNERS) else 1
        return int(table[slot])

    programs = [CpuProgram([[move]]) for move in every_kind_of_move()]
    programs.append(CpuProgram(bordered(1001, 252)))
    with runtime.overridden(
        kernels=Words(table.ctypes.data),
        load=id(pretend_to_load),
        is_x86=processor.is_x86,
        vector_bytes=processor.vector_bytes,
        byte_shuffle_bytes=processor.shuffle_bytes(1),
        forced_threads=2,
        **tuning_for(processor._replace(is_amd=True)),
    ):
        for traffic, buffered in [*itertools.product(Traffic, [False]), (Traffic.STREAMED, True)]:
            with runtime.overridden(forced_traffic=traffic, forced_buffered=buffered):
                for program in programs:
                    program.load([0] * 4)
    return asked


@pytest.mark.parametrize("level", InstructionLevel, ids=lambda level: level.value)
def test_the_scheduler_asks_for_the_catalogue_and_nothing_else(level):
    processor = host_at(level)
    # Python loads these itself.
    started = {
        Kernel("cpu.engine.execute"),
        Kernel("cpu.threads.pool", (False,)),
        *ENTRY_POINTS.values(),
    }
    members = set(catalogue(processor))
    # Only an entry point applies a function, uses OpenMP, or checks indices and passes their types.
    started |= set(variants(Family.ELEMENTWISE, processor).values())
    started |= {Kernel("cpu.engine.bounds"), Kernel("cpu.threads.openmp_worker")}
    started |= {x for x in members if x.module.endswith("lookup") and x.variant[0] != "int64"}
    asked = asked_for(processor) | started
    assert asked <= members
    # A few of the smallest tiles suit only matrices on which the estimate favours a scalar loop.
    spare = [kernel.variant[0] for kernel in members - asked if kernel.module.endswith("ladder")]
    assert len(spare) == len(members - asked) <= 8
    assert all(tile.rows * tile.columns <= 64 for tile in spare)
    assert all(tile.rows * tile.slot < LINE or tile.columns == 1 for tile in spare)


@pytest.mark.parametrize("level", InstructionLevel, ids=lambda level: level.value)
def test_there_are_few_tiles(level):
    assert sum(kernel.module.endswith("ladder") for kernel in catalogue(host_at(level))) <= 100
