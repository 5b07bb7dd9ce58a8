"""The k-nearest-neighbour index of Xiao and Yu. Lower is better, and zero is best.

    delta(r) = median of d(i, j) over the rows i of cluster r and their k nearest other rows j
    NNI      = sum of exp(delta(cluster of i) - d(i, j)) over the edges (i, j) between clusters

It depends on the data's units and overflows in large ones, so it is kept as a logarithm. Weights
have no meaning for it. It costs one neighbour graph for all candidates; past BUDGET_SECONDS it is
estimated from the exact neighbours of sampled rows.
"""

import warnings
from collections.abc import Sequence

import numpy as np

from prefect_kscout.validity.core.arrays import Matrix, Vector
from prefect_kscout.validity.core.dataset import Pass
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.indices.base import Index, Plan, Score
from prefect_kscout.validity.indices.builtin.nni.estimate import (
    as_score,
    choosing_rows,
    estimated_scores,
)
from prefect_kscout.validity.indices.builtin.nni.exact import exact_logs
from prefect_kscout.validity.indices.driver import score_one
from prefect_kscout.validity.search.neighbors.cost import check_graph, query_seconds

BUDGET_SECONDS = 1.0  # nominal, from the data's shape: no clock is read
_EDGE_SECONDS = 4e-9  # for each edge and candidate


def nni_score(
    X: Matrix,
    labels: Vector,
    n_neighbors: int = 10,
    log: bool = False,
    *,
    sample_size: int | None = None,
    random_state: int = 0,
) -> float:
    """Return the NNI of a labelling, or with `log` its natural logarithm, which cannot overflow.

    The value is exact unless `sample_size` asks for an estimate from about that many rows. If
    those rows support only a lower bound, that is returned, with a warning.
    """
    score = score_one(
        NNI, X, labels, sample_size=sample_size, n_neighbors=n_neighbors, random_state=random_state
    )
    if score.status == "lower_bound":
        warnings.warn(
            f"This NNI is only a lower bound: {score.reason}. Leave out sample_size for the value.",
            stacklevel=2,
        )
    return _log(score) if log else score.value


def _plan(scoring: Scoring) -> Plan:
    n, k = scoring.data.n_rows, scoring.settings.n_neighbors
    if k >= n:
        reason = f"n_neighbors is {k}, but it must be less than the number of rows, {n}"
        return [Score.undefined(reason)] * len(scoring.counts)
    if _is_exact(scoring):
        return [as_score(log) for log in exact_logs(scoring.data, scoring.counts, k)]
    return (yield from estimated_scores(scoring))


def _first_pass(scoring: Scoring) -> Pass | None:
    return None if _is_exact(scoring) else choosing_rows(scoring)


def _is_exact(scoring: Scoring) -> bool:
    n, d, k = scoring.data.n_rows, scoring.data.n_columns, scoring.settings.n_neighbors
    seconds = n * (query_seconds(n, d, k) + k * len(scoring.counts) * _EDGE_SECONDS)
    affordable = n <= scoring.sample_size if scoring.sample_size else seconds <= BUDGET_SECONDS
    return affordable or scoring.must_be_exact("nni")


def _pick(counts: Sequence[int], scores: Sequence[Score]) -> int | None:
    """The published rule: the largest c of least NNI. A mere bound that could win leaves none."""

    def rank(i: int) -> tuple[float, int, bool]:
        return _log(scores[i]), -counts[i], scores[i].status == "lower_bound"

    scored = [i for i, score in enumerate(scores) if score.status != "undefined" and counts[i] > 1]
    best = min(scored, key=rank, default=None)
    return None if best is None or scores[best].status == "lower_bound" else best


def _check(n_rows: int, n_columns: int, settings: Settings) -> None:
    if settings.exact or settings.rule == "nni":
        way_forward = (
            "Let NNI be estimated: in a sweep leave out exact and choose another rule; "
            "in nni_score give a sample_size."
        )
        check_graph(n_rows, n_columns, settings.n_neighbors, way_forward)


def _log(score: Score) -> float:
    return np.nan if score.log is None else score.log


NNI = Index(
    "nni", higher_is_better=False, plan=_plan, pick=_pick, check=_check, first_pass=_first_pass
)
