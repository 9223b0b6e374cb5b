"""einops on Tensors, and releases of it that lack a private name."""

import sys

import einops
import einops._backends
import einops.parsing
import numpy as np
import pytest

import jittensor as jt
from jittensor._tensor.einops_backend import register_with_einops
from tests.api.support import arange, same
from tests.ops.test_rearrange import PATTERNS


@pytest.mark.parametrize(
    "remove",
    [
        lambda patch: patch.delattr(einops.parsing, "ParsedExpression"),
        lambda patch: patch.delattr(einops.parsing, "_ellipsis"),
        lambda patch: patch.setitem(sys.modules, "einops.parsing", None),
    ],
)
def test_without_the_parser_only_patterns_are_refused(monkeypatch, remove):
    remove(monkeypatch)
    x = arange(2, 3)
    same(jt.to_layout(x, "WH", source="HW"), x.T)
    with pytest.raises(ImportError, match="upgrade jittensor, or install einops"):
        jt.rearrange(x, "never parsed -> parsed never")


def test_without_the_base_of_back_ends_tensors_still_work(monkeypatch):
    monkeypatch.delattr(einops._backends, "AbstractBackend")
    register_with_einops.cache_clear()
    try:
        same(jt.permute(jt.Tensor(arange(2, 3)), (1, 0)).numpy(), arange(2, 3).T)
        assert register_with_einops.cache_info().misses == 1
    finally:
        register_with_einops.cache_clear()


@pytest.mark.parametrize(("pattern", "shape", "lengths"), PATTERNS)
def test_einops_accepts_a_tensor(device, pattern, shape, lengths):
    array = arange(*shape)
    for x in device.tensor(array), list(device.tensor(array)):
        result = einops.rearrange(x, pattern, **lengths)
        same(device.fetch(result), einops.rearrange(array, pattern, **lengths))


def test_einops_repeats_and_packs_tensors():
    t = jt.Tensor(arange(2, 3))
    same(einops.repeat(t, "h w -> (h 2) w 3"), einops.repeat(arange(2, 3), "h w -> (h 2) w 3"))
    same(einops.pack([t, t], "h *")[0], np.hstack([arange(2, 3)] * 2))
