"""to_layout: from any layout to any other."""

import functools
import itertools
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from jittensor._annotations import Axis, DTypeLike, Numbers
from jittensor._call.call import call
from jittensor._call.operation import PIECES, Operation, Piece, Recipe
from jittensor._call.scaling import Scaling, scaling_of
from jittensor._checks import MAX_RANK, Shape, check_size
from jittensor._geometry import blocks, tags
from jittensor._geometry.axes import inverse
from jittensor._geometry.layout import Layout, as_sizes
from jittensor._geometry.regrouping import Regrouping, regrouping
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View, dense_strides, flipped, has_strides
from jittensor._primitives.expression import Expression
from jittensor._primitives.sources import decoded, joined, padded
from jittensor_kernels import entry
from jittensor_kernels.address import address_of

_NO_LENGTHS: dict[str, int] = {}


def to_layout(
    x: object,
    layout: Layout | str,
    *,
    source: Layout | str | None = None,
    sizes: Mapping[str, int] | None = None,
    out: object = None,
    dtype: DTypeLike | None = None,
    scale: Numbers | None = None,
    bias: Numbers | None = None,
    scale_dim: Axis | None = None,
) -> Any:
    """Copy an array from one layout to another, blocked or not, in one pass.

    Parameters
    ----------
    x : array
    layout : Layout or str
        The result's layout. A letter that only it has is added with size 1, and a letter that it
        lacks must have size 1. Block padding is zero.
    source : Layout or str, optional
        The layout of `x`; by default a Tensor's own.
    sizes : mapping, optional
        The true size of each blocked letter of `source`; by default a Tensor's own. Without it,
        the padding of a bare array is kept as data.
    out, dtype, scale, bias, scale_dim
        As for `copy`.

    Examples
    --------
    >>> image = np.ones((4, 5, 3), np.uint8)
    >>> blocked = jt.to_layout(image, "NCHW8c", source="HWC")
    >>> blocked.shape, blocked[0, 0, 0, 0].tolist()
    ((1, 1, 4, 5, 8), [1, 1, 1, 0, 0, 0, 0, 0])
    >>> jt.to_layout(blocked, "CHW", source="NCHW8c", sizes={"C": 3}).shape
    (3, 4, 5)
    """
    return call(
        TO_LAYOUT, x, (layout, source, sizes, False), out, dtype, scaling_of(scale, bias, scale_dim)
    )


class Change(NamedTuple):
    """What is known of a change of layout before any size is."""

    source: Layout
    target: Layout
    whole: Regrouping | None
    """The change where no block has padding, if the blocks of each letter divide one another."""
    plain_tag: Tag | None
    """The result's tag, if the target has no blocks."""
    channels: tuple[int, int] | None
    """The axis of an unblocked C in the input, and in the view that `whole` gives."""


