"""Every algorithm's labellings of a prepared sample, made as more counts are wanted."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate, label_rows
from prefect_kscout.validity.clustering.kmeans import fit_kmeans, settle_kmeans
from prefect_kscout.validity.clustering.kmeans.descent import Descent
from prefect_kscout.validity.clustering.kmeans.local import Fit, Points
from prefect_kscout.validity.clustering.preparing import Prepared, prepare
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.geometry import cluster_means
from prefect_kscout.validity.core.sample import Sample, stream
from prefect_kscout.validity.core.settings import Settings

if TYPE_CHECKING:
    from prefect_kscout.validity.clustering.spectral.njw import Spectrum

# Eigenvectors cost the square of their number, so more are found only on request.
_MOST_SPECTRAL = 200


class Labelling(NamedTuple):
    """One algorithm's clusters for the rows of the neighbour graph."""

    algorithm: str
    c: int
    labels: Array  # of the graph's rows
    fit: Fit | None = None  # K-means', on all of the prepared rows


def kmeans_labellings(
    prepared: Prepared, counts: Iterable[int], seed: int, searches: int = 2
) -> list[Labelling]:
    """Return the best K-means that so many searches find, for counts up to the number of rows."""
    fits = fit_kmeans(prepared.X, prepared.mass, counts, seed, searches=searches)
    return _of_fits(prepared, fits.values())


def _of_fits(prepared: Prepared, fits: Iterable[Fit]) -> list[Labelling]:
    return [Labelling("kmeans", len(f.centers), f.labels[prepared.rows], f) for f in fits]


class Pool:
    """Makes labellings for the rule to measure, and candidates from those that it keeps."""

    def __init__(self, sample: Sample, settings: Settings) -> None:
        self.sample, self.settings = sample, settings
        self.prepared = prepare(sample, settings.random_state, max(settings.clusters or [0]))
        self._spectrum: Spectrum | None = None
        # The distinct sampled rows in the graph, and the place in it of each one's first copy.
        self._sources, self._first = np.unique(
            self.prepared.source[self.prepared.rows], return_index=True
        )

    def graph_rows(self) -> Floats:
        """Return the sampled row that each row of the graph came from, in the working space."""
        return np.take(self.sample.X, self.prepared.source[self.prepared.rows], axis=0)

    def quick_kmeans(self, counts: Iterable[int]) -> list[Labelling]:
        """Return K-means from one run for each count, which suits large or scattered counts."""
        return _of_fits(self.prepared, self._descent.fit(counts).values())

    def kmeans_from(self, labelling: Labelling) -> Labelling:
        """Return K-means, started from the means of another labelling."""
        rows = self.prepared
        start = cluster_means(rows.X[rows.rows], labelling.labels, labelling.c)
        return _of_fits(rows, [Points(rows.X, rows.mass).lloyd(start, 1e-5)])[0]

    def spectral(self, counts: Iterable[int]) -> list[Labelling]:
        """Return up to three spectral labellings of the graph for each count that it allows."""
        from prefect_kscout.validity.clustering.spectral import njw  # SciPy is slow to import

        rows, settings = self.prepared, self.settings
        most = len(rows.graph) if settings.algorithm == "spectral" else _MOST_SPECTRAL
        if not (wanted := sorted(c for c in counts if c <= min(most, len(rows.graph)))):
            return []
        if settings.sigma is not None:
            X = self.graph_rows()
            found = list(njw.dense_labels(X, settings.sigma, wanted, settings.random_state).items())
        else:
            if not self._spectrum or self._spectrum.finest < wanted[-1]:
                self._spectrum = njw.Spectrum(rows.graph, wanted[-1], settings.random_state)
            found = self._spectrum.labellings(wanted)
        return [Labelling("spectral", c, labels) for c, labels in found]

    def labelled_by(self, candidates: Sequence[Candidate]) -> list[Labelling]:
        """Return the labellings of the graph's rows by candidates that were fitted elsewhere."""
        labels = label_rows(candidates, self.graph_rows())
        return [Labelling(c.algorithm, c.c, row) for c, row in zip(candidates, labels, strict=True)]

    def is_whole(self, labelling: Labelling) -> bool:
        """Whether a labelling can become a candidate with all of its clusters."""
        if labelling.algorithm != "spectral":
            return labelling.c <= len(self.sample.X)
        return bool(np.bincount(labelling.labels[self._first], minlength=labelling.c).all())

    def on_landmarks(self, labelling: Labelling) -> Candidate:
        """Return the candidate that gives each row the label of the nearest row in the graph."""
        labels = labelling.labels[self._first]
        return Candidate.from_landmarks("spectral", self._landmarks, labels, self.prepared.axes)

    def settled(self, labellings: Sequence[Labelling]) -> list[Candidate]:
        """Return K-means' candidates, converged from these on the sample's rows and weights."""
        if not labellings:
            return []
        starts = [self.prepared.restore(c.fit.centers) for c in labellings if c.fit]
        spherical = self.settings.metric == "cosine"
        found = settle_kmeans(self.sample.X, self.sample.weights, starts, spherical)
        return [Candidate.from_centers("kmeans", centers) for centers in found]

    def without_outliers(self, labelling: Labelling, settled: Candidate) -> Candidate | None:
        """Return the labelling's own centres if `settled` merges two of its clusters, else None.

        That happens where outliers or heavy rows, which the labelling ignored, take a centre.
        """
        assert labelling.fit
        if not self.prepared.n_outliers and not np.ptp(self.sample.weights):
            return None
        judged = Candidate.from_centers("kmeans", self.prepared.restore(labelling.fit.centers))
        before, after = label_rows([judged, settled], self.sample.X[self._sources])
        c = labelling.c
        table = np.bincount(before * c + after, minlength=c * c).reshape(c, c)
        intact = len(set(table.argmax(axis=1))) == c
        return None if intact or not table.sum(axis=1).all() else judged

    @cached_property
    def _descent(self) -> Descent:
        return Descent(
            self.prepared.X, self.prepared.mass, stream(self.settings.random_state, "descent")
        )

    @cached_property
    def _landmarks(self) -> Floats:
        X, axes = self.sample.X, self.prepared.axes
        return np.take(X if axes is None else X @ axes.T, self._sources, axis=0)
