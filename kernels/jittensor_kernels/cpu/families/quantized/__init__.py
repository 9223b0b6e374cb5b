"""Grouped: values that share a byte, or a scale and a zero point, are converted a box at a time."""
