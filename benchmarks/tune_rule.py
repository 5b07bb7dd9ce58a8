"""Fit the default rule's weights, and judge them on groups of sets that the fit did not see.

    python benchmarks/tune_rule.py REAL SHAPES --cache tables.pickle

REAL is the folder of accuracy_real.py, with an index.csv whose `group` column marks the sets that
share rows. SHAPES is that of accuracy.py. The first run surveys every set, random subsets of the
real sets' classes, and generated sets. Later runs read the cached tables and take seconds; delete
the cache after changing an algorithm or a measure.
"""

import argparse
import pickle
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import dask
import numpy as np
import pandas as pd
from accuracy import counts_to_search, read_suite
from accuracy_generated import generated
from accuracy_real import read_sets
from scipy.optimize import minimize

from prefect_kscout.validity.clustering.pool import Pool
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.sample import Sample, distinct, sample_rows, stream
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.fitting.sweep import Sweep
from prefect_kscout.validity.rule.constants import WEIGHTS
from prefect_kscout.validity.rule.counts import judged_counts
from prefect_kscout.validity.rule.evidence import evidence, terms, thinness
from prefect_kscout.validity.rule.measuring import adjusted_rand
from prefect_kscout.validity.rule.table import MeasureTable
from prefect_kscout.validity.scaling import fit_preprocessing
from prefect_kscout.validity.search.neighbors import query

SUBSETS, GENERATED, FOLDS = 10, 8, 10
# How much a set of each kind counts in the fit, and what the right count adds to its ARI.
KINDS = {"real": (1.0, 0.15), "subset": (0.25, 0.15), "shapes": (0.6, 0.3), "generated": (0.5, 0.3)}
SHARPNESS, RIDGE = 4.0, 0.002


class Labelled(NamedTuple):
    kind: str
    family: str
    name: str
    group: str
    X: np.ndarray
    references: list[np.ndarray]  # negative for noise
    counts: range | None = None


class Case(NamedTuple):
    """One set's table, and how good each of its labellings is."""

    kind: str
    family: str
    name: str
    group: str
    table: MeasureTable
    is_blob: bool
    allowed: np.ndarray
    ari: np.ndarray
    right: np.ndarray  # a close count on real data, else the exact one


def labelled_sets(real: Path, shapes: Path) -> Iterator[Labelled]:
    groups = pd.read_csv(real / "index.csv").set_index("name").group
    for number, (family, name, X, references) in enumerate(read_sets(real)):
        codes = [np.unique(each, return_inverse=True)[1] for each in references]
        whole = Labelled("real", family, name, groups[name], X.astype(float), codes)
        yield whole
        yield from subsets(whole, np.random.default_rng(number))
    for name, X, references in read_suite(shapes):
        counts = counts_to_search(len(X), references)
        # The suite repeats some of the real tables.
        group = name.split("/")[1].replace("statlog", "segment").replace("iris5", "iris")
        yield Labelled("shapes", "", name, group, X, [each - 1 for each in references], counts)
    for name, X, references in generated(range(100, 100 + GENERATED)):
        if not name.startswith("one_"):
            yield Labelled("generated", "", name, name, X, [references[0] - 1])


def subsets(whole: Labelled, rng: np.random.Generator) -> Iterator[Labelled]:
    """Some of a set's classes, in fewer rows, and every other time in uneven shares."""
    classes = whole.references[0]
    sizes = np.bincount(classes)
    large = np.flatnonzero(sizes >= min(25, sizes.max()))
    for number in range(min(SUBSETS, 2 * (len(large) - 2))):
        count = round(np.exp(rng.uniform(np.log(2), np.log(len(large)))))
        shares = np.zeros(len(sizes))
        shares[rng.choice(large, count, replace=False)] = rng.uniform(0.3, 1, count) ** (number % 2)
        kept = np.flatnonzero(rng.random(len(classes)) < shares[classes])
        rows = rng.permutation(kept)[: rng.choice([400, 1000, 2000, 3000])]
        references = [each[rows] for each in whole.references if np.ptp(each[rows])]
        if len(rows) >= 80:
            name = f"{whole.name}/{number}"
            yield whole._replace(kind="subset", name=name, X=whole.X[rows], references=references)


