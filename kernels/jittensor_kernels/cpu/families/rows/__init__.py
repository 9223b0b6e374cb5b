"""Rows: runs of a cache line or more that are dense on both sides."""
