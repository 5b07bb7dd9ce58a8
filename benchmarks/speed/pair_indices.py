"""How far Dunn's bounds and the silhouette's estimates can be trusted, and what many labels cost.

    uv run python benchmarks/speed/pair_indices.py errors [--real DIR] [--only REGEX] [--rows N]
    uv run python benchmarks/speed/pair_indices.py labels

`errors` scores the candidates of a default selection under several seeds, against their exact
values. Generated and grown sets have `--rows` rows, since the exact silhouette visits every pair.
"""

import argparse
import re
import resource
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import real
from shapes import Shape
from small_jobs import KSCOUT
from timing import header, isolated, row

from prefect_kscout.validity.clustering.candidates import label_rows
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.indices.builtin.dunn import DUNN
from prefect_kscout.validity.indices.builtin.silhouette import SILHOUETTE
from prefect_kscout.validity.indices.driver import evaluate, prepare
from prefect_kscout.validity.selection import fit

GENERATED = [
    (2, "blobs"),
    (2, "touching"),
    (8, "blobs"),
    (8, "touching"),
    (8, "heavy tails"),
    (8, "no clusters"),
    (3, "duplicates"),
    (32, "touching"),
]


@dask_owns_the_cores()
def errors(options):
    silhouette = "Estimates", "Within 2 errors", "Most errors off", "Median error"
    header("Data", *silhouette, "Dunn's bound over its value: median", "Most")
    totals = {}
    for family, name, X in _sets(options):
        found = _compare(X, options.seeds)
        if len(found[0]):
            _print(name, *found)
            for key in (family, "all"):
                totals.setdefault(key, []).append(found)
    for key, found in sorted(totals.items()):
        _print(f"**{key}**", *map(np.hstack, zip(*found, strict=True)))


def _sets(options):
    for columns, kind in GENERATED:
        if re.search(options.only, str(shape := Shape(options.rows, columns, kind))):
            yield "generated", shape, shape.make()[0]
    for _, name, X in real._sets(options) if options.real else ():
        yield "real", name, X
        if name in real.GROWN:
            yield "grown", f"{name}, grown", real.grow(X, options.rows)


def _compare(X, seeds):
    """The silhouette's misses in standard errors, those errors, and Dunn's bounds over values."""
    data = as_dataset(X)
    candidates = list(fit(data, Settings()).to_score(Settings()).values())
    data = data.with_labels(partial(label_rows, candidates), len(candidates))

    def scores(**settings):
        return evaluate([SILHOUETTE, DUNN], prepare(data, Settings(**settings), candidates))

    exact, misses, sizes, ratios = scores(exact=True), [], [], []
    for found in (scores(random_state=seed) for seed in range(seeds)):
        for score, truth in zip(found["silhouette"], exact["silhouette"], strict=True):
            if score.status == "estimate":
                misses.append(abs(score.value - truth.value) / score.error)
                sizes.append(score.error)
        for score, truth in zip(found["dunn"], exact["dunn"], strict=True):
            if truth.value > 0:
                ratios.append(score.value / truth.value)
                assert ratios[-1] > 1 - 1e-9, "an upper bound lies below the value"
    return np.array(misses), np.array(sizes), np.array(ratios)


def _print(name, misses, sizes, ratios):
    silhouette = len(misses), f"{np.mean(misses <= 2):.1%}", misses.max(), np.median(sizes)
    row(name, *silhouette, np.median(ratios), ratios.max())


def labels(_):
    """`kscout score` on 200,000 x 8, from Parquet. The first line is the cost of starting."""
    header("Rows", "Labels", "Seconds", "CPU-seconds", "Peak, MB")
    shapes = [Shape(200_000, 8, clusters=count) for count in (50, 500, 5000)]
    with tempfile.TemporaryDirectory() as folder:
        for shape in [Shape(300, 8), *shapes]:
            X, names = shape.make()
            path = Path(folder) / "labelled.parquet"
            pd.DataFrame(X).add_prefix("x").assign(label=names).to_parquet(path)
            row(
                f"{shape.rows:,}", f"{shape.clusters:,}", *min(isolated(_score, path) for _ in "12")
            )


def _score(path):
    command = [*KSCOUT, "score", path, "--labels", "label"]
    began = time.perf_counter()
    subprocess.run([*command, "--no-prefect", "--json"], check=True, capture_output=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("section", choices=["errors", "labels"])
    parser.add_argument("--real", type=Path, help="the folder of accuracy_real.py")
    parser.add_argument("--only", default="", help="only the data sets whose name matches this")
    parser.add_argument("--rows", type=int, default=40_000)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    {"errors": errors, "labels": labels}[options.section](options)
