"""What the indices that refit have in common: a few rows, and the sweep's algorithms on them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate
from prefect_kscout.validity.clustering.external import external_fitter
from prefect_kscout.validity.clustering.kmeans import fit_kmeans
from prefect_kscout.validity.clustering.pool import Pool
from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.sample import Sample, distinct, stream
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.indices.base import Index, Plan, Score

REPEATS = 10
ROWS = 4000

# Given the rows and a generator, one value per candidate; NaN where it could not be fitted.
Trial = Callable[[Scoring, Floats, np.random.Generator], Floats]


def refitting_index(name: str, trial: Trial, *, higher_is_better: bool) -> Index:
    """An index that is the mean of `trial` over seeded repeats."""

    def plan(scoring: Scoring) -> Plan:
        yield ()
        if scoring.candidates is None:
            reason = "it refits, so it needs the algorithm and not only its labels"
            return [Score.undefined(reason)] * len(scoring.counts)
        rng = stream(scoring.settings.random_state, "refitting")
        X = _rows(scoring, rng)
        values = np.array([trial(scoring, X, rng) for _ in range(REPEATS)])
        return [
            Score.undefined("too few distinct rows to refit so many clusters")
            if np.isnan(each).any()
            else Score(float(each.mean()), "estimate", float(each.std(ddof=1) / np.sqrt(REPEATS)))
            for each in values.T
        ]

    def check(n_rows: int, n_columns: int, settings: Settings) -> None:
        if settings.exact:
            raise InputError(f"{name} is a Monte Carlo estimate: drop it, or drop exact.")

    return Index(name, higher_is_better, plan, check=check)


def refit(scoring: Scoring, X: Floats, rng: np.random.Generator) -> list[Candidate | None]:
    """Return each candidate's algorithm and count fitted again on X; None where that fails."""
    assert scoring.candidates is not None
    sample = Sample(*distinct(X, np.ones(len(X))), len(X), True)
    settings = replace(scoring.settings, random_state=int(rng.integers(2**32)))
    wanted = defaultdict(list)
    for each in scoring.candidates:
        if each.c <= len(sample.X):
            wanted[each.algorithm].append(each.c)
    found = {
        (algorithm, each.c): each
        for algorithm, counts in wanted.items()
        for each in _fit(algorithm, scoring, sample, settings, counts)
    }
    return [found.get((each.algorithm, each.c)) for each in scoring.candidates]


def agreement(a: Array, b: Array, c: int) -> float:
    """The share of rows on which two labellings agree, under the best matching of their names."""
    from scipy.optimize import linear_sum_assignment

    table = np.bincount(a * c + b, minlength=c * c).reshape(c, c)
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / len(a))


def finest(counts: Sequence[int], scores: Sequence[Score]) -> int | None:
    """The position of the largest count among the least scores."""
    defined = [i for i, score in enumerate(scores) if score.status != "undefined"]
    return min(defined, key=lambda i: (scores[i].value, -counts[i]), default=None)


def _fit(
    algorithm: str, scoring: Scoring, sample: Sample, settings: Settings, counts: Sequence[int]
) -> list[Candidate]:
    if algorithm in ("kmeans", "dask-ml"):
        spherical = settings.metric == "cosine"
        fits = fit_kmeans(sample.X, sample.weights, counts, settings.random_state, spherical)
        return [Candidate.from_centers(algorithm, fit.centers) for fit in fits.values()]
    if algorithm == "spectral":
        if len(sample.X) < 2:
            return []
        pool = Pool(sample, replace(settings, algorithm=algorithm, clusters=counts))
        # The first labelling at each count is that of Ng, Jordan and Weiss.
        found = {each.c: each for each in reversed(pool.spectral(counts)) if pool.is_whole(each)}
        return [pool.on_landmarks(each) for each in found.values()]
    fitter = external_fitter(scoring.data, sample, settings)
    assert fitter is not None
    return fitter(counts)


def _rows(scoring: Scoring, rng: np.random.Generator) -> Floats:
    """Return at most ROWS of the sampled rows, each repeated in proportion to its weight."""
    assert scoring.sample is not None
    X, weights = distinct(scoring.sample.X, scoring.sample.mass())
    whole = (weights == np.rint(weights)).all()
    size = min(ROWS, int(weights.sum()) if whole else len(X))
    # Systematic sampling: each row is taken its expected number of times, give or take one.
    marks = (np.arange(size) + rng.random()) * weights.sum() / size
    order = rng.permutation(len(X))
    return ready(X[order[np.searchsorted(np.cumsum(weights[order])[:-1], marks, "right")]])
