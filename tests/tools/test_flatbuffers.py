"""VectorView over FlatBuffers: whole, cut and damaged."""

import mmap
import random
import struct
import sys
import tracemalloc
import zlib

import numpy as np
import pytest

import jittensor as jt
from tests.tools.checkout import shared_model

flatbuffers = pytest.importorskip("flatbuffers")
schema = pytest.importorskip("tests.tools.program_generated")
view = jt.VectorView.from_table

NUMBER_FIELDS = {"Ints": "<i4", "Floats": "<f8", "Flags": "?", "Raw": "u1"}
ATTRIBUTE = {
    "Ints": [-1, 0, 1, 2, 3],
    "Floats": [0.5, -2.0],
    "Flags": [True, False, True],
    "Raw": [0, 0, 128, 63],
    "Strings": ["string_0", "string_1"],
    "Points": [(1.0, 2.0, 3.0), (4.0, 5.0, 6.0)],
}


def add_table(builder, name, **fields):
    getattr(schema, f"{name}Start")(builder)
    for field, value in fields.items():
        getattr(schema, f"{name}Add{field}")(builder, value)
    return getattr(schema, f"{name}End")(builder)


def add_offsets(builder, offsets):
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()


def add_vector(builder, field, items):
    if field in NUMBER_FIELDS:
        return builder.CreateNumpyVector(np.array(items, NUMBER_FIELDS[field]))
    if field == "Strings":
        return add_offsets(builder, [builder.CreateSharedString(item) for item in items])
    schema.AttributeStartPointsVector(builder, len(items))
    for point in reversed(items):
        schema.CreatePoint(builder, *point)
    return builder.EndVector()


def add_attribute(builder, vectors):
    fields = {field: add_vector(builder, field, items) for field, items in vectors.items()}
    return add_table(builder, "Attribute", **fields)


def attribute_bytes(**vectors):
    builder = flatbuffers.Builder()
    builder.Finish(add_attribute(builder, vectors))
    return builder.Output()


def attribute(**vectors):
    return schema.Attribute.GetRootAs(attribute_bytes(**vectors))


def program_bytes():
    builder = flatbuffers.Builder()
    kind = builder.CreateString("hello!")
    attrs = add_offsets(builder, [add_attribute(builder, ATTRIBUTE)])
    ops = add_offsets(builder, [add_table(builder, "Op", Type=kind, Attrs=attrs)])
    blocks = [add_table(builder, "Block", Idx=0, Ops=ops), add_table(builder, "Block", Idx=1)]
    builder.Finish(add_table(builder, "Program", Blocks=add_offsets(builder, blocks)))
    return bytes(builder.Output())


def items_of(table, field):
    items = view(table, field).tolist()
    return [(p.X(), p.Y(), p.Z()) for p in items] if field == "Points" else items


def readings(buffer):
    """Return each separate read of the program, with its right value."""

    def blocks():
        return view(schema.Program.GetRootAs(buffer), "Blocks")

    def op():
        return view(blocks()[0], "Ops")[0]

    def attr():
        return view(op(), "Attrs")[0]

    return [
        (lambda: len(blocks()), 2),
        (lambda: [block.Idx() for block in blocks()], [0, 1]),
        (lambda: [len(view(block, "Ops")) for block in blocks()], [1, 0]),
        (lambda: op().Type(), b"hello!"),
        (lambda: len(view(op(), "Attrs")), 1),
        (lambda: attr().Name(), None),
        *[(lambda f=f: len(view(attr(), f)), len(items)) for f, items in ATTRIBUTE.items()],
        *[(lambda f=f: items_of(attr(), f), items) for f, items in ATTRIBUTE.items()],
    ]


def mapped(content):
    memory = mmap.mmap(-1, len(content))
    memory.write(content)
    return memory


@pytest.mark.parametrize(
    "holder", [bytes, bytearray, memoryview, mapped, lambda b: np.frombuffer(b, "uint32")]
)
def test_a_nested_program_reads_exactly(holder):
    for read, right in readings(holder(program_bytes())):
        assert read() == right


def test_tables_come_as_their_generated_class():
    blocks = view(schema.Program.GetRootAs(program_bytes()), "Blocks")
    assert [type(block) for block in blocks] == [schema.Block] * 2
    assert [block.Idx() for block in blocks[::-1]] == [1, 0]


@pytest.mark.parametrize("field", ATTRIBUTE)
def test_an_index_never_reaches_a_neighbour(field):
    items = view(attribute(**ATTRIBUTE), field)
    for index in (len(items), -len(items) - 1):
        with pytest.raises(IndexError):
            items[index]


@pytest.mark.parametrize("field", ATTRIBUTE)
@pytest.mark.parametrize("present", [False, True])
def test_an_absent_or_empty_field_is_an_empty_view(field, present):
    items = view(attribute(**({field: []} if present else {})), field)
    assert (len(items), items.tolist()) == (0, [])
    if field in NUMBER_FIELDS:
        assert (items.numpy().shape, items.numpy().dtype) == ((0,), NUMBER_FIELDS[field])


def test_numbers_are_shared_read_only_and_pin_their_buffer():
    buffer = attribute_bytes(**ATTRIBUTE)
    ints = view(schema.Attribute.GetRootAs(buffer), "Ints")
    assert np.shares_memory(ints.numpy(), buffer)
    assert not ints.numpy().flags.writeable
    buffer[buffer.index(struct.pack("<3i", 1, 2, 3))] = 7
    assert ints.tolist() == [-1, 0, 7, 2, 3]
    with pytest.raises(BufferError):
        buffer.clear()
    assert view(schema.Attribute.GetRootAs(buffer), "Raw").tensor((), "<f4").item() == 1


