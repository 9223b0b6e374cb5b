"""The disk cache of compiled kernels: one checksummed file for each key.

Numba's own cache can run the wrong variant after two processes fill it at once, misses edits to
helpers, and executes a damaged entry. Here a name covers everything that shapes the code, a file
appears whole or not at all, and any failure just means compiling again. An upgrade changes
every name, and the old files go once the folder is full.

An entry is machine code, so it is used only if nobody but this user and root could have written it.
"""

import contextlib
import errno
import functools
import hashlib
import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

MAX_BYTES = 64 << 20

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_OWN_NAME = r"[0-9a-f]{32}\.(kernel|[0-9a-f]{16})"
"""An entry, or the draft of one. The folder may hold other programs' files too."""

_NOT_COMPILED = {"__pycache__"}

_written = 0
"""Bytes stored since room was last made."""


def cache_folder() -> Path:
    """Return `JITTENSOR_CACHE_DIR`, else `jittensor` in the user's cache folder.

    If other users could write there, this user has a folder of their own inside it.
    """
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    # A user with no home has no cache, rather than one named "~" in the working directory.
    default = Path(caches, "jittensor") if os.path.isabs(caches) else Path(os.devnull, "jittensor")
    folder = Path(os.environ.get("JITTENSOR_CACHE_DIR") or default)
    with contextlib.suppress(OSError):
        if not _is_trusted(folder.stat()):
            return folder / f"user-{os.geteuid()}"
    return folder


def writable_folder() -> Path | None:
    """Make the cache folder, and return it if entries can be kept there."""
    folder = cache_folder()
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o755, parents=True, exist_ok=True)
        if _is_trusted(folder.stat()) and os.access(folder, os.W_OK):
            return folder
    return None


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
    """Return what was stored under `key`, or None if it is absent, damaged or not to be trusted."""
    path = _path(cache_folder(), key)
    try:
        if not _is_trusted(path.parent.stat()):
            return None
        with open(path, "rb") as file:
            # The open file is checked, since its name could be given to another meanwhile.
            stored = file.read() if _is_trusted(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # marks it as in use
    return _verified(key, stored)


def write(key: str, payload: bytes) -> None:
    """Store `payload` under `key`, if the folder is writable."""
    global _written
    if not (folder := writable_folder()):
        return
    path = _path(folder, key)
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    try:
        draft.touch(mode=0o644, exist_ok=False)
        draft.write_bytes(_checksum(key, payload) + payload)
        draft.replace(path)
        # A look at every file costs more than a write, so it is not taken each time.
        if not _written or _written + len(payload) > MAX_BYTES // 64:
            _written = 0
            _make_room(folder)
        _written += len(payload)
    except OSError:
        _remove(draft)


def read_shipped(folder: Path, key: str) -> bytes | None:
    """Like `read`, from a folder of the package, which is trusted as its sources are."""
    try:
        return _verified(key, _path(folder, key).read_bytes())
    except OSError:
        return None


def write_shipped(folder: Path, key: str, payload: bytes) -> None:
    _path(folder, key).write_bytes(_checksum(key, payload) + payload)


@contextlib.contextmanager
def locked(key: str) -> Iterator[None]:
    """Keep other processes from working on the same entry. Without a lock, each does the work."""
    with contextlib.ExitStack() as stack:
        try:
            if folder := writable_folder():
                lock = _path(folder, key).with_suffix(".lock")
                lock.touch(mode=0o600)
                stack.callback(_remove, lock)
                _wait_for_lock(stack.enter_context(open(lock, "ab")).fileno())
        except OSError as error:
            if error.errno is None:  # a signal handler's TimeoutError
                raise
        yield


def _wait_for_lock(descriptor: int) -> None:
    """The lock goes when its file is closed or its process dies, and a fork does not share it."""
    if sys.platform != "win32":
        import fcntl

        fcntl.lockf(descriptor, fcntl.LOCK_EX)
        return
    import msvcrt

    while True:
        try:
            return msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
        except OSError as error:
            if error.errno != errno.EDEADLOCK:  # It gives up so after ten seconds.
                raise


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


def _is_trusted(status: os.stat_result) -> bool:
    """Windows has no owner or mode in `stat`, and keeps a user's home private by itself."""
    if sys.platform == "win32":
        return True
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _make_room(folder: Path) -> None:
    """Keep the most recently used files that fit."""
    own = [(path, path.stat()) for path in folder.iterdir() if re.fullmatch(_OWN_NAME, path.name)]
    total = 0
    for path, status in sorted(own, key=lambda entry: -entry[1].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)


def _path(folder: Path, key: str) -> Path:
    return folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _verified(key: str, stored: bytes) -> bytes | None:
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(key, payload) else None
