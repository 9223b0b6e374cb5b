"""Starts the new processes that some cases measure."""

import os
import subprocess
import sys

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
