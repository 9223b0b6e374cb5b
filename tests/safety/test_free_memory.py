"""What the machine and a container leave free."""

import pytest

from jittensor_kernels.cpu import quota

V1, V2 = ("4:memory:/job", "cgroup none rw,memory"), ("0::/job", "cgroup2 none rw")


@pytest.mark.parametrize(
    ("group", "system", "files", "free"),
    [
        (*V2, {"memory.max": "max"}, 8 << 20),
        (*V2, {"memory.max": "900", "memory.stat": "anon 200"}, 700),
        (*V2, {"memory.max": "900", "memory.stat": "anon 200\nfile 500\nshmem 300"}, 400),
        (*V1, {"memory.limit_in_bytes": "500"}, 500),
        (*V1, {"memory.limit_in_bytes": "500", "memory.stat": "shmem 1\ntotal_shmem 50"}, 450),
    ],
)
def test_a_containers_limit_bounds_free_memory(group, system, files, free, tmp_path, monkeypatch):
    texts = {f"groups/job/{name}": text for name, text in files.items()} | {
        "proc/meminfo": "MemTotal: 9999 kB\nMemAvailable:   8192 kB",
        "proc/self/cgroup": group,
        "proc/self/mountinfo": f"1 1 0:1 / /groups rw - {system}",
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(quota, "ROOT", tmp_path)
    assert quota.free_memory() == free
