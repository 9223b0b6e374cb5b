"""The number formats that convert to one another."""

import enum
from typing import NamedTuple


class Encoding(enum.Enum):
    """How the bits of an item stand for its value."""

    TRUTH = enum.auto()
    SIGNED = enum.auto()
    UNSIGNED = enum.auto()
    IEEE = enum.auto()
    BRAIN = enum.auto()
    """The upper half of a float32."""
    FINITE = enum.auto()
    """A float without infinities."""
    UNSIGNED_ZERO = enum.auto()
    """A float without infinities, whose only NaN has the code of -0."""


class Number(enum.Enum):
    """A number format, under the name of its dtype."""

    bool = Encoding.TRUTH, 1
    int8 = Encoding.SIGNED, 1
    uint8 = Encoding.UNSIGNED, 1
    int16 = Encoding.SIGNED, 2
    uint16 = Encoding.UNSIGNED, 2
    float16 = Encoding.IEEE, 2
    bfloat16 = Encoding.BRAIN, 2
    int32 = Encoding.SIGNED, 4
    uint32 = Encoding.UNSIGNED, 4
    float32 = Encoding.IEEE, 4
    int64 = Encoding.SIGNED, 8
    uint64 = Encoding.UNSIGNED, 8
    float64 = Encoding.IEEE, 8
    float8_e4m3fn = Encoding.FINITE, 1
    float8_e5m2 = Encoding.IEEE, 1
    float4_e2m1fn = Encoding.FINITE, 1, 4
    int4 = Encoding.SIGNED, 1, 4
    uint4 = Encoding.UNSIGNED, 1, 4
    int2 = Encoding.SIGNED, 1, 2
    uint2 = Encoding.UNSIGNED, 1, 2
    float8_e4m3fnuz = Encoding.UNSIGNED_ZERO, 1, 8, "4 bits of exponent"
    float8_e5m2fnuz = Encoding.UNSIGNED_ZERO, 1, 8, "5 bits of exponent"

    def __init__(self, encoding: Encoding, size: int, bits: int = 0, _unique: str = "") -> None:
        self.size, self.bits = size, bits or 8 * size
        """A number of under 8 bits lies in the lowest of its byte, and is written with 0 above."""
        self.is_signed = encoding is Encoding.SIGNED
        self.is_integer = encoding in (Encoding.SIGNED, Encoding.UNSIGNED)
        self.is_float = not self.is_integer and encoding is not Encoding.TRUTH
        self.has_infinity = encoding in (Encoding.IEEE, Encoding.BRAIN)
        """A float that has none saturates."""
        self.has_negative_zero = self.is_float and encoding is not Encoding.UNSIGNED_ZERO
        self.is_short_float = self.is_float and size < 4
        """Whether it is a float that takes part in arithmetic only as a float32."""
        self.is_quantized = self.is_integer or (self.is_float and size == 1)
        """Whether it can be the result of quantizing."""
        self.indexes_codebook = encoding is Encoding.UNSIGNED and size == 1
        self.fits_float32 = size < 4 or (self.is_float and size == 4)

    def __repr__(self) -> str:
        return self.name

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the highest value of an integer."""
        least = -self.is_signed << self.bits - 1
        return least, least + (1 << self.bits) - 1

    @property
    def unsigned(self) -> "Number":
        """The unsigned integer of the same size."""
        return Number[f"uint{8 * self.size}"]


class Minifloat(NamedTuple):
    """The limits of a float that fits in a byte."""

    fraction_bits: int
    least_exponent: int
    """That of the smallest normal value."""
    highest: float
    overflow: float
    """What the code of a value that is too large would stand for, were it an ordinary one."""


MINIFLOATS = {
    Number.float8_e4m3fn: Minifloat(3, -6, 448, 480),
    Number.float8_e5m2: Minifloat(2, -14, 57344, 65536),
    Number.float4_e2m1fn: Minifloat(1, 0, 6, 6),
    Number.float8_e4m3fnuz: Minifloat(3, -7, 240, 256),
    Number.float8_e5m2fnuz: Minifloat(2, -15, 57344, 65536),
}
