"""Calls that PyTorch follows: those that it differentiates, transforms or traces.

`kind` tells them from plain calls. One that needs only a gradient goes to `gradients`, which runs
our kernels both ways. Any other goes to `standard`, and becomes PyTorch's own operators. Dynamo
reads bytecode instead of watching tensors, so `twins` and `dynamo` lead it to the same place.
"""
