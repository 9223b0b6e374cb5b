"""How a block's lowest and highest values become its scale and zero point."""

from typing import NamedTuple


class ScaleRule(NamedTuple):
    """Kernels read these as float32, in place of a codebook. A flag is 0 or 1.

    The range is widened to hold 0, and then:

        span       = highest - lowest, if it is asymmetric, and else the larger magnitude
        scale      = span / levels, kept from `least_scale` to `highest_scale`, and rounded
        zero point = least_code - lowest / scale, rounded and kept among the codes

    A scale that would be 0 is 1. A block with a NaN or an infinity gets a NaN scale. The zero point
    is `plain_zero` there, and wherever the rule is symmetric.
    """

    keeps_range: float = 0
    """Whether the pair is just the lowest and the highest value. A NaN shows in one of them."""
    is_asymmetric: float = 0
    floors_span: float = 0
    """Whether the span is first rounded down to a power of two."""
    levels: float = 1
    least_code: float = 0
    highest_code: float = 0
    plain_zero: float = 0
    least_scale: float = 0
    highest_scale: float = 0
    unit: float = 1
    """The last bit of a normal scale, in units of float32's last bit."""
    least_normal: float = 0
    """That of the scale's type."""
