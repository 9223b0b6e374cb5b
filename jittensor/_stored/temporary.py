"""Temporary files. They are in `TMPDIR` and have no name, so even a crash removes them."""

import math
import mmap
import os
import sys
from io import FileIO

import numpy as np

from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._geometry.views import View
from jittensor_kernels.forks import loading


def temporary_file(nbytes: int) -> FileIO:
    """Return a file with room for so many bytes, or raise at once if the disk has none."""
    with loading():
        import tempfile

    # Without `dir`, Python would keep to the folder that it found first.
    file = tempfile.TemporaryFile(buffering=0, dir=os.environ.get("TMPDIR") or None)  # noqa: SIM115
    try:
        if sys.platform == "linux":
            os.posix_fallocate(file.fileno(), 0, nbytes)
    except BaseException:
        file.close()
        raise
    return file


def temporary_array(shape: Shape, dtype: DType) -> View:
    nbytes = math.prod(shape) * dtype.itemsize
    with temporary_file(nbytes) as file:
        return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), nbytes))
