"""repeat: an einops pattern whose right side may have new axes."""

from functools import partial
from typing import Any

from numpy import ndarray

from jittensor._call.call import call, listed
from jittensor._call.operation import Operation
from jittensor._ops.rearrange import (
    is_array_list,
    list_index,
    of_array,
    of_list,
    of_stacked,
    pattern_options,
)


def repeat(x: Any, pattern: str, /, **axis_lengths: Any) -> Any:
    """Copy an array by an einops pattern, repeating it along each new axis, in one pass.

    Parameters
    ----------
    x : array or list of arrays
        It may be a list of arrays, which the pattern's first axis then counts.
    pattern : str
        As for `rearrange`, but the right side may also have new names and numbers.
    **axis_lengths
        As for `rearrange`, with the length of each new name.

    Examples
    --------
    >>> jt.repeat(np.array([[1, 2]]), "h w -> (h 2) (w n)", n=3)
    array([[1, 1, 1, 2, 2, 2],
           [1, 1, 1, 2, 2, 2]])
    """
    out, dtype, scaling = pattern_options(pattern, axis_lengths)
    if type(x) is not ndarray and is_array_list(x):
        return call(REPEAT_LIST, listed(x), (pattern, axis_lengths), out, dtype, scaling)
    return call(REPEAT, x, (pattern, axis_lengths), out, dtype, scaling)


REPEAT = Operation("repeat", partial(of_array, repeats=True))
REPEAT_LIST = Operation(
    "repeat",
    partial(of_list, repeats=True),
    takes_list=True,
    decomposition=partial(of_stacked, repeats=True),
    coefficient_index=list_index,
)
