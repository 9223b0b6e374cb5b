"""Which kernel a move gets, and what planning costs. None of this needs a GPU or Numba."""

import itertools
import random
import subprocess
import sys

import pytest

from jittensor_kernels.backends import backend_for
from jittensor_kernels.cuda import backend
from jittensor_kernels.cuda.arguments import divisor
from jittensor_kernels.cuda.shared import MAX_SHARED_BYTES
from jittensor_kernels.cuda.variants import every_variant
from jittensor_kernels.move import NUMBERS, Conversion, Loop, Move
from tests.cuda.cases import CASES, GENERAL, ROWS, SHARED, STEPPED
from tests.cuda.moves import environment, launch_of, permute, strided
from tests.engine.moves import random_move


@pytest.mark.usefixtures("small_moves_in_boxes")
@pytest.mark.parametrize("name", CASES)
def test_family(name):
    family, move = CASES[name]
    assert launch_of(move).variant.family is family


def test_only_a_large_transposition_is_worth_planning_boxes_for():
    assert launch_of(permute((500, 500), (1, 0), 4)).variant.family is STEPPED
    assert launch_of(permute((600, 500), (1, 0), 4)).variant.family is SHARED


def test_every_move_gets_a_kernel_that_a_warm_up_compiles():
    rng, variants = random.Random(0), set(every_variant())
    for _ in range(2000):
        launch = launch_of(random_move(rng, rng.choice([10**3, 10**7, 10**9])))
        assert launch.variant in variants
        assert launch.shared_bytes <= MAX_SHARED_BYTES
    for src, dst, scaled in itertools.product(NUMBERS, NUMBERS, (False, True)):
        conversion = Conversion(src, dst, scaled=scaled)
        for shape in ((1, 99), (5, 7), (600, 700)):
            assert launch_of(permute(shape, (1, 0), conversion=conversion)).variant in variants
    assert len(variants) == len(every_variant()) == 171, "docs/cuda.md gives this count"


def test_a_shape_is_scheduled_once_and_few_are_kept(monkeypatch):
    scheduled, schedule = [], backend.schedule
    monkeypatch.setattr(backend, "schedule", lambda *move: scheduled.append(1) or schedule(*move))
    prepare, move = backend_for("cuda:0").prepare, permute((611, 613), (1, 0), 4)
    for offset in (0, 16, 4096):
        prepare([[move._replace(source=1 + offset, dst_offset=offset)]]).explain()
    assert len(scheduled) == 1
    prepare([[permute((n, 2), (1, 0), 4)] for n in range(2 * backend.MAX_SHAPES)])
    assert backend._shape_of.cache_info().currsize == backend.MAX_SHAPES


@pytest.mark.parametrize("bits", [32, 64])
def test_division_by_multiplication_is_exact(bits):
    top = 2 ** (bits - 1) - 1
    for value in [*range(1, 300), 65535, 2**30 + 1, top - 1, top]:
        _, magic, shift = divisor(value, wide=bits == 64)
        assert -(2**63) <= magic < 2**32
        last = top // value * value
        for n in (0, value - 1, value, last - 1, last, top):
            assert 2 * n * (magic % 2**bits) >> bits + shift == n // value


def test_only_nests_of_over_2_to_the_31_words_are_divided_in_64_bits():
    for rows, family in ((2**30, ROWS), (2**30 + 1, GENERAL)):
        assert launch_of(strided([(rows, 0, 64), (32, 1, 1)], 1)).variant.family is family


def test_a_nest_that_no_launch_can_hold_is_refused():
    with pytest.raises(ValueError, match="blocks"):
        launch_of(strided([(2**50, 0, 2)], 1))
    loops = tuple(Loop(2, 2**n, 0) for n in range(37))
    with pytest.raises(ValueError, match="74 axes that do not merge"):
        launch_of(Move(loops, 1, dst_loops=tuple(Loop(2, 0, loop.src) for loop in loops)))


def test_explain_names_loops_kernel_and_threads():
    move = permute((640, 640), (1, 0), 4)
    stack = [move._replace(source=n, dst_offset=n * 2**21) for n in range(1, 9)]
    text = backend_for("cuda:7").prepare([stack]).explain()
    assert text.startswith("8 moves in one launch of 4-byte items in loops [640 x (4, 2560), 640 x")
    assert "shared kernel, boxes of 64 x 64, 16-byte writes" in text
    assert "100 blocks of 128 threads" in text


def test_planning_imports_neither_numba_nor_cuda():
    script = """
import sys
from jittensor_kernels.backends import backend_for
from jittensor_kernels.move import Loop, Move
move = Move((Loop(999, 4, 3996), Loop(999, 3996, 4)), 4)
assert "shared" in backend_for("cuda:0").prepare([[move]]).explain()
assert not {"numba", "cuda.bindings"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=environment())
