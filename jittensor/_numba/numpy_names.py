"""Inside `njit`, the names of `jittensor.numpy` are NumPy's, which Numba compiles itself."""

from typing import Any

import numpy as np
from numba import types
from numba.core.typing import templates


@templates.infer_getattr
class NumpyNames(templates.AttributeTemplate):  # type: ignore[misc]
    key = types.Module

    def generic_resolve(self, module: Any, name: str) -> Any:
        if module.pymod.__name__ != "jittensor.numpy":
            return None
        return self.context.resolve_getattr(types.Module(np), name)
