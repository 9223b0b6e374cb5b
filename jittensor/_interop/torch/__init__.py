"""PyTorch's tensors. Only `dynamo_stubs` is imported before one is passed in.

`kind` tells plain calls, for which `memory` gives the tensors' own memory, from those that PyTorch
differentiates, transforms or traces. One that needs only a gradient goes to `gradients`, which runs
our kernels both ways. Any other goes to `standard`, and becomes PyTorch's own operators. Dynamo
reads bytecode instead of watching tensors, so `dynamo_stubs` and `dynamo` lead it to that place.
Every private name of PyTorch's that we read is in `private`.
"""
