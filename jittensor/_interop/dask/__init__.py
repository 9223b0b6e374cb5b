"""Dask arrays. Nothing here is imported until one is passed in.

`graph` checks a call, and walks its tree of primitives with the rules in `steps`, `forms` and
`padding`. Most view steps only make views of the chunks, and our kernels copy those once, at the
end. `layouts` and `quantizing` replace whole operations. We use only Dask's public names.
"""
