"""The narrow moves that are compiled, since they are common and a table of masks is slower."""

import functools
from typing import NamedTuple

from jittensor_kernels.cpu.host import LINE

MOST_OFFSETS = 3
"""That a compiled shuffle takes from a cell in one source plane."""

KEY_BASE = 256


class Shuffle(NamedTuple):
    """How the grains of a cell, such as the channels of a pixel, change places.

    From one cell to the next, every source plane advances by `step` grains. A cell of destination
    plane `p` takes the grains at `offsets` plus `p` from each source plane in turn.
    """

    grain: int
    step: int
    offsets: tuple[int, ...] = (0,)
    src_planes: int = 1
    dst_planes: int = 1
    batch: int = LINE
    """The cells that move together are as many as this many bytes have grains."""

    @property
    def picks(self) -> list[tuple[int, int]]:
        """The source plane and offset of each grain in a cell of the first destination plane."""
        return [(plane, offset) for plane in range(self.src_planes) for offset in self.offsets]

    @property
    def key(self) -> int:
        """The fields as digits of one number, by which native code looks it up."""
        digits = self.batch, self.grain, self.step % KEY_BASE, self.src_planes, self.dst_planes
        return functools.reduce(lambda key, digit: key * KEY_BASE + digit, digits + self.offsets)


_GRAINS = 1, 2, 4, 8
# Tiles take over from ten channels, except that none is less than 16 bytes wide.
_CHANNELS = [(grain, n) for grain in _GRAINS for n in range(2, 17 if grain == 1 else 10)]
_SHORT_RUNS = (
    (1, 16),
    (1, 32),
    (2, 32),
    (4, 32),
)
"""The grains and batches for three channels in runs of less than a line, as in patches."""

SHUFFLES = (
    *[Shuffle(grain, n, dst_planes=n) for grain, n in _CHANNELS],  # split
    *[Shuffle(grain, 1, src_planes=n) for grain, n in _CHANNELS],  # merge
    *[Shuffle(grain, 3, dst_planes=3, batch=batch) for grain, batch in _SHORT_RUNS],
    *[Shuffle(grain, 1, src_planes=3, batch=batch) for grain, batch in _SHORT_RUNS],
    *[Shuffle(grain, n) for grain in _GRAINS for n in (2, 3, 4, 8)],  # every n-th item
    *[Shuffle(grain, -1) for grain in _GRAINS],  # reverse
    *[Shuffle(grain, 0) for grain in _GRAINS],  # fill
    *[Shuffle(grain, 1, (0, 0)) for grain in _GRAINS],  # each item twice
    *[Shuffle(grain, 3, (2, 1, 0)) for grain in (1, 4)],  # BGR to RGB
    *[Shuffle(grain, -3, (0, 1, 2)) for grain in (1, 4)],  # mirror RGB
    Shuffle(1, 6, (0, 1, 2)),  # every other RGB pixel
    Shuffle(1, 1, (0, 0, 0)),  # grey to RGB
    Shuffle(1, 4, (0, 1, 2)),  # RGBA to RGB
    Shuffle(1, 4, (2, 1, 0)),  # BGRA to RGB
    Shuffle(1, 4, dst_planes=3),  # RGBA to planes
)
