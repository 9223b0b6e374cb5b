"""`scale` and `bias`: their values are run-time operands, and only their extent shapes a job."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jittensor._arrays.transfer import host_values
from jittensor._checks import brief, integer
from jittensor._dtypes import is_number

Values = float | NDArray[np.float64]

_KEY_TYPES = {int, float, type(None)}


class Scaling(NamedTuple):
    """There are `length` coefficients along axis `dim`, or a single one if it is None."""

    dim: int | str | None = None
    length: int | None = None


class Coefficients(NamedTuple):
    scale: Values
    bias: Values
    scaling: Scaling

    def table(self, rows: int, arithmetic: str) -> NDArray[Any]:
        """Return (scale, bias) pairs. Rows past the given ones belong to block padding."""
        pairs = np.zeros((max(rows, self.scaling.length or 0), 2), arithmetic)
        given = pairs[: self.scaling.length]
        given[:, 0], given[:, 1] = self.scale, self.bias
        return pairs


def coefficients(scale: Any, bias: Any, scale_dim: Any) -> Coefficients | None:
    if scale is None and bias is None:
        if scale_dim is not None:
            raise ValueError(f"scale_dim={brief(scale_dim)} needs scale= or bias=")
        return None
    scale = 1.0 if scale is None else real_values(scale, "scale")
    # Adding -0.0 changes nothing, not even the sign of a zero.
    bias = -0.0 if bias is None else real_values(bias, "bias")
    length = shared_length(scale, bias, "scale and bias")
    if scale_dim is None:
        if length is not None:
            raise ValueError(
                f"a scale or bias of {length} values needs scale_dim=, the input's axis that "
                "they lie along"
            )
    elif not isinstance(scale_dim, str):
        scale_dim = integer(scale_dim, "scale_dim")
    return Coefficients(scale, bias, Scaling(scale_dim, length))


def normalization(mean: Any, std: Any, value_range: Any, swap_rb: bool) -> Coefficients:
    """Return `((x - lo) / (hi - lo) - mean) / std` as a scale and bias of the input's channels."""
    arguments = [tuple(each) if type(each) is list else each for each in (mean, std, value_range)]
    # Only Python's own numbers make a key: an array may change between calls.
    is_key = all(
        {*map(type, each if type(each) is tuple else (each,))} <= _KEY_TYPES for each in arguments
    )
    return (_normalization if is_key else _normalization.__wrapped__)(*arguments, swap_rb)


@functools.lru_cache(maxsize=32)
def _normalization(mean: Any, std: Any, value_range: Any, swap_rb: bool) -> Coefficients:
    low, high = (0.0, 255.0) if value_range is None else _as_range(value_range)
    mean, std = _per_channel(mean, "mean"), _per_channel(std, "std")
    length = shared_length(mean, std, "mean and std")
    if 0 in np.ravel(std).tolist():
        raise ValueError(f"std must not be 0, and is {np.asarray(std).tolist()}")
    scale, bias = 1 / ((high - low) * std), (low / (low - high) - mean) / std
    if swap_rb and length is not None and length >= 3:
        for values in scale, bias:
            if not isinstance(values, float):
                values[0], values[2] = values[2], values[0]
    return Coefficients(scale, bias, Scaling(None if length is None else "C", length))


def _as_range(value_range: Any) -> tuple[float, float]:
    ends = np.ravel(real_values(value_range, "value_range")).tolist()
    if len(ends) != 2 or ends[0] == ends[1] or not all(map(math.isfinite, ends)):
        raise ValueError(
            f"value_range must be (lo, hi), two different finite numbers, not {brief(value_range)}"
        )
    return ends[0], ends[1]


def _per_channel(value: Any, what: str) -> Values:
    values = real_values(value, what)
    listed = np.ravel(values).tolist()
    if not all(map(math.isfinite, listed)):
        raise ValueError(f"{what} must be finite, not {brief(listed)}")
    return listed[0] if len(listed) == 1 else values


def real_values(value: Any, what: str) -> Values:
    if type(value) is float:
        return value
    array = None if isinstance(value, str | bytes | None) else host_values(value)
    if array is None or not is_number(array.dtype) or array.dtype.kind == "c":
        raise TypeError(f"{what} must be a real number or a 1-D array of them, not {brief(value)}")
    if array.ndim > 1:
        raise ValueError(f"{what} must be a number or 1-D, not of shape {array.shape}")
    return array.astype(np.float64) if array.ndim else float(array)


def shared_length(first: Values, second: Values, what: str) -> int | None:
    lengths = [len(values) for values in (first, second) if not isinstance(values, float)]
    if len(set(lengths)) > 1:
        raise ValueError(f"{what} must have the same length, not {lengths[0]} and {lengths[1]}")
    return lengths[0] if lengths else None
