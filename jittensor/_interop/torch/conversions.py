"""The kernels' conversions in PyTorch's operators, with the same rounding and saturation."""

from typing import Any

import torch

from jittensor._dtypes import as_dtype, number_of
from jittensor_kernels.conversions import conversion_for
from jittensor_kernels.move import Conversion
from jittensor_kernels.number import MINIFLOATS

_E4M3_LIMIT = 464
"""Past this a value becomes NaN, where PyTorch may saturate."""


def arithmetic(src: Any, dst: Any) -> Any:
    """Return the dtype in which scale and bias are applied."""
    return getattr(torch, Conversion(as_dtype(src).name, as_dtype(dst).name).arithmetic)


def is_inexact(dtype: Any) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


def converted(x: Any, dtype: Any, coefficients: tuple[Any, Any] | None) -> Any:
    """Return `x` in `dtype`. Either of (scale, bias) may be None."""
    conversion_for(as_dtype(x.dtype), as_dtype(dtype), coefficients is not None)
    if coefficients is not None:
        scale, bias = coefficients
        x = x.to(arithmetic(x.dtype, dtype))
        x = x if scale is None else x * scale
        x = x if bias is None else x + bias
        if not is_inexact(dtype) and dtype is not torch.bool:
            x = x.round()
        x = saturating(x, dtype)
    return cast(x, dtype)


def saturating(x: Any, dtype: Any) -> Any:
    """Return the result of some arithmetic within the range of `dtype`, if that is a float8."""
    limits = MINIFLOATS.get(number_of(as_dtype(dtype)))  # type: ignore[arg-type]
    return x.clamp(-limits.highest, limits.highest) if limits else x


def cast(x: Any, dtype: Any) -> Any:
    if x.dtype is dtype:
        return x
    for each in x.dtype, dtype:
        if (number := number_of(as_dtype(each))) and number.bits < 8:
            raise TypeError(
                f"PyTorch cannot convert {number.name}, so this call cannot be traced: "
                "use quantize or dequantize"
            )
    if dtype is torch.float8_e4m3fn:
        x = x.float()
        x = torch.where(x.abs() > _E4M3_LIMIT, torch.nan, x)
    if x.dtype is torch.float64 and dtype is torch.float16:
        x = _rounded_once(x)
    elif x.dtype.is_floating_point and not is_inexact(dtype) and dtype is not torch.bool:
        x = _saturated(x.detach(), dtype)
    return x.to(dtype)


def _saturated(x: Any, dtype: Any) -> Any:
    """Return values that `to` takes to the nearest integers of `dtype` towards zero."""
    limits = torch.iinfo(dtype)
    x = x.to(arithmetic(x.dtype, dtype))
    x = torch.where(x.isnan(), 0.0, x)
    if limits.bits < 64:
        return x.clamp(limits.min, limits.max)
    # The highest value is no float64. PyTorch computes little in uint64, so its bits are made.
    is_high, x = x >= float(limits.max), x.clamp(min=float(limits.min))
    x = torch.where(is_high, 0.0, x)
    if dtype is torch.int64:
        return torch.where(is_high, limits.max, x.to(torch.int64))
    return torch.where(is_high, -1, torch.where(x >= 2.0**63, x - 2.0**64, x).to(torch.int64))


def _rounded_once(x: Any) -> Any:
    """PyTorch goes to float16 through float32, where a value can land on a tie that it was not."""
    exact = x.detach()
    single = exact.float()
    half = single.half().double()
    other = 2 * single.double() - half
    is_nearer = (other.half().double() == other) & ((exact - other).abs() < (exact - half).abs())
    return torch.where(is_nearer, x + (other - exact), x)
