"""Each algorithm's candidates, and the evidence for each count that it was tried at."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate, label_rows
from prefect_kscout.validity.clustering.kmeans.local import Points
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.sample import Sample
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.rule.judging import STRONG, is_solid, weigh
from prefect_kscout.validity.rule.survey import Survey

Fitter = Callable[[Sequence[int]], list[Candidate]]

# Spectral clustering minimises the very cuts that are judged, and centres are the simpler model.
_SPECTRAL_HANDICAP = 0.25


class Contender(NamedTuple):
    candidates: list[Candidate]
    totals: dict[int, float]  # also for counts outside the range, where they are known


def spectral(
    sample: Sample, survey: Survey, counts: Sequence[int], top: int, settings: Settings
) -> tuple[Contender, dict[int, float]]:
    """Spectral clustering up to `top`, and the totals that K-means gets beside it."""
    from prefect_kscout.validity.clustering.spectral import njw  # SciPy is slow to import

    tried = [c for c in survey.cells if c <= min(top + 2, len(survey.graph))]
    if settings.sigma is None:
        labels = njw.sparse_labels(survey.graph, tried)
    else:
        X = sample.X[survey.view.source[survey.rows]]
        labels = njw.dense_labels(X, settings.sigma, tried, settings.random_state)
    judged = survey.judge(labels)
    own, kmeans = weigh(survey, *({c: e for c, e in each.items() if c <= top} for each in judged))
    # Where clusters overlap, any graph has cheaper cuts than the true boundaries: real valleys
    # still beat weak evidence from the graph.
    for c, alone in weigh(survey, survey.kmeans)[0].items():
        if c in kmeans and is_solid(survey, c):
            kmeans[c] = max(kmeans[c], min(alone, STRONG))
    sources, first = np.unique(survey.view.source[survey.rows], return_index=True)
    landmarks = sample.X[sources]
    found = [_on_landmarks(c, landmarks, labels[c][first]) for c in counts if c in labels]
    totals = {c: total - _SPECTRAL_HANDICAP for c, total in own.items()}
    return Contender([each for each in found if each], totals), kmeans


def external(survey: Survey, fit: Fitter, counts: Sequence[int]) -> Contender:
    """Another library's candidates, judged by how they label the graph's rows."""
    candidates = fit(counts) if counts else []
    labels = label_rows(candidates, survey.view.X[survey.rows])
    known = {each.c: row for each, row in zip(candidates, labels, strict=True)}
    evidence, _ = survey.judge({c: row for c, row in known.items() if c in survey.cells})
    return Contender(candidates, weigh(survey, evidence)[0])


def as_judged(
    candidate: Candidate, sample: Sample, survey: Survey, spherical: bool
) -> tuple[Candidate, bool]:
    """The K-means solution that was judged, if the survey had its own; and whether it is trimmed.

    It goes on to convergence on all of the sample, unless outliers would drag it away.
    """
    centers = survey.centers.get(candidate.c, candidate.prototypes)
    if centers is candidate.prototypes:
        return candidate, False
    settled = Points(sample.X, sample.weights, spherical).lloyd(centers, 2e-6)
    before = survey.labels[candidate.c]
    stayed = settled.labels[survey.view.source[survey.rows]] == before
    if (np.bincount(before, stayed) >= 0.8 * np.bincount(before)).all():
        return replace(candidate, prototypes=settled.centers), False
    moved = replace(candidate, prototypes=centers)
    if len(np.unique(label_rows([moved], sample.X))) < candidate.c:
        return candidate, False
    return moved, True


def _on_landmarks(c: int, landmarks: Array, labels: Array) -> Candidate | None:
    """None if a cluster holds no landmark. Larger clusters come first, as with K-means."""
    _, first, sizes = np.unique(labels, return_index=True, return_counts=True)
    # Equal sizes go by their first landmark: the eigenvectors' order is down to rounding.
    rank = np.argsort(np.lexsort((first, -sizes))).astype(np.int32)
    return Candidate("spectral", c, landmarks, rank[labels]) if len(sizes) == c else None
