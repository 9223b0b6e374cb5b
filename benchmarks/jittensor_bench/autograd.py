"""Forward and backward passes through one call, on PyTorch tensors that require grad."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jittensor as jt
from jittensor_bench.cpu import import_torch
from jittensor_bench.measure import OURS
from jittensor_bench.timing import Action, Trial


class Layer(NamedTuple):
    shape: tuple[int, ...]
    ours: Callable[[Any], Any]
    torch: Callable[[Any], Any]
    has_backward: bool = True


def _patchify(x: Any) -> Any:
    return x.view(-1, 3, 14, 16, 14, 16).permute(0, 2, 4, 3, 5, 1).reshape(-1, 196, 768)


_SMALL = Layer(
    (3, 4, 5), lambda x: jt.permute(x, (2, 0, 1)), lambda x: x.permute(2, 0, 1).contiguous()
)
LAYERS = {
    "nchw_to_nhwc": Layer(
        (32, 64, 56, 56),
        lambda x: jt.permute(x, (0, 2, 3, 1)),
        lambda x: x.permute(0, 2, 3, 1).contiguous(),
    ),
    "split_heads": Layer(
        (16, 1024, 768),
        lambda x: jt.rearrange(x, "b t (h d) -> b h t d", h=12),
        lambda x: x.view(-1, 1024, 12, 64).transpose(1, 2).contiguous(),
    ),
    "patchify": Layer(
        (64, 3, 224, 224),
        lambda x: jt.rearrange(x, "b c (h p) (w q) -> b (h w) (p q c)", p=16, q=16),
        _patchify,
    ),
    "small_forward": _SMALL._replace(has_backward=False),
    "small_both_ways": _SMALL,
}


def trial(layer: Layer, scale: float) -> Trial:
    """The gradient goes to a leaf's `grad`, so both sides end with it in the input's layout."""
    torch = import_torch()
    generator = torch.Generator().manual_seed(0)
    batch = layer.shape[0] if layer.shape is _SMALL.shape else max(1, round(layer.shape[0] * scale))
    x = torch.randn(batch, *layer.shape[1:], generator=generator).requires_grad_()
    gradient = torch.randn(layer.torch(x).shape, generator=generator)

    def passes(function: Callable[[Any], Any]) -> Action:
        def both_ways() -> tuple[Any, ...]:
            x.grad = None
            y = function(x)
            y.backward(gradient)
            return y, x.grad

        return both_ways if layer.has_backward else lambda: (function(x),)

    def is_right(call: Action) -> bool:
        pairs = zip(call(), passes(layer.torch)(), strict=True)
        return all(torch.equal(a, b) and a.requires_grad == b.requires_grad for a, b in pairs)

    calls = {OURS: [passes(layer.ours)], "torch": [passes(layer.torch)]}
    return Trial(lambda contender: calls.get(contender, []), is_right)
