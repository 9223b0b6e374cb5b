"""Conversions that go member by member stream like any other."""

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import arange, same


@pytest.mark.parametrize("kind", ["npy", "hdf5"])
@pytest.mark.parametrize(("src", "dst"), [(">i2,>f8", "<i2,<f8"), ("f8", "c16")])
def test_a_stored_array_converts_in_blocks(stored, kind, src, dst):
    jt.set_memory_limit(2 << 20)
    x, rows = arange(700, 500).astype(src), [699, 0, 3]
    given, expected = stored(kind, x, (50, 50)), x.astype(dst)
    same(jt.index_select(given, 0, rows, dtype=dst), expected[rows])
    out = stored(kind, np.zeros((500, 700), dst), (50, 50))
    jt.permute(given, (1, 0), out=out)
    same(np.asarray(out[...]), expected.T)
