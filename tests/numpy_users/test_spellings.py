"""In the main namespace, an error for a NumPy spelling names what to use."""

import re

import numpy as np
import pytest

import jittensor as jt
from tests.numpy_users.replacing import NAMES

X = np.zeros((2, 2))


@pytest.mark.parametrize("name", sorted({*NAMES} - {*jt.__all__}))
def test_a_function_of_the_numpy_module(name):
    with pytest.raises(AttributeError, match=rf"use jt\.\w+\(.*jittensor\.numpy\.{name} ") as error:
        getattr(jt, name)
    assert re.search(r"use jt\.(\w+)", str(error.value))[1] in jt.__all__


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: jt.moveaxis, "jt.copy(np.moveaxis("),
        (lambda: jt.concat([X], axis=1), "use dim="),
        (lambda: jt.stack([X], axis=1), "use dim="),
        (lambda: jt.roll(X, 1, axis=1), "use dims="),
        (lambda: jt.roll(X, shift=1), "'shifts'"),
        (lambda: jt.rot90(X, axes=(1, 0)), "use dims="),
        (lambda: jt.diagonal(X, axis1=1, axis2=0), "use dim1="),
        (lambda: jt.copy(X, order="F"), "use dim_order="),
        (lambda: jt.reshape(X, 4, order="F"), "jt.reshape(x.T, shape[::-1]).T"),
        (lambda: jt.pad(X, 1, constant_values=1), "use value="),
        (lambda: jt.flip(X, axis=0), "'dims'"),
        (lambda: jt.permute(X, axes=(1, 0)), "'dims'"),
        (lambda: jt.select(X, index=0, axis=0), "'dim'"),
        (lambda: jt.index_select(X, indices=[0], axis=0), "'dim'"),
        (lambda: jt.take_along_dim(X, [[0]], axis=0), "'dim'"),
        (lambda: jt.repeat_interleave(X, 2, axis=0), "'dim'"),
        (lambda: jt.repeat(X, 2, axis=0), "jt.repeat_interleave"),
    ],
)
def test_the_error_names_ours(call, advice):
    with pytest.raises((TypeError, AttributeError), match=re.escape(advice)):
        call()


def test_any_other_keyword_is_refused_as_python_would():
    with pytest.raises(TypeError, match=r"^copy\(\) got an unexpected keyword argument 'scael'$"):
        jt.copy(X, scael=2)
