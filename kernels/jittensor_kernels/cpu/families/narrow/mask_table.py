"""Builds the table of masks for a narrow move whose shuffle is not compiled."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.walk import divide
from jittensor_kernels.cpu.engine.workspace import take
from jittensor_kernels.cpu.families.narrow.job import NarrowProposal, Sum, Term
from jittensor_kernels.cpu.host import LANE, Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.records import Workspace
from jittensor_kernels.record import WORD, Words

_ONES = 0x0101_0101_0101_0101
_RAMP = 0x0706_0504_0302_0100
_CLEARED = 0x80 * _ONES - (1 << 64)
"""A mask's byte with its top bit set gives 0, both in `pshufb` and in `tbl`."""


@njit_inline
def _term_at(work: Workspace, total: Sum, src: int) -> Term:
    """Return the term of a sum that loads from `src`, which is added if it is new."""
    for number in range(total.term_count - 1, -1, -1):
        if total.terms[number].src == src:
            return total.terms[number]
    term = Term(take(work, Term.nbytes))
    term.mask_low, term.mask_high, term.src = _CLEARED, _CLEARED, src
    total.term_count += 1
    return term


@njit_inline
def _list_sums(work: Workspace, found: NarrowProposal, load_bytes: int) -> Sum:
    """Find, for each grain that a group writes, a load within the group's source that holds it."""
    grain, step, picks = found.grain, found.step, found.pick_count
    per_lane, grain_bits = divide(LANE, grain), (2 << 8 * grain - 1) - 1
    last_load = max(0, (per_lane - 1) * step) + found.reach - load_bytes
    sums = Sum(take(work, found.dst_planes * picks * Sum.nbytes))
    for plane in range(found.dst_planes):
        cell, number = found.shifts[plane], 0
        for lane in range(picks):
            total = sums[plane * picks + lane]
            total.terms, total.term_count = Term(work.free), 0
            total.dst = found.planes[found.src_planes + plane] + lane * LANE
            lowest = cell + min(0, divide(number + per_lane - 1, picks) * step)
            for place in range(0, LANE, grain):
                pick = found.picks[number]
                wanted = cell + pick.offset
                start = min(lowest + (wanted - lowest & -load_bytes), last_load)
                mask = Words(_term_at(work, total, found.planes[pick.plane] + start).address)
                chosen = (_RAMP + (wanted - start) * _ONES ^ _CLEARED) & grain_bits
                mask[place // WORD] ^= chosen << 8 * (place % WORD)
                number += 1
                if number == picks:
                    cell, number = cell + step, 0
    return sums


def build(host: Host) -> Callable[..., object]:
    return _list_sums
