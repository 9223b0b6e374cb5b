"""The primitives: the contract between operations and the back ends that have no memory to view.

An operation's recipe takes NumPy views, which our kernels then copy. Given an `Expression` in
place of each view, the same recipe gives a tree of primitives: the view steps of `steps.py` and
the source forms of `forms.py`. Dask, tracing and gradients each walk that tree with one rule for
each primitive, and raise `unknown` for any other, so a new operation needs nothing from them.
"""
