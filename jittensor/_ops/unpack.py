"""unpack: a byte for each packed value."""

from typing import Any, SupportsIndex

from jittensor._annotations import Axis, DTypeLike
from jittensor._call.call import call
from jittensor._call.lanes import Packing, packable, recipe_of, unpacking_of
from jittensor._call.operation import Operation, Recipe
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
    out: object = None,
) -> Any:
    """Undo `pack`.

    Parameters
    ----------
    x : array
        Bytes: uint8, int8 or PyTorch's ``float4_e2m1fn_x2``.
    dtype : dtype or str
        The result's, which gives the width: bool, int2, uint2, int4, uint4 or ``float4_e2m1fn``.
    dim : int or str
        The axis that grows.
    size : int, optional
        Its true length, if the last byte is short.
    out : array, optional
        As for `copy`.

    Examples
    --------
    >>> jt.unpack(np.array([0x21, 0x0F], np.uint8), "int4", size=3).tolist()
    [1, 2, -1]
    """
    if (dtype := as_dtype(dtype)).kind == "b":
        return call(UNPACK, x, (1, dim, size), out, dtype, None)
    number = packable(dtype, "a dtype other than bool")
    return call(UNPACK, x, (number.bits, dim, size), out, number.name, None)


def packing_for(x: View, tag: Tag | None, args: tuple[int, Any, Any]) -> Packing:
    return unpacking_of(x, tag, *args)


def _recipe(x: View, tag: Tag | None, args: tuple[int, Any, Any]) -> Recipe:
    return recipe_of(x, tag, packing_for(x, tag, args), Number.uint8, Number.uint8)


UNPACK = Operation("unpack", _recipe)
