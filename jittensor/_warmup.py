"""Compiles the common kernels ahead of their first use."""

import numpy as np

from jittensor._functions import copy, flip, index_select, normalize, pad, permute, select

MOVED_DTYPES = ("uint8", "float16", "float32", "float64")
IMAGE_DTYPES = ("uint8", "float32")
WIDTH = 256


def warmup() -> None:
    """Compile the common CPU kernels now, so that later calls do not wait for the compiler.

    It covers copies and transposes of 1- to 8-byte items, the usual changes to uint8 and float32
    images, and conversion between float32 and float16. With an empty kernel cache it takes some
    tens of seconds; after that, in any process, it only loads them. Other kernels are compiled
    when first needed.
    """
    from jittensor_kernels.cpu.host import host

    # The kernel depends on whether the data fits in L2, in L3 or in neither.
    cpu = host()
    for nbytes in (cpu.l2_bytes // 8, cpu.l2_bytes, cpu.l3_bytes // 2):
        rows = max(1, nbytes // (64 * WIDTH)) * 64
        for dtype in MOVED_DTYPES:
            _move_matrix(rows // np.dtype(dtype).itemsize, dtype)
        for dtype in IMAGE_DTYPES:
            _move_image(rows // (2 * np.dtype(dtype).itemsize), dtype)


def _move_matrix(rows: int, dtype: str) -> None:
    matrix = np.zeros((rows, WIDTH), dtype)
    copy(matrix)
    permute(matrix, (1, 0))
    permute(matrix[64:], (1, 0))  # Rows of the result that are not a power of two apart.
    permute(matrix[1:], (1, 0))  # Rows of the result that are not whole cache lines.
    permute(matrix[:3, :4], (1, 0))
    index_select(matrix, 0, np.arange(rows))
    pad(matrix, 1)
    if other := {"float16": "float32", "float32": "float16"}.get(dtype):
        copy(matrix, dtype=other)


def _move_image(rows: int, dtype: str) -> None:
    image = np.zeros((rows, WIDTH, 3), dtype)
    permute(permute(image, (2, 0, 1)), (1, 2, 0))
    permute(image.reshape(-1, 3)[64:], (1, 0))
    select(image, -1, 0)
    flip(image, -1)
    if dtype == "uint8":
        for swap_rb in (False, True):
            normalize(image, "CHW", source="HWC", mean=(1, 2, 3), std=(1, 2, 3), swap_rb=swap_rb)
