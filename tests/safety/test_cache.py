"""The disk cache of kernels: shared, damaged, unusable and out of date."""

import os
import shutil
import sys
from importlib import metadata

import pytest

from jittensor_kernels import cache
from jittensor_kernels.cpu.catalogue import catalogue
from jittensor_kernels.cpu.compiler import supply
from jittensor_kernels.cpu.host import InstructionLevel, host, host_at
from tests.safety.caches import TRANSPOSING, entry_of, lacking
from tests.safety.processes import finish, run, start
from tests.tools.checkout import ROOT, copy_packages

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A cache that four processes completed at once, each in its own order."""
    folder, dtypes = lacking(tmp_path_factory.mktemp("kernels"), TRANSPOSING), ["u2", "u4", "u8"]
    orders = [dtypes, dtypes[::-1], dtypes[1:], dtypes[2:]]
    processes = [start("transposes", *order, JITTENSOR_CACHE_DIR=folder) for order in orders]
    for process in processes:
        finish(process)
    return folder


@pytest.fixture
def folder(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


@pytest.fixture
def install(tmp_path):
    """A copy of the packages, and the options that run a scenario on it."""
    site = copy_packages(tmp_path / "site")
    return {"cwd": site, "PYTHONPATH": ROOT, "PYTHONDONTWRITEBYTECODE": 1}


def test_cold_processes_leave_a_cache_that_needs_no_numba(filled):
    assert run("reports_compiling", "u2", "u4", "u8", JITTENSOR_CACHE_DIR=filled) == "cached"
    assert {path.suffix for path in filled.iterdir()} == {".kernel"}


def test_damaged_entries_are_compiled_again_and_mended(folder):
    names = [entry_of(kernel).name for kernel in catalogue(host()) if kernel.module == TRANSPOSING]
    paths = [folder / name for name in names if (folder / name).exists()]
    contents = [path.read_bytes() for path in paths]
    for path, other in zip(paths, contents[1:] + contents[:1], strict=True):
        path.write_bytes(other)  # sound code, but another kernel's
    outcomes = [run("reports_compiling", JITTENSOR_CACHE_DIR=folder) for _ in range(2)]
    assert outcomes == ["compiled", "cached"]


def test_any_damage_is_a_miss(tmp_path, monkeypatch):
    monkeypatch.setenv("JITTENSOR_CACHE_DIR", str(tmp_path))
    cache.write("key", b"machine code")
    assert cache.read("key") == b"machine code"
    (path,) = tmp_path.iterdir()
    sound = path.read_bytes()
    for at, byte in enumerate(sound):
        for damaged in sound[:at], sound[:at] + bytes([byte ^ 1]) + sound[at + 1 :], sound + b"\0":
            path.write_bytes(damaged)
            assert cache.read("key") is None
    path.unlink()
    path.mkdir()
    cache.write("key", b"machine code")
    assert cache.read("key") is None
    assert list(tmp_path.iterdir()) == [path]


def test_a_read_only_install_with_no_writable_home(install, tmp_path):
    """Permissions do not bind root. So the home is a file, and the install is checked after."""
    home = tmp_path / "home"
    home.touch()
    before = sorted(tmp_path.rglob("*"))
    options = install | {"HOME": home, "XDG_CACHE_HOME": "", "JITTENSOR_CACHE_DIR": ""}
    assert run("reports_compiling", **options) == "compiled"
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.skipif(sys.platform != "linux", reason="it gives up root's rights as Linux does")
def test_a_cache_that_its_user_can_only_read(folder):
    before = sorted(folder.iterdir())
    for path in *before, folder:
        path.chmod(0o555)
    outcomes = [
        run("without_privileges", dtype, JITTENSOR_CACHE_DIR=folder) for dtype in ("u4", "u1")
    ]
    assert outcomes == ["cached", "compiled"]
    assert sorted(folder.iterdir()) == before


def test_an_entry_is_named_by_the_level_and_the_toolchain_but_not_the_caches():
    kernel, here = catalogue(host())[0], host()
    assert supply._key(kernel, here) == supply._key(kernel, here._replace(l2_bytes=1, l3_bytes=2))
    assert len({supply._key(kernel, host_at(level)) for level in InstructionLevel}) == 5
    for package in "numba", "llvmlite":
        assert f" {metadata.version(package)}" in supply._key(kernel, here)


def test_a_user_with_no_home_leaves_nothing_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    for name in "JITTENSOR_CACHE_DIR", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    cache.write("key", b"machine code")
    assert cache.read("key") is None
    assert not list(tmp_path.iterdir())


def test_an_upgrade_runs_no_old_kernel(install, folder):
    assert run("reports_compiling", **install, JITTENSOR_CACHE_DIR=folder) == "cached"
    helper = install["cwd"] / "jittensor_kernels" / "cpu" / "native" / "emit.py"
    status = helper.stat()
    helper.write_text(helper.read_text().replace('"""', "'''", 2))
    os.utime(helper, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert run("reports_compiling", **install, JITTENSOR_CACHE_DIR=folder) == "compiled"
    assert run("reports_compiling", JITTENSOR_CACHE_DIR=folder) == "cached"


def test_a_full_cache_drops_its_own_least_used_files(tmp_path, monkeypatch):
    monkeypatch.setenv("JITTENSOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 3500)
    foreign, draft = tmp_path / "notes.kernel", tmp_path / f"{'0' * 32}.{'1' * 16}"
    for path in foreign, draft:
        path.write_bytes(bytes(1000))
    for release in range(10):
        for path in tmp_path.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 60))
        if not cache.read("in use"):
            assert release == 0
            cache.write("in use", bytes(1000))
        cache.write(f"release {release}", bytes(1000))
    assert [release for release in range(10) if cache.read(f"release {release}")] == [8, 9]
    assert len(list(tmp_path.iterdir())) == 4
    assert foreign.exists()
