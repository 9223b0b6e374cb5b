"""What the compiler makes of each kernel. It needs numba-cuda, and no GPU or driver."""

import functools
import gc
import math
import os
import re
import weakref

import numpy as np
import pytest

from jittensor._devices.cuda import cuda_device
from jittensor._elementwise.function import _kernel
from jittensor_bench.workloads import EVERYDAY, TTC57
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.cuda import runtime
from jittensor_kernels.cuda.arguments import SLOTS
from jittensor_kernels.cuda.shared import MAX_SHARED_BYTES
from jittensor_kernels.cuda.variants import (
    ANY_SIZE,
    INDEX_CHECK,
    RESIDENT_BLOCKS,
    THREADS,
    WIDEST,
    GpuFamily,
    Pivot,
    every_variant,
    variant_of,
)
from jittensor_kernels.memory_views import ORIGIN, opaque
from jittensor_kernels.simplify import simplify
from tests.cuda.cases import GENERAL, ROWS, SHARED
from tests.cuda.fake.trace import SECTOR, Trace
from tests.cuda.moves import launch_of, permute, strided

pytest.importorskip("numba_cuda")
if runtime.is_simulated():
    pytest.skip("the simulator has no compiler", allow_module_level=True)

from jittensor_kernels.cuda import compiler

H100 = (9, 0)
QUANTIZING = (*ANY_SIZE, GpuFamily.QUANTIZED_WORDS)

VARIANTS = every_variant()
if not os.environ.get("JITTENSOR_TEST_ALL_PAIRS"):
    COMMON = {(1, 4, Pivot.SINGLE), (4, 2, Pivot.SINGLE), (2, 8, Pivot.SINGLE), (8, 8, Pivot.EXACT)}
    VARIANTS = [
        each
        for each in VARIANTS
        if not each.pivot
        or each.family in QUANTIZING
        or (each.itemsize, each.dst_itemsize, each.pivot) in COMMON
    ]


@pytest.fixture(
    # This scope keeps a kernel's tests together, so that only one worker compiles it.
    scope="module",
    # A kernel that converts takes seconds to compile.
    params=[pytest.param(v, marks=pytest.mark.slow) if v.pivot else v for v in VARIANTS],
    ids=lambda v: f"{v.family}-{v.itemsize}-{v.dst_itemsize}-{v.pivot}",
)
def variant(request):
    return request.param


@functools.cache
def ptx_of(variant):
    return compiler.compiled(variant, H100).ptx


