"""Basic indexing: integers, slices, None and an ellipsis."""

from typing import Any

from jittensor._checks import brief, check_size, position
from jittensor._geometry import tags
from jittensor._geometry.form import Form
from jittensor._geometry.tags import Tag
from jittensor._geometry.view import View


def indexed(form: Form, key: Any) -> tuple[View, Tag | None]:
    shape: list[int] = []
    strides: list[int] = []
    offset = axis = 0
    dropped, changed = [], []
    tag = form.tag
    for entry in _one_per_axis(key, len(form.shape)):
        if entry is None:
            shape.append(1)
            strides.append(0)
            tag = None
            continue
        extent, stride = form.shape[axis], form.strides[axis]
        if isinstance(entry, slice):
            picked = range(*entry.indices(extent))
            shape.append(len(picked))
            strides.append(stride * picked.step if len(picked) > 1 else stride)
            offset += stride * picked.start if picked else 0
            if picked != range(extent):
                changed.append(axis)
        else:
            offset += stride * position(entry, extent, axis)
            dropped.append(axis)
        axis += 1
    view = View(tuple(shape), tuple(strides), offset)
    check_size(view.shape, form.dtype.itemsize)
    return view, tag and tags.after_dropping(tags.after_changing(tag, changed), tuple(dropped))


def _one_per_axis(key: Any, ndim: int) -> tuple[Any, ...]:
    """Replace the ellipsis, written or implied, with whole slices."""
    entries = key if isinstance(key, tuple) else (key,)
    ellipsis, named = None, 0
    for at, entry in enumerate(entries):
        if entry is Ellipsis:
            if ellipsis is not None:
                raise IndexError("an index can have only one ellipsis")
            ellipsis = at
        elif isinstance(entry, list | tuple) or getattr(entry, "ndim", 0) > 0:
            raise TypeError(
                f"a Tensor is indexed by integers, slices, None and ..., not {brief(entry)}: "
                "jt.index_select takes an array of indices"
            )
        elif entry is not None:
            named += 1
    if named > ndim:
        raise IndexError(f"too many indices: {named} for a tensor of {ndim} axes")
    at = len(entries) if ellipsis is None else ellipsis
    return entries[:at] + (slice(None),) * (ndim - named) + entries[at + 1 :]