@functools.lru_cache(maxsize=1024)
def _change(source_text: Layout | str, target_text: Layout | str) -> Change:
    source, target = Layout(source_text), Layout(target_text)
    plain_tag = None if any(target._blocks.values()) else Tag(target)
    # A factor is a letter with the number of its indices that one step of the factor covers.
    weights = {
        letter: sorted({1, *blocks.periods(letter, source, target)}, reverse=True)
        for letter in source._blocks.keys() & target._blocks.keys()
    }
    steps = [(x, *pair) for x, own in weights.items() for pair in itertools.pairwise(own)]
    lone = source._blocks.keys() ^ target._blocks.keys()
    if any(outer % inner for _, outer, inner in steps) or any(
        (source._blocks.get(letter) or target._blocks.get(letter) or 1) > 1 for letter in lone
    ):
        return Change(source, target, None, plain_tag, None)

    def factors(layout: Layout) -> list[list[Hashable]]:
        groups: list[list[Hashable]] = [[] for _ in layout._axes]
        for letter, remaining in weights.items():
            for axis, weight in layout._digits(letter):
                groups[axis] += [(letter, each) for each in remaining if each >= weight]
                remaining = [each for each in remaining if each < weight]
        return groups

    fixed: dict[Hashable, int] = {(x, inner): outer // inner for x, outer, inner in steps}
    right = factors(target)
    order = [name for group in right for name in group]
    channels = (source.axis("C"), order.index(("C", 1))) if weights.get("C") == [1] else None
    whole = regrouping(factors(source), right, (), fixed) if len(order) <= MAX_RANK else None
    return Change(source, target, whole, plain_tag, channels)


def change_of(x: View, tag: Tag | None, layout: Any, source: Any) -> Change:
    if source is None:
        if tag is None:
            raise ValueError(
                f"the input of shape {x.shape} has no layout to go to {Layout(layout)} from: "
                "pass source=, or a Tensor with layout="
            )
        source = tag.layout._text
    if type(source) is not str or type(layout) is not str:
        layout, source = Layout(layout)._text, Layout(source)._text
    return _change(source, layout)


def _recipe(x: View, tag: Tag | None, args: tuple[Any, Any, Any, bool]) -> Recipe:
    layout, source, sizes, swap_rb = args
    old, new, whole, result_tag, channels = change_of(x, tag, layout, source)
    true, view = None, x
    if sizes is not None or (tag and tag.blocked_sizes) or x.ndim != len(old._axes):
        true = _source_sizes(x, tag, old, new, sizes)
        for letter in old._blocked:
            whole = None if true[letter] % old._blocks[letter] else whole
    if swap_rb and whole:
        if channels and x.shape[channels[0]] == 3:
            view = flipped(x, channels[:1])
        else:
            whole = None
    if whole and (regrouped := whole.apply(view, _NO_LENGTHS)):
        view, shape = regrouped
        return view, shape, result_tag or Tag.of(new, tags.capacities(new, shape))

    true = result_sizes(true or _source_sizes(x, tag, old, new, sizes), old, new, swap_rb)

    def pieces(dst: View) -> list[Piece]:
        return blocks.layout_pieces(x, dst, old, new, true, swap_rb)

    return (PIECES, (x,), pieces), new._stored_shape(true), result_tag or Tag.of(new, true)


def _decomposition(x: Any, args: tuple[Any, Any, Any, bool]) -> Expression:
    """Go through the layout that has one axis for each letter, and no padding."""
    layout, source, sizes, swap_rb = args
    old, new, *_ = change_of(x, None, layout, source)
    # For blocks the recipe asks whether they divide a size, which would tie a graph to that.
    if not (old._blocked or new._blocked):
        view, shape, _tag = _recipe(x, None, args)
        if isinstance(view, Expression):
            return decoded(view, shape)
    true = _source_sizes(x, None, old, new, sizes)
    shape = new._stored_shape(result_sizes(true, old, new, swap_rb))
    letters = [*new._blocks, *[letter for letter in old._blocks if letter not in new._blocks]]
    held, room = tags.capacities(old, x.shape), tags.capacities(new, shape)
    y: Expression = x.transpose(_grouped(old, letters))
    y = y.reshape(tuple([held.get(letter, 1) for letter in letters]))
    for letter in old._blocked:
        y = y.sliced(letters.index(letter), 0, true[letter])
    if swap_rb:
        axis = letters.index("C")
        y = joined([y.sliced(axis, 0, 3).flipped(axis), y.sliced(axis, 3, true["C"])], axis)
    if new._blocked:
        y = padded(y, [(0, room.get(letter, 1) - true.get(letter, 1)) for letter in letters])
    order = _grouped(new, letters)
    return y.reshape(tuple([shape[axis] for axis in order])).transpose(inverse(order))


def _grouped(layout: Layout, letters: list[str]) -> Shape:
    return tuple([axis for letter in letters for axis, _ in layout._digits(letter)])


def _coefficient_index(x: View, tag: Tag | None, args: tuple[Any, ...], scaling: Scaling) -> View:
    layout, source, sizes, _ = args
    change = change_of(x, tag, layout, source)
    named = source_tag(x, tag, change.source, change.target, sizes)
    return scaling.coefficient_index(x.shape, named)


def in_place(x: View, tag: Tag | None, layout: Layout) -> tuple[View, Tag | None] | None:
    """Return `x` as a dense array in `layout`, with its tag, if no item would have to move."""
    source, shape, result_tag = _recipe(x, tag, (layout, None, None, False))
    assert shape is not None
    assert result_tag is not None
    if tag == result_tag:
        return (x, tag) if x.flags.c_contiguous else None
    if result_tag.is_padded:  # the padding has to be there already, and zero
        return None
    check_size(shape, x.itemsize)
    dense = entry.strided(x, 0, shape, dense_strides(shape, x.itemsize))
    if isinstance(source, tuple):
        _, _, list_pieces = source
        pairs = [(part, place) for _, part, place in list_pieces(dense)]
        is_same = all(
            address_of(a) == address_of(b) and has_strides(a, b.strides) for a, b in pairs
        )
    else:
        is_same = source.flags.c_contiguous
    return (dense, result_tag) if is_same else None


def source_tag(x: View, own: Tag | None, source: Layout, target: Layout, sizes: Any) -> Tag:
    return Tag.of(source, _source_sizes(x, own, source, target, sizes))


def _source_sizes(
    x: View, own: Tag | None, source: Layout, target: Layout, sizes: Any
) -> dict[str, int]:
    """`sizes` may also give a letter that the change adds its size of 1."""
    given = {} if sizes is None else as_sizes(sizes)
    for letter in target._blocks:
        if letter not in source._blocks and given.get(letter) == 1:
            del given[letter]
    return tags.true_sizes(source, given, x.shape, own)


def result_sizes(
    sizes: dict[str, int], source: Layout, target: Layout, swap_rb: bool
) -> dict[str, int]:
    if sizes.keys() != target._blocks.keys():
        for letter, size in sizes.items():
            if letter not in target._blocks and size != 1:
                raise ValueError(
                    f"{source} has axis {letter} of size {size}, and {target} has no {letter}: "
                    "only an axis of size 1 can be dropped"
                )
        sizes = {letter: sizes.get(letter, 1) for letter in target._blocks}
    if swap_rb and sizes.get("C", 1) < 3:
        raise ValueError(f"swap_rb needs an axis C of 3 or more channels, not sizes {sizes}")
    return sizes


TO_LAYOUT = Operation(
    "to_layout",
    _recipe,
    decomposition=_decomposition,
    coefficient_index=_coefficient_index,
    zeroes_padding=True,
)
