"""Copies between files that may be larger than memory."""
