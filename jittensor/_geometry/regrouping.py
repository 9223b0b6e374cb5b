"""Splits axes into factors, reorders those, and merges them: an einops pattern or a layout change.

For "(h p) c -> h (c p)" the factors are h, p and c. The input is reshaped to those, and transposed
to h, c, p. The result's shape is the product of the first of them, and that of the other two.
"""

import dataclasses
import itertools
from collections.abc import Hashable, Mapping, Sequence
from math import prod
from typing import Any

from jittensor._checks import SYMBOLS, Shape
from jittensor._geometry.views import View, repeated

Side = Sequence[Sequence[Hashable]]
"""For each axis, the names of its factors, outermost first."""


@dataclasses.dataclass(frozen=True, slots=True)
class Regrouping:
    """What depends only on the pattern. Factors are numbered: the input's, and then new ones."""

    fixed: Shape
    """The length of each factor, or 1 if a call must find it."""
    given: tuple[tuple[int, str], ...]
    """The factors whose lengths come with a call, and their names."""
    splits: tuple[tuple[int | None, Shape], ...] | None
    """For each input axis, the factor that it settles and its others. None if nothing is split."""
    kept: Shape
    """The input's factors, in the result's order."""
    new: tuple[tuple[int, int], ...]
    """Each factor that repeats the input, after its place in `order`."""
    order: Shape
    """All factors, in the result's order."""
    merges: tuple[slice, ...] | None
    """For each axis of the result, its part of `order`. None if nothing is merged."""

    def apply(self, x: View, lengths: Mapping[str, Any]) -> tuple[View, Shape] | None:
        """Return a view with an axis for each factor of `order`, and the result's shape.

        Return None if a length is no `int` from 0, or the sizes do not divide.
        """
        sizes = [*self.fixed]
        for factor, name in self.given:
            size = sizes[factor] = lengths[name]
            if (type(size) is not int and type(size).__name__ not in SYMBOLS) or size < 0:
                return None
        if self.splits is not None:
            for extent, (settled, others) in zip(x.shape, self.splits):  # noqa: B905 (it is slow)
                step = 1
                for factor in others:
                    step *= sizes[factor]
                if settled is None:
                    if extent != step:
                        return None
                elif others and (not step or extent % step):
                    return None
                else:
                    sizes[settled] = extent // step if others else extent
            x = x.reshape(sizes[: len(self.kept)])  # Splitting an axis never takes a copy.
        x = x.transpose(self.kept)
        for axis, factor in self.new:
            x = repeated(x, axis, sizes[factor])
        shape = x.shape
        if self.merges is not None:
            shape = tuple(map(prod, map(shape.__getitem__, self.merges)))
        return x, shape


def regrouping(
    left: Side, right: Side, given: Sequence[str], fixed: Mapping[Hashable, int]
) -> Regrouping:
    """Each axis on the left may have one factor that is neither `given` at a call nor `fixed`."""
    own = [name for group in left for name in group]
    names = own + [name for group in right for name in group if name not in own]
    splits = []
    for group in left:
        others = [names.index(name) for name in group if name in given or name in fixed]
        settled = (number for number in map(names.index, group) if number not in others)
        splits.append((next(settled, None), tuple(others)))
    order = tuple(names.index(name) for group in right for name in group)
    ends = itertools.pairwise(itertools.accumulate(map(len, right), initial=0))
    return Regrouping(
        fixed=tuple(fixed.get(name, 1) for name in names),
        given=tuple((names.index(name), name) for name in given),
        splits=tuple(splits) if any(n is None or others for n, others in splits) else None,
        kept=tuple(factor for factor in order if factor < len(own)),
        new=tuple((axis, factor) for axis, factor in enumerate(order) if factor >= len(own)),
        order=order,
        merges=tuple(slice(*each) for each in ends) if {*map(len, right)} - {1} else None,
    )
