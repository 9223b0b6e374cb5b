"""The public functions, one to a file of the same name, and their registry.

The package's exports, the type stubs, the reference and the conformance test all read the registry.
"""

MOVES = (
    "copy",
    "select",
    "reshape",
    "permute",
    "flip",
    "rot90",
    "diagonal",
    "to_layout",
    "rearrange",
    "index_select",
    "concat",
    "stack",
    "pad",
    "pad_stack",
    "roll",
    "tile",
    "repeat",
    "repeat_interleave",
    "unfold",
    "take_along_dim",
    "index_copy",
    "getitem",
    "setitem",
    "normalize",
)
LOW_PRECISION = (
    "quantize",
    "dynamic_quantize",
    "dequantize",
    "pack",
    "unpack",
)
FUNCTIONS = MOVES + LOW_PRECISION
