"""Narrow: a cell of a few grains repeats along a run, so wide loads and shuffles move many at once."""
