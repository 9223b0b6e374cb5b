"""Moves on an NVIDIA GPU.

    backend -> schedule -> direct | staged (tile_shape, tile_layout) -> Launch
            -> runtime  -> driver (compiler) | simulator             -> device/

Only `device/` imports Numba, so a move can be scheduled and explained on any machine.
"""
