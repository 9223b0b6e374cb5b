"""pack: several values to a byte."""

from typing import Any, SupportsIndex

from jittensor._annotations import Axis, BitOrder
from jittensor._call.call import call
from jittensor._call.operation import Operation, Recipe
from jittensor._call.packing import (
    BYTE,
    Arguments,
    arguments_of,
    is_high_first,
    packing_of,
    recipe_of,
)
from jittensor._checks import brief, integer
from jittensor._dtypes import number_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor_kernels.number import Number


def pack(
    x: object,
    bits: SupportsIndex,
    dim: Axis = -1,
    *,
    bitorder: BitOrder = "little",
    out: object = None,
) -> Any:
    """Pack values of 1, 2 or 4 bits into bytes, along one axis.

    Parameters
    ----------
    x : array
        Bools, integers or ``float4_e2m1fn``. Only the low `bits` of each are kept.
    bits : {1, 2, 4}
    dim : int or str
        The axis that shrinks. A short last byte is filled with zeros.
    bitorder : {"little", "big"}
        Whether the first value of a byte takes its lowest bits, as in ONNX and PyTorch, or its
        highest, as in bitsandbytes and by default in ``np.packbits``.
    out : array, optional
        As for `copy`. It and the result are uint8.

    Examples
    --------
    >>> jt.pack(np.array([1, 2, -1]), 4).tobytes().hex(" ")
    '21 0f'
    """
    if (bits := integer(bits, "bits")) not in (1, 2, 4):
        raise ValueError(f"bits must be 1, 2 or 4, not {brief(bits)}")
    args = Arguments(dim=dim, bits=bits, high_first=is_high_first(bitorder))
    return call(PACK, x, args, out, BYTE, None)


packing_for = packing_of


def _recipe(x: View, tag: Tag | None, args: tuple[Any, ...]) -> Recipe:
    number, (given, queue) = number_of(x.dtype), arguments_of(args)
    if number is None or not (number.is_integer or number in (Number.bool, Number.float4_e2m1fn)):
        raise TypeError(
            f"pack takes bools, integers or float4_e2m1fn, not {x.dtype}: "
            "quantize with pack_dim= rounds and packs in one pass"
        )
    # A value that is narrower than its field must be widened, which extends its sign.
    src = number if number is Number.bool or number.bits < given.bits else number.unsigned
    return recipe_of(
        x, tag, packing_for(x, tag, given), src, Number.uint8, given.high_first, queue=queue
    )


PACK = Operation("pack", _recipe, takes_queue=True)
