"""Seeded data sets whose cluster count is known, in families that each stress one thing."""

from collections.abc import Iterator

import numpy as np


def centres(rng, c, d, gap):
    """Random centres, the closest two of them `gap` apart."""
    found, side = [np.zeros(d)], c ** (1 / d)
    while len(found) < c:
        point = rng.uniform(-side, side, d)
        if np.linalg.norm(found - point, axis=1).min() > 1:
            found.append(point)
    found = np.array(found)
    distances = np.linalg.norm(found[:, None] - found, axis=2)
    return found * gap / distances[distances > 0].min()


def mixture(rng, gap, columns=(2, 2, 3, 5, 10, 30), counts=range(2, 13), sizes=(40, 100, 300)):
    """Each row's centre and label, and unit Gaussian noise to add to it."""
    c, d = rng.choice(counts), rng.choice(columns)
    labels = np.repeat(np.arange(c), rng.choice(sizes))
    return centres(rng, c, d, gap)[labels], labels, rng.normal(size=(len(labels), d))


def separated(rng):
    at, labels, noise = mixture(rng, rng.uniform(8, 20), sizes=(10, 20, 50, 200))
    return at + noise, labels


def touching(rng):
    at, labels, noise = mixture(rng, rng.uniform(4, 5), sizes=(150, 300))
    return at + noise, labels


def wide(rng):
    at, labels, noise = mixture(rng, rng.uniform(10, 30), (64, 256, 768), sizes=(30, 100))
    return at + noise, labels


def many(rng):
    at, labels, noise = mixture(rng, rng.uniform(6, 10), (2, 8, 32), range(22, 56), (40,))
    return at + noise, labels


def nested(rng):
    at, labels, noise = mixture(rng, 8, counts=range(5, 13))
    groups = centres(rng, 3, at.shape[1], rng.uniform(3, 30) * np.ptp(at))
    return at + groups[labels % 3] + noise, labels


def unequal_sizes(rng):
    c, d = rng.integers(2, 7), rng.choice([2, 3, 8])
    labels = np.repeat(np.arange(c), np.geomspace(2000, rng.choice([30, 100]), c).astype(int))
    return centres(rng, c, d, rng.uniform(12, 20))[labels] + rng.normal(
        size=(len(labels), d)
    ), labels


def unequal_spreads(rng):
    at, labels, noise = mixture(rng, 8)
    return at + noise * rng.uniform(0.2, 1.3, labels.max() + 1)[labels, None], labels


def stretched(rng):
    at, labels, noise = mixture(rng, 10, columns=(2, 3, 5))
    d = at.shape[1]
    shapes = rng.normal(size=(labels.max() + 1, d, d)) / np.sqrt(d)
    return at + np.einsum("ij,ijk->ik", noise, shapes[labels]), labels


def heavy_tails(rng):
    at, labels, noise = mixture(rng, 12, sizes=(100, 300))
    freedom = rng.choice([2, 3, 5])
    return at + noise / np.sqrt(rng.chisquare(freedom, (len(at), 1)) / freedom), labels


def outliers(rng):
    at, labels, noise = mixture(rng, 8, sizes=(100, 300))
    reach, share = [(0.7, 0.05), (3, 0.01), (100, 0.005)][rng.integers(3)]
    strays = rng.uniform(-reach, reach, (int(share * len(at)) + 1, at.shape[1])) * np.ptp(at)
    return np.vstack([at + noise, at.mean(axis=0) + strays]), np.r_[labels, [-1] * len(strays)]


def counts(rng):
    at, labels, _ = mixture(rng, 3, (1, 2, 2, 3), range(2, 6), (500, 3000))
    return rng.poisson((at - at.min(axis=0) + 1.3) ** 2).astype(float), labels


def shapes(rng):
    """Rings, moons, spirals or bars, a third of them in background noise."""
    kind, c = rng.integers(4), rng.integers(2, 4)
    labels = np.repeat(np.arange(2 if kind == 1 else c), rng.choice([300, 1000]))
    t = rng.uniform(size=len(labels))
    z = [
        (1 + labels) * np.exp(2j * np.pi * t),
        1.5 * (np.exp(1j * np.pi * (t + labels)) + labels * (1 + 0.5j)),
        c * (0.3 + t) * np.exp(2j * np.pi * (t + labels / c)),
        6 * t + 1j * labels,
    ][kind]
    X = np.c_[z.real, z.imag] + rng.normal(0, rng.uniform(0.04, 0.11), (len(z), 2))
    strays = rng.uniform(X.min(axis=0), X.max(axis=0), (len(X) // 20 * (rng.random() < 1 / 3), 2))
    return np.vstack([X, strays]), np.r_[labels, np.full(len(strays), -1)]


def far_group(rng):
    """Touching groups in a dozen columns or more, and one that lies far from them all."""
    c, d = rng.integers(4, 8), rng.choice([12, 20, 50])
    at = rng.normal(0, 1.3 * (12 / d) ** 0.25, (c, d)) + 15 * (np.arange(c) == 0)[:, None]
    labels = np.repeat(np.arange(c), rng.choice([35, 100, 400]))
    return at[labels] + rng.normal(size=(len(labels), d)), labels


def small(rng):
    """Few rows in several columns, where touching groups show in the inertia but not the graph."""
    at, labels, noise = mixture(rng, rng.uniform(4, 5), (4, 8, 12, 20), range(3, 8), (35, 60))
    return at + noise, labels


def large(rng):
    at, labels, noise = mixture(rng, rng.uniform(4, 5), (2, 4, 8, 20), sizes=(1000, 2500))
    return at + noise, labels


def rare(rng):
    c, d = rng.integers(2, 6), rng.choice([2, 2, 3, 8, 30])
    labels = np.repeat(np.arange(c), np.geomspace(8000, rng.choice([30, 60]), c).astype(int))
    at = centres(rng, c, d, rng.uniform(10, 20))
    return at[labels] + rng.normal(size=(len(labels), d)), labels


def _null(draw):
    def family(rng):
        size = rng.choice([100, 300, 1000, 3000]), rng.choice([1, 2, 2, 3, 10, 100])
        return draw(rng, size).astype(float), np.zeros(size[0], int)

    return family


FAMILIES = (
    {
        f.__name__: f
        for f in (
            *(separated, touching, wide, many, nested, unequal_sizes, unequal_spreads),
            *(stretched, heavy_tails, outliers, counts, shapes),
        )
    }
    | {
        "one_gaussian": _null(lambda rng, size: rng.normal(size=size)),
        "one_stretched": _null(
            lambda rng, size: rng.normal(size=size) * rng.lognormal(size=size[1])
        ),
        "one_box": _null(lambda rng, size: rng.random(size) * rng.choice([1, 1, 2], size[1])),
        "one_skewed": _null(lambda rng, size: rng.lognormal(0, 0.7, size)),
        "one_poisson": _null(lambda rng, size: rng.poisson(rng.uniform(2, 10), size)),
        "one_heavy": _null(lambda rng, size: rng.standard_t(rng.choice([2, 3]), size)),
    }
    | {f.__name__: f for f in (far_group, large, rare, small)}
)


def generated(seeds: range) -> Iterator[tuple[str, np.ndarray, list[np.ndarray]]]:
    """Yield (family/seed, rows, reference labellings), with 0 for noise as in the suite."""
    for number, (name, family) in enumerate(FAMILIES.items()):
        for seed in seeds:
            X, labels = family(np.random.default_rng([number, seed]))
            yield f"{name}/{seed}", X, [labels + 1]
