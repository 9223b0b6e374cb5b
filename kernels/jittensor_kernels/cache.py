"""The disk cache of compiled kernels: one checksummed file for each variant.

Numba's own cache can run the wrong variant after two processes fill it at once, misses edits to
helpers, and executes a damaged entry. Here a name covers everything that shapes the code, a file
appears whole or not at all, and any failure just means compiling again. An upgrade changes
every name, and the old files go once the folder is full.
"""

import contextlib
import functools
import hashlib
import os
import re
from pathlib import Path

MAX_BYTES = 64 << 20

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_OWN_NAME = r"[0-9a-f]{32}\.(kernel|[0-9a-f]{16})"
"""An entry, or the draft of one. The folder may hold other programs' files too."""

_NOT_COMPILED = {"__pycache__", "paging"}

_written = 0
"""Bytes stored since room was last made."""


def cache_folder() -> Path:
    """Return `JITTENSOR_CACHE_DIR`, else `jittensor` in the user's cache folder."""
    if chosen := os.environ.get("JITTENSOR_CACHE_DIR"):
        return Path(chosen)
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    # A user with no home has no cache, rather than one named "~" in the working directory.
    return Path(caches, "jittensor") if os.path.isabs(caches) else Path(os.devnull)


def has_sources() -> bool:
    """Return whether our sources are files, which they are not in most frozen programs."""
    return os.path.isfile(os.path.join(os.path.dirname(__file__), "cache.py"))


@functools.cache
def source_digest(backend: str) -> str:
    """Return a hash of the shared sources and those of one back end's folder."""
    if not has_sources():  # It cannot tell its own kernels from another release's.
        return os.urandom(32).hex()
    root, digest = os.path.dirname(__file__), hashlib.sha256()
    for folder, folders, names in os.walk(root):
        folders[:] = [backend, "entry"] if folder == root else sorted({*folders} - _NOT_COMPILED)
        for name in sorted(name for name in names if name.endswith(".py")):
            with open(os.path.join(folder, name), "rb", buffering=0) as source:
                digest.update(source.read())
    return digest.hexdigest()


def read(key: str) -> bytes | None:
    """Return what was stored under `key`, or None if it is absent or damaged."""
    path = _path(key)
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # marks it as in use
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(key, payload) else None


def write(key: str, payload: bytes) -> None:
    """Store `payload` under `key`, if the folder is writable."""
    global _written
    path = _path(key)
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    try:
        path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        draft.write_bytes(_checksum(key, payload) + payload)
        draft.replace(path)
        # A look at every file costs more than a write, so it is not taken each time.
        if not _written or _written + len(payload) > MAX_BYTES // 64:
            _written = 0
            _make_room(path.parent)
        _written += len(payload)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()


def _make_room(folder: Path) -> None:
    """Keep the most recently used files that fit."""
    own = [(path, path.stat()) for path in folder.iterdir() if re.fullmatch(_OWN_NAME, path.name)]
    total = 0
    for path, status in sorted(own, key=lambda entry: -entry[1].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)


def _path(key: str) -> Path:
    return cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
