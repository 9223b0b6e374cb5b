"""How work would be divided among more cores than the tests have."""

import math
import random

import pytest

from jittensor_kernels.cpu import runtime
from jittensor_kernels.cpu.backend import CpuProgram
from jittensor_kernels.cpu.host import InstructionLevel, host_at
from jittensor_kernels.cpu.records import Traffic
from jittensor_kernels.move import Conversion, Gather, Loop, Move
from tests.engine.moves import INDICES, check, random_move, transposing

PROCESSORS = {
    "zen": host_at(InstructionLevel.AVX2)._replace(is_amd=True, l2_bytes=1 << 19, l3_bytes=1 << 25),
    "xeon": host_at(InstructionLevel.AVX512)._replace(
        is_amd=False, l2_bytes=1 << 21, l3_bytes=1 << 27
    ),
}


def side(items):
    return math.isqrt(items) // 16 * 16


MOVES = {
    "copy": lambda n: Move((), 4 * n),
    "cast": lambda n: Move((Loop(n, 4, 2),), 4, conversion=Conversion("float32", "float16")),
    "square": lambda n: transposing([side(n) + 16, side(n)], [1, 0], 4),
    "power_of_two": lambda n: transposing([1024, n // 1024], [1, 0], 4),
    "ragged": lambda n: transposing([side(n) + 21, side(n) + 3], [1, 0], 4),
    "bytes": lambda n: transposing([2 * side(n) + 21, 2 * side(n)], [1, 0], 1),
    "tall": lambda n: transposing([n // 40 + 7, 40], [1, 0], 4),
    "wide": lambda n: transposing([40, n // 40], [1, 0], 4),
    "channels": lambda n: transposing([n // 3, 3], [1, 0], 4),
    "heads": lambda n: transposing([n // 768, 12, 64], [1, 0, 2], 4),
    "rows": lambda n: Move(
        (Loop(n // 256, 0, 1024, index=1),), 1024, gather=Gather(INDICES, 99, 1024)
    ),
}


def threads_and_chunks(phase):
    while phase.next.address:
        phase = phase.next
    return phase.threads, phase.chunks


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("name", MOVES)
@pytest.mark.parametrize(("megabytes", "cores"), [(2, 4), (8, 8), (32, 16), (512, 64)])
def test_every_core_has_several_chunks(processor, name, megabytes, cores):
    program = CpuProgram([[MOVES[name](megabytes << 18)]])
    threads, chunks = program.inspect(
        threads_and_chunks, PROCESSORS[processor]._replace(cores=cores)
    )
    assert threads >= cores
    assert chunks >= 2 * cores


@pytest.mark.parametrize("threads", [16, 64])
@pytest.mark.parametrize("traffic", Traffic)
def test_many_threads_write_every_byte(threads, traffic):
    rng = random.Random(threads)
    with runtime.overridden(forced_threads=threads, chunk_bytes=512):
        for name in "square", "ragged", "channels", "heads", "cast":
            check(MOVES[name](100_000), rng, traffic)
        for _ in range(5):
            check(random_move(rng, 100_000), rng, traffic)
