"""Whether a tight, far group of 100 rows is found among millions, and scattered outliers are not.

    uv run python benchmarks/rare_groups.py [--rows N] [--seeds N]

The rest of the rows are 6 unit Gaussians in 8 columns. 20 million rows take 1.3 GB. Exits with 1
if any answer is wrong.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).with_name("speed")))

from shapes import Shape
from timing import header, row

from prefect_kscout.validity import select

CLUSTERS, PART = 6, 1_000_000
CASES = [(100, 0), (0, 500), (100, 500)]  # rows in the group, and scattered outliers


def make(n_rows, n_rare, n_scattered, seed):
    """The rows, and the numbers of those in the rare group."""
    shape, rng = Shape(n_rows, 8, clusters=CLUSTERS, seed=seed), np.random.default_rng(seed)
    X = np.empty((n_rows, 8))
    for start in range(0, n_rows, PART):
        X[start : start + PART] = shape.make(min(PART, n_rows - start), start)[0]
    rare, scattered = np.split(rng.choice(n_rows, n_rare + n_scattered, replace=False), [n_rare])
    X[rare] = 15 * rng.choice([-1, 1], 8) + rng.normal(size=(n_rare, 8))
    X[scattered] = rng.uniform(-30, 30, (n_scattered, 8))
    return X, rare


def is_right(n_rows, n_rare, n_scattered, seed):
    X, rare = make(n_rows, n_rare, n_scattered, seed)
    result = select(X, indices="nni", random_state=seed)
    own = np.unique(result.labels[rare])
    # Outliers that lie nearer to the group than to anything else join it.
    apart = not n_rare or (len(own) == 1 and result.sizes[own[0]] <= n_rare + n_scattered)
    right = apart and result.n_clusters == CLUSTERS + bool(n_rare)
    row(f"{n_rows:,}", n_rare, n_scattered, seed, result.n_clusters, result.sizes.min(), right)
    return right


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    header("Rows", "Group", "Outliers", "Seed", "c", "Smallest cluster", "Right")
    outcomes = [
        is_right(options.rows, *case, seed) for seed in range(options.seeds) for case in CASES
    ]
    sys.exit(not all(outcomes))
