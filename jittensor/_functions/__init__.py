"""The public functions. Each one copies, and returns an array of the same kind as its input."""

from jittensor._functions.assembling import concat, index_select, pad, stack
from jittensor._functions.layouts import normalize, rearrange, to_layout
from jittensor._functions.reordering import copy, flip, permute, reshape, select

__all__ = [
    "concat",
    "copy",
    "flip",
    "index_select",
    "normalize",
    "pad",
    "permute",
    "rearrange",
    "reshape",
    "select",
    "stack",
    "to_layout",
]
