"""The setting."""

import pytest

import jittensor as jt
from jittensor._stored import limit


@pytest.mark.parametrize(
    ("size", "nbytes"),
    [("512MiB", 2**29), ("1.5 GB", 15 * 10**8), ("64m", 2**26), ("2kib", 2048), ("4096", 4096)],
)
def test_sizes_are_read_as_they_are_spelled(monkeypatch, size, nbytes):
    jt.set_memory_limit(size)
    assert jt.get_memory_limit() == nbytes
    monkeypatch.setenv("JITTENSOR_MEMORY_LIMIT", size)
    jt.set_memory_limit(7)
    assert jt.get_memory_limit() == 7
    jt.set_memory_limit(None)
    assert jt.get_memory_limit() == nbytes


@pytest.mark.parametrize("size", [0, -1, "", "much", "1 PiB", "-1MiB", True, 1.5])
def test_other_limits_are_refused(size):
    jt.set_memory_limit(4096)
    with pytest.raises((TypeError, ValueError), match="the memory limit must be"):
        jt.set_memory_limit(size)
    assert jt.get_memory_limit() == 4096


@pytest.mark.parametrize(("free", "expected"), [(2**40, 2**29), (2**28, 2**27)])
def test_the_default_suits_the_memory_that_is_free(monkeypatch, free, expected):
    monkeypatch.setattr(limit, "_free_memory", lambda _: free)
    monkeypatch.setattr(limit.sys, "platform", "linux")
    monkeypatch.setattr(limit, "_rooms_in_process", list)
    assert jt.get_memory_limit() == expected
