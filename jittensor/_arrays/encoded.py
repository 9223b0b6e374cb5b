"""Arrays whose indexing decodes what they store, as a FITS table's does. Kernels would not."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PLAIN_INDEXING = {kind.__getitem__ for kind in (np.ndarray, np.memmap, np.recarray, np.matrix)}


def check_not_encoded(x: Any, stored: NDArray[Any]) -> None:
    """Refuse `x` if indexing it gives other values than `stored`, which is its memory."""
    indexing = getattr(type(x), "__getitem__", None)
    if indexing is None or indexing in _PLAIN_INDEXING or not stored.size:
        return
    is_encoded = False
    # An object that cannot be indexed in these ways says nothing against its memory.
    with contextlib.suppress(Exception):
        if stored.dtype.names:
            is_encoded = not all(_is_same(x[name], stored[name]) for name in stored.dtype.names)
        elif stored.dtype.kind in "biufc":
            positions = {0, stored.size // 2, stored.size - 1}
            keys = [tuple(map(int, np.unravel_index(n, stored.shape))) for n in positions]
            is_encoded = not all(_is_same_item(x[key], stored[key]) for key in keys)
    if is_encoded:
        raise TypeError(
            f"a {type(x).__name__} decodes its values when it is indexed, so its memory holds "
            "other numbers: pass a plain array of the values, such as one column at a time"
        )


def _is_same(column: Any, stored: NDArray[Any]) -> bool:
    column = np.asarray(column)
    if column.dtype.kind in "SU" and stored.dtype.kind in "SU":
        text, stored_text = (np.strings.rstrip(each.astype(str)) for each in (column, stored))
        return np.array_equal(text, stored_text)
    if column.dtype != stored.dtype:
        return False
    return np.may_share_memory(column, stored) or column.tobytes() == stored.tobytes()


def _is_same_item(item: Any, stored: Any) -> bool:
    item = np.asarray(item)
    if item.size != 1 or item.dtype.hasobject:
        return True
    # Python's integers have no sign in their type.
    is_alike = item.dtype.kind.replace("u", "i") == stored.dtype.kind.replace("u", "i")
    return is_alike and np.array_equal(item.reshape(()), stored, equal_nan=True)
