"""Staged: a box passes through scratch, to be converted or streamed out."""
