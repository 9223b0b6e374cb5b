"""The disk cache of compiled kernels: one checksummed file for each variant.

Numba's own cache can run the wrong variant after two processes fill it at once, misses edits to
helpers, and executes a damaged entry. Here a name covers everything that shapes the code, a file
appears whole or not at all, and any failure just means compiling again.
"""

import contextlib
import functools
import hashlib
import os
from pathlib import Path

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    """Return `JITTENSOR_CACHE_DIR`, else `jittensor` in the user's cache folder."""
    if chosen := os.environ.get("JITTENSOR_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jittensor")


@functools.cache
def source_digest(backend: str = "") -> str:
    """Return a hash of the shared sources and those of one back end's folder, or of them all."""
    root = Path(__file__).parent
    paths = {*root.glob("*.py"), *(root / backend).rglob("*.py")}
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()


def read(key: str) -> bytes | None:
    """Return what was stored under `key`, or None if it is absent or damaged."""
    try:
        stored = _path(key).read_bytes()
    except OSError:
        return None
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(key, payload) else None


def write(key: str, payload: bytes) -> None:
    """Store `payload` under `key`, if the folder is writable."""
    path = _path(key)
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.write_bytes(_checksum(key, payload) + payload)
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()


def _path(key: str) -> Path:
    return cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
