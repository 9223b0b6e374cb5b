"""Chooses a kernel and its blocking for each move. Start at `rules`. Nothing here imports Numba."""
