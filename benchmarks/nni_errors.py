"""Compare NNI's estimates and bounds with its exact values, for every candidate of a sweep.

    uv run python benchmarks/nni_errors.py [--real DIR] [--seeds N] [--only REGEX]

DIR is the folder of accuracy_real.py. Sets small enough for an exact NNI are estimated all the
same. Exits with 1 unless 93% of the estimates lie
within 2 standard errors, none lies beyond 5, and every bound holds.
"""

import argparse
import re
import sys
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.preprocessing import scale

sys.path.insert(0, str(Path(__file__).with_name("speed")))

from real import grow
from shapes import Shape
from timing import header, row

from prefect_kscout.validity.clustering.candidates import label_rows
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.fitting import fit
from prefect_kscout.validity.indices.builtin import nni
from prefect_kscout.validity.indices.builtin.nni import NNI
from prefect_kscout.validity.indices.driver import evaluate, prepare

nni.BUDGET_SECONDS = 0.0  # estimate every set

SHAPES = [
    Shape(150_000, 8),
    Shape(150_000, 8, "touching"),
    Shape(100_000, 4, "heavy tails"),
    Shape(150_000, 5, "duplicates"),
    Shape(300_000, 2, "no clusters"),
    Shape(40_000, 64, "touching"),
]
REAL = ["letter", "shuttle", "dry_bean", "satimage", "anuran_calls", "fashion_mnist", "hwu64"]
GROWN = {"pendigits": 100_000, "mnist": 40_000, "clinc150_k30": 16_000}


def sets(folder):
    """Each set's name, and a function that makes it."""
    for seed in (1, 2):
        yield f"50k x 32, six near Gaussians, seed {seed}", partial(near_gaussians, seed)
    for shape in SHAPES:
        yield str(shape), lambda shape=shape: shape.make()[0]
    if folder:
        for name in REAL:
            yield name, partial(load, folder, name)
        for name, n in GROWN.items():
            yield f"{name} grown to {n:,}", lambda name=name, n=n: grow(load(folder, name), n)


def near_gaussians(seed):
    rng = np.random.default_rng(seed)
    return rng.uniform(0, 3, (6, 32))[rng.integers(6, size=50_000)] + rng.normal(size=(50_000, 32))


def load(folder, name):
    (path,) = folder.glob(f"*/{name}.npz")
    X = np.load(path)["X"].astype(float)
    return scale(X) if path.parent.name == "tables" else X


def compared(X, seeds):
    """Each estimate's distance from the exact value in standard errors, each one's relative
    error, and whether each bound or proven value holds."""
    data = as_dataset(X)
    candidates = list(fit(data, Settings()).to_score(Settings()).values())
    data = data.with_labels(partial(label_rows, candidates), len(candidates))
    exact = evaluate([NNI], prepare(data, Settings(exact=True), candidates))["nni"]
    offs, errors, holds = [], [], []
    for seed in range(seeds):
        size = None if len(X) > 32_768 else len(X) // 4
        scoring = prepare(data, Settings(random_state=seed), candidates, size, [NNI])
        scores = evaluate([NNI], scoring)["nni"]
        for score, truth in zip(scores, exact, strict=True):
            if score.status == "estimate":
                errors.append(score.error / score.value)
                offs.append(abs(np.expm1(truth.log - score.log)) / (errors[-1] + 1e-9))
            elif score.status == "lower_bound":
                holds.append(score.log <= truth.log + 1e-9)
            elif score.log != truth.log:
                holds.append(False)
    return offs, errors, holds


def summarise(name, offs, errors, holds):
    within, worst = np.mean(np.less_equal(offs or [0], 2)), float(max(offs, default=0))
    typical = f"{np.median(errors or [0]):.1%}"
    row(name, len(offs), f"{within:.1%}", worst, typical, len(holds), holds.count(False))
    return within >= 0.93 and worst <= 5 and all(holds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--real", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    header("Data", "Estimates", "Within 2", "Worst", "Median error", "Bounds", "Broken")
    totals = [], [], []
    with dask_owns_the_cores():
        for name, make in sets(options.real):
            if re.search(options.only, name):
                found = compared(make(), options.seeds)
                summarise(name, *found)
                for total, part in zip(totals, found, strict=True):
                    total.extend(part)
    sys.exit(not summarise("All", *totals))
