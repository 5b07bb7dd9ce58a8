"""Fit a candidate for every count, and measure them on a sample."""

import time
from dataclasses import dataclass, replace

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate, Model, label_rows
from prefect_kscout.validity.clustering.external import external_fitter
from prefect_kscout.validity.clustering.kmeans.refine import refine
from prefect_kscout.validity.clustering.min_share import is_enough
from prefect_kscout.validity.clustering.rare import Missed, RareRows
from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.dataset import Block, Dataset, Pass, add
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.progress import report
from prefect_kscout.validity.core.sample import Sample, draw_sample
from prefect_kscout.validity.core.settings import SWEPT_ALGORITHMS, Settings
from prefect_kscout.validity.fitting.seeking import Previous, Sought, seek
from prefect_kscout.validity.rule.constants import USUAL_COUNT
from prefect_kscout.validity.rule.judging import Findings, judge

_CORRECTIONS = 8


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that scoring needs from the fit, and so all that a resumed run needs."""

    findings: Findings | None  # None if all rows are equal
    candidates: dict[int, Candidate]  # by entry of the findings' table, or `coarse_entry`
    sample_rows: int
    distinct_rows: int
    seconds: float

    def serves(self, settings: Settings) -> bool:
        """Whether it has every candidate that the rule needs for the counts in `settings`."""
        return judge(self.findings, settings).evidence.keys() <= self.candidates.keys()

    def to_score(self, settings: Settings) -> dict[int, Candidate]:
        """Return those candidates, by entry of the table."""
        return {entry: self.candidates[entry] for entry in judge(self.findings, settings).evidence}


def counts_that_shape_the_fit(settings: Settings, n_rows: int) -> tuple[int, ...] | None:
    """Return `settings.clusters`, or None if the fit measures the same without them."""
    is_own = settings.algorithm in SWEPT_ALGORITHMS
    is_usual = max(settings.clusters or [0]) <= USUAL_COUNT < n_rows / 2
    return None if is_own and is_usual else settings.clusters


@dask_owns_the_cores()
def fit(data: Dataset, settings: Settings, previous: Model | None = None) -> Fitted:
    """Return candidates that were sought on a sample, K-means' refined on every row.

    The clusters of a `previous` model of the same features stay unless a rival is plainly better.
    """
    began = time.perf_counter()
    report("sampling")
    sample = draw_sample(data, settings.random_state)
    report("fitting candidates")
    before = Previous(previous, data.origin, previous.candidate.c) if previous else None

    def sought(sample: Sample) -> Sought:
        return seek(sample, settings, external_fitter(data, sample, settings), before)

    found = sought(sample)
    if not sample.complete:
        found, missed = _refined(data, sample, found, settings.random_state)
        if missed:
            again, _ = _refined(data, missed.sample, sought(missed.sample), settings.random_state)
            # Rows that get no cluster of their own would only distort the sample.
            if missed.has_cluster_in(again.unasked(settings)):
                found = again
        found = _with_shares_on_all_rows(data, found, settings.min_share)
    seconds = time.perf_counter() - began
    return Fitted(found.findings, found.candidates, sample.n_rows, len(sample.X), seconds)


def _refined(
    data: Dataset, sample: Sample, found: Sought, seed: int
) -> tuple[Sought, Missed | None]:
    """The K-means candidates on every row, and any rare groups that the sample missed."""
    if found.fine_centers is None or not found.movable:
        return found, None
    starts = [found.candidates[entry].prototypes for entry in found.movable]
    rare = RareRows(sample, found.fine_centers, seed)
    centers, (drawn,) = refine(data, sample, starts, rare.drawing)
    moved = {
        entry: replace(found.candidates[entry], prototypes=each)
        for entry, each in zip(found.movable, centers, strict=True)
    }
    return replace(found, candidates=found.candidates | moved), rare.missed(drawn, data)


def _with_shares_on_all_rows(data: Dataset, found: Sought, share: float) -> Sought:
    """Return the search with K-means' candidates corrected until all the rows meet `share`."""
    if not (found.findings and found.min_share):
        return found
    unsure = {entry: each for entry, each in found.candidates.items() if each.algorithm == "kmeans"}
    sure = {entry: each for entry, each in found.candidates.items() if entry not in unsure}
    for _ in range(_CORRECTIONS):
        if not unsure:
            break
        (masses,) = data.reduce(Pass(_masses, add, (list(unsure.values()),)))
        checked, unsure = zip(unsure.items(), masses, strict=True), {}
        for (entry, candidate), mass in checked:
            if is_enough(mass, share):
                sure[entry] = candidate
            elif corrected := found.min_share.corrected(candidate, mass):
                unsure[entry] = corrected
    return replace(found, findings=replace(found.findings, usable=list(sure)), candidates=sure)


def _masses(block: Block, candidates: list[Candidate]) -> list[Floats]:
    labels = label_rows(candidates, block.X)
    return [
        np.asarray(np.bincount(row, block.mass(), each.c), float)
        for each, row in zip(candidates, labels, strict=True)
    ]
