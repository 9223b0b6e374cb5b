"""A user's function of scalars, applied to arrays in the same pass that moves them."""
