"""Unaligned: a reshape between two strided sides whose loops share only a row-major position."""
