"""Small data sets with known clusters."""

import numpy as np
import pandas as pd

CENTERS = np.array([[0, 0, 0], [30, 0, 5], [0, 30, 10], [30, 30, -20], [-30, 10, 30]], float)


def _around(centers, labels, rng, spread=1.0):
    centers = np.asarray(centers, float)
    return centers[labels] + spread * rng.normal(size=(len(labels), centers.shape[1])), labels


def blobs(centers, sizes, seed=0, spread=1.0):
    """Gaussians about these centres, one after another, and their labels."""
    labels = np.repeat(np.arange(len(centers)), sizes)
    return _around(centers, labels, np.random.default_rng(seed), spread)


def boxed_blobs(n, d, c=4, seed=0, box=10.0):
    """Shuffled rows about centres drawn from a box."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(c, size=n)
    return _around(rng.uniform(-box, box, (c, d)), labels, rng)


def normal_blobs(n, d, c, spread, seed=0):
    """Shuffled rows about centres drawn from a Gaussian of this spread."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(c, size=n)
    return _around(spread * rng.normal(size=(c, d)), labels, rng)


def blob_table(which=(0, 1, 2), each=60, seed=0, columns=("a", "b", "c")):
    """A DataFrame of rows about some of CENTERS."""
    return pd.DataFrame(blobs(CENTERS[list(which)], each, seed)[0], columns=list(columns))


def circle_table(n_clusters=3, n_rows=300, seed=0):
    """A DataFrame of clusters far apart on a circle. Row i is in cluster i % n_clusters."""
    angles = 2 * np.pi * np.arange(n_clusters) / n_clusters
    centers, labels = 30 * np.c_[np.cos(angles), np.sin(angles)], np.arange(n_rows) % n_clusters
    return pd.DataFrame(
        _around(centers, labels, np.random.default_rng(seed))[0], columns=["x", "y"]
    )


def lattice(columns, rows, gap):
    return np.array([(gap * i, gap * j) for i in range(columns) for j in range(rows)], float)


def rings(size, seed=0):
    offsets, labels = blobs(np.zeros((2, 2)), size, seed, spread=0.05)
    angles = np.random.default_rng(seed + 1).uniform(0, 2 * np.pi, len(labels))
    return (1 + labels[:, None]) * np.c_[np.cos(angles), np.sin(angles)] + offsets, labels
