"""What the library makes of the machine: its instruction level, caches and share of the CPUs."""

import os

import pytest

from jittensor_kernels.cpu import host, quota
from jittensor_kernels.cpu.host import InstructionLevel, host_at, x86_level
from jittensor_kernels.cpu.threads import count

SSE2, AVX2, AVX512, VBMI, NEON = InstructionLevel
HASWELL, SKYLAKE, ICELAKE = (set(host_at(level).features) for level in (AVX2, AVX512, VBMI))

VERSION_1 = "37 36 0:33 {} /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct"
CPUSET = "39 36 0:35 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset"
VERSION_2 = "46 36 0:42 / /sys/fs/cgroup rw,nosuid - cgroup2 cgroup2 rw"
PERIOD = {"cpu,cpuacct/cpu.cfs_period_us": "100000"}
CONTAINERS = {
    "v2": ("0::/", VERSION_2, {"cpu.max": "200000 100000"}, 2),
    "v2, a fraction": ("0::/", VERSION_2, {"cpu.max": "25000 10000"}, 3),
    "v2, under one": ("0::/", VERSION_2, {"cpu.max": "1000 100000"}, 1),
    "v2, none": ("0::/", VERSION_2, {"cpu.max": "max 100000"}, 64),
    "v2, above the CPUs": ("0::/", VERSION_2, {"cpu.max": "9000000 100000"}, 64),
    "v2, on a parent": (
        "0::/pods/pod:1",
        VERSION_2,
        {"pods/cpu.max": "400000 100000", "pods/pod:1/cpu.max": "800000 100000"},
        4,
    ),
    "v1, mounted as the top": (
        "4:cpu,cpuacct:/docker/ab\n3:cpuset:/\n0::/",
        f"{CPUSET}\n{VERSION_1.format('/docker/ab')}",
        PERIOD | {"cpu,cpuacct/cpu.cfs_quota_us": "200000"},
        2,
    ),
    "v1, none": (
        "4:cpu,cpuacct:/",
        VERSION_1.format("/"),
        PERIOD | {"cpu,cpuacct/cpu.cfs_quota_us": "-1"},
        64,
    ),
    "no groups": ("", "", {}, 64),
}


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Return a function that puts the process in a control group of a machine with 64 CPUs."""
    monkeypatch.setattr(quota, "ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in "_count", "_default":
        monkeypatch.setattr(count, name, None)
    for name in "JITTENSOR_NUM_THREADS", "OMP_NUM_THREADS":
        monkeypatch.delenv(name, raising=False)

    def enter(groups, mounts, files):
        files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        if groups:
            files |= {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    return enter


@pytest.mark.skipif(os.name != "posix", reason="a folder's name has a colon")
@pytest.mark.parametrize("name", CONTAINERS)
def test_the_default_thread_count_follows_a_quota(name, container):
    *group, expected = CONTAINERS[name]
    container(*group)
    assert count.get_num_threads() == expected


@pytest.mark.parametrize("variable", ["JITTENSOR_NUM_THREADS", "OMP_NUM_THREADS"])
def test_a_setting_wins_over_a_quota(variable, container, monkeypatch):
    container(*CONTAINERS["v2"][:3])
    monkeypatch.setenv(variable, "7")
    assert count.get_num_threads() == 7
    count.set_num_threads(9)
    assert count.allowed_threads() == 9


@pytest.mark.parametrize(
    ("features", "settings", "level"),
    [
        ({"sse2", "avx"}, {}, SSE2),
        (HASWELL | {"sha", "sse4a"}, {}, AVX2),
        (HASWELL - {"bmi2"}, {}, SSE2),
        (HASWELL | {"avx512f", "avx512cd"}, {}, AVX2),
        (SKYLAKE, {}, AVX512),
        (ICELAKE, {}, VBMI),
        (ICELAKE, {"CPU_NAME": "generic"}, SSE2),
        (ICELAKE, {"ENABLE_AVX": "0"}, SSE2),
        (ICELAKE, {"CPU_NAME": "x86-64", "CPU_FEATURES": "+sse2"}, SSE2),
        (ICELAKE, {"CPU_NAME": "haswell", "CPU_FEATURES": "+avx,+avx2,-avx512bw"}, AVX2),
        (HASWELL, {"CPU_FEATURES": "+avx2,+avx512bw"}, AVX2),
    ],
)
def test_the_level_is_the_best_that_runs_and_is_allowed(features, settings, level, monkeypatch):
    for name in "CPU_NAME", "CPU_FEATURES", "ENABLE_AVX":
        monkeypatch.delenv(f"NUMBA_{name}", raising=False)
    for name, value in settings.items():
        monkeypatch.setenv(f"NUMBA_{name}", value)
    assert x86_level(features) is level


def test_every_level_is_a_target_of_its_own():
    assert [host_at(level).level for level in InstructionLevel] == list(InstructionLevel)
    assert [host_at(level).vector_bytes for level in InstructionLevel] == [16, 32, 64, 64, 16]
    assert not host_at(NEON).is_x86
    assert host.host() == host_at(host.host().level)


@pytest.mark.parametrize(
    ("reported", "caches"),
    [
        (
            {"perflevel0.l2cachesize": 12 << 20, "perflevel0.cpusperl2": 4, "l2cachesize": 4 << 20},
            (3 << 20, 12 << 20),
        ),
        ({"l2cachesize": 256 << 10, "l3cachesize": 12 << 20}, (256 << 10, 12 << 20)),
    ],
    ids=["apple", "intel"],
)
def test_macos_says_how_large_its_caches_are(reported, caches, monkeypatch):
    reported = reported | {"cachelinesize": 128}
    monkeypatch.setattr(host, "_sysctl", lambda name: reported.get(name.removeprefix("hw."), 0))
    assert host._macos_caches() == (*caches, 128)
