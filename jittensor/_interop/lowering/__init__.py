"""A call as the standard operators of a library that is tracing it: PyTorch or JAX.

`calls` converts the inputs and has `moves` lower each primitive of the operation's expression.
Everything here is written once, against the `Library` that each of the two provides.
"""
