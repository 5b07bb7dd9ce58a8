"""Choosing the number of clusters: fit the candidates, score them, apply the rule."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate, Model, label_rows
from prefect_kscout.validity.core.dataset import Dataset
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.inputs import map_rows, matrix_rows
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.progress import report
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.fitting import Fitted, fit
from prefect_kscout.validity.indices.base import Index, Plan, Score
from prefect_kscout.validity.indices.catalog import indices_of
from prefect_kscout.validity.indices.centroids import spread
from prefect_kscout.validity.indices.driver import evaluate, prepare, score_labelling
from prefect_kscout.validity.result import Selection
from prefect_kscout.validity.verdict import decide, notes, score_table

__all__ = ["Fitted", "check_request", "fit", "score", "score_labels", "select"]

MIN_ROWS = 3


@dask_owns_the_cores()
def select(
    X: Any,
    clusters: Iterable[int] | str | None = None,
    algorithm: Any = "auto",
    rule: str = "auto",
    indices: Iterable[str | Index] | None = None,
    n_neighbors: int = 10,
    linkage: str = "single",
    diameter: str = "complete",
    sigma: float | None = None,
    metric: str = "euclidean",
    sample_weight: Any = None,
    exact: bool = False,
    random_state: int = 0,
) -> Selection:
    """Find how many clusters X has.

    Args:
        X: (rows, columns): a NumPy or Dask array, a pandas or Dask DataFrame, or an Arrow table.
            The active Dask client does the work if there is one, else threads.
        clusters: The counts that the answer may be. None means 1 to 20, widened if the structure
            lies beyond.
        algorithm: "auto" (K-means and spectral clustering compete), "kmeans", "spectral",
            "dask-ml", or an estimator with an `n_clusters` or `n_components` parameter.
        rule: "auto", which may answer 1, or the name of the index that decides.
        indices: The indices to compute, as names or Index objects. NNI is always among them.
        n_neighbors: NNI's k. Keep it below the size of the smallest cluster.
        linkage: How Dunn measures between clusters.
        diameter: How Dunn measures within one.
        sigma: The width of the dense spectral affinity. None gives the self-tuning sparse one.
        metric: "euclidean" or "cosine".
        sample_weight: (rows,): an integer weight acts as that many copies of its row.
        exact: Forbid estimated indices, whatever it costs.
        random_state: The seed. The same rows and seed give the same result, however chunked.
    """
    settings = Settings(
        *(clusters, algorithm, rule, indices, n_neighbors, linkage, diameter, sigma, metric),
        *(exact, random_state),
    )
    rows = matrix_rows(X)
    check_request(len(rows), rows.n_columns, settings)
    data = as_dataset(rows, sample_weight, metric)
    result = score(data, fit(data, settings), settings)
    return replace(result, labels=map_rows(rows, result.model.predict))


def check_request(n_rows: int, n_columns: int, settings: Settings) -> None:
    """Refuse, before any work, what is impossible or past a limit."""
    if n_rows < MIN_ROWS:
        raise InputError(f"Too few rows to cluster: there are {n_rows}, and it takes {MIN_ROWS}.")
    if settings.clusters and settings.clusters[0] > n_rows:
        raise InputError(
            f"Too few rows: {n_rows:,} cannot make {settings.clusters[0]:,} clusters. "
            "Lower the range."
        )
    for index in indices_of(settings):
        if index.check:
            index.check(n_rows, n_columns, settings)


@dask_owns_the_cores()
def score(data: Dataset, fitted: Fitted, settings: Settings) -> Selection:
    """Compute every index for every candidate on all the rows, and apply the rule."""
    began = time.perf_counter()
    report("labelling", 0.5)
    settings_used = replace(
        settings, n_neighbors=max(1, min(settings.n_neighbors, data.n_rows - 1))
    )
    candidates, indices = list(fitted.search.candidates), indices_of(settings)
    scores: dict[str, list[Score]] = {index.name: [] for index in (_INERTIA, *indices)}
    if candidates:
        scoring = _prepared(data, candidates, settings_used)
        scores = evaluate([_INERTIA, *indices], scoring)
    verdict = decide(fitted, indices, scores, settings)

    if verdict.choice is None:
        chosen = Candidate.from_centers(_name(settings.algorithm), np.zeros((1, data.n_columns)))
        if not candidates:
            scoring = _prepared(data, [chosen], settings_used)
        masses = scoring.masses[0]
        centers, sizes = masses[None] @ scoring.centroids[0] / masses.sum(), np.array([data.n_rows])
        chosen = replace(chosen, prototypes=centers)
    else:
        chosen, sizes = candidates[verdict.choice], scoring.sizes[verdict.choice]
        centers = scoring.centroids[verdict.choice]
        if chosen.has_centers:
            centers = chosen.prototypes[np.argsort(chosen.cluster_of)]
    report("done", 1.0)
    return Selection(
        n_clusters=chosen.c,
        algorithm=chosen.algorithm,
        rule=settings.rule,
        centers=centers + data.origin,
        sizes=sizes,
        picks=verdict.picks,
        estimated_picks=verdict.estimated_picks,
        runner_up=verdict.runner_up,
        margin=verdict.margin,
        clarity=verdict.clarity,
        levels=verdict.levels,
        explanation=verdict.explanation,
        warnings=[*verdict.warnings, *notes(data, fitted, scores, settings)],
        table=score_table(fitted, scores, _name(settings.algorithm)),
        directions={"auto": True} | {index.name: index.higher_is_better for index in indices},
        n_rows=data.n_rows,
        sample_rows=fitted.sample_rows,
        columns=data.columns,
        model=Model(chosen, data.origin, data.metric),
        previous=fitted.search.previous if settings.rule == "auto" else None,
        timings={"fit": fitted.seconds, "score": time.perf_counter() - began},
    )


def score_labels(
    X: Any, labels: Any, settings: Settings, sample_weight: Any = None
) -> dict[str, Score]:
    """Every index in `settings` for a clustering made elsewhere."""
    return score_labelling(indices_of(settings), X, labels, settings, sample_weight)


def _prepared(data: Dataset, candidates: Sequence[Candidate], settings: Settings) -> Scoring:
    labelled = data.with_labels(partial(label_rows, candidates), len(candidates))
    return prepare(labelled, settings, candidates)


def _name(algorithm: Any) -> str:
    """The name of the algorithm that is sure to run."""
    if not isinstance(algorithm, str):
        return type(algorithm).__name__
    return "kmeans" if algorithm == "auto" else algorithm


def _inertia(scoring: Scoring) -> Plan:
    spreads = yield spread(scoring)
    return [Score(float(each.squares.sum())) for each in spreads]


_INERTIA = Index("inertia", False, _inertia)
