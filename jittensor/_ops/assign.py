"""Assignment to a Tensor: a value is broadcast as NumPy does, dropping spare leading axes of 1."""

from jittensor._call.operation import Operation, Recipe
from jittensor._checks import Shape
from jittensor._geometry.axes import check_broadcast
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View, broadcast


def assigned(x: View, shape: Shape) -> View:
    spare = max(x.ndim - len(shape), 0)
    if any(extent != 1 for extent in x.shape[:spare]):
        spare = 0
    check_broadcast(x.shape[spare:], shape, "a value")
    return broadcast(x.squeeze(tuple(range(spare))), shape)


def _recipe(x: View, _: Tag | None, shape: Shape) -> Recipe:
    return assigned(x, shape), None, None


ASSIGN = Operation("assign", _recipe)
