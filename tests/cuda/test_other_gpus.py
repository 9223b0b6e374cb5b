"""GPUs and compilers that are older, newer or plainer than the fake driver's usual ones."""

import re
from types import SimpleNamespace

import pytest

from jittensor_kernels.backend import DeviceError
from jittensor_kernels.cuda import runtime
from tests.cuda.cases import CASES
from tests.cuda.fake.driver import HAS_POOLS, MAJOR, MINOR
from tests.cuda.fake.machine import CAPACITY
from tests.cuda.moves import check, launch_of, only

pytestmark = only("fake")

COPY = CASES["rows from an odd address"][1]


@pytest.fixture
def attributes(fake_driver, monkeypatch):
    """The attributes with which the GPU will be opened again."""
    monkeypatch.setattr(runtime, "_opened", {})
    monkeypatch.setattr(fake_driver, "attributes", dict(fake_driver.attributes))
    return fake_driver.attributes


@pytest.mark.parametrize("driver_knows_pools", [True, False])
def test_without_pools_memory_is_plain_and_outlives_its_work(
    fake_driver, attributes, driver_knows_pools
):
    attributes[HAS_POOLS] = 0
    if not driver_knows_pools:
        del attributes[HAS_POOLS]
    check(COPY)
    device = runtime.gpu(0)
    memory = device.allocate(CAPACITY * 3 // 4)
    assert memory.address in fake_driver.plain
    device.clear(memory.address, 64, runtime.LEGACY_STREAM)
    del memory
    device.allocate(CAPACITY * 3 // 4)
    device.synchronize(runtime.LEGACY_STREAM)
    assert not fake_driver.plain


def test_a_known_gpu_gets_machine_code(fake_driver, attributes):
    check(COPY)
    assert fake_driver.images[-1] == (True, (9, 0))


def test_a_gpu_newer_than_the_compiler_gets_ptx(fake_driver, attributes):
    from jittensor_kernels.cuda.compiler import known_targets

    attributes[MAJOR] = 99
    check(COPY)
    assert fake_driver.images[-1] == (False, known_targets()[-1])


def test_a_gpu_older_than_the_compiler_is_refused(attributes):
    attributes[MAJOR], attributes[MINOR] = 3, 5
    with pytest.raises(
        DeviceError, match=r"capability 3\.5, and the installed CUDA compiler needs"
    ):
        check(COPY)


@pytest.fixture
def newer_nvvm(attributes, monkeypatch):
    """NVVM writes a PTX version that nvJitLink does not know, as when PyTorch loaded an old one."""
    from jittensor_kernels.cuda import compiler

    ptx = compiler.compiled(launch_of(COPY).variant, (9, 0)).ptx
    monkeypatch.setattr(
        compiler, "to_ptx", lambda *_: re.sub(r"\.version \S+", ".version 9.9", ptx)
    )
    monkeypatch.setattr(
        compiler,
        "cache",
        SimpleNamespace(read=lambda key: None, write=lambda key, payload: None),
    )
    return compiler


def test_an_old_linker_still_gives_machine_code(fake_driver, newer_nvvm, monkeypatch):
    monkeypatch.setattr(fake_driver, "newest_ptx", 8.0)
    check(COPY)
    assert fake_driver.images[-1] == (True, (9, 0))


@pytest.fixture
def useless_linker(newer_nvvm, monkeypatch):
    add_data = newer_nvvm.nvjitlink.add_data

    def add_damaged(linker, kind, text, size, name):
        add_data(linker, kind, text.replace(b"ret;", b"foo;"), size, name)

    monkeypatch.setattr(newer_nvvm.nvjitlink, "add_data", add_damaged)


def test_the_driver_compiles_what_the_linker_cannot(fake_driver, useless_linker):
    check(COPY)
    assert fake_driver.images[-1] == (False, (9, 0))


def test_when_neither_can_the_error_has_the_versions_and_the_log(
    fake_driver, useless_linker, monkeypatch
):
    monkeypatch.setattr(fake_driver, "newest_ptx", 8.4)
    monkeypatch.setattr(fake_driver, "version", 12040)
    versions = r"driver is for CUDA 12\.4, .* NVVM 1\d\.\d+ and nvJitLink 1\d\.\d"
    with pytest.raises(DeviceError, match=rf"(?s){versions}.*Unsupported \.version 9\.9"):
        check(COPY)
