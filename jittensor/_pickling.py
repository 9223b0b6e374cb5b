"""The version that every pickle carries.

A pickle names only `jittensor.Tensor` or `jittensor.Layout`, and its state is a tuple that starts
with the version. Every release reads every earlier version.
"""

from typing import Any

from jittensor._checks import brief

FORMAT_VERSION = 1


def fields_of(state: object, what: str, count: int) -> tuple[Any, ...]:
    """Return the `count` fields that follow the version."""
    if not isinstance(state, tuple) or not state or type(state[0]) is not int:
        raise ValueError(f"damaged pickle of a {what}: its state must start with a format version")
    if state[0] != FORMAT_VERSION:
        raise ValueError(
            f"this {what} was pickled in format version {brief(state[0])}, and this release reads "
            f"version {FORMAT_VERSION}: upgrade jittensor"
        )
    if len(state) != count + 1:
        raise ValueError(f"damaged pickle of a {what}: {len(state) - 1} fields, not {count}")
    return state[1:]
