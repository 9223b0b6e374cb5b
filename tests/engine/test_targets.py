"""The machine code, for this processor and for others."""

import ctypes
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from jittensor_kernels.cpu.compiler import codegen
from jittensor_kernels.cpu.compiler.loader import Kernel, link
from jittensor_kernels.cpu.families.tiles.job import Stores, tiles
from jittensor_kernels.cpu.host import InstructionLevel, host, host_at

NEON = host_at(InstructionLevel.NEON)
CALLER, WORKER = Kernel("cpu.threads.pool", (True,)), Kernel("cpu.threads.pool", (False,))
NARROWER = {
    "avx2": (
        "haswell",
        "+avx,+avx2,+fma,+f16c",
        "((test_family or test_every_processor) and alone) or test_half",
    ),
    "sse2 without f16c": (
        "x86-64",
        "+sse2",
        "((STREAMED or test_every_processor) and alone) or test_half",
    ),
}

on_x86 = pytest.mark.skipif(not host().is_x86, reason="needs an x86-64 processor")


def assembly(kernel, processor):
    module, machine = codegen.optimised(kernel, processor)
    return machine.emit_assembly(module)


def tallest_tile(item, processor):
    return [tile for tile in tiles(processor) if tile.item == item][-1]


@pytest.mark.parametrize("item", [1, 2, 4, 8])
def test_aarch64_tiles_use_vector_shuffles(item):
    tile = tallest_tile(item, NEON)
    code = assembly(Kernel("cpu.families.tiles.ladder", (tile, Stores.PLAIN)), NEON)
    assert len(re.findall(r"\b(?:zip|trn|uzp)[12]\s+v", code)) >= tile.rows // 2


@pytest.mark.parametrize("kernel", [CALLER, WORKER])
def test_the_aarch64_pool_orders_its_accesses_and_yields(kernel):
    code = assembly(kernel, NEON)
    assert re.search(r"\b(?:ldaxr|casal)", code)
    assert re.search(r"\b(?:stlxr|swpal)", code)
    assert "yield" in code


def test_the_aarch64_pool_reads_a_clock_that_programs_may():
    assert re.findall(r"\bmrs\s+x\d+, (\w+)", assembly(CALLER, NEON))[0] == "CNTVCT_EL0"


@pytest.mark.parametrize("level", [InstructionLevel.SSE2, InstructionLevel.AVX512])
def test_streaming_kernels_bypass_the_cache_and_need_no_runtime(level):
    processor = host_at(level)
    tile = Kernel("cpu.families.tiles.ladder", (tallest_tile(8, processor), Stores.STREAMED))
    for kernel in (
        Kernel("cpu.families.rows.kernel", (True, True)),
        tile,
        Kernel("cpu.families.buffered.kernel", (None,)),
        Kernel("cpu.families.interleaved.kernel"),
    ):
        assert "movnt" in assembly(kernel, processor)
        assert not codegen.compile_kernel(kernel, processor).imports


@pytest.mark.parametrize("kernel", [Kernel("cpu.engine.execute"), CALLER, WORKER])
def test_every_thread_fences_streamed_stores(kernel):
    assert "sfence" in assembly(kernel, host_at(InstructionLevel.AVX2))


@pytest.mark.parametrize("level", [InstructionLevel.AVX512_VBMI, InstructionLevel.SSE2])
def test_the_tiles_of_another_level_transpose_when_compiled_for_this_one(level):
    for tile in tiles(host_at(level)):
        shape = tile.rows + 1, tile.columns + 1, tile.item
        src = np.random.default_rng(0).integers(256, size=shape)
        src, dst = src.astype(np.uint8), np.zeros(src.swapaxes(0, 1).shape, np.uint8)
        rows, columns = (np.arange(len(x)) * x.strides[0] for x in (src, dst))
        code = codegen.compile_kernel(Kernel("cpu.families.tiles.ladder", (tile, 0)), host())
        leaf = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 8)(link(code))
        leaf(*[array.ctypes.data for array in (src, rows, dst, columns)], len(src), len(dst), 64)
        assert np.array_equal(dst, src.swapaxes(0, 1)), tile


@pytest.mark.slow
@on_x86
@pytest.mark.parametrize("target", NARROWER)
def test_narrower_processor(target, request):
    name, features, selection = NARROWER[target]
    if not {feature[1:] for feature in features.split(",")} <= host().features:
        pytest.skip(f"this processor cannot run {target} code")
    tests = [f"tests/engine/test_{name}.py" for name in ("kernels", "conversions")]
    outcome = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", selection, *tests],
        cwd=request.config.rootpath,
        env=os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