def accesses(ptx, operation):
    """Return the position and width in bytes of each access of a kind, such as `ld.global`."""
    found = re.finditer(rf"{operation}(?:\.nc)?(?:\.v(\d))?\.[usbf](\d+)", ptx)
    return [(each.start(), int(each[1] or 1) * int(each[2]) // 8) for each in found]


def test_everything_stays_in_registers_with_as_many_blocks_as_planned(variant):
    ptx = ptx_of(variant)
    assert ".local" not in ptx
    _, log = compiler.assemble(ptx, H100, "-verbose")
    assert "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in log
    # An H100's multiprocessor has 65,536 registers, and 228 KiB of which each block loses 1.
    assert int(re.search(r"Used (\d+) registers", log)[1]) * THREADS * RESIDENT_BLOCKS <= 65536
    assert (MAX_SHARED_BYTES + 1024) * RESIDENT_BLOCKS <= 228 * 1024


def test_no_division_call_or_accidental_double(variant):
    ptx = ptx_of(variant)
    assert not re.search(r"\b(div(?!\.rn\.f)|rem|call)\.", ptx)
    assert "div." not in ptx or variant.family in QUANTIZING
    is_double = variant.pivot in (Pivot.DOUBLE, Pivot.EXACT)
    if not is_double and (not variant.pivot or variant.dst_itemsize < 8):
        assert ".f64" not in ptx


def test_accesses_are_as_wide_as_planned_and_read_only_loads_come_first(variant):
    ptx = ptx_of(variant)
    assert ptx.count("ld.global") == ptx.count("ld.global.nc") > 0
    if variant is INDEX_CHECK or variant.family in ANY_SIZE:
        return
    if variant.family is GpuFamily.QUANTIZED_WORDS:
        first_store = accesses(ptx, "st.global")[0][0]
        early = [width for position, width in accesses(ptx, "ld.global") if position < first_store]
        assert early.count(variant.items * variant.itemsize) >= variant.words_per_thread
        assert variant.items * variant.dst_itemsize in dict(accesses(ptx, "st.global")).values()
        return
    assert (
        max(width for _, width in accesses(ptx, "st.global"))
        == variant.items * variant.dst_itemsize
    )
    if variant.family is SHARED:
        ptx = ptx[re.search(r"bar(rier)?\.sync", ptx).end() :]
    first_store = accesses(ptx, "st.shared" if variant.family is SHARED else "st.global")[0][0]
    early = [width for position, width in accesses(ptx, "ld.global") if position < first_store]
    widths = {SHARED: WIDEST, ROWS: variant.items * variant.itemsize}
    assert early.count(widths.get(variant.family, variant.itemsize)) >= 4


def test_barriers_part_the_tables_from_the_box_and_the_box_from_its_reading(variant):
    steps = re.findall(r"st\.shared|bar(?:rier)?\.sync|ld\.shared", ptx_of(variant))
    order = "".join(step[0] for step in steps)
    assert re.fullmatch("s+b(l+s+)+bl+" if variant.family is SHARED else "", order)


def test_the_kernel_has_the_name_and_the_parameter_that_the_launcher_uses(variant):
    code = compiler.compiled(variant, H100)
    assert f"\0{code.name}\0".encode() in code.cubin
    assert f"{code.name}(.param .align 16 .b8 arguments[{8 * SLOTS}])" in code.ptx


def traced(move):
    launch, move = launch_of(move), simplify(move)
    return launch, Trace(ptx_of(launch.variant), launch, move.src_offset, move.dst_offset)


@pytest.mark.usefixtures("small_moves_in_boxes")
@pytest.mark.parametrize("case", EVERYDAY + TTC57, ids=lambda case: case.name)
def test_workloads_use_their_sectors_and_are_not_bound_by_bank_conflicts(case):
    """An H100 delivers 6 bytes a cycle to a multiprocessor, and its shared memory serves 128."""
    move = permute(case.shape, case.dims, np.dtype(case.dtype).itemsize)
    launch, trace = traced(move)
    written = trace.moved["st.global"]
    assert written >= 4 * trace.count["st.global"]
    assert written >= 0.65 * SECTOR * trace.cost["st.global"]
    if launch.variant.family is ROWS:
        assert (written, launch.shared_bytes) == (WIDEST * trace.count["st.global"], 0)
        return
    assert launch.variant.family is SHARED
    assert written >= 0.65 * SECTOR * trace.cost["ld.global"]
    assert written >= 10 * trace.cost["ld.shared"]
    assert written * launch.blocks <= 1.07 * move.size * move.itemsize, "boxes overlap"


ODD_MOVES = {
    "copy": lambda n: strided([(10**7 + 1, n, n)], n, src=n),
    "crop": lambda n: strided([(1001, 1919 * n, 1001 * n), (1001, n, n)], n, src=n),
    "flip": lambda n: strided([(1001, 1001 * n, 1001 * n), (1001, -n, n)], n),
    "short rows": lambda n: permute((301, 303, 101), (1, 0, 2), n),
    "NCHW to NHWC": lambda n: permute((64, 255, 49), (0, 2, 1), n),
    "matrix": lambda n: permute((4097, 4099), (1, 0), n),
    "volume": lambda n: permute((257, 257, 257), (2, 1, 0), n),
    "HWC to CHW": lambda n: permute((1079, 1919, 3), (2, 0, 1), n),
    "CHW to HWC": lambda n: permute((3, 1079, 1919), (1, 2, 0), n),
    "RGB transposed": lambda n: permute((1079, 1919, 3), (1, 0, 2), n),
}
BYTES_OVER_BUDGET = {
    "matrix": 12,
    "volume": 13.5,
    "RGB transposed": 13.5,
}


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("name", ODD_MOVES)
def test_small_items_of_odd_size_take_11_instructions_a_byte(name, size):
    """That is about what an H100 has at copy speed."""
    _, trace = traced(ODD_MOVES[name](size))
    cost = trace.instructions / trace.moved["st.global"]
    if cost > 11 and size == 1 and cost <= BYTES_OVER_BUDGET.get(name, 0):
        pytest.xfail(f"{cost:.1f} instructions a byte")
    assert cost <= 11


@pytest.mark.parametrize("capability", [(7, 5), pytest.param((8, 6), marks=pytest.mark.slow)])
def test_older_gpus(capability):
    code = compiler.compiled(variant_of(SHARED, 4, 2, Pivot.SINGLE), capability)
    assert ".target sm_{}{}".format(*capability) in code.ptx
    assert code.cubin.startswith(b"\x7fELF")


def test_the_host_program_s_settings_do_not_shape_a_kernel(monkeypatch):
    variant, config = variant_of(GENERAL, 4, 4, None), compiler._numba_cuda().config
    usual = len(ptx_of(variant).splitlines())
    monkeypatch.setattr(config, "FORCE_CUDA_CC", (7, 5))
    monkeypatch.setattr(config, "OPT", 0)
    ptx = compiler.to_ptx(variant, H100)
    assert ".target sm_90" in ptx
    assert (len(ptx.splitlines()), config.FORCE_CUDA_CC) == (usual, (7, 5))


def test_a_cache_entry_is_named_for_its_compilers(tmp_path, monkeypatch):
    ptx, version = ptx_of(INDEX_CHECK), compiler.importlib.metadata.version
    monkeypatch.setenv("JITTENSOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "to_ptx", lambda *_: ptx)
    monkeypatch.setattr(compiler, "_toolchain", compiler._toolchain.__wrapped__)
    changes = [
        lambda: None,
        lambda: monkeypatch.setenv("NUMBA_OPT", "1"),
        lambda: monkeypatch.setattr(compiler.nvvm, "version", lambda: (99, 0)),
        lambda: monkeypatch.setattr(
            "importlib.metadata.version", lambda name: "9" if name == "numba" else version(name)
        ),
    ]
    for entries, change in enumerate(changes, 1):
        change()
        compiler.compiled(INDEX_CHECK, H100)
        assert len(list(tmp_path.iterdir())) == entries


def test_a_cached_kernel_is_not_compiled_again_unless_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("JITTENSOR_CACHE_DIR", str(tmp_path))
    kernel = compiler.compiled(INDEX_CHECK, H100)
    compiles = []
    monkeypatch.setattr(compiler, "to_ptx", lambda *_: compiles.append(1) or kernel.ptx)
    assert (compiler.compiled(INDEX_CHECK, H100), compiles) == (kernel, [])
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert (compiler.compiled(INDEX_CHECK, H100), compiles) == (kernel, [1])


def test_a_compile_does_not_keep_its_caller_s_arrays_alive(tmp_path, monkeypatch):
    monkeypatch.setenv("JITTENSOR_CACHE_DIR", str(tmp_path))

    def caller(array):
        compiler.compiled(INDEX_CHECK, H100)
        return weakref.ref(array)

    gc.disable()
    try:
        alive = caller(np.empty(1))
        assert alive() is None
    finally:
        gc.enable()


def code_of_function(function, *dtypes):
    inputs = tuple([opaque(ORIGIN, (1,), (0,), np.dtype(each)) for each in dtypes])
    return compiler.compiled(_kernel(function, inputs, (), None, cuda_device(0))._variant, H100)


@pytest.mark.slow
def test_a_user_s_function_is_inlined_between_one_access_of_each_array():
    ptx, cubin = code_of_function(lambda a, b: (a * np.float32(b), b > 3), "f4", "u1")
    assert cubin
    assert sorted(width for _, width in accesses(ptx, r"ld\.global")) == [1, 4]
    assert sorted(width for _, width in accesses(ptx, r"st\.global")) == [1, 4]
    assert not re.search(r"\.local|\bcall\b", ptx)


@pytest.mark.slow
def test_a_user_s_function_may_have_a_table_and_call_the_maths_library():
    table = np.linspace(0, 1, 256)
    ptx, cubin = code_of_function(lambda at, v: table[at] * math.sin(v) + math.exp(v), "u1", "f8")
    assert cubin
    assert accesses(ptx, r"ld\.const") != []
    assert not re.search(r"ld\.const[^;]*arguments", ptx)
    with pytest.raises(DeviceError, match=r"cannot compile np\.exp"):
        code_of_function(lambda v: np.exp(v), "f8")
