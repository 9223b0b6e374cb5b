"""to_layout and normalize: from any layout to any other."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jittensor._checks import MismatchError
from jittensor._geometry.form import Form
from jittensor._geometry.layout import Layout, as_sizes
from jittensor._geometry.tags import Tag, as_tag
from jittensor._geometry.view import View
from jittensor._operations import blocks
from jittensor._operations.blocks import Run
from jittensor._operations.recipe import Piece, Recipe, Stages, coefficients_along


def to_layout(
    inputs: Sequence[Form], layout: Any, source: Any, sizes: Any, swap_rb: bool = False
) -> Recipe:
    (x,) = inputs
    target = Layout(layout)
    tag = _source_tag(x, target, source, sizes)
    true = _result_sizes(tag.sizes(x.shape), tag.layout, target)
    if swap_rb and true.get("C", 1) < 3:
        raise ValueError(f"swap_rb needs an axis C of 3 or more channels, not sizes {true}")

    written = blocks.within_limit(
        (_runs(letter, size, tag.layout, target, swap_rb) for letter, size in true.items()),
        f"going from {tag.layout} to {target}",
    )
    read = [
        [run.mirrored(2) if swap_rb and letter == "C" and run.start < 3 else run for run in runs]
        for letter, runs in zip(true, written, strict=True)
    ]

    def cut(sources: Sequence[View], dst: View) -> Stages:
        src_views = blocks.views(sources[0], tag.layout, true, read)
        return [list(map(Piece, src_views, blocks.views(dst, target, true, written)))]

    return Recipe(
        target.shape(true),
        Tag.of(target, true),
        cut,
        coefficients=lambda dim, count: [coefficients_along(x.tagged(tag), dim, count)],
        skips_padding=True,
    )


def normalize(
    inputs: Sequence[Form],
    layout: Any,
    source: Any,
    sizes: Any,
    swap_rb: bool,
    has_range: bool,
    channels: int | None,
) -> Recipe:
    """`channels` is how many values `mean` and `std` have, if more than one."""
    recipe = to_layout(inputs, layout, source, sizes, swap_rb)
    if not has_range and inputs[0].dtype != np.uint8:
        raise MismatchError(
            f"normalize needs value_range=(lo, hi) for {inputs[0].dtype}, such as (0, 1): "
            "only uint8 has a default"
        )
    size = recipe.tag.sizes(recipe.shape).get("C", 1) if recipe.tag else 1
    if channels not in (None, size):
        raise ValueError(
            f"mean and std need one value, or one for each of the {size} channels of axis C, "
            f"not {channels}"
        )
    return recipe._replace(dtype=np.dtype(np.float32))


@functools.lru_cache(maxsize=256)
def in_place(x: Form, layout: Layout) -> Form | None:
    """Return `x` as a dense array in `layout`, if no item would have to move."""
    recipe = to_layout([x], layout, None, None)
    form = Form.dense(recipe.shape, x.dtype, x.device, recipe.tag)
    if x.tag == form.tag:
        return form if x.is_contiguous else None
    if form.tag and form.tag.is_padded:  # the padding has to be there already, and zero
        return None
    (pieces,) = recipe.cut([x.view], form.view)
    is_same = all(p.src.offset == p.dst.offset and p.src.has_strides(p.dst.strides) for p in pieces)
    return form if is_same else None


def _source_tag(x: Form, target: Layout, source: Any, sizes: Any) -> Tag:
    if source is None and x.tag:
        source = x.tag.layout
    if source is not None and sizes is not None:
        added = target._blocks.keys() - Layout(source)._blocks.keys()
        sizes = {name: n for name, n in as_sizes(sizes).items() if name not in added or n != 1}
    tag = None if source is None else as_tag(source, sizes, x.shape, x.tag)
    if tag is None:
        raise ValueError(
            f"the input of shape {x.shape} has no layout to go to {target} from: "
            "pass source=, or a Tensor with layout="
        )
    return tag


def _result_sizes(sizes: dict[str, int], source: Layout, target: Layout) -> dict[str, int]:
    for letter, size in sizes.items():
        if letter not in target._blocks and size != 1:
            raise ValueError(
                f"{source} has axis {letter} of size {size}, and {target} has no {letter}: "
                "only an axis of size 1 can be dropped"
            )
    return {letter: sizes.get(letter, 1) for letter in target._blocks}


def _runs(letter: str, size: int, source: Layout, target: Layout, swap_rb: bool) -> Iterable[Run]:
    """Return runs of the result's indices. With a swap, none crosses from channel 2 to 3."""
    periods = blocks.periods(letter, source, target)
    if not swap_rb or letter != "C":
        return blocks.runs(0, size, periods)
    # Read backwards, the colours are evenly spaced only where one block holds all three.
    colours = [Run(0), Run(1), Run(2)] if 2 in periods else [Run(0, ((3, 1),))]
    return itertools.chain(colours, blocks.runs(3, size, periods))
