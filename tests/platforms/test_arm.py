"""AArch64's code, judged by its assembly, since time under emulation means nothing."""

import re

import pytest

from jittensor_kernels.cpu.families.tiles.job import tiles
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.simd.steps import Arithmetic, Step
from jittensor_kernels.number import Number
from tests.engine.test_targets import NEON, assembly


@pytest.mark.parametrize("item", [1, 2, 4, 8])
def test_no_tile_spills(item):
    for tile in [tile for tile in tiles(NEON) if tile.item == item]:
        code = assembly(Kernel("cpu.families.tiles.ladder", (tile, 0)), NEON)
        assert not re.search(r"\b(?:str|stp)\s+q.*\[sp", code), tile


@pytest.mark.parametrize("integer", [Number.int64, Number.uint64])
def test_64_bit_integers_convert_in_vectors(integer):
    for ends in (integer, Number.float64), (Number.float64, integer), (Number.float32, integer):
        code = assembly(Kernel("cpu.simd.leaf", (Step(Arithmetic.CAST, *ends),)), NEON)
        assert set(re.findall(r"\b(?:[su]cvtf|fcvtz[su])\s+(\w)", code)) == {"v"}
