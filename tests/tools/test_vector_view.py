"""VectorView over Python's own sequences and arrays."""

import array
import gc
import itertools
from collections.abc import Sequence

import numpy as np
import pytest

import jittensor as jt

VALUES = [3, 1, 4, 1, 5, 9]
OWNERS = {
    "list": list,
    "tuple": tuple,
    "array.array": lambda values: array.array("i", values),
    "ndarray": np.array,
    "strided ndarray": lambda values: np.repeat(values[::-1], 2)[::-2],
    "big-endian ndarray": lambda values: np.array(values, ">i4"),
    "bytearray": bytearray,
    "Tensor": lambda values: jt.Tensor(np.array(values)),
}


@pytest.fixture(params=OWNERS)
def view(request):
    return jt.VectorView(OWNERS[request.param](VALUES))


def test_iteration_and_indexing_agree(view):
    assert isinstance(view, Sequence)
    assert list(view) == view.tolist() == [view[i] for i in range(len(view))] == VALUES
    assert list(reversed(view)) == [view[-i] for i in range(1, 7)] == VALUES[::-1]
    assert type(view[np.int64(2)]) is int
    assert (view.index(4), view.count(1), 9 in view, 7 in view) == (2, 2, True, False)


@pytest.mark.parametrize("index", [6, -7, 2**70])
def test_an_index_out_of_range_is_refused(view, index):
    with pytest.raises(IndexError, match=f"index {index} is out of range for 6 items"):
        view[index]


@pytest.mark.parametrize("key", [1.0, "1", (0, 0), [0], None])
def test_an_index_must_be_an_integer(view, key):
    with pytest.raises(TypeError):
        view[key]


def test_slices_are_views_that_match_a_lists(view):
    ends = [None, -9, -2, 0, 3, 9]
    for key in itertools.starmap(slice, itertools.product(ends, ends, [None, 2, -1, -4])):
        part = view[key]
        assert isinstance(part, jt.VectorView)
        assert part.tolist() == part.numpy().tolist() == VALUES[key]
        assert part[::-2].tolist() == VALUES[key][::-2]
        with pytest.raises(IndexError):
            part[len(part)]


def test_it_is_read_only(view):
    with pytest.raises(TypeError):
        view[0] = 7
    assert not view.numpy().flags.writeable
    assert view.tensor().readonly


def test_it_compares_by_value(view):
    assert view == VALUES
    assert view == jt.VectorView(view)
    assert view != VALUES[:-1]
    assert view != VALUES[::-1]


@pytest.mark.parametrize("kind", sorted(OWNERS.keys() - {"tuple"}))
def test_it_sees_later_changes_and_leaves_the_owner_writable(kind):
    owner = OWNERS[kind](VALUES)
    view = jt.VectorView(owner)
    tail = view[4:]
    view.numpy()
    owner[5] = 2
    assert (view[-1], tail.tolist()) == (2, [5, 2])


@pytest.mark.parametrize("kind", ["list", "array.array"])
def test_it_follows_the_owners_length(kind):
    owner = OWNERS[kind](VALUES)
    view = jt.VectorView(owner)
    tail = view[4:]
    owner.append(2)
    assert view.tolist() == [*VALUES, 2]
    del owner[1:]
    assert view.tolist() == [3]
    for read in (lambda: tail[0], tail.tolist, tail.numpy):
        with pytest.raises(IndexError):
            read()


@pytest.mark.parametrize("kind", ["array.array", "ndarray", "bytearray"])
def test_arrays_are_shared_and_kept_alive(kind):
    owner = OWNERS[kind](VALUES)
    view = jt.VectorView(owner)
    assert np.shares_memory(np.asarray(view, copy=False), owner)
    tensor = view.tensor((2, 3), layout="HW")
    assert tensor.data_ptr == np.asarray(owner).ctypes.data
    del owner, view
    gc.collect()
    assert (tensor.tolist(), str(tensor.layout)) == ([[3, 1, 4], [1, 5, 9]], "HW")


def test_a_list_cannot_be_an_array_without_a_copy():
    assert np.asarray(jt.VectorView(VALUES), "float32").tolist() == VALUES
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(jt.VectorView(VALUES), copy=False)


def test_tensor_reinterprets_bytes():
    floats = np.arange(6, dtype="float32")
    view = jt.VectorView(floats.view("uint8"))
    assert view.tensor(jt.VectorView([3, -1]), "float32").tolist() == floats.reshape(3, 2).tolist()
    assert view.tensor(12, "bfloat16").dtype.name == "bfloat16"
    assert view.tensor((1, 3, 2), "float32", "CW2c", sizes={"C": 1}).sizes == {"C": 1, "W": 3}
    with pytest.raises(ValueError, match="23 bytes are not a whole number of float32"):
        view[1:].tensor(dtype="float32")
    with pytest.raises(ValueError, match="stepped"):
        view[::2].tensor(dtype="float32")
    with pytest.raises(ValueError, match="5"):
        view.tensor((5,), "float32")


@pytest.mark.parametrize(
    "items", [["a"], [1, None], [[1], [2]], np.array(["a"]), np.array([1], object)], ids=repr
)
def test_only_numbers_make_an_array(items):
    view = jt.VectorView(items)
    assert view.tolist() == list(items)
    with pytest.raises(TypeError, match="only numbers"):
        view.numpy()


def test_bad_owners_are_refused():
    with pytest.raises(ValueError, match=r"1-D array, not one of shape \(2, 2\)"):
        jt.VectorView(np.eye(2))
    for owner in ({1: 2}, {1}, None, iter([1])):
        with pytest.raises(TypeError):
            jt.VectorView(owner)


def test_repr_is_short():
    assert repr(jt.VectorView(["a", 1])) == "VectorView(['a', 1])"
    assert repr(jt.VectorView(range(10**9))).endswith("6, 7, ... 1000000000 items])")
