"""The memory and streams of the fake GPUs, as unforgiving as CUDA's rules allow.

Device addresses cannot be read by the host. Queued work runs only when something waits for it, so
a missing wait gives wrong values, and memory that was let go too early is caught when it is used.
"""

import collections
import mmap

import numpy as np

BASE = 2**52
CAPACITY = 2**34
_SPAN = 2**38
_NO_RESERVE = 0x4000


class Memory:
    """Addresses are never reused, and only the pages that are touched take room."""

    def __init__(self):
        self._map = mmap.mmap(-1, _SPAN, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
        self._bytes = np.frombuffer(self._map, np.uint8)
        self._next = BASE
        self._bounds = None
        self.reserved = {}
        self._mapped = {}

    def reserve(self, nbytes, device):
        address = self._next
        self._next += -(-nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
        self.reserved[address] = (nbytes, device)
        return address

    def map(self, address):
        self._mapped[address], self._bounds = self.reserved[address][0], None

    def free(self, address):
        del self.reserved[address]
        self._map.madvise(mmap.MADV_DONTNEED, address - BASE, self._mapped.pop(address))
        self._bounds = None

    def in_use(self, device):
        return sum(nbytes for nbytes, owner in self.reserved.values() if owner == device)

    def device_of(self, address):
        for start, (nbytes, device) in self.reserved.items():
            if start <= address < start + nbytes:
                return device
        return None

    def locate(self, addresses, width):
        """Return all memory as bytes, and where in it the accesses fall."""
        if self._bounds is None:
            regions = [(0, 0), *sorted((at, at + n) for at, n in self._mapped.items())]
            self._bounds = np.array(regions).T.copy()
        starts, ends = self._bounds
        region = np.searchsorted(starts, addresses, "right") - 1
        inside = (region > 0) & (addresses + width <= ends[region])
        assert inside.all(), f"access at {addresses[~inside][0]:#x}, outside live device memory"
        return self._bytes, addresses - BASE

    def view(self, address, nbytes):
        storage, (start,) = self.locate(np.array([address]), nbytes)
        return storage[start : start + nbytes]


class Stream:
    def __init__(self, device):
        self.device = device
        self.capturing = False
        self.blocking = False
        """Whether it waits for the legacy stream, as CuPy's do and PyTorch's do not."""
        self.graph = []
        """The work that was captured, which runs only if it is replayed."""
        self.finished = 0
        self._work = collections.deque()

    @property
    def queued(self):
        return self.finished + len(self._work)

    def put(self, work):
        (self.graph if self.capturing else self._work).append(work)

    def replay(self, graph):
        self._work.extend(graph)

    def drain(self, until=None):
        while self._work and (until is None or self.finished < until):
            work = self._work.popleft()
            self.finished += 1
            work()
