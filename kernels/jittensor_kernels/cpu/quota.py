"""A container's share of the CPUs and of memory."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

ROOT = Path("/")


def cpu_quota() -> int | None:
    """Return the tightest quota of our control group and those above it, in CPUs, rounded up.

    Threads beyond it get the whole process suspended in turns.
    """
    quotas = []
    for folder in _group_folders("cpu"):
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            with contextlib.suppress(OSError):
                allowed, period = " ".join((folder / name).read_text() for name in names).split()
                if allowed.isdecimal():  # not "max" or -1
                    quotas.append(-(-int(allowed) // int(period)))
    return min(quotas, default=None)


def free_memory() -> int:
    """Return how many more bytes Linux could give us, and elsewhere 0.

    Cached files count as free. Shared memory and tmpfs do not, since they have no disk to go to.
    """
    rooms = [1024 * _figure(ROOT / "proc/meminfo", r"^MemAvailable: +(\d+)")]
    for folder in _group_folders("memory"):
        for name in "memory.max", "memory.high", "memory.limit_in_bytes":
            if limit := _figure(folder / name, r"^(\d+)"):
                stat = folder / "memory.stat"
                private = _figure(stat, r"^(?:anon|total_rss) (\d+)")
                shared = _figure(stat, r"^total_shmem (\d+)") or _figure(stat, r"^shmem (\d+)")
                rooms.append(limit - private - shared)
    return max(0, min(rooms))


def _figure(path: Path, pattern: str) -> int:
    """Return a number from one of the system's files, or 0 if there is none."""
    with contextlib.suppress(OSError):
        if found := re.search(pattern, path.read_text(), re.MULTILINE):
            return int(found[1])
    return 0


def _group_folders(controller: str) -> Iterator[Path]:
    """Yield the folders of each group that we are in, in versions 1 and 2 of cgroups."""
    try:
        groups, mounts = (
            (ROOT / "proc/self" / name).read_text(errors="replace").splitlines()
            for name in ("cgroup", "mountinfo")
        )
    except OSError:
        return
    paths = {}
    for _, controllers, path in (line.split(":", 2) for line in groups):
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for fields in (line.split(" ") for line in mounts if " - cgroup" in line):
        top, mounted_at, system, options = fields[3], fields[4], fields[-3], fields[-1]
        if system in paths and (system == "cgroup2" or controller in options.split(",")):
            own = paths[system]
            # A container often has its own group mounted as the top one.
            below = own.relative_to(top) if own.is_relative_to(top) else PurePosixPath()
            for part in below, *below.parents:
                yield ROOT / mounted_at.lstrip("/") / part
