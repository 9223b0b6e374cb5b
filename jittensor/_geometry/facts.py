"""What a Tensor and a Spec both say about themselves."""

import math

from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._geometry.form import Form
from jittensor._geometry.layout import Layout


class Facts:
    __slots__ = ()
    _form: Form

    @property
    def shape(self) -> Shape:
        """The size of each axis. With a blocked layout, this is the stored shape."""
        return self._form.shape

    @property
    def dtype(self) -> DType:
        """The items' type, as a NumPy dtype."""
        return self._form.dtype

    @property
    def device(self) -> str:
        """Where the memory is: "cpu" or "cuda:N"."""
        return self._form.device

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._form.shape)

    @property
    def size(self) -> int:
        """The number of items, block padding included."""
        return math.prod(self._form.shape)

    @property
    def nbytes(self) -> int:
        """The size of the items in bytes, without any gaps between them."""
        return self._form.nbytes

    @property
    def layout(self) -> Layout | None:
        """The names of the axes. It is a tag, and is never guessed from strides."""
        tag = self._form.tag
        return tag.layout if tag else None

    @property
    def sizes(self) -> dict[str, int] | None:
        """The true size of each letter of the layout, without block padding."""
        form = self._form
        return form.tag.sizes(form.shape) if form.tag else None

    def _summary(self) -> str:
        text = f"shape={self.shape}, dtype={self.dtype}, device={self.device!r}"
        if tag := self._form.tag:
            text += f", layout='{tag.layout}'"
            if tag.is_padded:
                text += f", sizes={dict(tag.blocked_sizes)}"
        return text
