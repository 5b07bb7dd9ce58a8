"""Each cluster's means and typical rows, and a labelled sample, from one pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.dataset import Block, Dataset, Pass
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.inputs import Rows, matrix_rows, vector_rows
from prefect_kscout.validity.core.intake import block_offsets
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.sample import sample_rows, stream
from prefect_kscout.validity.output.describing.typical import Nearest, squares_to_centers
from prefect_kscout.validity.result import Selection

_SAMPLE_CELLS, _SAMPLE_ROWS = 2**21, (2_000, 30_000)


@dataclass(frozen=True, eq=False)
class Profile:
    """Weighted statistics of the cells that hold a value. A mean of no cells is NaN.

    All but the first two are known only if the rows were at hand.
    """

    means: Floats  # (clusters, columns)
    overall: Floats  # (columns,)
    spread: Floats | None  # each column's standard deviation
    varied: Floats | None = None  # the share of sampled rows that differ from the column's median
    ranks: Floats | None = None  # (clusters, columns): the sampled rows' mean rank, from 0 to 1
    present: Floats | None = None  # (clusters, columns): the share with a value, unless all have

    @classmethod
    def from_centers(cls, centers: Floats, sizes: Array) -> "Profile":
        return cls(centers, np.average(centers, axis=0, weights=sizes), None)

    def units(self) -> Floats:
        """A positive length for each column, against which differences can be compared."""
        spread = self.means.std(axis=0) if self.spread is None else self.spread
        return np.where(spread > 0, spread, np.inf)

    def gaps(self) -> Floats:
        """Return how far each cluster lies above the overall level, as (clusters, columns).

        The unit is a standard deviation, of the values or of their ranks, whichever shows more:
        in a skewed column, low clusters stand out by their ranks and high ones by their values.
        """
        # Centres alone do not say which columns are noise, so there all share one unit.
        units = self.units() if self.spread is not None else self.means.std(axis=0).max() or 1.0
        gaps = (self.means - self.overall) / units
        if self.ranks is not None:
            by_rank = (self.ranks - 0.5) * np.sqrt(12)
            # A few far rows can move a mean, so it counts for at most twice what the ranks show.
            bounded = np.clip(gaps, *np.sort([by_rank, 2 * by_rank], axis=0))
            gaps = np.where(np.isnan(by_rank), gaps, bounded)
        return np.nan_to_num(gaps)

    def of_clusters(self, order: Array) -> "Profile":
        ranks, present = (None if x is None else x[order] for x in (self.ranks, self.present))
        return replace(self, means=self.means[order], ranks=ranks, present=present)

    def to_dict(self) -> dict[str, Any]:
        return {k: None if v is None else v.tolist() for k, v in vars(self).items()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Profile":
        arrays: dict[str, Any] = {k: v and np.array(v, float) for k, v in saved.items()}
        return cls(**arrays)


class LabelledSample(NamedTuple):
    """A seeded sample of the rows. It never leaves this process."""

    features: Array
    originals: Floats  # NaN where a cell is missing
    labels: Array


class Moments(NamedTuple):
    """Of the cells that are not NaN."""

    masses: Floats  # (clusters, columns)
    means: Floats  # (clusters, columns), arbitrary where there is no mass
    scatter: Floats  # (clusters, columns): the sum of squares about the mean
    whole: Floats  # (clusters,): the mass of all the rows

    @classmethod
    def of(cls, X: Floats, labels: Array, weights: Floats, n_clusters: int) -> "Moments":
        totals = np.zeros((3, n_clusters, X.shape[1]))
        whole = np.bincount(labels, weights, n_clusters)
        for j, column in enumerate(X.T):
            at, values, w, masses = labels, column.copy(), weights, whole
            if not (present := ~np.isnan(values)).all():
                at, values, w = labels[present], values[present], weights[present]
                masses = np.bincount(at, w, n_clusters)
            # Summed about one of the values, so that a large offset costs no digits.
            pivot = values[0] if len(values) else 0.0
            values -= pivot
            means = np.bincount(at, w * values, n_clusters) / np.where(masses > 0, masses, 1.0)
            values -= means[at]
            totals[:, :, j] = masses, means + pivot, np.bincount(at, w * values**2, n_clusters)
        return cls(totals[0], totals[1], totals[2], np.asarray(whole, float))

    def merged(self, other: "Moments") -> "Moments":
        masses = self.masses + other.masses
        share = other.masses / np.where(masses > 0, masses, 1.0)
        step = other.means - self.means
        means = np.where(self.masses > 0, self.means + share * step, other.means)
        scatter = self.scatter + other.scatter + self.masses * share * step**2
        return Moments(masses, means, scatter, self.whole + other.whole)

    def profile(self) -> Profile:
        total = self.masses.sum(axis=0)
        shares = self.masses / np.where(total > 0, total, 1.0)
        pivot = np.take_along_axis(self.means, shares.argmax(axis=0)[None], axis=0)[0]
        overall = pivot + (shares * (self.means - pivot)).sum(axis=0)
        within = self.scatter.sum(axis=0) / np.where(total > 0, total, 1.0)
        spread = np.sqrt(within + (shares * (self.means - overall) ** 2).sum(axis=0))
        means = np.where(self.masses > 0, self.means, np.nan)
        whole = self.whole[:, None]
        present = (
            self.masses / np.where(whole > 0, whole, 1.0) if (self.masses < whole).any() else None
        )
        return Profile(means, np.where(total > 0, overall, np.nan), spread, present=present)


class Profiled(NamedTuple):
    profile: Profile
    sample: LabelledSample
    typical: list[Array]  # the numbers of each cluster's most typical rows


class _Clustering(NamedTuple):
    model: Model  # whose clusters count from 0
    centers: Floats  # in its working space
    preprocessing: Preprocessing | None
    itemsize: int

    def features(self, X: Floats) -> Array:
        if not self.preprocessing:
            return X
        # Narrowed again first, so that float32 rows round as they did when they were clustered.
        return self.preprocessing.transform(X.astype(f"f{self.itemsize}", copy=False))


def profile_clusters(
    selection: Selection,
    preprocessing: Preprocessing | None,
    originals: Any,
    weights: Any,
    ranked: Sequence[int],
) -> Profiled:
    """Label the original rows and profile the clusters. Only the `ranked` columns get ranks."""
    rows, model = matrix_rows(originals), selection.model
    clustering = _Clustering(model, selection.chosen.centers, preprocessing, rows.itemsize)
    data = _as_they_are(rows, weights)
    size = int(np.clip(_SAMPLE_CELLS // data.n_columns, *_SAMPLE_ROWS))
    with dask_owns_the_cores():
        (moments, nearest), drawn = data.reduce(
            Pass(_partial, _merge, (clustering,)),
            data.taking(sample_rows(data.n_rows, size, stream(0, "profile"))),
        )
    drawn = drawn.subset(drawn.mass() > 0)
    features = clustering.features(drawn.X)
    sample = LabelledSample(features, drawn.X, model.predict(features))
    ranks = _mean_ranks(sample, drawn.mass(), ranked, selection.n_clusters) if ranked else None
    profile = replace(moments.profile(), varied=_varied(drawn.X), ranks=ranks)
    return Profiled(profile, sample, nearest.by_cluster(selection.n_clusters))


def _as_they_are(rows: Rows, weights: Any) -> Dataset:
    """A data set without the pass that checks and shifts it: the selection has checked it."""
    zeros = np.zeros(rows.n_columns)
    offsets = block_offsets(len(rows), rows.n_columns)
    masses = None if weights is None else vector_rows(weights, "weights", len(rows)).cut(offsets)
    return Dataset(
        values=rows.cut(offsets),
        offsets=offsets,
        origin=zeros,
        metric="euclidean",
        resident=False,
        itemsize=rows.itemsize,
        weights=masses,
    )


def _partial(block: Block, clustering: _Clustering) -> tuple[Moments, Nearest]:
    features = clustering.features(block.X)
    labels = clustering.model.predict(features).astype(np.intp)
    distances = squares_to_centers(clustering.model, features, clustering.centers, labels)
    return (
        Moments.of(block.X, labels, block.mass(), len(clustering.centers)),
        Nearest.of(block.X, labels, distances, block.start + np.arange(len(labels))),
    )


def _merge(a: tuple[Moments, Nearest], b: tuple[Moments, Nearest]) -> tuple[Moments, Nearest]:
    return a[0].merged(b[0]), a[1].merged(b[1])


def _varied(X: Floats) -> Floats:
    """The share of rows whose cell holds a value other than the column's median."""
    present = ~np.isnan(X)
    middle = np.maximum(present.sum(axis=0) - 1, 0) // 2
    medians = np.take_along_axis(np.sort(X, axis=0), middle[None], axis=0)  # NaN sorts last
    varied: Floats = (present & (medians != X)).mean(axis=0)
    return varied


def _mean_ranks(sample: LabelledSample, weights: Floats, columns: Sequence[int], c: int) -> Floats:
    """Each cluster's mean rank from 0 to 1, with ties at their middle; NaN in other columns."""
    ranks = np.full((c, sample.originals.shape[1]), np.nan)
    for j in columns:
        if (present := ~np.isnan(sample.originals[:, j])).any():
            levels = np.unique(sample.originals[present, j], return_inverse=True)[1]
            masses = np.bincount(levels, weights[present])
            middles = (np.cumsum(masses) - masses / 2) / masses.sum()
            found = Moments.of(middles[levels, None], sample.labels[present], weights[present], c)
            ranks[:, j] = np.where(found.masses > 0, found.means, np.nan)[:, 0]
    return ranks
