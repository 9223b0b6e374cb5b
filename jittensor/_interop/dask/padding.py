"""The rule for a border. Each chunk of the result pads a window of one chunk of the input."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from jittensor._arrays.constants import as_constant
from jittensor._checks import Shape
from jittensor._interop.dask.chunks import Chunks, assembled, lengths, longest, spans_between
from jittensor._ops.pad import PAD
from jittensor._primitives.forms import Padded, Widths

_MIRRORED = ("reflect", "symmetric")
_PERIODIC = (*_MIRRORED, "wrap")
_MANY_PERIODS = 4


class _Part(NamedTuple):
    """Indices of one axis of the input, and how much border they get."""

    span: range
    before: int = 0
    after: int = 0


def padded(form: Padded, shape: Shape, x: Chunks) -> Chunks:
    pairs, mode, value = form
    value = as_constant(value, x.dtype) if mode == "constant" else None
    steps = _border_steps(x, pairs)
    x = x.rechunked(list(map(_long_ends, x.edges, pairs, steps, itertools.repeat(mode))))
    if mode in _PERIODIC:
        parts = list(map(_repeated, x.spans(), pairs, steps, itertools.repeat(mode)))
    else:
        parts = list(map(_bordered, x.spans(), pairs))
        if x.excess(map(_padded_edges, parts)) > 1:
            parts = list(map(_cut_borders, x.spans(), pairs, steps, itertools.repeat(mode)))
    places = [spans_between(_padded_edges(own)) for own in parts]
    chunks = list(map(lengths, places))
    tasks = []
    for picked, place in zip(itertools.product(*parts), itertools.product(*places), strict=True):
        fill = 0 if value is None else _broadcast_part(value, place)
        args = [part[1:] for part in picked], mode, fill
        tasks.append(x.task([part.span for part in picked], PAD, args))
    return assembled(form, chunks, tasks, [x])


def _border_steps(x: Chunks, pairs: Widths) -> list[int]:
    """Return how long a chunk may get. Padded axes share the room that the input's chunks leave."""
    chunk_shape = [max(longest(edges), 1) for edges in x.edges]
    growth = (x.chunk_limit / math.prod(chunk_shape)) ** (1 / max(sum(map(any, pairs)), 1))
    return [max(int(extent * growth), 1) for extent in chunk_shape]


def _long_ends(edges: list[int], pair: tuple[int, int], step: int, mode: str) -> list[int]:
    """Merge chunks under a narrow reflection, and all of a short axis that repeats many times."""
    (before, after), end = pair, edges[-1]
    if mode in _PERIODIC and end <= step and max(pair) > _MANY_PERIODS * end:
        return [0, end]
    if mode in _MIRRORED and max(pair) < longest(edges):
        return [0, *[edge for edge in edges if before < edge < end - after], end]
    return edges


def _bordered(spans: list[range], pair: tuple[int, int]) -> list[_Part]:
    before, after = pair
    if len(spans) < 2:
        return [_Part(spans[0] if spans else range(0), before, after)]
    return [_Part(spans[0], before), *map(_Part, spans[1:-1]), _Part(spans[-1], 0, after)]


def _repeated(spans: list[range], pair: tuple[int, int], step: int, mode: str) -> list[_Part]:
    """Divide an axis whose border reflects or wraps it."""
    (before, after), end = pair, spans[-1].stop
    skipped = int(mode == "reflect")
    if len(spans) == 1:
        # Each chunk but the first starts where a period does, and so with the input itself.
        period = end if mode == "wrap" else max(2 * (end - skipped), 1)
        length = max(step // period, 1) * period
        ahead, lead = divmod(before, length)
        behind, rest = divmod(after, length)
        parts = [_Part(spans[0], 0, length - end)] * (ahead + behind) + [_Part(spans[0], 0, rest)]
        return [parts[0]._replace(before=lead), *parts[1:]]
    if mode in _MIRRORED and before < len(spans[0]) and after < len(spans[-1]):
        return _bordered(spans, pair)
    # A wide border is made of windows on the chunks, going outwards from each end.
    backwards = [span[::-1] for span in reversed(spans)]
    if mode == "wrap":
        left, right = backwards, spans
    else:
        up, down = [spans[0][skipped:], *spans[1:]], [backwards[0][skipped:], *backwards[1:]]
        left, right = up + down, down + up
    windows = [span[::-1] for span in reversed(_cycled(left, before))]
    return list(map(_Part, [*windows, *spans, *_cycled(right, after)]))


def _cycled(period: list[range], count: int) -> list[range]:
    """Return the first `count` indices of a period that repeats."""
    taken, endless = [], itertools.cycle(filter(None, period))
    while count:
        taken.append(next(endless)[:count])
        count -= len(taken[-1])
    return taken


def _cut_borders(spans: list[range], pair: tuple[int, int], step: int, mode: str) -> list[_Part]:
    """Give the borders chunks of their own, each made of the end item or of no input at all."""
    kept, end = int(mode == "edge"), spans[-1].stop if spans else 0
    before, after = (
        [_Part(span, min(step, width - start) - kept) for start in range(0, width, step)]
        for span, width in zip((range(kept), range(end - kept, end)), pair, strict=True)
    )
    return [*before, *map(_Part, spans), *after]


def _padded_edges(parts: list[_Part]) -> list[int]:
    return [0, *itertools.accumulate(before + len(span) + after for span, before, after in parts)]


def _broadcast_part(value: NDArray[Any], place: Sequence[range]) -> NDArray[Any]:
    own = zip(value.shape, place[len(place) - value.ndim :], strict=True)
    window = [slice(None) if size == 1 else slice(span.start, span.stop) for size, span in own]
    return value[(*window, ...)]
