"""Builds registers out of any elements of other registers, with few two-source shuffles.

Taking in one source at a time costs n * n shuffles for n planes. So outputs are made in groups: the
elements that a group needs are first packed into fewer registers, which its outputs then share.
"""

from collections.abc import Iterator

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import Builder, Value

Place = tuple[Value, int]
"""A register, and an element's position in it."""


def assemble(builder: Builder, outputs: list[list[Place]]) -> Iterator[Value]:
    """Yield a register for each list of places. If it is longer, every lane is treated alike."""
    size = min(range(1, len(outputs) + 1), key=lambda size: _shuffles(outputs, size))
    for first in range(0, len(outputs), size):
        group = outputs[first : first + size]
        if size > 1:
            moved: dict[Place, Place] = {}
            for pack in _packs(group):
                is_whole = len(_sources(pack)) == 1
                value = None if is_whole else _collect(builder, pack, len(group[0]))
                moved |= {old: old if is_whole else (value, i) for i, old in enumerate(pack)}
            group = [[moved[place] for place in places] for places in group]
        for places in group:
            yield _collect(builder, places, len(places))


def _packs(group: list[list[Place]]) -> list[list[Place]]:
    """Deal what the group needs of each source into as few registers as will hold it."""
    by_source: dict[Value, dict[Place, None]] = {}
    for places in group:
        for place in places:
            by_source.setdefault(place[0], {})[place] = None
    packs: list[list[Place]] = []
    for needed in by_source.values():
        room = [pack for pack in packs if len(pack) + len(needed) <= len(group[0])]
        if room:
            room[0] += needed
        else:
            packs.append(list(needed))
    return packs


def _shuffles(outputs: list[list[Place]], size: int) -> int:
    total = 0
    for first in range(0, len(outputs), size):
        group = outputs[first : first + size]
        packs = _packs(group)
        pack_of = {place: number for number, pack in enumerate(packs) for place in pack}
        total += sum(len(_sources(pack)) - 1 for pack in packs)
        if size > 1:
            total += sum(max(1, len({pack_of[place] for place in out}) - 1) for out in group)
    return total


def _sources(places: list[Place]) -> list[Value]:
    return list(dict.fromkeys(value for value, _ in places))


def _collect(builder: Builder, places: list[Place], count: int) -> Value:
    """Put `places` at the start of a register, taking in one more source with each shuffle."""
    result, *others = _sources(places)
    total = result.type.count

    def shuffle_lanes(first: Value, second: Value, picks: list[int | None]) -> Value:
        picks = picks + [None] * (count - len(picks))
        lanes = range(0, total, count)
        return emit.shuffle(
            builder,
            first,
            second,
            [None if p is None else lane + p for lane in lanes for p in picks],
        )

    picks = [element if value is result else None for value, element in places]
    if not others:
        return shuffle_lanes(result, result, picks)
    for other in others:
        picks = [
            total + element if value is other else pick
            for pick, (value, element) in zip(picks, places, strict=True)
        ]
        result = shuffle_lanes(result, other, picks)
        picks = [None if pick is None else number for number, pick in enumerate(picks)]
    return result
