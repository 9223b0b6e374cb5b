"""unpack: a byte for each packed value."""

from typing import Any, SupportsIndex

from jittensor._annotations import Axis, BitOrder, DTypeLike
from jittensor._call.call import call
from jittensor._call.operation import Operation, Recipe
from jittensor._call.packing import (
    Arguments,
    arguments_of,
    is_high_first,
    packable,
    recipe_of,
    unpacking_of,
)
from jittensor._dtypes import as_dtype
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor_kernels.number import Number


def unpack(
    x: object,
    dtype: DTypeLike,
    dim: Axis = -1,
    *,
    size: SupportsIndex | None = None,
    bitorder: BitOrder = "little",
    out: object = None,
) -> Any:
    """Spread values that are packed into bytes along one axis, which undoes `pack`.

    Parameters
    ----------
    x : array
        Bytes: uint8, int8 or PyTorch's ``float4_e2m1fn_x2``.
    dtype : dtype or str
        The result's dtype, which also says how many bits a value has: bool, int2, uint2, int4,
        uint4 or ``float4_e2m1fn``.
    dim : int or str
        The axis that grows.
    size : int, optional
        The length of that axis in the result, if the last byte is only partly used.
    bitorder : {"little", "big"}
        As for `pack`.
    out : array, optional
        As for `copy`.

    Examples
    --------
    >>> jt.unpack(np.array([0x21, 0x0F], np.uint8), "int4", size=3).tolist()
    [1, 2, -1]
    """
    bits = 1
    if (dtype := as_dtype(dtype)).kind != "b":
        number = packable(dtype, "a dtype other than bool")
        bits, dtype = number.bits, number.name
    args = Arguments(dim=dim, size=size, bits=bits, high_first=is_high_first(bitorder))
    return call(UNPACK, x, args, out, dtype, None)


packing_for = unpacking_of


def _recipe(x: View, tag: Tag | None, args: tuple[Any, ...]) -> Recipe:
    given, queue = arguments_of(args)
    return recipe_of(
        x,
        tag,
        packing_for(x, tag, given),
        Number.uint8,
        Number.uint8,
        given.high_first,
        queue=queue,
    )


UNPACK = Operation("unpack", _recipe, takes_queue=True)
