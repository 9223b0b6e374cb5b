"""NumPy, with the functions that copy running in jittensor's kernels.

`import jittensor.numpy as np` is the only edit that a script needs. The functions keep NumPy's
signatures, results and errors, and every other name is NumPy's own.

Examples
--------
>>> import jittensor.numpy as np
>>> np.concatenate([np.eye(2).T, np.ones((2, 1))], axis=1)
array([[1., 0., 1.],
       [0., 1., 1.]])
"""

import numpy as _numpy

from jittensor.numpy._copies import (
    ascontiguousarray,
    asfortranarray,
    astype,
    copy,
    copyto,
    ravel,
    reshape,
)
from jittensor.numpy._joins import column_stack, concatenate, dstack, hstack, stack, vstack
from jittensor.numpy._repeats import pad, repeat, roll, tile
from jittensor.numpy._takes import compress, take, take_along_axis

concat = concatenate

__all__ = list(_numpy.__all__)


def __getattr__(name: str) -> object:
    return globals().setdefault(name, getattr(_numpy, name))


def __dir__() -> list[str]:
    return dir(_numpy)
