"""Writes to some of a record's fields, as to `x[["a", "c"]]`, and keeps the others.

Such a view has whole records as its items, and kernels move whole items.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jittensor._arrays.members import has_gaps, run_by_members
from jittensor._call.overlap import check_no_self_overlap
from jittensor._call.refusals import run
from jittensor._call.signals import uninterrupted
from jittensor._geometry.views import View


def hides_fields(out: View) -> bool:
    """Say whether the gaps between the fields of an array on the host may hold other fields."""
    own = out.dtype
    if type(out) is not np.ndarray or out.base is None or not has_gaps(own):
        return False
    whole = getattr(out.base, "dtype", None)
    return bool(whole != own) if getattr(whole, "names", None) else not own.isalignedstruct


def run_by_fields(
    run_whole: Callable[..., View] | None,
    source: Any,
    shape: Any,
    dtype: Any,
    out: View,
    *rest: Any,
) -> View:
    """Take the place of an operation's run: it writes to a copy, whose fields then go to `out`."""
    check_no_self_overlap(out)
    held = run(out, None, None, np.empty(out.shape, out.dtype), None, None, None, None)
    (run_whole or run)(source, shape, dtype, held, *rest)
    with uninterrupted():
        return run_by_members(run, held, out, None)
