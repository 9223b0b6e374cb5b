"""Starts the new processes that some cases measure."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import jittensor as jt

TIMEOUT_SECONDS = 600


def python(*arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    """Run Python with this process's thread count, and capture its standard output."""
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"JITTENSOR_NUM_THREADS": str(jt.get_num_threads())} | variables,
        stdout=subprocess.PIPE,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )


@contextmanager
def empty_cache() -> Iterator[dict[str, str]]:
    """Give the environment variables of a process whose kernel cache is new."""
    with tempfile.TemporaryDirectory() as folder:
        yield {"JITTENSOR_CACHE_DIR": folder}
