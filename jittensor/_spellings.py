"""Errors for NumPy's names and keywords, which say what to write instead."""

from collections.abc import Mapping

_NAMES = {
    "concatenate": "jt.concat(arrays, dim)",
    "hstack": "jt.concat(arrays, 1)",
    "vstack": "jt.concat(arrays, 0)",
    "dstack": "jt.stack(arrays, 2)",
    "column_stack": "jt.stack(arrays, 1)",
    "ascontiguousarray": "jt.copy(x)",
    "asfortranarray": "jt.copy(x, dim_order=range(x.ndim)[::-1])",
    "astype": "jt.copy(x, dtype=dtype)",
    "copyto": "jt.copy(source, out=target)",
    "ravel": "jt.reshape(x, -1)",
    "take": "jt.index_select(x, dim, indices)",
    "take_along_axis": "jt.take_along_dim(x, indices, dim)",
    "compress": "jt.index_select(x, dim, np.flatnonzero(condition))",
}
"""The functions of `jittensor.numpy` that have another name here."""

_VIEWS = ("transpose", "permute_dims", "moveaxis", "swapaxes", "fliplr", "flipud", "broadcast_to")

_KEYWORDS = {
    "axis": "dim=",
    "axes": "dims=",
    "axis1": "dim1=",
    "axis2": "dim2=",
    "constant_values": "value=",
}
_OWN_KEYWORDS = {
    ("roll", "axis"): "dims=",
    ("copy", "order"): "dim_order=, which for order='F' is range(x.ndim)[::-1]",
    ("reshape", "order"): "jt.reshape(x.T, shape[::-1]).T for order='F'",
}


def name_error(name: str) -> AttributeError:
    message = f"module 'jittensor' has no attribute {name!r}"
    if name in _NAMES:
        message += f": use {_NAMES[name]}, or jittensor.numpy.{name} with NumPy's arguments"
    elif name in _VIEWS:
        message += f": use jt.copy(np.{name}(x, ...)), which copies any view of NumPy's"
    return AttributeError(message)


def keyword_error(function: str, unknown: Mapping[str, object]) -> TypeError:
    """Where NumPy's keyword stands for a required parameter, Python itself names ours."""
    keyword = next(iter(unknown))
    message = f"{function}() got an unexpected keyword argument {keyword!r}"
    if advice := _OWN_KEYWORDS.get((function, keyword)) or _KEYWORDS.get(keyword):
        message += f": use {advice}. jittensor.numpy takes NumPy's arguments"
    return TypeError(message)
