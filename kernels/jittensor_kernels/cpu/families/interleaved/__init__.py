"""Woven: several moves whose bytes interleave fill a box of scratch, which is then written once."""
