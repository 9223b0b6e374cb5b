"""Interleaved: moves whose bytes alternate in the destination, as in a padded map or a stack.

Run one after another, each would write a little of every cache line. So `find.py` joins them. Like
moves become one move that picks its sources from a table, for another family to run. Unlike moves
each fill their part of a box of scratch, which is then written once.

The moves must fill the same dense slabs between them, and none may have indices.
"""
