"""What every call goes through: simplify the moves, choose a family for each, and run them.

`execute.py` has those steps in order, and `rules.py` makes the choice.
"""
