"""Plans the moves that quantize, pack or find ranges."""

from jittensor_kernels.cuda.arguments import Launch, QuantizedFields, geometry, grid
from jittensor_kernels.cuda.variants import QUANTIZED, QUANTIZED_WORDS, RANGES, cast_of
from jittensor_kernels.move import Conversion, Formula, Loop, Move, positions


def plan_quantized(move: Move, src: int, dst: int) -> Launch:
    """Plan a move with a packed loop, from address `src` to address `dst`."""
    packed, conversion = move.packed_loop, move.conversion
    pivot, cast = cast_of(conversion)
    assert packed
    assert conversion
    assert pivot
    size, dst_size, swaps = move.itemsize, move.dst_itemsize, cast.swap_src or cast.swap_dst
    formula, bits, packs = conversion.formula, conversion.bits, conversion.packs
    fields = QuantizedFields(
        move.size,
        *packed[:4],
        bits,
        packs,
        unpacks=bits > 0 and not packs,
        shift_flip=(8 - bits) * conversion.high_first,
        looks_up=conversion.has_codebook,
        divides=not formula.dequantizes,
        adds_bias=formula is Formula.DEQUANTIZE_BIASED,
        shortens=formula is Formula.QUANTIZE_SHORT,
        size=size,
        dst_size=dst_size,
        bytewise=bool(swaps or not _is_aligned((*move.loops, packed), src, dst, size, dst_size)),
        src_flip=(size - 1) * cast.swap_src,
        dst_flip=(dst_size - 1) * cast.swap_dst,
    )
    cast = cast._replace(swap_src=0, swap_dst=0)
    if conversion.finds_ranges:
        across = [loop for loop in move.loops if loop.coef]
        within = [loop for loop in move.loops if not loop.coef]
        # Neighbouring threads, and a thread's turns, each read as near together as they can.
        nests = [sorted(loops, key=lambda loop: -abs(loop.src)) for loops in (across, within)]
        fields = fields._replace(positions=positions(across), values=positions(within))
        packed_fields = geometry(cast, fields, nests, wide=True)
        return Launch(RANGES[pivot], *grid(fields.positions, 1), packed_fields)

    variant, loops = QUANTIZED[pivot], move.loops
    by_words = None if swaps or not loops else QUANTIZED_WORDS.get((size, dst_size, pivot))
    if by_words and (word := _word_loop(move, conversion, packed, by_words.items)):
        words = (*loops[:-1], word)
        if _is_aligned(words, src, dst, word.src, word.dst):
            variant, loops = by_words, words
            fields = fields._replace(
                positions=positions(words),
                value_coef=word.coef // by_words.items,
                size=word.src,
                dst_size=word.dst,
                bytewise=False,
            )
    packed_fields = geometry(cast, fields, (loops,), wide=True)
    return Launch(variant, *grid(fields.positions, variant.words_per_thread), packed_fields)


def _is_aligned(loops: tuple[Loop, ...], src: int, dst: int, width: int, dst_width: int) -> bool:
    for loop in loops:
        src, dst = src | loop.src, dst | loop.dst
    return not (src % width or dst % dst_width)


def _word_loop(move: Move, conversion: Conversion, packed: Loop, items: int) -> Loop | None:
    """Return the innermost loop in steps of `items` values, if it is whole and dense words."""
    row, per_byte = move.loops[-1], 8 // (conversion.bits or 8)
    size, dst_size, coef = move.itemsize, move.dst_itemsize, row.coef // per_byte
    if conversion.packs:
        is_dense = (packed.src, row.src, row.dst) == (size, per_byte * size, 1)
    elif conversion.bits:
        is_dense = (packed.dst, row.dst, row.src) == (dst_size, per_byte * dst_size, 1)
    else:
        is_dense = (row.src, row.dst) == (size, dst_size)
    is_even = per_byte == 1 or (packed.extent, packed.coef * per_byte) == (per_byte, row.coef)
    turns = items // per_byte
    if not (is_dense and is_even and turns) or row.extent % turns:
        return None
    return Loop(row.extent // turns, row.src * turns, row.dst * turns, coef * items)
