"""Calls of every function on arrays that touch protected pages, so that a stray byte crashes.

    python -m tests.safety.guarded CALLS [FIRST]

A call is seeded by its number, and has its own strides for every array. It makes 16 cases, so 62500
calls make a million: the inputs touch a protected page with their lowest or their highest byte, and
the result does either or lies off it by one of three distances. The bytes around and between the
result's items are checked too.
"""

import collections
import faulthandler
import itertools
import random
import re
import sys

import numpy as np

import jittensor as jt
from jittensor_kernels.cpu import runtime
from jittensor_kernels.cpu.records import Traffic
from tests.api.support import ITEM_DTYPES, noise
from tests.engine.moves import fenced, random_strides, reach
from tests.ops.keys import assigned, random_case
from tests.safety.calls import MAKERS, random_call, random_scatter, random_values

NAMES = list(MAKERS)
SETTINGS = list(itertools.product(Traffic, [1, 3]))
SIZES = [200, 3000, 12_000, 12_000, 12_000, 24_000, 24_000, 70_000]
ARENA_BYTES = 16 << 20
SKEWS = [1, 2, 4, 8, 16, 32, 48, 63]
MARGIN = 128
FILLER = 0xA5

_arenas = [fenced(ARENA_BYTES, at_end=True) for _ in range(5)]


def as_if_large(traffic, threads):
    """Give small arrays the kernels, stores and threads of large ones."""
    return runtime.overridden(forced_traffic=traffic, forced_threads=threads, chunk_bytes=512)


def placed(arena, like, strides, at_end, skew=0):
    """Return an array at one end of an arena, the bytes around it, and its offset in those."""
    first, nbytes = reach(like.shape, strides, like.itemsize) if like.size else (0, 0)
    around = arena[-nbytes - MARGIN :] if at_end else arena[: nbytes + MARGIN]
    first += MARGIN - skew if at_end else skew
    return np.ndarray(like.shape, like.dtype, around, first, strides), around, first


def some_strides(rng, x, may_repeat):
    if rng.random() < 0.5:
        return np.empty(x.shape, x.dtype).strides
    shape = [extent or 1 for extent in x.shape]
    strides = random_strides(rng, shape, x.itemsize, rng.choice([0, 0.1, 0.3]), may_repeat)
    fits = reach(shape, strides, x.itemsize)[1] < ARENA_BYTES // 2
    return strides if fits else some_strides(rng, x, may_repeat)


def check(call, rng, directly=False, strides_for=some_strides):
    """Run a call in each of its placements, and return its plan unless it is made `directly`."""
    values = [random_values(rng, call, shape) for shape in call.shapes]
    strides = [strides_for(rng, x, True) for x in values]
    both_ends = [
        [placed(*each, at_end)[0] for each in zip(_arenas, values, strides, strict=False)]
        for at_end in (False, True)
    ]
    for x, content in zip(itertools.chain(*both_ends), values * 2, strict=True):
        x[...] = content
    expected = call.expected(both_ends[0])
    out_strides = strides_for(rng, expected, False)
    plan = None
    # Streaming starts at a line's edge, and so needs destinations that begin after one.
    for at_end, skew in itertools.product([False, True], [0, *rng.sample(SKEWS, 3)]):
        out, around, first = placed(_arenas[-1], expected, out_strides, at_end, skew)
        wanted = np.full_like(around, FILLER)
        np.ndarray(out.shape, out.dtype, wanted, first, out_strides)[...] = expected
        for inputs in both_ends:
            around.fill(FILLER)
            if directly:
                call(inputs, out=out)
            else:
                plan = plan or call.plan(inputs, out=out)
                plan(call.operand(inputs), out)
            assert (around == wanted).all(), f"{call} with strides {strides} to {out_strides}"
    return plan


def check_scatter(rng):
    """Run an `index_copy` with all three of its arrays at each end of their arenas."""
    target, dim, indices, source, expected = random_scatter(rng, rng.choice(SIZES) // 8)
    arrays = target, indices, source
    strides = [some_strides(rng, x, False) for x in arrays]
    for at_end in False, True:
        places = [placed(*each, at_end) for each in zip(_arenas, arrays, strides, strict=False)]
        (out, around, first), (table, _, _), (rows, _, _) = places
        around.fill(FILLER)
        out[...], table[...], rows[...] = arrays
        wanted = around.copy()
        np.ndarray(out.shape, out.dtype, wanted, first, strides[0])[...] = expected
        assert jt.index_copy(out, dim, table, rows) is out
        assert (around == wanted).all(), f"{[x.shape for x in arrays]} on {dim}, strides {strides}"


def check_key(rng):
    """Run `getitem` and `setitem` with the indexed array and its rows at each end of an arena."""
    shape, key = random_case(rng, (1, 2, 3, 5, 17, 24))
    values = noise(shape, rng.choice(ITEM_DTYPES))
    picked = np.asarray(values[key])
    arrays = values, picked
    strides = [some_strides(rng, x, False) for x in arrays]
    source = noise(picked.shape, picked.dtype, 1)
    for at_end in False, True:
        places = [placed(*each, at_end) for each in zip(_arenas, arrays, strides, strict=False)]
        (x, around_x, _), (rows, around_rows, _) = places
        for written, around, expected in [
            (rows, around_rows, picked),
            (x, around_x, assigned(values, key, source)),
        ]:
            around.fill(FILLER)
            written[...] = expected
            wanted = around.copy()
            x[...], rows[...] = values, source
            jt.setitem(x, key, rows) if written is x else jt.getitem(x, key, out=rows)
            assert (around == wanted).all(), f"{key} of {shape}, strides {strides}"


def ways(plan):
    """Return (kernel family, is threaded, streams) for each kernel that a plan runs."""
    found = set()
    for phase in plan.explain().split("\nthen\n"):
        for job in re.finditer(r"^(?:\d+ times: )?(\w+) kernel: .*(?:\n  .*)*", phase, re.M):
            found.add((job[1], "on 1 thread " not in phase, "streaming stores" in job[0]))
    return found


def run_calls(numbers):
    """Run calls by number, and count the ways that their plans took."""
    reached = collections.Counter()
    for batch, own in itertools.groupby(numbers, lambda number: number // len(NAMES)):
        with as_if_large(*SETTINGS[batch % len(SETTINGS)]):
            check_scatter(random.Random(batch))
            for seed in range(4 * batch, 4 * batch + 4):
                check_key(random.Random(seed))
            for number in own:
                rng = random.Random(number)
                call = random_call(rng, NAMES[number % len(NAMES)], rng.choice(SIZES))
                try:
                    plan = check(call, rng, directly=rng.random() < 0.3)
                except Exception as error:
                    error.add_note(f"in call {number}")
                    raise
                reached.update(ways(plan) if plan else ())
    return reached


def main(count, first=0):
    faulthandler.enable()
    reached, stop = collections.Counter(), first + count
    for start in range(first, stop, 2500):
        end = min(start + 2500, stop)
        reached += run_calls(range(start, end))
        print(f"{16 * (end - first)} cases passed, in calls {first} to {end - 1}", flush=True)
    for (family, threaded, streams), times in sorted(reached.items()):
        print(f"{family:10}{'threaded' * threaded:9}{'streaming' * streams:10}{times:8}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
