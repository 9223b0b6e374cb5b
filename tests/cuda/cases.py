"""Small moves that reach every branch of the scheduler and kernels, with the family each gets."""

from jittensor_kernels.move import Conversion, Gather, Loop, Move
from tests.cuda.moves import permute, strided

NORMALIZE = Conversion("uint8", "float32", scaled=True)
TO_HALF = Conversion("float32", "float16")
QUANTIZE = Conversion("float32", "int8", scaled=True)
SWAPPED = Conversion("int16", "float64", swap_src=True, swap_dst=True)

CASES = {
    "one item": ("rows", Move((), 4)),
    "contiguous": ("rows", strided([(5000, 4, 4)], 4)),
    "rows swapped": ("rows", permute((3, 4, 400), (1, 0, 2), 4)),
    "rows reversed": ("rows", strided([(40, -528, 512), (128, 4, 4)], 4)),
    "rows from an odd address": ("rows", strided([(3, 701, 640), (640, 1, 1)], 1, src=3)),
    "rows to an odd address": ("rows", strided([(3, 640, 701), (160, 4, 4)], 4, dst=1)),
    "rows to half": ("rows", permute((3, 2, 200), (1, 0, 2), conversion=TO_HALF)),
    "rows scaled by row": ("rows", permute((3, 400), (0, 1), conversion=NORMALIZE, coef_axis=0)),
    "rows scaled by item": ("rows", permute((9, 128), (0, 1), conversion=QUANTIZE, coef_axis=1)),
    "rows gathered": (
        "rows",
        strided([(30, 0, 640, 0, 1), (160, 4, 4)], 4, gather=Gather(2, 9, 640)),
    ),
    "stepped": ("general", strided([(10, 1000, 256), (128, 6, 2)], 2)),
    "long flip": ("general", strided([(3, 512, 512), (512, -1, 1)], 1)),
    "fill": ("general", strided([(20, 0, 272), (64, 0, 4)], 4)),
    "stepped out": ("general", strided([(1500, 8, -24)], 8)),
    "small transpose": ("general", permute((3, 4, 5), (2, 0, 1), 4)),
    "small of rank 9": ("general", permute((2,) * 9, range(8, -1, -1), 2)),
    "5-byte items": ("rows", permute((7, 9), (1, 0), 5)),
    "items gathered": (
        "general",
        strided([(30, 100, 160), (40, 0, 4, 0, -1)], 4, gather=Gather(2, 25, 4)),
    ),
    "scale gathered": (
        "rows",
        strided(
            [(6, 0, 800, 0, 1), (200, 1, 4)],
            1,
            conversion=NORMALIZE,
            coefs=3,
            gather=Gather(2, 5, 200, 1),
        ),
    ),
    "unaligned reshape": (
        "general",
        Move(
            (Loop(6, 4, 0), Loop(35, 24, 0)),
            4,
            dst_loops=(Loop(14, 0, 4), Loop(15, 0, -60)),
            dst_offset=840,
        ),
    ),
    "unaligned reshape of 3-byte items": (
        "general",
        Move((Loop(2, 3, 0), Loop(3, 6, 0)), 3, dst_loops=(Loop(3, 0, 3), Loop(2, 0, 9))),
    ),
    "unaligned reshape, scaled": (
        "general",
        Move(
            (Loop(2, 1, 0, 1), Loop(3, 2, 0)),
            1,
            conversion=NORMALIZE,
            coefs=2,
            dst_loops=(Loop(3, 0, 4), Loop(2, 0, 12)),
        ),
    ),
    "misaligned numbers": (
        "general",
        permute((40, 30), (1, 0), conversion=SWAPPED, src_offset=1, dst_offset=3),
    ),
    "transpose of bytes": ("tiles", permute((48, 64), (1, 0), 1)),
    "transpose of halves": ("tiles", permute((40, 48), (1, 0), 2)),
    "transpose in overlapping tiles": ("tiles", permute((68, 76), (1, 0), 4)),
    "odd transpose": ("tiles", permute((37, 41), (1, 0), 4)),
    "transpose of doubles": ("tiles", permute((2, 30, 42), (0, 2, 1), 8)),
    "transpose of 16-byte items": ("tiles", permute((33, 35), (1, 0), 16)),
    "transpose at odd addresses": ("packed", permute((20, 21), (1, 0), 4, src_offset=1)),
    "short rows swapped": ("tiles", permute((12, 13, 32), (1, 0, 2), 4)),
    "rotation": ("tiles", strided([(40, -4, 144), (36, 160, 4)], 4)),
    "stepped transpose": ("tiles", strided([(40, 8, 432), (36, -640, 12)], 4)),
    "broadcast transpose": ("tiles", strided([(3, 0, 1600), (20, 4, 80), (20, 80, 4)], 4)),
    "sliding windows": ("tiles", strided([(20, 4, 256), (64, 8, 4)], 4)),
    "HWC to CHW": ("tiles", permute((20, 24, 3), (2, 0, 1), 1)),
    "transpose to half": ("tiles", permute((40, 36), (1, 0), conversion=TO_HALF)),
    "transpose, swapped": ("tiles", permute((40, 30), (1, 0), conversion=SWAPPED)),
    "transpose, quantized": ("tiles", permute((32, 36), (1, 0), conversion=QUANTIZE, coef_axis=0)),
    "BGR to normalised RGB planes": (
        "tiles",
        strided([(3, -1, 1920, -1), (480, 3, 4)], 1, conversion=NORMALIZE, coefs=2),
    ),
    "CHW to HWC": ("packed", permute((3, 20, 32), (1, 2, 0), 1)),
    "BGR to RGB": ("packed", strided([(480, 3, 3), (3, -1, 1)], 1)),
    "RGB mirrored": ("packed", strided([(6, 288, 288), (96, -3, 3), (3, 1, 1)], 1)),
    "RGB scaled by channel": (
        "packed",
        permute((400, 3), (0, 1), conversion=NORMALIZE, coef_axis=1),
    ),
    "RGB transposed": ("packed", permute((32, 16, 3), (1, 0, 2), 1)),
    "CHW to scaled HWC": ("packed", permute((3, 400), (1, 0), conversion=NORMALIZE, coef_axis=0)),
    "rank 13 reversed": ("packed", permute((2,) * 13, range(12, -1, -1), 4)),
}
