"""Tensor, built up in layers: `base`, `views`, `copies`, `exports` and `tensor`."""

from jittensor._tensor.tensor import Tensor

__all__ = ["Tensor"]
