"""Words that threads share. Each operation says what it orders, since Arm orders nothing else."""

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Value
from jittensor_kernels.cpu.jit import intrinsic
from jittensor_kernels.record import WORD


@intrinsic
def exchange(builder: Builder, address: Value, value: Value) -> Value:
    """Swap a word. It publishes what this thread wrote, and sees what the last writer did."""
    return builder.atomic_rmw("xchg", emit.pointer(builder, address, I64), value, "seq_cst")


@intrinsic
def change(builder: Builder, address: Value, old: Value, new: Value) -> Value:
    """Set a word to `new` if it is `old`, and say whether it was. Either way it acquires."""
    outcome = builder.cmpxchg(emit.pointer(builder, address, I64), old, new, "seq_cst", "seq_cst")
    return builder.zext(builder.extract_value(outcome, 1), I64)


@intrinsic
def take_next(builder: Builder, address: Value) -> Value:
    """Count a word up and return what it was. It orders nothing."""
    return builder.atomic_rmw("add", emit.pointer(builder, address, I64), I64(1), "monotonic")


@intrinsic
def glance(builder: Builder, address: Value) -> Value:
    """Read a word that may be changing. It orders nothing, so act on it only by another atomic."""
    return builder.load_atomic(emit.pointer(builder, address, I64), "monotonic", WORD)
