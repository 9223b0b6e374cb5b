"""The shape of an elementwise result, or the reason why it cannot be written."""

import itertools
from collections.abc import Sequence

import numpy as np

from jittensor._call.overlap import check_no_self_overlap, overwrites
from jittensor._call.refusals import out_shape_error
from jittensor._checks import Shape, check_size
from jittensor._geometry.views import View

Outs = tuple[View | None, ...]


def result_shape(inputs: Sequence[View], outs: Outs) -> Shape:
    """As in NumPy, `out` may broadcast the inputs further."""
    shape, given = (
        np.broadcast_shapes(*[x.shape for x in inputs]),
        [x for x in outs if x is not None],
    )
    for out in given:
        if not out.flags.writeable:
            raise ValueError("cannot write to a read-only array: use a writable one")
        pairs = zip(reversed(shape), reversed(out.shape), strict=False)
        is_wider = out.ndim >= len(shape) and all(own in (1, its) for own, its in pairs)
        if not is_wider or out.shape != given[0].shape:
            raise out_shape_error(out.shape, shape)
        shape = out.shape
        check_no_self_overlap(out)
    if any(overwrites(out, (other,)) for out, other in itertools.combinations(given, 2)):
        raise ValueError("the arrays of out overlap one another: give each its own memory")
    check_size(shape, 16)
    return shape
