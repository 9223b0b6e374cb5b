"""Short random programs of our calls, mixed with PyTorch's operators and writes to shared memory.

    python -m tests.interop.torch.programs BACKEND FIRST_SEED LAST_SEED

compares many of them under `torch.compile` with their eager runs, and prints those that differ.
"""

import random
import sys

import torch

import jittensor as jt

ARITHMETIC = [
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]
CONVERTIBLE = [*ARITHMETIC, *["bool", "uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2"]]
DTYPES = [*CONVERTIBLE, "complex64"]
SIDE = 6

# Each gives a square from the squares `x` and `y`. `k` is a tensor of indices, `n` one of rank 0.
MOVES = [
    "jt.copy({x}{more})",
    "jt.copy({x}{more})",
    "jt.permute({x}, (1, 0){more})",
    "jt.flip({x}, {axis}{more})",
    "jt.reshape({x}.reshape(4, 9), (6, 6){more})",
    "jt.roll({x}, {shift}, {axis}{more})",
    "jt.roll({x}, n{more})",
    "jt.index_select({x}, {axis}, k{more})",
    "jt.index_select({x}, {axis}, k + {shift}{more})",
    "jt.take_along_dim({x}, k[None], 1{more})",
    "jt.select(jt.stack([{x}, {y}]), 0, {axis}{more})",
    "jt.concat([{x}[2:], {y}[:2]], 0{more})",
    "jt.pad({x}[1:-1], {{0: 1}}, value=n{more})",
    "jt.pad({x}[1:-1], {{0: 1}}, value=1{more})",
    "jt.pad({x}[:, 2:], {{1: 1}}, mode='reflect'{more})",
    "jt.pad_stack([{x}[0], {x}[1, :2], {y}[0], {y}[1, 3:], {x}[2], {x}[3]]{more})",
    "jt.tile({x}[:2, :3], (3, 2){more})",
    "jt.repeat_interleave({x}[:3], [1, 2, 3], 0{more})",
    "jt.unfold({x}.reshape(36)[:11], 0, 6, 1{more})",
    "jt.rearrange({x}, '(a b) c -> (b a) c', a=2{more})",
    "jt.to_layout({x}, 'HW', source='HW'{more})",
    "jt.rot90({x}, {shift}{more})",
    "jt.diagonal({x}.expand(6, 6, 6), 0, 1, 2{more})",
    "jt.getitem({x}, (k[:, None], k){more})",
    "jt.getitem({x}, (slice(None, None, -1), k){more})",
]
WRITES = [
    "jt.copy({x}[:-1], out={y}[1:])",
    "jt.copy({x}[:, 1:], out={y}[:, :-1])",
    "jt.index_copy({y}, {axis}, [1, 2, 3], {x}.narrow({axis}, 0, 3))",
    "jt.index_copy({y}, {axis}, k, {x})",
    "jt.setitem({y}, slice(1, None), {x}[:-1])",
    "jt.setitem({y}, (k, k), {x}[0])",
    "jt.setitem({y}, (n, slice(None, None, 2)), 1)",
]
# PyTorch refuses or garbles its own writes from memory that overlaps, so these read another.
THEIR_WRITES = ["{y}.copy_({other})", "{y}[1:] = {other}[:-1]"]


def program(seed):
    """Return the text of a function, and a function that makes its arguments."""
    rng = random.Random(seed)
    dtype = DTYPES[seed % len(DTYPES)]
    types, lines = {"a": dtype, "b": dtype}, []

    def square(name):
        return name + rng.choice(["", "", "", ".t()"])

    for number in range(rng.randint(3, 6)):
        x, name = rng.choice(list(types)), f"v{number}"
        y = rng.choice([each for each in types if types[each] == types[x]])
        fields = {"x": square(x), "y": square(y), "axis": rng.randrange(2), "more": ""}
        fields["shift"] = rng.choice([-1, 1, 2, 7] if rng.random() < 0.2 else [1])
        other = [each for each in types if each != y]
        choice = rng.random()
        if choice < 0.4:
            types[name] = types[x]
            if types[x] in CONVERTIBLE and rng.random() < 0.5:
                types[name] = rng.choice(CONVERTIBLE)
                fields["more"] = f", dtype='{types[name]}'" + rng.choice(
                    ["", ", scale=0.5, bias=1"]
                )
            lines.append(f"{name} = " + rng.choice(MOVES).format(**fields))
        elif choice < 0.55:
            fields["more"] = f", out={square(rng.choice(list(types)))}"
            lines.append(rng.choice(MOVES).format(**fields))
        elif choice < 0.7:
            lines.append(rng.choice(WRITES).format(**fields))
        elif choice < 0.93 and (other := [each for each in other if types[each] == types[y]]):
            lines.append(rng.choice(THEIR_WRITES).format(other=rng.choice(other), **fields))
        elif types[y] in ARITHMETIC:
            lines.append(rng.choice(["{y}.mul_(2)", "{y}[1].zero_()"]).format(**fields))
    text = "\n    ".join(["def run(a, b, k, n):", *lines, f"return {', '.join(types)}"])
    value = rng.choice([1, 1, 100, -3])

    def arguments():
        generator = torch.Generator().manual_seed(seed)
        a, b = torch.randn(2, SIDE, SIDE, generator=generator) * 100
        squares = [x.to(torch.complex64) if "complex" in dtype else x for x in (a, b)]
        k = torch.randint(-SIDE, SIDE - 1, (SIDE,), generator=generator)
        return *[jt.copy(x, dtype=dtype) for x in squares], k, torch.tensor(value)

    return text, arguments


def outcome(function, arguments):
    """Return the class of the error, or the bytes of the results and of the inputs afterwards."""
    try:
        results = function(*arguments)
    except Exception as error:
        # Dynamo wraps an error that is raised as it traces, and names it.
        classes = IndexError, ValueError, TypeError
        named = (each for each in classes if isinstance(error, each) or each.__name__ in str(error))
        return next(named, error)
    tensors = *results, *arguments[:2]
    return [(x.dtype, x.contiguous().view(torch.uint8).tolist()) for x in tensors]


def difference(seed, backend):
    """Return a report if the compiled program differs from the eager one, and else None."""
    text, arguments = program(seed)
    names = {"jt": jt, "__name__": "program"}
    exec(text, names)
    torch.compiler.reset()
    expected = outcome(names["run"], arguments())
    found = outcome(torch.compile(names["run"], fullgraph=True, backend=backend), arguments())
    # Where two calls fail, a compiler may reach either first.
    if found == expected or (isinstance(found, type) and isinstance(expected, type)):
        return None
    summary = [
        str(each)[-600:] if not isinstance(each, list) else "values" for each in (expected, found)
    ]
    dtype = arguments()[0].dtype
    return f"seed {seed}, {dtype}:\n{text}\neager: {summary[0]}\ncompiled: {summary[1]}"


if __name__ == "__main__":
    for each_seed in range(int(sys.argv[2]), int(sys.argv[3]) + 1):
        print(difference(each_seed, sys.argv[1]) or f"seed {each_seed} agrees", flush=True)
