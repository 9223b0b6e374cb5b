"""The disk cache of kernels: shared, damaged, unusable and out of date."""

import os
import sys
from pathlib import Path

import pytest

from jittensor_kernels import cache
from jittensor_kernels.cpu.compiler import store
from jittensor_kernels.cpu.host import InstructionLevel, host, host_at
from tests.safety import caches
from tests.safety.processes import finish, run, start
from tests.tools.checkout import output_of

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")

COUNT_STORED = """
from jittensor_kernels.cpu.compiler import store
from jittensor_kernels.cpu.host import host
print(len(store.stored(host())))
"""


@pytest.fixture
def cold(tmp_path):
    return caches.cold(tmp_path)


def test_processes_that_start_together_compile_once_between_them(cold):
    processes = [start("reports_compiling", **cold) for _ in range(3)]
    assert sorted(map(finish, processes)) == ["cached", "cached", "compiled"]
    assert [path.suffix for path in Path(cold["JITTENSOR_CACHE_DIR"]).iterdir()] == [".kernel"]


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


def test_another_keys_entry_is_a_miss(tmp_path, monkeypatch):
    monkeypatch.setenv("JITTENSOR_CACHE_DIR", str(tmp_path))
    cache.write("other", b"machine code")
    cache._path(tmp_path, "other").rename(cache._path(tmp_path, "key"))
    assert cache.read("key") is None


@pytest.mark.parametrize("mode", [0o777, 0o1777, 0o775])
@pytest.mark.parametrize("what", ["folder", "entry"])
def test_an_entry_that_others_could_write_is_not_used(what, mode, tmp_path, monkeypatch):
    monkeypatch.setenv("JITTENSOR_CACHE_DIR", str(tmp_path))
    cache.write("key", b"planted")
    (tmp_path if what == "folder" else cache._path(tmp_path, "key")).chmod(mode)
    assert cache.read("key") is None
    before = os.umask(0)
    try:
        cache.write("key", b"our own")
    finally:
        os.umask(before)
    assert cache.read("key") == b"our own"


@pytest.mark.parametrize(("owner", "is_used"), [(0, True), (1000, True), (1001, False)])
def test_an_entry_must_belong_to_this_user_or_root(owner, is_used, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert cache._is_trusted(os.stat_result((0o644, 0, 0, 1, owner, *[0] * 5))) == is_used


def test_shipped_kernels_need_no_cache_and_never_outlive_an_edit(cold, tmp_path):
    """Permissions do not bind root. So the home is a file, and the install is checked after."""
    package, home = tmp_path / "site" / "jittensor_kernels", tmp_path / "home"
    (shipped := package / "cpu" / "compiler" / store.SHIPPED.name).mkdir()
    store.ship(host(), shipped)
    home.touch()
    options = cold | {"HOME": str(home), "XDG_CACHE_HOME": "", "JITTENSOR_CACHE_DIR": ""}
    before = sorted(tmp_path.rglob("*"))
    assert run("reports_compiling", **options, PYTHONDONTWRITEBYTECODE=1) == "cached"
    assert sorted(tmp_path.rglob("*")) == before

    for helper in package / "cpu" / "emit.py", package / "entry" / "native" / "run.py":
        status, text = helper.stat(), helper.read_text()
        helper.write_text(text.replace('"""', "'''", 2))
        os.utime(helper, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert output_of("-c", COUNT_STORED, **cold) == "0\n"
        helper.write_text(text)


@pytest.mark.skipif(sys.platform != "linux", reason="it gives up root's rights as Linux does")
def test_a_cache_that_its_user_can_only_read(cold):
    folder = Path(cold["JITTENSOR_CACHE_DIR"])
    before = sorted(folder.iterdir())
    for path in *before, folder:
        path.chmod(0o555)
    outcomes = [run("without_privileges", dtype, **cold) for dtype in ("u1", "u4")]
    assert outcomes == ["cached", "compiled"]
    assert sorted(folder.iterdir()) == before


def test_an_entry_is_named_by_the_level_and_the_system_but_not_the_caches():
    here = host()._replace(triple="x86_64-unknown-linux-gnu")
    assert store._key(here) == store._key(here._replace(l2_bytes=1, l3_bytes=2))
    assert store._key(here) == store._key(here._replace(triple="x86_64-conda-linux-gnu"))
    assert store._key(here) != store._key(here._replace(triple="x86_64-pc-windows-msvc"))
    assert len({store._key(host_at(level)) for level in InstructionLevel}) == 5


def test_a_user_with_no_home_leaves_nothing_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    for name in "JITTENSOR_CACHE_DIR", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    cache.write("key", b"machine code")
    assert cache.read("key") is None
    assert not list(tmp_path.iterdir())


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
