"""A user's compiled loop, as `entry/native/elementwise.py` reads it."""

from jittensor_kernels.record import Record


class Port(Record):
    """How the loop sees one operand."""

    dtype: int
    """That of the array."""
    value_bytes: int
    conversion: int
    """These two are as in `Operand`."""


class CompiledLoop(Record):
    """A port for each output follows it, and then one for each input."""

    function: int
    """As in `ElementwiseMove`."""
    may_raise: bool
