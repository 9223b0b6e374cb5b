"""Seeded keys of every sort that NumPy takes."""

import numpy as np


def random_key(rng, shape):
    """Return a key that is valid for `shape`. `rng` is a `random.Random`."""
    numbers = np.random.default_rng(rng.getrandbits(32))
    common = tuple(rng.choice([1, 2, 3, 5, 19, 0]) for _ in range(rng.choice([1, 1, 1, 2, 3])))
    entries, axis, has_mask = [], 0, False
    while axis < len(shape):
        extent, sort = shape[axis], rng.choice(["slice", "int", "array", "array", "mask", "new"])
        if sort == "new":
            entries.append(rng.choice([None, None, None, True]))
            continue
        if sort == "mask" and not has_mask and not any(map(np.ndim, entries)):
            own = shape[axis : axis + rng.randint(1, 3)]
            mask = rng.choice([0, 0.3, 0.7, 1]) > numbers.random(own[::-1]).T
            entries.append(mask if rng.random() < 0.5 else mask.copy())
            axis, has_mask, common = axis + len(own), True, (*common[:-1], int(mask.sum()))
            continue
        if sort == "int" and extent:
            entries.append(rng.choice([int, np.int16, np.array])(rng.randrange(-extent, extent)))
        elif sort == "array" and extent:
            own = [n if rng.random() < 0.7 else 1 for n in common[rng.randrange(len(common)) :]]
            dtype = np.dtype(rng.choice(["i8", "i8", "i4", ">i2", "u8", "u2"]))
            indices = numbers.integers(-extent * (dtype.kind == "i"), extent, own).astype(dtype)
            entries.append(indices.tolist() if indices.size and rng.random() < 0.2 else indices)
        else:
            ends = [rng.choice([None, None, rng.randint(-extent - 1, extent + 1)]) for _ in "ab"]
            entries.append(slice(*ends, rng.choice([None, None, None, 2, -1, -3])))
        axis += 1
    at = rng.randint(0, len(entries))
    if rng.random() < 0.4:  # An ellipsis takes the place of one entry or none.
        entries[at : at + rng.randint(0, 1)] = [...]
    elif rng.random() < 0.3:
        del entries[at:]
    return entries[0] if len(entries) == 1 and rng.random() < 0.5 else tuple(entries)


def random_case(rng, sides=(1, 2, 3, 4, 7, 18, 2, 3, 5, 0)):
    """Return a shape and a key for it."""
    shape = tuple(rng.choice(sides) for _ in range(rng.choice([0, 1, 2, 2, 3, 3, 3, 4])))
    return shape, random_key(rng, shape)


def assigned(x, key, source):
    """Return `x` after `x[key] = source` in row-major order, so that the last equal index wins."""
    places = np.arange(x.size).reshape(x.shape)[key]
    result = x.flatten()
    result[np.ravel(places)] = np.broadcast_to(source, np.shape(places)).ravel()
    return result.reshape(x.shape)
