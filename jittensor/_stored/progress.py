"""The bar that `progress=True` shows."""

import contextvars
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from jittensor._checks import flag
from jittensor_kernels.forks import loading


class _Bar:
    """It counts bytes of the result, of which each pass does an equal share."""

    shown: Any = None
    passes = 1


_current: contextvars.ContextVar[_Bar | None] = contextvars.ContextVar("bar", default=None)


def with_progress(progress: Any, call: Callable[..., Any], *arguments: Any) -> Any:
    """Make a call, and show how far it is."""
    flag(progress, "progress")
    bar = _Bar()
    before = _current.set(bar)
    try:
        result = call(*arguments)
        if bar.shown is None and isinstance(result, np.ndarray):  # It ran in one step.
            expect(result.nbytes, 1)
            advance(result.nbytes)
        return result
    finally:
        _current.reset(before)
        if bar.shown is not None:
            bar.shown.close()


def is_shown() -> bool:
    return _current.get() is not None


def expect(nbytes: int, passes: int) -> None:
    if bar := _current.get():
        with loading():
            from tqdm.auto import tqdm

        # tqdm draws only on a terminal unless it is told to, and a notebook is none.
        disable = False if "ipykernel" in sys.modules else None
        bar.shown = tqdm(total=nbytes, unit="B", unit_scale=True, disable=disable)
        bar.passes = passes


def advance(nbytes: int) -> None:
    if (bar := _current.get()) and not bar.shown.disable:
        bar.shown.update(nbytes / bar.passes)