@dask_owns_the_cores()
def measured(data: Labelled) -> Case:
    X = data.X[:, np.ptp(data.X, axis=0) > 0]
    with dask.config.set(scheduler="sync"):
        if data.family in ("tables", "signals"):
            plain = Preprocessing({str(i): 1 for i in range(X.shape[1])})
            X = fit_preprocessing(plain, X, None).transform(X)
        sample = Sample(*distinct(X, np.ones(len(X))), len(X), True)
        sweep = Sweep(Pool(sample, Settings(data.counts)))
    table, prepared, rows = (
        sweep.table,
        sweep.pool.prepared,
        sample_rows(len(X), 5000, stream(0, "tuning")),
    )
    axes = np.eye(X.shape[1]) if prepared.axes is None else prepared.axes
    nearest = query(sample.X[prepared.source[prepared.rows]] @ axes.T, X[rows] @ axes.T, 1).ids[
        :, 0
    ]
    labels = [each.labels[nearest] for each in sweep.measurer.labellings]
    references = [each[rows] for each in data.references]
    ari = [
        adjusted_rand([y[y >= 0], *(each[y >= 0] for each in labels)])[0, 1:] for y in references
    ]
    true = np.array([len(np.unique(y[y >= 0])) for y in data.references])[:, None]
    right = abs(table.counts - true) <= (true / 4 if data.family else 0)
    allowed = np.isin(table.counts, data.counts or judged_counts(table, len(sample.X)))
    is_blob = sweep.structure <= 1 and not data.counts
    return Case(*data[:4], table, is_blob, allowed, np.max(ari, axis=0), right.any(axis=0))


def fit_weights(cases: list[Case]) -> dict[str, tuple[float, float]]:
    """The weights under which good labellings are likeliest. Those that are zero stay so."""
    free = np.array(list(WEIGHTS.values())) != 0
    values, worth = [], []
    for case in cases:
        thin, found = thinness(case.table), terms(case.table)
        both = np.array([[thin * found[name], (1 - thin) * found[name]] for name in WEIGHTS])
        own = both[free].T[case.allowed]
        values.append(own - own.mean(axis=0))
        quality = (case.ari + KINDS[case.kind][1] * case.right)[case.allowed]
        worth.append(np.exp(SHARPNESS * (quality - quality.max())))
    owner = np.repeat(np.arange(len(cases)), list(map(len, worth)))
    starts = np.searchsorted(owner, np.arange(len(cases)))
    values, worth = np.vstack(values), np.concatenate(worth)
    spread, mass = values.std(axis=0), np.array([KINDS[case.kind][0] for case in cases])
    values, mass = values / spread, mass / mass.sum()

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = values @ weights
        chances = np.exp(logs - np.maximum.reduceat(logs, starts)[owner])
        chances /= np.add.reduceat(chances, starts)[owner]
        expected = np.add.reduceat(chances * worth, starts)
        slope = values.T @ (chances * (worth - expected[owner]) * (mass / expected)[owner])
        return RIDGE * weights @ weights - mass @ np.log(expected), 2 * RIDGE * weights - slope

    fitted = np.zeros(free.shape)
    fitted[free] = minimize(loss, np.ones(free.sum()), jac=True, method="L-BFGS-B").x / spread
    return dict(zip(WEIGHTS, map(tuple, fitted.round(1).tolist()), strict=True))


def outcomes(cases: list[Case], weights_for) -> pd.DataFrame:
    """The count and the ARI that the rule reaches on each case, with `weights_for(case)`."""
    rows = []
    for case in cases:
        values = evidence(case.table, weights_for(case)) + 1e-6 * case.table.is_kmeans
        best = np.where(case.allowed, values, -np.inf).argmax()
        found = {"c": case.table.counts[best], "ari": case.ari[best], "right": case.right[best]}
        found = {"c": 1, "ari": 0.0, "right": False} if case.is_blob else found
        rows.append({"kind": case.kind, "family": case.family, "name": case.name} | found)
    return pd.DataFrame(rows)


def left_out(cases: list[Case]) -> pd.DataFrame:
    """The outcomes with weights that were fitted without any set of the same group."""
    fold = {group: i % FOLDS for i, group in enumerate(dict.fromkeys(c.group for c in cases))}
    weights = [fit_weights([c for c in cases if fold[c.group] != k]) for k in range(FOLDS)]
    return outcomes(cases, lambda case: weights[fold[case.group]])


def summary(found: pd.DataFrame) -> pd.Series:
    parts = pd.concat([found.assign(family=""), found[found.family != ""]])
    groups = parts.groupby(["kind", "family"])[["ari", "right"]]
    return groups.apply(lambda g: f"{g.ari.mean():.3f}, {g.right.sum()}/{len(g)}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("real", type=Path)
    parser.add_argument("shapes", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    options = parser.parse_args(arguments)

    if not options.cache.exists():
        with ProcessPoolExecutor() as pool:
            found = pool.map(measured, labelled_sets(options.real, options.shapes))
            options.cache.write_bytes(pickle.dumps(list(map(tuple, found))))
    cases = [Case(*each) for each in pickle.loads(options.cache.read_bytes())]
    fitted = fit_weights(cases)
    columns = {
        "today's weights": outcomes(cases, lambda case: WEIGHTS),
        "refitted": outcomes(cases, lambda case: fitted),
        "groups left out": left_out(cases),
    }
    print(f"WEIGHTS = {fitted}\n\nMean ARI, and right counts")
    print(pd.DataFrame({name: summary(found) for name, found in columns.items()}).to_string())


if __name__ == "__main__":
    main()
