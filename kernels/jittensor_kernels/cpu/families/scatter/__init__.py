"""Scatter: indices pick where items go. Of equal indices the last wins, on any threads."""