def test_strings_are_utf8_and_no_array():
    strings = view(attribute(Strings=["", "größe", "a\0b"]), "Strings")
    assert strings.tolist() == ["", "größe", "a\0b"]
    with pytest.raises(TypeError, match="only numbers"):
        strings.numpy()


@pytest.mark.parametrize("field", ["ints", "Name", "Missing", ""])
def test_an_unknown_field_is_refused_with_the_choices(field):
    with pytest.raises(ValueError, match="it has Flags, Floats, Ints, Points, Raw, Strings"):
        view(attribute(), field)


@pytest.mark.parametrize("table", [b"\0" * 8, schema.Attribute, schema.Attribute(), None])
def test_only_an_opened_table_is_accepted(table):
    with pytest.raises(TypeError, match="flatc"):
        view(table, "Ints")


def test_every_prefix_gives_the_right_value_or_value_error():
    whole = program_bytes()
    outcomes = {"right": 0, "refused": 0}
    # With under four bytes, the generated GetRootAs fails before there is a table to view.
    for length in range(4, len(whole)):
        for read, right in readings(whole[:length]):
            try:
                value = read()
            except ValueError:
                outcomes["refused"] += 1
            else:
                assert value == right, f"cut to {length} bytes"
                outcomes["right"] += 1
    assert min(outcomes.values()) > len(whole)


@pytest.mark.parametrize("field", ATTRIBUTE)
def test_a_vector_with_its_last_byte_cut_is_refused_on_opening(field):
    whole = bytes(attribute_bytes(**{field: ATTRIBUTE[field]}))
    tab = schema.Attribute.GetRootAs(whole)._tab
    start = tab.Vector(max(tab.Offset(slot) for slot in range(4, 20, 2)))
    itemsize = {"Strings": 4, "Points": 12}.get(field) or np.dtype(NUMBER_FIELDS[field]).itemsize
    end = start + itemsize * len(ATTRIBUTE[field])
    assert len(view(schema.Attribute.GetRootAs(whole[:end]), field)) == len(ATTRIBUTE[field])
    with pytest.raises(ValueError, match="cut or damaged"):
        view(schema.Attribute.GetRootAs(whole[: end - 1]), field)


@pytest.mark.parametrize("length", [7, 1000, 2**32 - 1])
def test_a_string_with_a_wrong_length_is_refused(length):
    buffer = attribute_bytes(Strings=["string_0"])
    struct.pack_into("<I", buffer, buffer.index(b"string_0") - 4, length)
    with pytest.raises(ValueError, match="damaged"):
        view(schema.Attribute.GetRootAs(buffer), "Strings")[0]


def walk(buffer):
    """Read everything that a program holds, and return the longest vector's length."""
    vectors = [blocks := view(schema.Program.GetRootAs(buffer), "Blocks")]
    for block in blocks:
        block.Idx()
        vectors.append(ops := view(block, "Ops"))
        for op in ops:
            op.Type()
            for attr in view(op, "Attrs"):
                vectors += [items_of(attr, field) for field in ATTRIBUTE]
    return max(map(len, vectors))


def damaged(buffer, rng):
    buffer = bytearray(buffer)
    for _ in range(rng.randint(1, 4)):
        width = rng.choice([1, 2, 4])
        value = rng.choice([0, -1, 2**31, 2**31 - 1, rng.randint(-300, 300), rng.getrandbits(32)])
        start = rng.randrange(0, len(buffer), width)
        buffer[start : start + width] = (value % 256**width).to_bytes(width, "little")
    return buffer


def test_random_damage_raises_only_value_error_and_allocates_little():
    whole, rng, refused = program_bytes(), random.Random(0), 0
    walk(whole)
    tracemalloc.start()
    try:
        for _ in range(1500):
            try:
                assert walk(damaged(whole, rng)) < len(whole)
            except ValueError:
                refused += 1
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 300 < refused < 1400
    assert peak < 1 << 20


@pytest.mark.parametrize("field", ["Ints", "Strings", "Points"])
def test_opening_makes_the_same_calls_whatever_the_length(field):
    def calls_to_open(length):
        table, events = attribute(**{field: ATTRIBUTE[field][:1] * length}), []
        view(table, field)
        sys.setprofile(lambda _, event, __: events.append(event))
        try:
            opened = view(table, field)
        finally:
            sys.setprofile(None)
        assert len(opened) == length
        return len(events)

    assert calls_to_open(1) == calls_to_open(5000)


@pytest.mark.parametrize(
    ("file", "number", "dtype", "shape", "crc"),
    [
        ("pretrainedResnet.tflite", 8, "float32", (16, 3, 3, 3), 0xC72B6B83),
        ("person_detect.tflite", 10, "int8", (16, 1, 1, 8), 0x5FDB3973),
    ],
)
def test_a_real_models_weight_is_wrapped_in_place(file, number, dtype, shape, crc):
    tflite = pytest.importorskip("tflite")
    content = np.memmap(shared_model(file), mode="r")
    model = tflite.Model.GetRootAs(content)
    tensor = view(view(model, "Subgraphs")[0], "Tensors")[number]
    raw = view(view(model, "Buffers")[tensor.Buffer()], "Data")
    weight = raw.tensor(view(tensor, "Shape"), dtype, "OHWI")
    assert (weight.shape, weight.dtype, str(weight.layout)) == (shape, dtype, "OHWI")
    assert zlib.crc32(weight.numpy()) == crc
    assert np.shares_memory(weight.numpy(), content)
    np.testing.assert_array_equal(weight.to_layout("OIHW"), weight.numpy().transpose(0, 3, 1, 2))
