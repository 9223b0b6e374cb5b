"""Operations, as pure geometry.

Each takes the forms of its inputs and its own arguments, checks them, and returns a `Recipe`.
"""
