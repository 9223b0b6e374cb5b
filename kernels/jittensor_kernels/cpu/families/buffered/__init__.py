"""Buffered: a streamed transposition whose tiles pass through scratch."""
