"""A change of layout in one pass, where its primitives would pad, crop and reshape in several."""

import functools
import math
from typing import Any

from jittensor._call.scaling import Scaling
from jittensor._checks import Shape
from jittensor._geometry.axes import numbered_axis
from jittensor._geometry.layout import Layout
from jittensor._geometry.tags import Tag
from jittensor._interop.dask.chunks import Box, Chunks, scaling_in
from jittensor._interop.dask.links import Link, linked
from jittensor._ops.to_layout import TO_LAYOUT


def to_layout(x: Chunks, shape: Shape, tag: Tag, args: tuple[Any, ...]) -> Any:
    """A letter is cut where a block ends in both layouts, so only its last chunk has padding."""
    _, source, _, swap_rb = args
    old, true, links = Layout(source), tag.sizes(shape), []
    for letter in old._blocks:
        if letter in true and not (swap_rb and letter == "C"):
            axis, block = old._digits(letter)[0]
            result_axis, result_block = tag.layout._digits(letter)[0]
            period = math.lcm(block, result_block)
            links.append(Link(axis, result_axis, period // block, period // result_block))
    arguments = functools.partial(_arguments, args, true, x.scaling)
    return linked(x, shape, links, TO_LAYOUT, arguments)


def _arguments(
    args: tuple[Any, ...], true: dict[str, int], scaling: Scaling | None, box: Box, shape: Shape
) -> tuple[Any, Scaling | None]:
    layout, source, _, swap_rb = args
    old, held = Layout(source), {}
    for letter in old._blocks:
        axis, block = old._digits(letter)[0]
        held[letter] = slice(
            box[axis].start * block, min(box[axis].stop * block, true.get(letter, 1))
        )
    if scaling is not None and scaling.length is not None:
        if isinstance(scaling.dim, str):
            scaling = Scaling(scaling.pairs[held[scaling.dim.upper()]], scaling.dim)
        else:
            scaling = scaling_in(box, Scaling(scaling.pairs, numbered_axis(scaling.dim, len(box))))
    sizes = {letter: own.stop - own.start for letter, own in held.items()}
    return (layout, source, sizes, swap_rb), scaling
