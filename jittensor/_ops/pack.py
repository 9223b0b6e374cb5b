"""pack: several values to a byte."""

from typing import Any, SupportsIndex

from jittensor._annotations import Axis
from jittensor._call.call import call
from jittensor._call.lanes import BYTE, Packing, packing_of, recipe_of
from jittensor._call.operation import Operation, Recipe
from jittensor._checks import brief, integer
from jittensor._dtypes import number_of
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor_kernels.number import Number


def pack(x: object, bits: SupportsIndex, dim: Axis = -1, *, out: object = None) -> Any:
    """Put neighbours into shared bytes, the first in the lowest bits, as ONNX and PyTorch do.

    Parameters
    ----------
    x : array
        Bools, integers or ``float4_e2m1fn``. Only the low `bits` of each are kept.
    bits : {1, 2, 4}
    dim : int or str
        The axis that shrinks. A short last byte is filled with zeros.
    out : array, optional
        As for `copy`. It and the result are uint8.

    Examples
    --------
    >>> jt.pack(np.array([1, 2, -1]), 4).tobytes().hex(" ")
    '21 0f'
    """
    if (bits := integer(bits, "bits")) not in (1, 2, 4):
        raise ValueError(f"bits must be 1, 2 or 4, not {brief(bits)}")
    return call(PACK, x, (bits, dim), out, BYTE, None)


def packing_for(x: View, tag: Tag | None, args: tuple[int, Any]) -> Packing:
    return packing_of(x, tag, *args)


def _recipe(x: View, tag: Tag | None, args: tuple[int, Any]) -> Recipe:
    number = number_of(x.dtype)
    if number is None or not (number.is_integer or number in (Number.bool, Number.float4_e2m1fn)):
        raise TypeError(
            f"pack takes bools, integers or float4_e2m1fn, not {x.dtype}: "
            "quantize with pack_dim= rounds and packs in one pass"
        )
    src = number if number is Number.bool else number.unsigned
    return recipe_of(x, tag, packing_for(x, tag, args), src, Number.uint8)


PACK = Operation("pack", _recipe)
